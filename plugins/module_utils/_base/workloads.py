"""Whether Kubernetes objects are ready, judged from their status."""

from collections.abc import Iterable

from .yaml_text import Document, dig

WORKLOAD_KINDS = ("DaemonSet", "Deployment", "StatefulSet")
# A Ready node loses these in a moment.
PASSING_TAINTS = ("node.kubernetes.io/not-ready", "node.cilium.io/agent-not-ready")


def condition(resource: Document | None, name: str) -> Document:
    conditions = dig(resource, "status", "conditions", default=[])
    return next((each for each in conditions if each["type"] == name), {})


def is_ready(resource: Document | None) -> bool:
    """Return whether a Node or a Pod is Ready, and is not being deleted."""
    return condition(resource, "Ready").get("status") == "True" and not dig(resource, "metadata", "deletionTimestamp")


def container_statuses(pod: Document) -> list[Document]:
    return [each for part in ("initContainerStatuses", "containerStatuses") for each in dig(pod, "status", part) or ()]


def crash_of(pod: Document) -> str | None:
    """Return why the kubelet backs off from starting one of the pod's containers, or from pulling its image."""
    waits = (dig(each, "state", "waiting", default={}) for each in container_statuses(pod))
    return next(
        (each.get("message") or each["reason"] for each in waits if each.get("reason", "").endswith("BackOff")), None
    )


def node_blocker(name: str, node: Document | None) -> str | None:
    if node is None:
        return f"{name} has not registered"
    reason = condition(node, "Ready").get("message", "no reason given")
    return None if is_ready(node) else f"{name} is not Ready ({reason})"


def selects_node(terms: list[Document], node: Document) -> bool:
    """Return whether any term of a node selector matches. A numeric operator matches if the label exists."""
    labels = dig(node, "metadata", "labels", default={})
    values = {"matchExpressions": labels, "matchFields": {"metadata.name": node["metadata"]["name"]}}

    def holds(rule: Document, known: Document) -> bool:
        is_among = known.get(rule["key"]) in (rule.get("values") or ())
        has_key = rule["key"] in known
        return {"In": is_among, "NotIn": not is_among, "DoesNotExist": not has_key}.get(rule["operator"], has_key)

    return any(
        all(holds(rule, known) for part, known in values.items() for rule in term.get(part, ())) for term in terms
    )


def tolerates(toleration: Document, taint: Document) -> bool:
    has_value = toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")
    return has_value and all(toleration.get(part) in (None, "", taint[part]) for part in ("key", "effect"))


def untolerated_taints(node: Document, tolerations: list[Document]) -> list[str]:
    """Return the taints that keep a DaemonSet's pod away, apart from those that follow the node's health."""
    return [
        f"{taint['key']}:{taint['effect']}"
        for taint in dig(node, "spec", "taints", default=[])
        if taint["effect"] != "PreferNoSchedule"
        and not taint["key"].startswith(("node.kubernetes.io/", "node.cilium.io/", "node.cloudprovider.kubernetes.io/"))
        and not any(tolerates(each, taint) for each in tolerations)
    ]


def count_excused(nodes: Iterable[Document]) -> int:
    """Count the nodes that are down, but not those that only lack their network, as after a failed CNI rollout."""
    health_problems = (condition(node, "Ready").get("message", "") for node in nodes if not is_ready(node))
    return sum("network not ready" not in each for each in health_problems)


def rollout_blocker(workload: Document, *, nodes_down: int = 0, every_replica: bool = False) -> str | None:
    """Return why a rollout is unfinished. A DaemonSet may lack `nodes_down` pods; one replica is enough by default."""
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
        needed = wanted if every_replica else min(wanted, 1)
        is_done = updated == wanted and status.get("replicas", 0) == wanted and available >= needed
    return None if is_done else f"{name} has {updated} of {wanted} pods updated and {available} available"


def has_room(nodes: Iterable[Document], placement: Document) -> bool:
    """Return whether any node would take a pod with these `tolerations` and this `nodeSelector`."""
    tolerations, selector = dig(placement, "tolerations", default=[]), dig(placement, "nodeSelector", default={})

    def repels(taint: Document) -> bool:
        is_tolerated = any(each.get("key") in (None, "", taint["key"]) for each in tolerations)
        return taint["effect"] != "PreferNoSchedule" and taint["key"] not in PASSING_TAINTS and not is_tolerated

    return any(
        is_ready(node)
        and selector.items() <= dig(node, "metadata", "labels", default={}).items()
        and not any(map(repels, dig(node, "spec", "taints", default=[])))
        for node in nodes
    )
