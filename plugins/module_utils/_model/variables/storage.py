from typing import Annotated, Literal

from .fields import AnyCase, Names, Seconds, Text, Variables


class StorageVariables(Variables):
    """Storage of each node"""

    storage_preset: Annotated[Literal["longhorn-v1"], AnyCase] | None = None
    """The storage preset. Unset means no storage."""
    storage_disk_selector: Text | None = None
    """A CEL expression that picks the data disk. Required with a preset."""
    storage_tags: Names = ()
    """Longhorn tags of the disk."""


class EvacuationVariables(Variables):
    """Taking nodes out of service"""

    evacuation: Annotated[Literal["auto", "always"], AnyCase] = "auto"
    """Before a reboot, move only last healthy replicas off the node (`auto`), or all of them."""
    evacuation_timeout: Seconds = 600
    """Seconds without progress after which an evacuation is given up."""
