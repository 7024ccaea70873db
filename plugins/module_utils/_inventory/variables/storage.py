from typing import Annotated, Literal

from .fields import AnyCase, Seconds, Text, Variables


class StorageVariables(Variables):
    """Storage of each node"""

    storage_preset: Text | None = None
    """The storage preset; see docs/guides/storage.md. Unset means no storage."""
    storage_disk_selector: Text | None = None
    """A CEL expression that selects the data disk. Required if the preset uses a data disk."""
    storage_zero_osd_disks: bool = True
    """When you allow `wipe_data_disks`, overwrite an OSD's disk if it has no TRIM, so that Rook can use the disk
    again."""


class EvacuationVariables(Variables):
    """Taking nodes out of service"""

    evacuation: Annotated[Literal["auto", "always"], AnyCase] = "auto"
    """Which Longhorn replicas move off a node before a reboot: only a volume's last healthy replica (`auto`), or all
    replicas (`always`)."""
    evacuation_timeout: Seconds = 600
    """Seconds without progress after which an evacuation is given up."""
    drain_timeout: Seconds = 600
    """Seconds for each stage of a drain, in which its pods must leave or their volumes detach."""
