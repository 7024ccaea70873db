"""Argo CD's health checks for the built-in kinds."""

from collections.abc import Iterable

from lab.kube.objects import Object, condition_of, dig

_BEST_TO_WORST = ("Healthy", "Progressing", "Degraded")


def health_of(live: Object) -> str:
    status = live.get("status", {})
    if live["kind"] == "Job":
        if condition_of(status, "Failed").get("status") == "True":
            return "Degraded"
        return "Healthy" if condition_of(status, "Complete").get("status") == "True" else "Progressing"
    if live["kind"] == "Service" and live["spec"].get("type") == "LoadBalancer":
        return "Healthy" if dig(status, "loadBalancer", "ingress") else "Progressing"
    if live["kind"] == "DaemonSet":
        wanted, counts = status.get("desiredNumberScheduled", 0), ["updatedNumberScheduled", "numberAvailable"]
    elif live["kind"] in ("Deployment", "StatefulSet"):
        wanted, counts = dig(live, "spec", "replicas"), ["replicas", "updatedReplicas", "availableReplicas"]
    else:
        return "Healthy"
    if status.get("observedGeneration") != live["metadata"]["generation"]:
        return "Progressing"
    if condition_of(status, "Progressing").get("reason") == "ProgressDeadlineExceeded":
        return "Degraded"
    return "Healthy" if all(status.get(count, 0) == wanted for count in counts) else "Progressing"


def overall_health(objects: Iterable[Object | None]) -> str:
    """Missing objects count only when all are missing."""
    healths = [health_of(live) for live in objects if live]
    return max(healths, key=_BEST_TO_WORST.index, default="Missing")
