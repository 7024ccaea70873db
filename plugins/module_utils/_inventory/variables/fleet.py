from pydantic import Field

from .durations import Duration
from .fields import InventoryName, InventoryNames, Variables


class FleetVariables(Variables):
    """Fleets"""

    clusters: InventoryNames = ()
    """The clusters that a playbook acts on, in this order. By default all, in the order of their control planes in the
    inventory. All clusters must share its value."""
    soak: Duration = Field(default="0", validate_default=True)  # type: ignore[assignment]
    """How long this cluster must stay healthy after its work before the next cluster begins, as in `30m`. With 0, it
    must be found healthy once."""
    soak_last: bool = False
    """Soak the run's last cluster too, because the next cluster has a job of its own, as in an AWX workflow."""
    after_cluster: InventoryName | None = None
    """In an AWX workflow, the cluster of the previous job. This job begins only if that job's artifact
    `bronze_talos_result` shows that cluster as finished."""
