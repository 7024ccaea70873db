"""What keeps a volume attached to a node although its pods have left."""

from collections.abc import Iterator

from ..._base.errors import Problem
from .observed import DETACH_ON_CORDON, Longhorn, Volume

BY_HAND = "longhorn-api"
# Tickets that end by themselves, by what they are for. Those of an eviction or a rebuild follow a cordon.
PASSING = {
    "backup-controller": "a backup",
    "bim-ds-controller": "an export to a backing image",
    "salvage-controller": "a salvage",
    "snapshot-controller": "a snapshot",
    "volume-clone-controller": "a clone",
    "volume-expansion-controller": "an expansion",
    "volume-restore-controller": "a restore",
}


def lasting_hold(longhorn: Longhorn, volume: Volume, node: str) -> Problem | None:
    """A cordon ends neither."""
    if volume.attached_to == node and volume.status.get("isStandby"):
        remedy = "Activate or delete it, or add downtime to talos_allow to stop the node under it."
        return Problem(str(volume), "it is a standby volume, which stays attached to the node", remedy)
    if (BY_HAND, node) in volume.tickets and not longhorn.is_on(DETACH_ON_CORDON):
        remedy = f"Detach it in Longhorn, or turn its setting {DETACH_ON_CORDON} on."
        return Problem(str(volume), "it is attached to the node by hand", remedy)
    return None


def passing_holds(volume: Volume, node: str) -> Iterator[Problem]:
    for kind, holder in sorted(volume.tickets):
        if holder == node and kind in PASSING and not volume.status.get("isStandby"):
            yield Problem(str(volume), f"{PASSING[kind]} keeps it attached to the node")
