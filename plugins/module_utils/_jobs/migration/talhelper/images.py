"""The variables that give a node the installer image that talhelper gives it."""

import re
from typing import Any

from ...._base.errors import Problem
from ...._base.versions import Version
from ...._talos.image import repository_of
from ...._talos.schematic import STOCK, Schematic
from ..drafts.images import variables_for_image
from .schema import ImageFactory, MachineSpec

DEFAULT_TEMPLATE = "{{.RegistryURL}}/{{.Mode}}-installer{{if .Secureboot}}-secureboot{{end}}/{{.ID}}:{{.Version}}"
IF_SECURE_BOOT = re.compile(r"\{\{-?\s*if \.Secureboot\s*-?\}\}(.*?)\{\{-?\s*end\s*-?\}\}")
FIELD = re.compile(r"\{\{-?\s*\.(\w+)\s*-?\}\}")


def image_variables(
    url: str | None, schematic: Schematic | None, spec: MachineSpec, factory: ImageFactory, version: Version
) -> tuple[dict[str, Any], list[Problem]]:
    """With what they cannot say."""
    leftovers: list[Problem] = []
    schematic = schematic or STOCK
    reference = f"{url}:{version}" if url else _from_template(factory, spec, schematic, version)
    if "{{" in reference:
        cause = "this template cannot be converted, so the Image Factory's usual image is used"
        leftovers.append(Problem("imageFactory.installerURLTmpl", cause, "Set talos_installer_image."))
        reference = _from_template(factory.model_copy(update={"installer_template": None}), spec, schematic, version)
    variables, remarks = variables_for_image(reference, factory.registry_url, version, schematic)
    leftovers += remarks
    if schematic != STOCK and not isinstance(variables.get("talos_schematic"), dict):
        cause = f"it is not carried over, because the installer image is {repository_of(reference)}"
        leftovers.append(Problem("schematic", cause, "To change extensions, change that image."))
    return variables, leftovers


def _from_template(factory: ImageFactory, spec: MachineSpec, schematic: Schematic, version: Version) -> str:
    values = {"RegistryURL": factory.registry_url, "Mode": spec.mode, "ID": schematic.id, "Version": str(version)}
    text = IF_SECURE_BOOT.sub(r"\1" if spec.secureboot else "", factory.installer_template or DEFAULT_TEMPLATE)
    return FIELD.sub(lambda match: values.get(match[1], match[0]), text)
