"""The machines of a rehearsal. The command line works them out, and the daemon builds them."""

from __future__ import annotations

import dataclasses
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lab import git
from lab.factory import RELEASE
from lab.layout import LabError
from lab.rehearsal.disks import disks_of
from lab.rehearsal.inventory import Host
from lab.rehearsal.lan import Lan, Network
from lab.rehearsal.links import links_of
from lab.talos.disks import Disk
from lab.talos.links import Link
from lab.talos.machine import Machine

if TYPE_CHECKING:
    from lab.network import Connection
    from lab.site import Site

# Where the daemon tells the address of its web server.
AUTHORITY_FILE = "web-address"
LONGHORN_EXTENSIONS = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools"]


@dataclass(frozen=True)
class Hardware:
    """Without disks or links, a machine has the lab's usual ones."""

    name: str
    lease: str
    version: str
    disks: list[Disk] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    has_secure_boot: bool = False
    uuid: str = ""


@dataclass
class Blueprint:
    lan: Lan
    machines: list[Hardware] = field(default_factory=list)
    # The extensions that the lab assumes in what it cannot look up: by a schematic's ID, or an image's repository.
    foreign_images: dict[str, list[str]] = field(default_factory=dict)

    def add_blank(self, count: int, subnet: Network, version: str) -> None:
        for number in range(1, count + 1):
            self.machines.append(Hardware(f"spare{number}", self.lan.lease_in(subnet), _release(version)))

    def save(self, path: Path) -> None:
        path.write_bytes(pickle.dumps(self))

    @staticmethod
    def load(path: Path) -> Blueprint:
        blueprint: Blueprint = pickle.loads(path.read_bytes())
        return blueprint

    def build(self, site: Site, doorman: Callable[[Machine], Connection]) -> None:
        for name, extensions in self.foreign_images.items():
            site.factory.assume(name, extensions)
        for hardware in self.machines:
            medium = site.factory.boot_medium(hardware.version, [])
            if hardware.has_secure_boot:
                medium = dataclasses.replace(medium, signer=medium.factory)
            machine = Machine(hardware.name, hardware.lease, site.block, medium, doorman)
            machine.trusted_signer = medium.signer
            machine.uuid = hardware.uuid or machine.uuid
            machine.links = hardware.links or machine.links
            machine.storage.disks = hardware.disks or machine.storage.disks
            site.machines.append(machine)
            machine.follow_config()
            machine.listen()
        site.write_machines()
        site.layout.charts.mkdir()
        git.Repository(site.layout).create(private=False)
        site.kubernetes.git_stand_in = f"http://{site.block.http_authority}{git.PATH}"
        (site.layout.state / AUTHORITY_FILE).write_text(site.block.http_authority)


def fitted_to(hosts: Sequence[Host], booted_version: str | None, notes: list[str]) -> Blueprint:
    try:
        return _fitted_to(hosts, booted_version, notes)
    # Nothing has validated the patches yet, so any value may be of the wrong type.
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise LabError(
            f"a disk, link or address in the inventory or its patches is malformed ({error}). "
            "Run `ansible-playbook bronze.talos.validate`, which names the place and contacts no machine"
        ) from None


def _fitted_to(hosts: Sequence[Host], booted_version: str | None, notes: list[str]) -> Blueprint:
    blueprint = Blueprint(Lan(hosts, notes))
    macs: set[str] = set()
    for host in hosts:
        for source in host.patches.unreadable:
            notes.append(f"The lab cannot read the patch {source}, so it has no part in the machines' hardware.")
        blueprint.machines.append(
            Hardware(
                host.name,
                blueprint.lan.lease_of(host),
                _release(booted_version or version_of(host)),
                disks_of(host),
                links_of(host, macs, notes),
                # An image of the user's own has a signature that the lab cannot check.
                host.text("talos_secure_boot").lower() in ("true", "yes") and not host.text("talos_installer_image"),
                host.text("talos_machine_uuid").lower(),
            )
        )
        for name in _foreign_images(host):
            extensions = blueprint.foreign_images.setdefault(name, [])
            if host.text("talos_storage_preset").startswith("longhorn"):
                extensions[:] = LONGHORN_EXTENSIONS
    return blueprint


def version_of(host: Host) -> str:
    if not host.text("talos_version"):
        raise LabError(f"talos_version is not set for {host.name}")
    return _release(host.text("talos_version"))


def _release(text: str) -> str:
    version = f"v{text.removeprefix('v')}"
    if not RELEASE.fullmatch(version):
        raise LabError(f"the lab has no Talos {version}; it knows v1.11.0 to v1.15.11")
    return version


def _foreign_images(host: Host) -> Iterator[str]:
    if re.fullmatch(r"[0-9a-f]{64}", host.text("talos_schematic")):
        yield host.text("talos_schematic")
    if image := host.text("talos_installer_image"):
        yield re.sub(r"(:[^/@]*)?(@.*)?$", "", image)
