"""The variables that stand for an installer image."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...._base.errors import Problem
from ...._base.versions import Version
from ...._talos.image import METAL, factory_image, repository_of
from ...._talos.schematic import STOCK, Schematic

IMAGE_VARIABLES = ("talos_schematic", "talos_secure_boot", "talos_platform", "talos_installer_image")


def variables_for_image(
    reference: str, registry: str, version: Version, schematic: Schematic | None = None
) -> tuple[dict[str, Any], list[Problem]]:
    """Return the variables, and warnings about them. `schematic` may be the one behind the reference's ID."""
    named, repository = factory_image(reference), repository_of(reference)
    if reference != f"{repository}:{version}":
        cause = "its tag is not Talos's version alone, so it does not follow talos_version"
        remark = Problem("talos_installer_image", cause, "Change both to upgrade.")
        return {"talos_installer_image": reference}, [remark]
    if not (named and named.platform and named.registry == registry):
        return {"talos_installer_image": repository}, []
    written = schematic.as_written() if schematic and schematic.id == named.schematic_id else named.schematic_id
    variables = {
        "talos_schematic": written,
        "talos_secure_boot": named.secure_boot,
        # talhelper and topf default to `metal`, so then the platform that the node booted is the better guide.
        **({} if named.platform == METAL else {"talos_platform": named.platform}),
    }
    return variables, []


def lost_schematic(schematic: Schematic | None, variables: Mapping[str, Any]) -> Iterator[Problem]:
    """Name a schematic whose content these image variables do not hold."""
    if schematic not in (None, STOCK) and not isinstance(variables.get("talos_schematic"), dict):
        image = variables.get("talos_installer_image") or f"that of schematic {variables['talos_schematic']}"
        cause = f"it is not carried over, because the installer image is {image}"
        yield Problem("schematic", cause, "To change extensions, change that image.")
