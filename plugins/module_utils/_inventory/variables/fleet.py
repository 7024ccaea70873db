from datetime import timedelta

from pydantic import Field, field_validator

from .durations import Duration
from .fields import InventoryName, InventoryNames, Variables

# A soak is one task, and a task's certificates last a week.
LONGEST_SOAK = timedelta(days=6)


class FleetVariables(Variables):
    """Fleets"""

    clusters: InventoryNames = ()
    """The clusters that a playbook acts on, in this order. By default all clusters, in the order of their control
    planes in the inventory. Every cluster must have the same value."""
    soak: Duration = Field(default="0", validate_default=True)
    """How long this cluster must stay healthy after its work before the next cluster begins, as in `30m`. With 0,
    `upgrade` and `reboot` still check its health once."""
    soak_last: bool = False
    """Also wait for `talos_soak` after the run's last cluster. Set it if the next cluster has its own job, as in an AWX
    workflow."""
    after_cluster: InventoryName | None = None
    """In an AWX workflow, the cluster of the previous job. This job begins only if that job's artifact
    `bronze_talos_result` shows that cluster as finished."""

    @field_validator("soak")
    @classmethod
    def _fits_a_task(cls, soak: timedelta) -> timedelta:
        if soak > LONGEST_SOAK:
            raise ValueError(
                f"it may be {LONGEST_SOAK.days}d at most. For a longer wait, give each cluster its own run"
            )
        return soak
