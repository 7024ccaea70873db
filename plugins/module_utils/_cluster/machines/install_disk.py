"""Whether an install may erase the disk that the config selects."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem
from ..._talos.disks import Disk, DiskSelector
from .losses import Contents, Loss, LossKind, Workloads, losses
from .wipe import Wipe


def install_candidates(wanted: str | DiskSelector, disks: Sequence[Disk]) -> list[Disk]:
    if isinstance(wanted, str):
        return [disk for disk in _writable(disks) if wanted in (disk.dev_path, *disk.symlinks)]
    return [disk for disk in _writable(disks) if wanted.matches(disk)]


def names_by_id(wanted: str | DiskSelector | None) -> bool:
    """Return whether only one disk can ever match. A device's name passes to another when a disk is missing."""
    if isinstance(wanted, DiskSelector):
        return any(value and "*" not in value for value in (wanted.serial, wanted.wwid, wanted.uuid))
    return wanted is not None and wanted.startswith("/dev/disk/by-id/")


def _losses(disks: Sequence[Disk]) -> list[Loss]:
    return losses(Wipe((), [disk.dev_path for disk in disks]), Contents(disks=disks), Workloads())


def describe_install(wanted: str | DiskSelector | None, disks: Sequence[Disk]) -> str:
    """Describe the disk for a plan. `wanted` is None if a patch selects it in a way that cannot be evaluated."""
    found = install_candidates(wanted, disks) if wanted else _writable(disks)
    texts = [f"{disk}, which holds {disk.summary}" for disk in found if disk.is_physical or wanted]
    return texts[0] if len(texts) == 1 else f"one of {'; '.join(texts)}"


def kept_disk_problems(wanted: str | DiskSelector, disks: Sequence[Disk], kept: str) -> Iterator[Problem]:
    if kept not in (disk.dev_path for disk in install_candidates(wanted, disks)):
        cause = f"the machine has Talos on {kept}, so it would install nothing on {_name(wanted)}"
        remedy = f"Name {kept}, or erase that disk first. With -e talos_allow=install_disk it runs from {kept}."
        yield Problem("talos_install_disk", cause, remedy)


def install_disk_problems(wanted: str | DiskSelector, disks: Sequence[Disk], overridden: bool) -> Iterator[Problem]:
    found = install_candidates(wanted, disks)
    listing = f"The disks are: {'; '.join(map(str, _writable(disks))) or 'none'}."
    if not found:
        yield Problem("talos_install_disk", f"{_name(wanted)} matches no disk", listing)
    if overridden:
        return
    remedy = f"{listing} Name another, or add -e talos_allow=install_disk."
    if len(found) > 1:
        yield Problem("talos_install_disk", f"{_name(wanted)} matches {len(found)} disks", remedy)
    for disk in found:
        if disk.transport == "usb":
            yield Problem("talos_install_disk", f"{disk.dev_path} is a USB disk, perhaps the boot stick", remedy)
    for loss in _losses(found):
        if loss.kind is not LossKind.OPERATING_SYSTEM:
            yield Problem("talos_install_disk", loss.cause, remedy)


def data_disk_problems(wanted: str | DiskSelector | None, disks: Sequence[Disk]) -> Iterator[Problem]:
    """A recorded machine may have the cluster's data on any disk, so no override lets an install erase one."""
    at_risk = [disk for disk in (install_candidates(wanted, disks) if wanted else _writable(disks)) if disk.holds_data]
    at_risk = [disk for disk in at_risk if wanted or (disk.is_physical and disk.transport != "usb")]
    free = [disk for disk in _writable(disks) if disk.is_physical and disk.transport != "usb" and not disk.holds_data]
    if free:
        remedy = f"Name the new system disk by its serial number. Without data are: {'; '.join(map(str, free))}."
    else:
        remedy = "The machine has no disk without data. Put a blank one in, and name it by its serial number."
    for disk in at_risk:
        selects = f"{_name(wanted)} selects" if wanted else "a patch that cannot be checked beforehand may select"
        yield Problem("talos_install_disk", f"{selects} {disk}, which holds {disk.summary}", remedy)


def _writable(disks: Sequence[Disk]) -> list[Disk]:
    return [disk for disk in disks if not disk.readonly and not disk.cdrom]


def _name(wanted: str | DiskSelector) -> str:
    return wanted if isinstance(wanted, str) else str(wanted.as_written())
