"""Which of a config's volumes a wiped machine still has. Talos finds a partition by its label, on any disk."""

from collections.abc import Iterator, Mapping, Sequence

from ..._base.errors import Problem
from ..._base.yaml_text import Document, dig
from ..._cluster.machines.losses import EPHEMERAL, VOLUME_PREFIXES
from ..._talos.disks import Disk
from ..._talos.machine_config import MachineConfig

# What Talos makes of a whole disk.
FILESYSTEMS = ("xfs", "extfs", "btrfs", "luks")
EXISTING, MACHINE_DISK = "ExistingVolumeConfig", "machine.disks"
ETCD_PARTITIONS = (EPHEMERAL, "ETCD")


def declared_volumes(config: MachineConfig) -> dict[str, Document]:
    """Return the documents of the volumes that have a partition or a disk, by the volumes' IDs.

    Each partition in `machine.disks` gets a document too.
    """
    declared = {
        f"{prefix}{document['name']}": document
        for kind, prefix in (VOLUME_PREFIXES | {EXISTING: "e-"}).items()
        for document in config.of_kind(kind)
        if document.get("volumeType") != "directory"
    }
    for disk in dig(config.main, "machine", "disks", default=[]):
        for number, partition in enumerate(dig(disk, "partitions", default=[]), 1):
            place = {"kind": MACHINE_DISK, "device": disk["device"], "number": number}
            declared[f"{disk['device']}-{number}"] = partition | place
    return declared


def found_volumes(declared: Mapping[str, Document], disks: Sequence[Disk]) -> dict[str, Document]:
    """Return the status that each volume will have whose data is on these disks.

    Nothing on a whole disk names its volume, and only Talos can evaluate the selector. So those volumes count as
    found if each of them can have a disk with a filesystem.
    """
    formatted = [disk for disk in disks if disk.is_physical and disk.content in FILESYSTEMS]
    whole = [name for name, document in declared.items() if document.get("volumeType") == "disk"]
    places = dict(zip(whole, formatted, strict=False)) if len(formatted) >= len(whole) else {}
    places |= {name: disk for disk in disks for name in declared if _holds(disk, name, declared[name])}
    return {name: _status(name, declared[name], disk) for name, disk in places.items()}


def _holds(disk: Disk, name: str, document: Document) -> bool:
    if document.get("kind") == MACHINE_DISK:
        is_named = document["device"] in (disk.dev_path, *disk.symlinks)
        return is_named and disk.holds_data and len(disk.partitions) >= int(document["number"])
    if document.get("kind") == EXISTING:
        # Talos never makes such a volume, so the wait for it after the install tells whether this guess was right.
        return disk.is_physical and disk.holds_data
    return name in disk.partition_labels


def _status(name: str, document: Document, disk: Disk) -> Document:
    if document.get("kind") == MACHINE_DISK:
        mount = {"parentId": "/", "targetPath": document.get("mountpoint")}
    else:
        mount = {} if name.startswith("r-") else {"targetPath": document["name"]}
    return {"type": document.get("volumeType") or "partition", "location": disk.dev_path, "mountSpec": mount}


def duplicate_problems(declared: Mapping[str, Document], disks: Sequence[Disk]) -> Iterator[Problem]:
    for name in declared:
        holders = [str(disk) for disk in disks if name in disk.partition_labels]
        if len(holders) > 1:
            cause = f"{' and '.join(holders)} each have it, and Talos would take whichever it finds first"
            yield Problem(f"the volume {name}", cause, "Take out the disk that is not this host's.")


def old_etcd_problems(kept_disks: Sequence[Disk], address: str) -> Iterator[Problem]:
    """etcd does not start from the data of a member that was removed."""
    for disk in kept_disks:
        for label in (each.label for each in disk.partitions if each.label in ETCD_PARTITIONS and each.content):
            cause = "it was not wiped with STATE, so etcd would start with the data of its old member"
            options = f"--insecure --nodes {address}"
            remedy = (
                f"Find its partition with `talosctl get discoveredvolumes {options}`, "
                f"and erase only that with `talosctl wipe disk PARTITION --drop-partition {options}`."
            )
            yield Problem(f"{label} on {disk.dev_path}", cause, remedy)
