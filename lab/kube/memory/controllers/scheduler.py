"""The scheduler: its filters, and the scores that the lab's workloads depend on. It never preempts."""

import re
from collections import Counter
from collections.abc import Iterator

from lab.kube.memory.controllers.manager import Manager, placement_changed
from lab.kube.memory.objects.kinds import CLAIM, NODE, POD, VOLUME
from lab.kube.memory.objects.selectors import (
    node_selector_selects,
    selects,
    term_selects,
    toleration_of,
    untolerated,
    wants_node,
)
from lab.kube.memory.storage.store import Place, place_of
from lab.kube.objects import (
    UNSCHEDULABLE,
    Object,
    claim_names,
    condition,
    dig,
    is_finished,
    is_terminating,
    name_of,
    namespace_of,
    owner_of,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_CORDON = {"key": UNSCHEDULABLE, "effect": "NoSchedule"}
_UNITS = {"": 1, "m": 0.001, "k": 1000}
_UNITS |= {letter: 1000**power for power, letter in enumerate("MGTPE", 2)}
_UNITS |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
Placed = list[tuple[Object, Object]]
"""Pods, each with its node."""


class Scheduler:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._store = manager.store
        self._pending: dict[Place, None] = {}
        manager.watch(POD, self._pod_changed)
        manager.watch(NODE, lambda old, node: self._retry() if placement_changed(old, node) else None)
        manager.watch(CLAIM, lambda _old, _claim: self._retry())
        for pod in self._store.find(POD):
            self._pod_changed(None, pod)

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        if pod and "nodeName" not in pod["spec"]:
            if not old:
                self._pending[place_of(pod)] = None
                self._manager.add(self._schedule, POD, place_of(pod))
        elif old and (not pod or "nodeName" not in old["spec"] or is_finished(pod)):
            self._pending.pop(place_of(old), None)
            self._retry()

    def _retry(self) -> None:
        for place in self._pending:
            self._manager.add(self._schedule, POD, place)

    def _schedule(self, pod: Object) -> None:
        spec = pod["spec"]
        if "nodeName" in spec or "schedulingGates" in spec or spec["schedulerName"] != "default-scheduler":
            return
        nodes = {name_of(node): node for node in self._store.find(NODE)}
        others = (each for each in self._store.find(POD) if each["spec"].get("nodeName") in nodes)
        placed = [(each, nodes[each["spec"]["nodeName"]]) for each in others if not is_finished(each)]
        reasons = {name: next(self._reasons_against(pod, node, placed), "") for name, node in nodes.items()}
        if fitting := [nodes[name] for name, reason in sorted(reasons.items()) if not reason]:
            best = max(fitting, key=lambda node: _score(pod, node, placed))
            status = {**pod["status"], "conditions": [condition(pod["status"], "PodScheduled", True)]}
            self._manager.registry.overwrite(
                POD, {**pod, "spec": {**spec, "nodeName": name_of(best)}, "status": status}
            )
            return
        counted = ", ".join(sorted(f"{count} {reason}" for reason, count in Counter(reasons.values()).items()))
        message = f"0/{len(nodes)} nodes are available: {counted}."
        refused = condition(pod["status"], "PodScheduled", False, "Unschedulable", message)
        self._manager.set_status(POD, pod, {**pod["status"], "conditions": [refused]})

    def _reasons_against(self, pod: Object, node: Object, placed: Placed) -> Iterator[str]:
        spec, tolerations = pod["spec"], pod["spec"].get("tolerations", [])
        if node["spec"].get("unschedulable") and toleration_of(tolerations, _CORDON) is None:
            yield "node(s) were unschedulable"
        for taint in untolerated(tolerations, node, "NoSchedule", "NoExecute"):
            yield f"node(s) had untolerated taint {{{taint['key']}: {taint.get('value', '')}}}"
        if not wants_node(spec, node):
            yield "node(s) didn't match Pod's node affinity/selector"
        neighbours = [each for each, its_node in placed if its_node is node]
        if (ports := _host_ports(pod)) and any(ports & _host_ports(each) for each in neighbours):
            yield "node(s) didn't have free ports for the requested pod ports"
        yield from _shortages(pod, node, neighbours)
        for name in claim_names(pod):
            claim = self._store.get(CLAIM, name, namespace_of(pod))
            volume = self._store.get(VOLUME, dig(claim, "spec", "volumeName", default=""))
            if not claim or is_terminating(claim):
                yield f'persistentvolumeclaim "{name}" not found'
            elif not volume or claim["status"]["phase"] != "Bound":
                yield "pod has unbound immediate PersistentVolumeClaims"
            elif not node_selector_selects(dig(volume, "spec", "nodeAffinity", "required"), node):
                yield "node(s) didn't match PersistentVolume's node affinity"
        for constraint in spec.get("topologySpreadConstraints", ()):
            if constraint["whenUnsatisfiable"] == "DoNotSchedule" and self._is_skewed(pod, constraint, node, placed):
                yield "node(s) didn't match pod topology spread constraints"
        yield from _affinity_problems(pod, node, placed)

    def _is_skewed(self, pod: Object, constraint: Object, node: Object, placed: Placed) -> bool:
        if _domain(node, constraint) is None:
            return True
        staying = [pair for pair in placed if not is_terminating(pair[0])]
        eligible = [each for each in self._store.find(NODE) if wants_node(pod["spec"], each)]
        fewest = min(_near(pod, constraint, each, staying) for each in eligible if _domain(each, constraint))
        return bool(_near(pod, constraint, node, staying) + 1 - fewest > constraint["maxSkew"])


def quantity(text: str | int) -> float:
    number = re.sub(r"[a-zA-Z]+$", "", str(text))
    return float(number) * _UNITS[str(text).removeprefix(number)]


def _host_ports(pod: Object) -> set[tuple[int, str]]:
    field = "containerPort" if pod["spec"].get("hostNetwork") else "hostPort"
    ports = (port for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    return {(port[field], port["protocol"]) for port in ports if field in port}


def _requested(pod: Object, resource: str) -> float:
    stated = (
        each["resources"].get("limits", {}) | each["resources"].get("requests", {})
        for each in pod["spec"]["containers"]
    )
    return sum(quantity(each[resource]) for each in stated if resource in each)


def _shortages(pod: Object, node: Object, neighbours: list[Object]) -> Iterator[str]:
    room = node["status"].get("allocatable", {})
    if len(neighbours) >= int(room.get("pods", 0)):
        yield "Too many pods"
    for resource in ("cpu", "memory"):
        wanted = _requested(pod, resource)
        if wanted and wanted + sum(_requested(each, resource) for each in neighbours) > quantity(room.get(resource, 0)):
            yield f"Insufficient {resource}"


def _domain(node: Object, term: Object) -> str | None:
    labels: dict[str, str] = node["metadata"].get("labels", {})
    return labels.get(term["topologyKey"])


def _is_meant(pod: Object, term: Object, other: Object) -> bool:
    """Whether a term of `pod` is about the other one."""
    if "namespaceSelector" not in term and namespace_of(other) not in term.get("namespaces", [namespace_of(pod)]):
        return False
    return selects(term.get("labelSelector"), other)


def _near(pod: Object, term: Object, node: Object, placed: Placed) -> int:
    """Count the pods that the term is about in the node's topology domain."""
    if (domain := _domain(node, term)) is None:
        return 0
    return sum(_domain(its_node, term) == domain and _is_meant(pod, term, each) for each, its_node in placed)


def _terms(pod: Object, affinity: str, strength: str) -> list[Object]:
    terms: list[Object] = pod["spec"].get("affinity", {}).get(affinity, {}).get(strength, [])
    return terms


def _affinity_problems(pod: Object, node: Object, placed: Placed) -> Iterator[str]:
    for term in _terms(pod, "podAffinity", _REQUIRED):
        is_first = _is_meant(pod, term, pod) and not any(_is_meant(pod, term, each) for each, _ in placed)
        if not is_first and not _near(pod, term, node, placed):
            yield "node(s) didn't match pod affinity rules"
    if any(_near(pod, term, node, placed) for term in _terms(pod, "podAntiAffinity", _REQUIRED)):
        yield "node(s) didn't match pod anti-affinity rules"
    for other, its_node in placed:
        if any(_near(other, term, its_node, [(pod, node)]) for term in _terms(other, "podAntiAffinity", _REQUIRED)):
            yield "node(s) didn't satisfy existing pods anti-affinity rules"


def _score(pod: Object, node: Object, placed: Placed) -> tuple[int, ...]:
    """Taints count most, then affinity, then spreading a controller's pods, and last an even load."""
    preferences = _terms(pod, "nodeAffinity", _PREFERRED)
    affinity = sum(each["weight"] for each in preferences if term_selects(each["preference"], node))
    for name, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        for each in _terms(pod, name, _PREFERRED):
            affinity += sign * each["weight"] * _near(pod, each["podAffinityTerm"], node, placed)
    neighbours = [each for each, its_node in placed if its_node is node]
    siblings = sum(owner_of(each) == owner_of(pod) and not is_terminating(each) for each in neighbours)
    avoided = len(untolerated(pod["spec"].get("tolerations", []), node, "PreferNoSchedule"))
    return -avoided, affinity, -siblings, -len(neighbours)
