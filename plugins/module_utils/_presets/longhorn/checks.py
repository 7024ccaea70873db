"""Whether a machine is fit for Longhorn, and whether Longhorn took its disk as the inventory describes it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ..._base.commands import HOST, command
from ..._base.errors import Problem
from ..._base.yaml_text import Document
from ..._inventory.settings import NodeSettings
from .observed import LABELLED_NODES_ONLY, Longhorn, StorageDisk
from .preset import MOUNT_POINT, VOLUME, LonghornV1
from .variables import LonghornNodeVariables

# A filesystem is a little smaller than its partition.
SIZE_TOLERANCE = 0.1
GIB = 2**30


@dataclass(frozen=True)
class DataVolume:
    """What Talos reports. `status` is None while the machine's config has no such volume."""

    extensions: Collection[str]
    status: Document | None
    is_mounted: bool

    @property
    def size(self) -> int:
        return int((self.status or {}).get("size", 0))

    @property
    def is_settled(self) -> bool:
        return self.status is None or self.is_mounted or self.status.get("phase") in ("failed", "missing")


def pending_problem(volume: DataVolume, settings: NodeSettings) -> Problem | None:
    """Say what the disk still lacks that a later playbook will bring."""
    missing = [name for name in LonghornV1.extensions if name.rpartition("/")[2] not in volume.extensions]
    if missing:
        is_fixed = settings.installer_image or isinstance(settings.schematic, str)
        first = "Make sure that the image in the inventory has them, and run" if is_fixed else "Run"
        cause = f"it is not registered, since the node does not run {' and '.join(missing)}"
        return Problem("the Longhorn disk", cause, f"{first} {command('upgrade')}, then {command('site')}.")
    if volume.status is None:
        cause = f"it is not registered, since the node's config has no volume {VOLUME} yet"
        return Problem(
            "the Longhorn disk",
            cause,
            f"Run {command('site')}, after {command('upgrade')} if the config waits for a reboot.",
        )
    return None


def volume_problems(volume: DataVolume, settings: LonghornNodeVariables) -> Iterator[Problem]:
    status = volume.status or {}
    if not volume.is_mounted:
        cause = f"it is not mounted ({status.get('errorMessage') or status.get('phase')})"
        remedy = "Compare talos_storage_disk_selector with `talosctl get disks`; the disk must be empty. "
        remedy += f"Run {command('site')}."
        yield Problem(MOUNT_POINT, cause, remedy)
    elif settings.storage_reserved and settings.storage_reserved >= volume.size * (1 - SIZE_TOLERANCE):
        cause = f"{_size(settings.storage_reserved)} would leave next to nothing of the disk's {_size(volume.size)}"
        yield Problem("talos_storage_reserved", cause, "Lower it.")


def own_disk(longhorn: Longhorn, name: str) -> StorageDisk | None:
    disks = longhorn.nodes[name].disks if name in longhorn.nodes else ()
    return next((disk for disk in disks if disk.path == MOUNT_POINT), None)


def node_fault(longhorn: Longhorn, name: str) -> str:
    return longhorn.nodes[name].fault if name in longhorn.nodes else "no Longhorn manager runs there"


def disk_fault(longhorn: Longhorn, name: str) -> str:
    disk = own_disk(longhorn, name)
    return disk.fault if disk else "Longhorn has not added the disk"


def ignored_problem(longhorn: Longhorn, name: str) -> Problem | None:
    if own_disk(longhorn, name):
        return None
    causes, remedies = [], []
    if not longhorn.is_on(LABELLED_NODES_ONLY):
        causes.append(f"its setting {LABELLED_NODES_ONLY} is off")
        remedies.append("Turn the setting on.")
    if name in longhorn.nodes and (others := [disk.path for disk in longhorn.nodes[name].disks]):
        causes.append(f"the node has other disks already ({', '.join(others)})")
        remedies.append(f"Add {MOUNT_POINT} in Longhorn yourself, or remove those disks there.")
    cause = f"it would ignore the annotation, since {' and '.join(causes)}"
    return Problem("Longhorn", cause, " ".join(remedies)) if causes else None


def size_problem(disk: StorageDisk, volume: DataVolume) -> Problem | None:
    if abs(disk.maximum - volume.size) <= volume.size * SIZE_TOLERANCE:
        return None
    cause = (
        f"Longhorn sees {_size(disk.maximum)} there, and the volume has {_size(volume.size)}, "
        "so replicas would land on the system disk"
    )
    return Problem(MOUNT_POINT, cause, f"Remove the disk in Longhorn, then run {command('reboot', HOST)}.")


def drift_problems(disk: StorageDisk, settings: LonghornNodeVariables) -> Iterator[Problem]:
    cause, remedy = "Longhorn's disk differs, and reads the annotation only once", "Change it in Longhorn."
    if not disk.tags.issuperset(settings.storage_tags):
        yield Problem("talos_storage_tags", cause, remedy)
    if settings.storage_reserved and settings.storage_reserved != disk.reserved:
        yield Problem("talos_storage_reserved", cause, remedy)


def _size(size: int) -> str:
    return f"{size / GIB:.1f} GiB"
