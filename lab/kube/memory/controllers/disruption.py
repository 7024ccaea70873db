"""The controller that keeps the status of PodDisruptionBudgets, and the one that evicts pods for NoExecute taints."""

from lab import clock
from lab.kube.memory.controllers.manager import Manager, age, placement_changed, scaled
from lab.kube.memory.objects.kinds import BUDGET, DEPLOYMENT, NODE, POD, REPLICA_SET, STATEFUL_SET
from lab.kube.memory.objects.selectors import selects, toleration_of
from lab.kube.memory.storage.store import place_of
from lab.kube.objects import Object, condition, is_ready, is_terminating, name_of, namespace_of, owner_of

# For so long, an evicted pod that has not been deleted counts as gone.
_DELETION_TIMEOUT = 120
_SCALABLE = {kind.name: kind for kind in (DEPLOYMENT, REPLICA_SET, STATEFUL_SET)}


class Budgets:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(BUDGET, self._reconcile)
        manager.watch(POD, self._pod_changed)

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        for each in filter(None, (old, pod)):
            for budget in self._manager.store.find(BUDGET, namespace_of(each)):
                if selects(budget["spec"].get("selector"), each):
                    self._manager.add(self._reconcile, BUDGET, place_of(budget))

    def _reconcile(self, budget: Object) -> None:
        manager, spec, previous = self._manager, budget["spec"], budget["status"]
        pods = [pod for pod in manager.store.find(POD, namespace_of(budget)) if selects(spec.get("selector"), pod)]
        staying = {name_of(pod): pod for pod in pods if not is_terminating(pod)}
        evicted = previous.get("disruptedPods", {}).items()
        disrupted = {name: time for name, time in evicted if name in staying and age(time) < _DELETION_TIMEOUT}
        if disrupted:
            manager.add_later(self._reconcile, BUDGET, budget, _DELETION_TIMEOUT)
        expected = len(pods) if isinstance(spec.get("minAvailable"), int) else self._scale_of(pods)
        if expected is None:
            failed = condition(previous, "DisruptionAllowed", False, "SyncFailed", "found no controllers for a pod")
            manager.set_status(BUDGET, budget, {**previous, "disruptionsAllowed": 0, "conditions": [failed]})
            return
        if "maxUnavailable" in spec:
            desired = max(expected - scaled(spec["maxUnavailable"], expected), 0)
        elif "minAvailable" in spec:
            desired = scaled(spec["minAvailable"], expected)
        else:
            desired = expected = 0
        healthy = sum(is_ready(pod) for name, pod in staying.items() if name not in disrupted)
        allowed = max(healthy - desired, 0) if expected else 0
        reason = "SufficientPods" if allowed else "InsufficientPods"
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "desiredHealthy": desired,
            "currentHealthy": healthy,
            "disruptionsAllowed": allowed,
            "conditions": [condition(previous, "DisruptionAllowed", bool(allowed), reason)],
        }
        manager.set_status(BUDGET, budget, {**status, "disruptedPods": disrupted} if disrupted else status)

    def _scale_of(self, pods: list[Object]) -> int | None:
        """Return the replicas of the pods' controllers together, or None if one of those has no scale."""
        scales = {}
        for pod in pods:
            owner: Object | None = pod
            while owner and owner_of(owner)[0] in _SCALABLE:
                kind, name = owner_of(owner)
                owner = self._manager.store.get(_SCALABLE[kind], name, namespace_of(pod))
            if not owner or (owner is pod and owner_of(pod)[0]):
                return None
            if owner is not pod:
                scales[owner["metadata"]["uid"]] = owner["spec"]["replicas"]
        return int(sum(scales.values()))


class TaintEviction:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        # By node and pod: when the pod was first seen under a taint that it tolerates only for a while.
        self._since: dict[str, dict[str, float]] = {}
        manager.watch(NODE, self._node_changed)
        manager.watch(POD, self._pod_changed)
        manager.add_all(self._reconcile, NODE)

    def _node_changed(self, old: Object | None, node: Object | None) -> None:
        if node and placement_changed(old, node):
            self._manager.add(self._reconcile, NODE, place_of(node))

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        if pod and "nodeName" in pod["spec"] and (not old or old["spec"] is not pod["spec"]):
            self._manager.add(self._reconcile, NODE, ("", pod["spec"]["nodeName"]))

    def _reconcile(self, node: Object) -> None:
        name = name_of(node)
        taints = [each for each in node["spec"].get("taints", ()) if each["effect"] == "NoExecute"]
        if not taints:
            self._since.pop(name, None)
            return
        for pod in self._manager.store.find(POD):
            if pod["spec"].get("nodeName") != name or is_terminating(pod):
                continue
            found = [toleration_of(pod["spec"].get("tolerations", []), taint) for taint in taints]
            limits = [each.get("tolerationSeconds") if each is not None else 0 for each in found]
            if (limit := min((each for each in limits if each is not None), default=None)) is None:
                continue
            since = self._since.setdefault(name, {}).setdefault(pod["metadata"]["uid"], clock.monotonic())
            if (left := since + limit - clock.monotonic()) > 0:
                self._manager.add_later(self._reconcile, NODE, node, left)
            else:
                self._manager.delete(POD, pod)
