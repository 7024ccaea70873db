"""Longhorn on a machine that gets a new system.

A disk carries its UUID in a file, and each replica names that UUID and a folder. So while its Node stays, Longhorn
finds both again by itself. It resumes or repairs a replica in place, and salvages the last one of a faulted volume.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from ..._base.commands import HOST, command
from ..._base.errors import Problem, Refusal, name_some
from ..._cluster.session import Session
from ..._contracts.plan import Confirmation, Plan
from ..._contracts.storage import DataReuse, NewSystem
from .api import read_longhorn
from .observed import Longhorn, StorageDisk

# Longhorn takes replicas that failed within this time of each other for equally new.
SALVAGE_TOLERANCE = timedelta(minutes=1)
WITHOUT_DISK = f"add -e talos_allow=dead_disks, and run {command('replace_disk', HOST)} afterwards"


class LonghornReuse(DataReuse):
    def __init__(self, session: Session) -> None:
        self._session = session

    def review(self, new: NewSystem) -> Plan:
        longhorn = read_longhorn(self._session.kubernetes)
        if longhorn is None or new.name not in longhorn.nodes:
            return Plan()
        # Talos mounts no volume for a block device, so no path tells what becomes of it.
        disks = [disk for disk in longhorn.nodes[new.name].disks if not disk.is_block_device]
        lost = [disk for disk in disks if new.is_lost(disk.path)]
        confirmations = [each for disk in lost for each in _lost_disk_confirmations(longhorn, new.name, disk)]
        confirmations += (Confirmation.allowing("local_data", each) for each in _salvage_problems(longhorn, new))
        volumes = longhorn.volumes_on(new.name)
        kept = [str(each) for each in volumes if longhorn.disk_of(each.replicas_on(new.name)[0]) not in lost]
        notes = [f"Longhorn gets back its replicas of {name_some(kept)}"] if kept else []
        return Plan([], list(block_disk_problems(longhorn.nodes[new.name].disks, new)), confirmations, notes=notes)

    def return_blockers(self, name: str) -> Iterator[str]:
        longhorn = read_longhorn(self._session.kubernetes)
        node = longhorn.nodes.get(name) if longhorn else None
        if node is None or not node.disks:
            return
        if node.fault:
            yield f"Longhorn's node is not Ready ({node.fault})"
            return
        for disk in node.disks:
            if disk.awaits_node:
                yield f"Longhorn has not looked at {disk.path} yet"
            elif disk.fault.startswith("DiskFilesystemChanged") and not self._session.cluster.allows("dead_disks"):
                cause = "the disk that is mounted there is not the one that has the node's replicas"
                remedy = f"The node stays cordoned. Put the right disk in, and run again. Or {WITHOUT_DISK}."
                raise Refusal(Problem(f"Longhorn's disk {disk.path}", cause, remedy))


def block_disk_problems(disks: Sequence[StorageDisk], new: NewSystem) -> Iterator[Problem]:
    """Talos knows no signature of the v2 data engine, so it takes such a disk for a blank one."""
    erased = {name for disk in new.erased for name in (disk.dev_path, *disk.symlinks)}
    for disk in (disk for disk in disks if disk.is_block_device and erased):
        # A name like /dev/sdb is from the old system, and may belong to another disk now.
        is_selected = disk.path in erased and disk.path.startswith("/dev/disk/by-id/")
        if is_selected or not new.names_disk_by_id:
            cause = f"it may select Longhorn's block device {disk.path}, which looks blank to Talos"
            yield Problem("talos_install_disk", cause, "Name the new system disk by its whole serial number.")


def _lost_disk_confirmations(longhorn: Longhorn, name: str, disk: StorageDisk) -> Iterator[Confirmation]:
    cause = "the new system will not have it, so its replicas are lost"
    yield Confirmation.allowing(
        "dead_disks", Problem(f"Longhorn's disk {disk.path}", cause, f"To go on, {WITHOUT_DISK}.")
    )
    for volume in longhorn.volumes_on(name):
        here = [each for each in volume.replicas_on(name) if each.disk == disk.uuid and each.has_data]
        if here and all(each in here for each in longhorn.usable(volume)):
            cause = f"its last replica is in {disk.path}, which the new system will not have"
            remedy = "Give it a healthy replica on another node. To give its data up, add -e talos_allow=local_data."
            yield Confirmation.allowing("local_data", Problem(str(volume), cause, remedy))


def _salvage_problems(longhorn: Longhorn, new: NewSystem) -> Iterator[Problem]:
    """Longhorn salvages a faulted volume from the nodes that are up, even if a node that is down has newer data."""
    for volume in longhorn.volumes_on(new.name):
        if any(each.is_healthy for each in volume.replicas):
            continue
        failures = {each.node: each.failed_at for each in volume.replicas if each.has_data and each.failed_at}
        if new.name not in failures:
            continue
        newer = sorted(
            node for node, failed_at in failures.items() if failed_at > failures[new.name] + SALVAGE_TOLERANCE
        )
        if newer and not any(node in new.returning for node in newer):
            cause = f"{name_some(newer)} has its newest replica, and Longhorn would salvage the older one on this node"
            remedy = "Bring that node back first. If its data is lost, add -e talos_allow=local_data."
            yield Problem(str(volume), cause, remedy)
