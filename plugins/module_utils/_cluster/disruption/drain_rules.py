"""Which pods a drain moves, and what their disruption budgets allow."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from ..._base.errors import Problem
from ..._base.workloads import is_ready, selects_node, untolerated_taints
from ..._base.yaml_text import Document, dig
from ..._contracts.guard import Limit, PodPlace

MIRROR = "kubernetes.io/config.mirror"
CORDON_TAINT = "node.kubernetes.io/unschedulable"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# The network volumes that a pod can name in its own spec.
NETWORK_SOURCES = ("nfs", "iscsi")


def full_name(resource: Document) -> str:
    return f"{resource['metadata']['namespace']}/{resource['metadata']['name']}"


def is_finished(pod: Document) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_terminating(pod: Document) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def claims_of(pod: Document) -> set[tuple[str, str]]:
    """Kubernetes names the claim of a generic ephemeral volume after the pod and the volume."""
    names = set()
    for volume in dig(pod, "spec", "volumes", default=[]):
        if "persistentVolumeClaim" in volume:
            names.add(volume["persistentVolumeClaim"]["claimName"])
        elif "ephemeral" in volume:
            names.add(f"{pod['metadata']['name']}-{volume['name']}")
    return {(pod["metadata"]["namespace"], name) for name in names}


def mounts_without_claim(pod: Document) -> bool:
    return any(source in volume for volume in dig(pod, "spec", "volumes", default=[]) for source in NETWORK_SOURCES)


def other_nodes_for(pod: Document, nodes: Iterable[Document]) -> list[Document]:
    """Return the other Nodes whose taints the pod tolerates. Cordons and health pass, and so do not count."""
    tolerations = dig(pod, "spec", "tolerations", default=[])
    others = (node for node in nodes if node["metadata"]["name"] != pod["spec"]["nodeName"])
    return [node for node in others if not untolerated_taints(node, tolerations)]


def has_nowhere_to_go(pod: Document, nodes: Iterable[Document]) -> bool:
    """Return whether taints, its node selector and its node affinity keep the pod from every other Node."""
    selector = dig(pod, "spec", "nodeSelector", default={})
    terms = dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return not any(
        selector.items() <= dig(node, "metadata", "labels", default={}).items()
        and (not terms or selects_node(terms, node))
        for node in other_nodes_for(pod, nodes)
    )


def must_leave(pod: Document, cordoned_since: datetime | None = None, place: PodPlace = None) -> bool:
    """A pod that tolerates the cordon is evicted once. If its replacement came back, so would the next."""
    is_mirror = MIRROR in dig(pod, "metadata", "annotations", default={})
    if is_mirror or _owner_kind(pod) == "DaemonSet" or is_finished(pod):
        return False
    if cordoned_since is None or not (place == "bound" or tolerates_cordon(pod)):
        return True
    return datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) < cordoned_since


def eviction_problems(
    pods: Iterable[Document], budgets: Sequence[Document], allows_ownerless: bool
) -> Iterator[Problem]:
    """Yield the problems that waiting would not fix."""
    for pod in (each for each in pods if not is_terminating(each)):
        subject = f"pod {full_name(pod)}"
        if not _owner_kind(pod) and not allows_ownerless:
            remedy = "Delete it yourself, or add -e talos_allow=ownerless_pods."
            yield Problem(subject, "it has no controller, so nothing would start it again", remedy)
        guards = budgets_of(pod, budgets)
        # An operator that swaps its budgets, as Rook does, has two for a moment.
        if len({controller_of(each).get("uid") or full_name(each) for each in guards}) > 1:
            cause = f"the budgets {' and '.join(map(full_name, guards))} select it, and Kubernetes evicts no such pod"
            yield Problem(subject, cause, "Leave it under one budget.")


def budgets_of(pod: Document, budgets: Iterable[Document]) -> list[Document]:
    """Return the PodDisruptionBudgets that an eviction of the pod consults."""
    if dig(pod, "status", "phase") == "Pending":
        return []
    return [budget for budget in budgets if _selects(budget, pod)]


def budget_blocker(pod: Document, budgets: Iterable[Document]) -> str | None:
    """Name the PodDisruptionBudget that would refuse the pod's eviction now."""
    for budget in budgets_of(pod, budgets):
        status = budget.get("status", {})
        healthy, needed = status.get("currentHealthy", 0), status.get("desiredHealthy", 0)
        spares_unready = budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow" or healthy >= needed > 0
        if not status.get("disruptionsAllowed") and (is_ready(pod) or not spares_unready):
            return f"pod {full_name(pod)} is held by budget {full_name(budget)} ({healthy} healthy, {needed} needed)"
    return None


def count_budgets(pods: Iterable[Document], budgets: Iterable[Document]) -> list[Limit]:
    by_namespace = defaultdict(list)
    for pod in pods:
        if dig(pod, "spec", "nodeName") and must_leave(pod):
            by_namespace[pod["metadata"]["namespace"]].append(pod)
    counted = []
    for budget in budgets:
        own = (pod for pod in by_namespace[budget["metadata"]["namespace"]] if _selects(budget, pod))
        if per_node := Counter(pod["spec"]["nodeName"] for pod in own):
            allowed = dig(budget, "status", "disruptionsAllowed", default=0)
            counted.append(Limit(f"budget {full_name(budget)}", allowed, per_node))
    return counted


def controller_of(resource: Document) -> Document:
    owners = dig(resource, "metadata", "ownerReferences", default=[])
    return next((owner for owner in owners if owner.get("controller")), {})


def _owner_kind(pod: Document) -> str | None:
    return controller_of(pod).get("kind")


def tolerates_cordon(pod: Document) -> bool:
    return any(
        each.get("key") in (None, CORDON_TAINT) and each.get("effect") in (None, "NoSchedule") and not each.get("value")
        for each in dig(pod, "spec", "tolerations", default=[])
    )


def _selects(budget: Document, pod: Document) -> bool:
    """An empty selector takes the whole namespace, and a missing one takes nothing."""
    selector = dig(budget, "spec", "selector")
    if selector is None or budget["metadata"]["namespace"] != pod["metadata"]["namespace"]:
        return False
    labels = dig(pod, "metadata", "labels", default={})
    return dig(selector, "matchLabels", default={}).items() <= labels.items() and all(
        _holds(expression, labels) for expression in dig(selector, "matchExpressions", default=[])
    )


def _holds(expression: Document, labels: Mapping[str, str]) -> bool:
    key, operator = expression["key"], expression["operator"]
    matches = labels.get(key) in expression["values"] if operator in ("In", "NotIn") else key in labels
    return matches == (operator in ("In", "Exists"))
