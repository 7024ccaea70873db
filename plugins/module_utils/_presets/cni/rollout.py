"""Whether a workload runs its current pod template, judged from its status."""

from ..._base.yaml_text import Document, dig

WORKLOAD_KINDS = ("DaemonSet", "Deployment", "StatefulSet")


def rollout_blocker(workload: Document, *, nodes_down: int = 0, every_replica: bool = False) -> str | None:
    """A DaemonSet is excused on as many nodes as are down. Of replicas, one that runs is enough by default."""
    name, status = workload["metadata"]["name"], workload.get("status", {})
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return f"{name} has not begun its roll-out"
    if "desiredNumberScheduled" in status:
        wanted = status["desiredNumberScheduled"]
        updated, available = status.get("updatedNumberScheduled", 0), status.get("numberAvailable", 0)
        is_done = min(updated, available) >= wanted - nodes_down
    else:
        wanted = dig(workload, "spec", "replicas", default=1)
        updated, available = status.get("updatedReplicas", 0), status.get("availableReplicas", 0)
        is_done = updated == status.get("replicas", 0) == wanted and available >= (
            wanted if every_replica else min(wanted, 1)
        )
    return None if is_done else f"{name} has {updated} of {wanted} pods updated and {available} available"
