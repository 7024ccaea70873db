"""Which installer image a node should have, whether it may move to it, and whether it got it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from .._base.errors import Problem, Refusal
from .._base.version_steps import talos_pairing_problems, talos_step_problems
from .._base.versions import Version
from .._inventory.variables.node import ImageVariables
from .._talos.image import BootedImage, InstallerImage
from .._talos.machine import Machine
from .._talos.machine_config import MachineConfig, image_version
from .._talos.schematic import STOCK, Schematic
from .patches.patch import Patch

# The patch in which adopt.yml keeps the installer image that a node's config named.
ADOPTED_IMAGE = "installer-image.yaml"
UNSIGNED_INSTALLER = re.compile(r"[/-]installer/[0-9a-f]{64}(?:[:@]|$)")


def _repository(node: ImageVariables, factory: str, booted: BootedImage) -> str:
    """The platform is built into the image, so another one's installer would lose the node its network settings."""
    secure_boot = booted.secure_boot if node.secure_boot is None else node.secure_boot
    installer = "installer-secureboot" if secure_boot else "installer"
    return f"{urlsplit(factory).netloc}/{node.platform or booted.platform}-{installer}"


def signer_problems(node: ImageVariables, factory: str, booted: BootedImage) -> Iterator[Problem]:
    """The installer overwrites the boot loader too, so with another's signature neither slot would start."""
    host = urlsplit(factory).netloc
    if booted.secure_boot and not node.installer_image and booted.factory != host:
        makers = {None: "no Image Factory", "": "a factory that does not name itself"}
        maker = makers.get(booted.factory, booted.factory)
        cause = f"the node uses Secure Boot with an image that {maker} built, so it may not trust the keys of {host}"
        remedy = "Name an installer that it trusts. If it does trust those keys, add -e talos_allow=replace_image."
        yield Problem("talos_installer_image", cause, remedy)


def choose_image(node: ImageVariables, factory: str, booted: BootedImage, required: Sequence[str]) -> InstallerImage:
    extensions = tuple(dict.fromkeys([*node.extensions, *required]))
    if node.installer_image:
        return _own_image(node.installer_image, node.version, extensions)

    def from_factory(schematic_id: str, new: Schematic | None, unchecked: tuple[str, ...] = ()) -> InstallerImage:
        reference = f"{_repository(node, factory, booted)}/{schematic_id}:{node.version}"
        return InstallerImage(reference, schematic_id, new, unchecked)

    if isinstance(node.schematic, Schematic):
        schematic = node.schematic.with_extensions(extensions)
        return from_factory(schematic.id, schematic)

    schematic_id = node.schematic or booted.schematic_id
    known = STOCK if schematic_id == STOCK.id else booted.schematic if schematic_id == booted.schematic_id else None
    if known is None:
        return from_factory(schematic_id, None, unchecked=extensions)
    missing = [name for name in extensions if name not in known.extensions]
    added = () if node.schematic else booted.added
    dropped = [name for name in added if name in known.extensions and name not in extensions]
    if not missing and not dropped:
        return from_factory(schematic_id, known if known.id == schematic_id else None)
    if node.schematic:
        cause = f"schematic {schematic_id} lacks {', '.join(missing)}, and nothing can be added to an ID"
        remedy = "Give the schematic as a mapping, or the ID of one that has them."
        raise Refusal(Problem("talos_schematic", cause, remedy))
    schematic = known.without_extensions(dropped).with_extensions(missing)
    return from_factory(schematic.id, schematic)


def _own_image(reference: str, version: Version, extensions: tuple[str, ...]) -> InstallerImage:
    schematic_id = re.search(r"/([0-9a-f]{64})(?:[:@]|$)", reference)
    if not re.search(r"[:@][^/]*$", reference):
        reference += f":{version}"
    return InstallerImage(reference, schematic_id[1] if schematic_id else None, unchecked=extensions)


def adopted_image_problems(patches: Sequence[Patch], config: MachineConfig, wanted: str) -> Iterator[Problem]:
    """Refuse to install a machine with the image in the adoption's patch, which upgrades never update."""
    for source in dict.fromkeys(patch.origin.source for patch in patches):
        if source.endswith(f"/{ADOPTED_IMAGE}") and config.installer != wanted:
            cause = f"it would install {config.installer}, the image from before the adoption, instead of {wanted}"
            yield Problem(source, cause, "Delete the file. To keep that image, set talos_installer_image.")


@dataclass(frozen=True)
class Target:
    version: Version
    image: InstallerImage

    def is_running_on(self, machine: Machine) -> bool:
        return machine.version == self.version and self.image.schematic_id in (None, machine.booted.schematic_id)

    def __str__(self) -> str:
        return describe_image(self.version, self.image.schematic_id)


def describe_image(version: Version | str, schematic_id: str | None) -> str:
    return f"Talos {version}" + (f" with schematic {schematic_id[:12]}" if schematic_id else "")


def running_image(machine: Machine) -> str:
    return describe_image(machine.version, machine.booted.schematic_id)


def extension_changes(machine: Machine, image: InstallerImage) -> str:
    """Return a clause that names the added and dropped extensions. It is empty if there are none, or unknown."""
    if image.to_register is None or machine.booted.schematic is None:
        return ""
    old, new = machine.booted.schematic.extensions, image.to_register.extensions
    names = {"adds": [name for name in new if name not in old], "drops": [name for name in old if name not in new]}
    changes = " and ".join(f"{verb} {', '.join(listed)}" for verb, listed in names.items() if listed)
    return changes and f", which {changes}"


def path_problems(machine: Machine, target: Target) -> Iterator[Problem]:
    running, wanted = machine.version, target.version
    yield from talos_step_problems(running, wanted)
    if (tagged := image_version(target.image.reference)) not in (None, wanted):
        cause = f"its tag is {tagged}, and talos_version is {wanted}"
        yield Problem("talos_installer_image", cause, "Leave the tag out, and it follows talos_version.")
    if machine.config:
        for kubernetes in sorted(set(machine.config.kubernetes_versions.values())):
            yield from talos_pairing_problems(wanted, kubernetes)
    if machine.booted.secure_boot and target.image.schematic_id and "-secureboot/" not in target.image.reference:
        yield _unsigned(target.image.reference)


def unsigned_image_problems(booted: BootedImage, reference: str) -> Iterator[Problem]:
    """An install that does not start loses nothing, so a copy that a mirror keeps under another name passes."""
    if booted.secure_boot and UNSIGNED_INSTALLER.search(reference):
        yield _unsigned(reference)


def _unsigned(reference: str) -> Problem:
    cause = f"the node uses Secure Boot, and would not start from {reference}"
    return Problem("talos_secure_boot", cause, "Unset it, or name a Secure Boot installer.")


def replacement_problems(
    machine: Machine, settings: ImageVariables, factory: str, old: Schematic | None, new: Schematic | None
) -> Iterator[Problem]:
    """Yield why the machine might not boot its new image, which Talos does not check. None means unknown."""
    booted, consent = machine.booted, "or add -e talos_allow=replace_image"
    yield from signer_problems(settings, factory, booted)
    if booted.factory is None and not (settings.schematic or settings.installer_image or booted.secure_boot):
        cause = "no Image Factory built the node's image, so the factory's may lack an overlay or drivers that it needs"
        yield Problem("talos_schematic", cause, f"Set it or talos_installer_image, {consent}.")
    if booted.factory is not None and old and (old.overlay != new.overlay if new else old.overlay.name):
        had, gets = (each.overlay.name or "none" if each else "not known" for each in (old, new))
        change = "its image or options change" if had == gets else f"the new image's is {gets}"
        cause = f"the node's overlay is {had} and {change}, so it might not boot"
        yield Problem("talos_schematic", cause, f"Give it the overlay that the node has, {consent}.")


def lost_extensions(machine: Machine, kept: Iterable[str]) -> list[str]:
    """Extensions run under their names without the vendor."""
    booted = machine.booted
    had = (booted.schematic.extensions if booted.schematic else ()) or booted.extensions
    names = set(map(_without_vendor, kept))
    return [name for name in had if _without_vendor(name) not in names]


def extension_problems(machine: Machine, kept: Iterable[str]) -> Iterator[Problem]:
    if lost := lost_extensions(machine, kept):
        remedy = "Add them to talos_extensions, or add -e talos_allow=drop_extensions."
        yield Problem("talos_schematic", f"the new image lacks {', '.join(lost)}, which the node runs", remedy)


def outcome_problems(before: Machine, after: Machine, target: Target, may_drop_extensions: bool) -> Iterator[Problem]:
    """Check a node that has booted again after an upgrade."""
    if not target.is_running_on(after):
        cause = f"the node came back with {running_image(after)} instead of {target}"
        remedy = "Talos has fallen back to its other boot slot; the node's console tells why."
        yield Problem("the upgrade", cause, remedy)
        return
    running = [*after.booted.extensions, *(after.booted.schematic.extensions if after.booted.schematic else ())]
    names = set(map(_without_vendor, running))
    missing = [name for name in target.image.unchecked if _without_vendor(name) not in names]
    if absent := dict.fromkeys([*missing, *([] if may_drop_extensions else lost_extensions(before, running))]):
        cause = f"the node came back without {', '.join(absent)}"
        yield Problem(target.image.reference, cause, "Name an image that has them.")


def _without_vendor(name: str) -> str:
    return name.rpartition("/")[2]
