"""Which installer image a node should have, from its inventory and from what it booted."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from .._base.errors import Problem, Refusal
from .._base.versions import Version
from .._inventory.variables.node import ImageVariables
from .._talos.image import BootedImage, InstallerImage
from .._talos.machine_config import MachineConfig
from .._talos.schematic import STOCK, Schematic
from .patches.patch import Patch

# The patch in which adopt.yml keeps the installer image that a node's config named.
ADOPTED_IMAGE = "installer-image.yaml"


def _repository(node: ImageVariables, factory: str, booted: BootedImage) -> str:
    """The platform is built into the image, so another one's installer would lose the node its network settings."""
    secure_boot = booted.secure_boot if node.secure_boot is None else node.secure_boot
    return f"{urlsplit(factory).netloc}/{node.platform or booted.platform}-installer{'-secureboot' * secure_boot}"


def signer_problems(node: ImageVariables, factory: str, booted: BootedImage) -> Iterator[Problem]:
    """The installer overwrites the boot loader too, so with another's signature neither slot would start."""
    host = urlsplit(factory).netloc
    if booted.secure_boot and not node.installer_image and booted.factory != host:
        maker = {None: "no Image Factory", "": "a factory that does not name itself"}.get(
            booted.factory, booted.factory
        )
        cause = f"the node uses Secure Boot with an image that {maker} built, so it may not trust the keys of {host}"
        remedy = "Name an installer that it trusts. If it does trust those keys, add replace_image to talos_allow."
        yield Problem("talos_installer_image", cause, remedy)


def choose_image(node: ImageVariables, factory: str, booted: BootedImage, required: Sequence[str]) -> InstallerImage:
    extensions = tuple(dict.fromkeys([*node.extensions, *required]))
    if node.installer_image:
        return _own_image(node.installer_image, node.version, extensions)

    def from_factory(schematic_id: str, new: Schematic | None, unchecked: tuple[str, ...] = ()) -> InstallerImage:
        return InstallerImage(
            f"{_repository(node, factory, booted)}/{schematic_id}:{node.version}", schematic_id, new, unchecked
        )

    if isinstance(node.schematic, Schematic):
        schematic = node.schematic.with_extensions(extensions)
        return from_factory(schematic.id, schematic)

    schematic_id = node.schematic or booted.schematic_id
    known = STOCK if schematic_id == STOCK.id else booted.schematic if schematic_id == booted.schematic_id else None
    if known is None:
        return from_factory(schematic_id, None, unchecked=extensions)
    missing = [name for name in extensions if name not in known.extensions]
    dropped = (
        [] if node.schematic else [name for name in booted.added if name in known.extensions and name not in extensions]
    )
    if not missing and not dropped:
        return from_factory(schematic_id, known if known.id == schematic_id else None)
    if node.schematic:
        raise Refusal(
            Problem(
                "talos_schematic",
                f"schematic {schematic_id} lacks {', '.join(missing)}, and nothing can be added to an ID",
                "Give the schematic as a mapping, or the ID of one that has them.",
            )
        )
    schematic = known.without_extensions(dropped).with_extensions(missing)
    return from_factory(schematic.id, schematic)


def _own_image(reference: str, version: Version, extensions: tuple[str, ...]) -> InstallerImage:
    has_tag = re.search(r"[:@][^/]*$", reference)
    schematic_id = re.search(r"/([0-9a-f]{64})(?:[:@]|$)", reference)
    return InstallerImage(
        reference if has_tag else f"{reference}:{version}",
        schematic_id[1] if schematic_id else None,
        unchecked=extensions,
    )


def adopted_image_problems(patches: Sequence[Patch], config: MachineConfig, wanted: str) -> Iterator[Problem]:
    """For a machine that is about to be installed. Upgrades never touch that patch, so it names an ever older image."""
    for source in dict.fromkeys(patch.origin.source for patch in patches):
        if source.endswith(f"/{ADOPTED_IMAGE}") and config.installer != wanted:
            cause = f"it would install {config.installer}, the image from before the adoption, instead of {wanted}"
            yield Problem(source, cause, "Delete the file. To keep that image, set talos_installer_image.")
