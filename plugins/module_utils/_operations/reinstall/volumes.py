"""Which of a config's volumes a wiped machine still has. Talos finds a partition by its label, on any disk."""

from collections.abc import Iterator, Mapping, Sequence

from ..._base.errors import Problem
from ..._base.yaml_text import Document
from ..._cluster.machines.losses import VOLUME_PREFIXES
from ..._talos.disks import Disk
from ..._talos.machine_config import MachineConfig

# What Talos makes of a whole disk.
FILESYSTEMS = ("xfs", "extfs", "btrfs", "luks")


def declared_volumes(config: MachineConfig) -> dict[str, Document]:
    """Return the documents of the volumes that have a partition or a disk, by the volumes' IDs."""
    return {
        f"{prefix}{document['name']}": document
        for kind, prefix in VOLUME_PREFIXES.items()
        for document in config.of_kind(kind)
        if document.get("volumeType") != "directory"
    }


def found_volumes(declared: Mapping[str, Document], disks: Sequence[Disk]) -> dict[str, Document]:
    """Return the status that each volume will have whose data is on these disks.

    Nothing on a whole disk names its volume, and only Talos can evaluate the selector. So those volumes count as
    found if each of them can have a disk with a filesystem.
    """
    formatted = [disk for disk in disks if disk.is_physical and disk.content in FILESYSTEMS]
    whole = [name for name, document in declared.items() if document.get("volumeType") == "disk"]
    places = dict(zip(whole, formatted, strict=False)) if len(formatted) >= len(whole) else {}
    places |= {name: disk for disk in disks for name in disk.partition_labels if name in declared}
    return {name: _status(name, declared[name], disk) for name, disk in places.items()}


def _status(name: str, document: Document, disk: Disk) -> Document:
    mount = {"targetPath": document["name"]} if name.startswith("u-") else {}
    return {"type": document.get("volumeType") or "partition", "location": disk.dev_path, "mountSpec": mount}


def duplicate_problems(declared: Mapping[str, Document], disks: Sequence[Disk]) -> Iterator[Problem]:
    for name in declared:
        holders = [str(disk) for disk in disks if name in disk.partition_labels]
        if len(holders) > 1:
            cause = f"{' and '.join(holders)} each have it, and Talos would take whichever it finds first"
            yield Problem(f"the volume {name}", cause, "Take out the disk that is not this host's.")
