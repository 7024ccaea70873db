"""Making the disk of a Ceph OSD usable again after a reset.

BlueStore keeps copies of its label at 1, 10, 100 and 1000 GiB, and Rook makes no OSD where it finds one. A reset
discards the disk and overwrites only its two ends, so without TRIM the copies survive. Talos can overwrite no range
but a whole disk, and only one that is not in use. So that happens afterwards, in maintenance mode.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath
from typing import Any, Self

from ..._base.errors import Problem, Refusal, Unreadable
from ..._base.parallel import in_parallel
from ..._base.versions import LIFECYCLE_API
from ..._inventory.cluster import Node
from ..._talos.disks import CEPH_SIGNATURE, Disk
from ..._talos.machine import Access, Machine
from ..._talos.talosctl_fit import to_read_older_in_maintenance
from ..record.journal import read_local_journal, write_local_journal
from ..session import Session
from .observe import probe, read_disks
from .wipe import Wipe

# The entry of the local journal. After the reset, nothing on a disk shows Talos that it was an OSD.
ZEROING = "zeroing"
SLOWEST_BYTES_PER_SECOND = 20_000_000
# Each takes a talosctl process for hours.
DISKS_AT_ONCE = 32
LEFTOVER = "copies of its OSD's label remain, so Rook will make no OSD on it"
BY_HAND = (
    "In maintenance mode, look its name up with `talosctl get disks --insecure -n ADDRESS`, "
    "and run `talosctl wipe disk NAME --method ZEROES --insecure -n ADDRESS`."
)


@dataclass(frozen=True)
class OsdDisk:
    """A disk, by what stays the same when its device name changes in a reboot."""

    description: str
    serial: str
    wwid: str
    size: int

    @classmethod
    def of(cls, disk: Disk) -> Self:
        return cls(str(disk), disk.serial, disk.wwid, disk.size)

    def is_same_as(self, disk: Disk) -> bool:
        is_unique = bool(self.serial or self.wwid)
        return is_unique and (self.serial, self.wwid, self.size) == (disk.serial, disk.wwid, disk.size)


def plan_zeroing(session: Session, node: Node, machine: Machine, wipe: Wipe) -> list[OsdDisk]:
    """Return the disks to overwrite after this wipe, and warn of those that will keep their labels. This only reads."""
    if not session.cluster.allows("wipe_data_disks"):
        return []
    planned = []
    for disk in read_disks(session.talos, machine.probe):
        osds = [each.label for each in disk.partitions if each.content == CEPH_SIGNATURE]
        is_wiped_whole = disk.dev_path in wipe.disks and (bool(osds) or disk.content == CEPH_SIGNATURE)
        is_beside_talos = any(label in wipe.partitions for label in osds)
        if not (is_wiped_whole or is_beside_talos) or _has_trim(session, machine, disk):
            continue
        if is_beside_talos:
            remedy = "It also holds Talos, so boot the machine from an ISO and overwrite the disk from there."
            session.warn(Problem(str(disk), LEFTOVER, remedy, (node.name,)))
        elif node.settings.storage_zero_osd_disks:
            planned.append(OsdDisk.of(disk))
        else:
            _warn(session, node, OsdDisk.of(disk), "talos_storage_zero_osd_disks is off")
    if planned and machine.version.series < LIFECYCLE_API:
        # Only the overwriting needs this client, so the node can leave without it.
        try:
            session.talosctls.choose(to_read_older_in_maintenance(node.settings.version))
        except Refusal as refusal:
            session.warn_all(refusal.problems)
    return planned


def describe_zeroing(disks: Sequence[OsdDisk]) -> Iterator[str]:
    for disk in disks:
        yield f"{disk.description} holds an OSD and has no TRIM, so it is overwritten with zeroes, which may take hours"


def remember_zeroing(session: Session, planned: Mapping[Node, Sequence[OsdDisk]]) -> None:
    """Replace what the journal lists for these nodes. Call it before their reset."""
    listed = _listed(session) | {node.name: list(map(asdict, disks)) for node, disks in planned.items()}
    hosts = {host: disks for host, disks in listed.items() if disks}
    write_local_journal(session.cluster.folder, ZEROING, {"hosts": hosts} if hosts else None)


def awaiting_zeroing(session: Session, node: Node) -> list[OsdDisk]:
    """Return the disks that this run or an interrupted one has reset. Each run needs its own consent."""
    if not session.cluster.allows("wipe_data_disks"):
        return []
    return [OsdDisk(**each) for each in _listed(session).get(node.name, ())]


def zero_disks(session: Session, nodes: Sequence[Node]) -> None:
    """The machines have left the cluster either way, so a failure is a warning that says how to finish."""
    work = [(node, disk) for node in nodes for disk in awaiting_zeroing(session, node)]

    def attempt(item: tuple[Node, OsdDisk]) -> None:
        try:
            reason = _zero(session, *item)
        except Unreadable as error:
            reason = str(error)
        if reason:
            _warn(session, *item, reason)

    in_parallel(attempt, work, DISKS_AT_ONCE)
    remember_zeroing(session, dict.fromkeys(nodes, ()))


def abandon_zeroing(session: Session, node: Node) -> None:
    """Call it before an install. Afterwards the disk may get data without a signature, and would still look blank."""
    with session.exclusive(ZEROING):
        if not (unfinished := _listed(session).get(node.name)):
            return
        remember_zeroing(session, {node: ()})
    for each in unfinished:
        cause = "an earlier run did not finish overwriting it, so copies of its OSD's label may remain"
        remedy = f"If Rook makes no OSD on it, remove the node. {BY_HAND}"
        session.warn(Problem(each["description"], cause, remedy, (node.name,)))


def _zero(session: Session, node: Node, wanted: OsdDisk) -> str | None:
    """Overwrite the disk, or return why that cannot be done."""
    found = probe(session, node)
    if found.access is not Access.MAINTENANCE:
        return "the machine does not answer in maintenance mode"
    if not node.settings.storage_zero_osd_disks:
        return "talos_storage_zero_osd_disks is off"
    matches = [disk for disk in read_disks(session.talos, found) if wanted.is_same_as(disk)]
    if len(matches) != 1:
        return "it cannot be found again by its serial number"
    if not matches[0].is_blank:
        return f"it now holds {matches[0].summary}"
    session.say(f"{node.name}: overwriting {matches[0]} with zeroes")
    timeout = session.settings.wait_timeout + wanted.size / SLOWEST_BYTES_PER_SECOND
    session.talos.call(found, "wipe", "disk", _name(matches[0]), "--method", "ZEROES", timeout=timeout)
    return None


def _has_trim(session: Session, machine: Machine, disk: Disk) -> bool:
    limit = session.talos.call(machine.address, "read", f"/sys/block/{_name(disk)}/queue/discard_max_bytes")
    return limit.stdout.strip() != "0"


def _name(disk: Disk) -> str:
    return PurePosixPath(disk.dev_path).name


def _listed(session: Session) -> dict[str, list[dict[str, Any]]]:
    return dict(read_local_journal(session.cluster.folder).get(ZEROING, {}).get("hosts", {}))


def _warn(session: Session, node: Node, disk: OsdDisk, reason: str) -> None:
    session.warn(Problem(disk.description, f"{LEFTOVER}. It is not overwritten: {reason}", BY_HAND, (node.name,)))
