"""The DaemonSet controller. It keeps no ControllerRevisions."""

from lab.kube.memory.apiserver.strategies import TEMPLATE_GENERATION
from lab.kube.memory.controllers.manager import Manager, placement_changed, pod_from_template, scaled
from lab.kube.memory.errors import Unsupported
from lab.kube.memory.objects.kinds import DAEMON_SET, NODE, POD
from lab.kube.memory.objects.selectors import untolerated, wants_node
from lab.kube.objects import Object, digest, is_finished, is_ready, is_terminating, name_of

REVISION = "controller-revision-hash"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class DaemonSets:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        # By uid: the generation for which the revision and the tolerations were worked out, and those two.
        self._templates: dict[str, tuple[int, str, list[Object]]] = {}
        manager.control(DAEMON_SET, self._reconcile, owned=POD)
        manager.watch(NODE, self._node_changed)

    def _node_changed(self, old: Object | None, node: Object | None) -> None:
        if placement_changed(old, node):
            self._manager.add_all(self._reconcile, DAEMON_SET)

    def _template(self, owner: Object) -> tuple[str, list[Object]]:
        uid, generation = owner["metadata"]["uid"], owner["metadata"]["generation"]
        if uid not in self._templates or self._templates[uid][0] != generation:
            template = owner["spec"]["template"]
            self._templates[uid] = generation, digest(template)[:10], _tolerations(template["spec"])
        return self._templates[uid][1:]

    def _reconcile(self, owner: Object) -> None:
        if is_terminating(owner):
            return
        manager, (revision, tolerations) = self._manager, self._template(owner)
        by_node: dict[str, list[Object]] = {}
        for pod in manager.owned(owner, POD):
            by_node.setdefault(_node_of(pod), []).append(pod)
        # For each node that should run a pod: that pod, if it has one.
        placed: dict[str, Object | None] = {}
        misplaced = 0
        for node in manager.store.find(NODE):
            pods = by_node.pop(name_of(node), [])
            may_stay = wants_node(owner["spec"]["template"]["spec"], node)
            may_stay = may_stay and not untolerated(tolerations, node, "NoExecute")
            if may_stay and not untolerated(tolerations, node, "NoSchedule"):
                placed[name_of(node)] = pods[0] if pods else None
            elif pods:
                misplaced += 1
            for pod in pods:
                if not is_terminating(pod) and (not may_stay or is_finished(pod)):
                    manager.delete(POD, pod)
        for pod in (pod for pods in by_node.values() for pod in pods if not pod["spec"].get("nodeName")):
            manager.delete(POD, pod)
        running = [pod for pod in placed.values() if pod]
        available = manager.count_available(self._reconcile, DAEMON_SET, owner, running)
        status = {
            "observedGeneration": owner["metadata"]["generation"],
            "desiredNumberScheduled": len(placed),
            "currentNumberScheduled": len(running),
            "numberMisscheduled": misplaced,
            "numberReady": sum(map(is_ready, running)),
        }
        outdated = [pod for pod in running if pod["metadata"]["labels"].get(REVISION) != revision]
        counts = {"numberAvailable": available, "numberUnavailable": len(placed) - available}
        manager.set_status(DAEMON_SET, owner, status, updatedNumberScheduled=len(running) - len(outdated), **counts)
        for name in (name for name, pod in placed.items() if not pod):
            manager.create(POD, _pod(owner, name, revision, tolerations))
        if outdated and owner["spec"]["updateStrategy"]["type"] == "RollingUpdate":
            self._roll(owner, len(placed), running, outdated)

    def _roll(self, owner: Object, desired: int, running: list[Object], outdated: list[Object]) -> None:
        rolling = owner["spec"]["updateStrategy"]["rollingUpdate"]
        if scaled(rolling["maxSurge"], desired):
            raise Unsupported("a DaemonSet with maxSurge")
        staying = [pod for pod in running if not is_terminating(pod)]
        available = self._manager.count_available(self._reconcile, DAEMON_SET, owner, staying)
        room = max(scaled(rolling["maxUnavailable"], desired), 1) - (desired - available)
        for pod in outdated:
            if is_terminating(pod):
                continue
            if not is_ready(pod):
                self._manager.delete(POD, pod)
            elif room > 0:
                self._manager.delete(POD, pod)
                room -= 1


def _tolerations(spec: Object) -> list[Object]:
    effects = {**_TOLERATED, "network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else _TOLERATED
    added = [
        {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
        for name, effect in effects.items()
    ]
    return [*(each for each in spec.get("tolerations", ()) if each not in added), *added]


def _pod(owner: Object, node: str, revision: str, tolerations: list[Object]) -> Object:
    generation = owner["metadata"]["annotations"][TEMPLATE_GENERATION]
    pod = pod_from_template(owner, {REVISION: revision, "pod-template-generation": generation})
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    affinity = pod["spec"].get("affinity", {})
    to_node = {**affinity.get("nodeAffinity", {}), _REQUIRED: {"nodeSelectorTerms": [term]}}
    pod["spec"] |= {"tolerations": tolerations, "affinity": {**affinity, "nodeAffinity": to_node}}
    return pod


def _node_of(pod: Object) -> str:
    if name := pod["spec"].get("nodeName"):
        return str(name)
    return str(
        pod["spec"]["affinity"]["nodeAffinity"][_REQUIRED]["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
    )
