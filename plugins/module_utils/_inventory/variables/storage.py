from typing import Annotated, Literal

from .fields import AnyCase, Seconds, Text, Variables


class StorageVariables(Variables):
    """Storage of each node"""

    storage_preset: Text | None = None
    """The storage preset; see docs/guides/storage.md. Unset means no storage."""
    storage_disk_selector: Text | None = None
    """A CEL expression that picks the data disk. Required with a preset that has one."""
    storage_zero_osd_disks: bool = True
    """With `wipe_data_disks`, overwrite an OSD's disk that has no TRIM, so that Rook can use it again."""


class EvacuationVariables(Variables):
    """Taking nodes out of service"""

    evacuation: Annotated[Literal["auto", "always"], AnyCase] = "auto"
    """Before a reboot, move only last healthy replicas off the node (`auto`), or all of them."""
    evacuation_timeout: Seconds = 600
    """Seconds without progress after which an evacuation is given up."""
    drain_timeout: Seconds = 600
    """Seconds for each stage of a drain, in which its pods must leave or their volumes detach."""
