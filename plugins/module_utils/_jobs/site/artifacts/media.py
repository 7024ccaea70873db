"""The addresses from which the machines boot, in the Image Factory's layout."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from ...._base.errors import Refusal, name_some
from ...._base.versions import Version
from ...._clients.image_factory import register_schematic
from ...._cluster.session import Session
from ...._config.render import Rendered
from ...._inventory.cluster import Node
from ...._talos.image import METAL, PUBLIC_REGISTRY, factory_image
from ...._talos.schematic import Schematic
from .listing import Entry, Listing

# The public factory serves PXE under a name of its own. Any other has one address, unless it is set up otherwise.
PUBLIC_PXE = "https://pxe.talos.dev"
ARCHITECTURES = ("amd64", "arm64")


class Medium(NamedTuple):
    factory: str
    schematic_id: str
    version: Version
    platform: str
    architecture: str
    # A board boots from a disk image, which has its boot loader.
    has_overlay: bool

    def addresses(self) -> Entry:
        path = f"{self.schematic_id}/{self.version}/{self.platform}-{self.architecture}"
        registry = urlsplit(self.factory).netloc
        image, pxe = f"{self.factory}/image/{path}", PUBLIC_PXE if registry == PUBLIC_REGISTRY else self.factory
        if self.has_overlay:
            return {"disk_image": f"{image}.raw.xz", "iso": f"{image}.iso", "pxe": f"{pxe}/pxe/{path}"}
        installer = f"{registry}/{self.platform}-installer-secureboot"
        return {
            "iso": f"{image}.iso",
            "pxe": f"{pxe}/pxe/{path}",
            "secure_boot_iso": f"{image}-secureboot.iso",
            "secure_boot_pxe": f"{pxe}/pxe/{path}-secureboot",
            "secure_boot_installer": f"{installer}/{self.schematic_id}:{self.version}",
        }


def list_media(session: Session, listing: Listing, configs: Mapping[Node, Rendered]) -> None:
    hosts: dict[Medium, list[str]] = {}
    own: dict[str, list[str]] = {}
    for node, rendered in configs.items():
        for medium in (media := _media(session, node, rendered)):
            hosts.setdefault(medium, []).append(node.name)
        if not media:
            own.setdefault(rendered.image.reference, []).append(node.name)
    for reference, names in own.items():
        listing.unknown.append(f"the boot media of {name_some(names)}, since no Image Factory makes {reference}")
    schematics = {each.id: each for rendered in configs.values() if (each := rendered.image.to_register)}
    registered = {each.id: _register(session, listing, each) for each in schematics.values()}
    for medium, names in hosts.items():
        listing.boot_media.append(
            {
                "hosts": names,
                "schematic": medium.schematic_id,
                # None for a schematic that the inventory gives by its ID, which only a factory can have made.
                "registered": registered.get(medium.schematic_id),
                "version": str(medium.version),
                "architecture": medium.architecture,
                **medium.addresses(),
            }
        )
    settings = [node.settings for node in configs if not node.settings.installer_image]
    if any(each.schematic is None for each in settings):
        listing.assumptions.append(
            "hosts without talos_schematic boot these media. One that has booted other media keeps that schematic"
        )
    if any(each.secure_boot is None for each in settings):
        listing.assumptions.append("hosts without talos_secure_boot need no Secure Boot installer")


def _media(session: Session, node: Node, rendered: Rendered) -> list[Medium]:
    if not (image := factory_image(rendered.image.reference)):
        return []
    factory = session.settings.image_factory
    if image.registry != urlsplit(factory).netloc:
        factory = f"https://{image.registry}"
    has_overlay = bool(rendered.image.to_register and rendered.image.to_register.overlay.name)
    # Every overlay is for an ARM board.
    architectures = (
        [node.settings.architecture or "arm64"] if node.settings.architecture or has_overlay else ARCHITECTURES
    )
    common = factory, image.schematic_id, node.settings.version, image.platform or METAL
    return [Medium(*common, architecture, has_overlay) for architecture in architectures]


def _register(session: Session, listing: Listing, schematic: Schematic) -> bool:
    """Until the factory has been told what is behind an ID, it serves neither its media nor its installer."""
    if session.check_mode:
        listing.assumptions.append(f"the Image Factory knows schematic {schematic.id}. Check mode does not register it")
        return False
    try:
        register_schematic(session.web, session.settings.image_factory, schematic)
    except Refusal as refusal:
        listing.unknown.append(f"whether the addresses for {schematic.id} work, since {refusal.problems[0].cause}")
        return False
    return True
