"""The variables that give a node the installer image that talhelper gives it."""

import re
from typing import Any

from ...._base.errors import Problem
from ...._base.versions import Version
from ...._talos.image import METAL, factory_image, repository_of
from ...._talos.schematic import STOCK, Schematic
from .schema import ImageFactory, MachineSpec

DEFAULT_TEMPLATE = "{{.RegistryURL}}/{{.Mode}}-installer{{if .Secureboot}}-secureboot{{end}}/{{.ID}}:{{.Version}}"
IF_SECURE_BOOT = re.compile(r"\{\{-?\s*if \.Secureboot\s*-?\}\}(.*?)\{\{-?\s*end\s*-?\}\}")
FIELD = re.compile(r"\{\{-?\s*\.(\w+)\s*-?\}\}")


def image_variables(
    url: str | None, schematic: Schematic | None, spec: MachineSpec, factory: ImageFactory, version: Version
) -> tuple[dict[str, Any], list[Problem]]:
    """With what they cannot say."""
    leftovers = []
    schematic = schematic or STOCK
    reference = url or _from_template(factory, spec, schematic, version)
    if "{{" in reference:
        cause = "this template cannot be converted, so the Image Factory's usual image is used"
        leftovers.append(Problem("imageFactory.installerURLTmpl", cause, "Set talos_installer_image."))
        reference = _from_template(factory.model_copy(update={"installer_template": None}), spec, schematic, version)
    named = factory_image(reference)
    variables: dict[str, Any]
    if named and named.platform and named.registry == factory.registry_url:
        is_known = named.schematic_id == schematic.id
        variables = {
            "talos_schematic": schematic.as_written() if is_known else named.schematic_id,
            "talos_secure_boot": named.secure_boot,
            # talhelper says `metal` unasked, so there the platform that the node booted is the better guide.
            **({} if named.platform == METAL else {"talos_platform": named.platform}),
        }
    else:
        is_known = False
        variables = {"talos_installer_image": repository_of(reference)}
    if schematic != STOCK and not is_known:
        cause = f"it is not carried over, because the installer image is {repository_of(reference)}"
        leftovers.append(Problem("schematic", cause, "To change extensions, change that image."))
    return variables, leftovers


def _from_template(factory: ImageFactory, spec: MachineSpec, schematic: Schematic, version: Version) -> str:
    values = {"RegistryURL": factory.registry_url, "Mode": spec.mode, "ID": schematic.id, "Version": str(version)}
    text = IF_SECURE_BOOT.sub(r"\1" if spec.secureboot else "", factory.installer_template or DEFAULT_TEMPLATE)
    return FIELD.sub(lambda match: values.get(match[1], match[0]), text)
