"""Resetting a machine. The partitions are always named: with none, Talos erases the whole disk, itself included."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._base.errors import DeadlineExpired, Problem, TalosError, Unreachable
from ..._base.yaml_text import Document
from ..._clients.talos_api import Resource, TalosApi
from ..._inventory.cluster import Node
from ..._talos.disks import DATA_PARTITIONS
from ..._talos.machine import Access, Machine
from ..session import Session
from .observe import probe

CONFIG_PARTITION = "STATE"
# All but the first are folders on it, unless the config gives them partitions of their own.
RUNTIME_PARTITIONS = ("EPHEMERAL", "ETCD", "CRI", "KUBELET", "LOG")


@dataclass(frozen=True)
class Wipe:
    partitions: Sequence[str]
    disks: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [*self.partitions, *self.disks]

    def send(self, session: Session, address: str) -> None:
        """Talos's own drain and etcd leave are off, since it carries on when the drain fails."""
        arguments = ["--graceful=false", "--reboot", "--wait=false"]
        arguments += ["--system-labels-to-wipe", ",".join(self.partitions)]
        if self.disks:
            arguments += ["--user-disks-to-wipe", ",".join(self.disks)]
        # The reply may be lost as the machine goes down. What it comes back as will tell.
        with suppress(Unreachable):
            session.talos.call(address, "reset", *arguments)


def await_maintenance(session: Session, node: Node, machine: Machine, boot: str, again: str) -> bool:
    """Wait for the reset, and return whether the machine was seen in maintenance mode."""

    def still_configured() -> str | None:
        found = probe(session, node)
        if found.access is Access.UNREACHABLE and found.is_on:
            return found.detail
        if found.access is not Access.MEMBER:
            return None
        if session.talos.boot_id(machine.address) != boot:
            raise TalosError(f"{node.name} came back from its reset with its config. Its console tells why. {again}")
        return "it still runs"

    def away() -> str | None:
        if probe(session, node).access is Access.MAINTENANCE:
            return None
        return still_configured() or "it does not answer yet"

    session.wait(f"{node.name} to shut down", still_configured, left=again)
    with suppress(DeadlineExpired):
        session.wait(f"{node.name} to return in maintenance mode", away)
        return True
    # A node that was unreachable for a moment has not been reset.
    if still_configured():
        raise TalosError(f"{node.name} still runs with its config, so it was not wiped. {again}")
    # Without its config it takes an address from DHCP, which need not be one that the inventory knows.
    cause = "it went down for its reset, but was not seen in maintenance mode, so the wipe is unconfirmed"
    session.warn(Problem("the machine", cause, "Check its console.", (node.name,)))
    return False


def runtime_wipe(talos: TalosApi, address: str) -> Wipe:
    """The machine keeps its config and its data disks, and comes back without etcd's data."""
    return Wipe(_runtime_partitions(talos.get(address, "volumestatus")))


def retirement_wipe(talos: TalosApi, address: str, *, with_data: bool) -> Wipe:
    """The machine comes back in maintenance mode."""
    volumes = talos.get(address, "volumestatus")
    system_disk = (talos.spec(address, "systemdisk") or {}).get("devPath")
    data = dict(_data_volumes(volumes)) if with_data else {}
    beside_talos = [name for name, disk in data.items() if disk == system_disk]
    disks = sorted({disk for disk in data.values() if disk != system_disk})
    return Wipe([CONFIG_PARTITION, *_runtime_partitions(volumes), *beside_talos], disks)


def _runtime_partitions(volumes: Collection[Resource]) -> list[str]:
    located = {volume.id for volume in volumes if disk_of(volume.spec)}
    return [RUNTIME_PARTITIONS[0], *(name for name in RUNTIME_PARTITIONS[1:] if name in located)]


def _data_volumes(volumes: Collection[Resource]) -> Iterator[tuple[str, str]]:
    for volume in volumes:
        if volume.id.startswith(DATA_PARTITIONS) and (disk := disk_of(volume.spec)):
            yield volume.id, disk


def disk_of(status: Document) -> str | None:
    """Return the disk in a VolumeStatus's spec, or None for a volume that is a folder or was never provisioned."""
    if status.get("type") not in ("partition", "disk"):
        return None
    # An existing volume counts as a partition, also where it takes a whole disk and has no parent.
    disk: str | None = status.get("parentLocation") or status.get("location")
    return disk
