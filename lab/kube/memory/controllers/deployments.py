"""The Deployment and ReplicaSet controllers. They adopt no orphans, and keep every old ReplicaSet."""

from lab.kube.memory.controllers.manager import Manager, age, controlled_by, is_active, pod_from_template, scaled
from lab.kube.memory.errors import Unsupported
from lab.kube.memory.objects.kinds import DEPLOYMENT, POD, REPLICA_SET
from lab.kube.objects import (
    Object,
    annotated,
    annotations_of,
    condition,
    condition_of,
    digest,
    is_finished,
    is_ready,
    is_terminating,
    name_of,
    namespace_of,
    new,
    now,
)

_HASH, _REVISION = "pod-template-hash", "deployment.kubernetes.io/revision"
_COUNTS = ("replicas", "readyReplicas", "availableReplicas")


class ReplicaSets:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(REPLICA_SET, self._reconcile, owned=POD)

    def _reconcile(self, owner: Object) -> None:
        if is_terminating(owner):
            return
        manager, wanted = self._manager, owner["spec"]["replicas"]
        pods = list(filter(is_active, manager.owned(owner, POD)))
        status = {"replicas": len(pods), "observedGeneration": owner["metadata"]["generation"]}
        available = manager.count_available(self._reconcile, REPLICA_SET, owner, pods)
        manager.set_status(
            REPLICA_SET, owner, status, readyReplicas=sum(map(is_ready, pods)), availableReplicas=available
        )
        for _ in range(wanted - len(pods)):
            manager.create(POD, pod_from_template(owner, {}))
        # The pods that are furthest along stay, and of those the oldest.
        pods.sort(key=lambda pod: ("nodeName" not in pod["spec"], not is_ready(pod)))
        for pod in pods[wanted:]:
            manager.delete(POD, pod)


class Deployments:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(DEPLOYMENT, self._reconcile, owned=REPLICA_SET)
        manager.watch(POD, self._pod_changed)

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        """A Deployment that recreates its pods waits until the last old one is gone."""
        if old and not pod and _HASH in old["metadata"].get("labels", ()):
            name = old["metadata"].get("generateName", "").rsplit("-", 2)[0]
            self._manager.add(self._reconcile, DEPLOYMENT, (namespace_of(old), name))

    def _reconcile(self, owner: Object) -> None:
        if is_terminating(owner):
            return
        if owner["spec"].get("paused"):
            raise Unsupported("a paused Deployment")
        manager, spec, template_hash = self._manager, owner["spec"], digest(owner["spec"]["template"])[:10]
        sets = manager.owned(owner, REPLICA_SET)
        old = [each for each in sets if each["metadata"]["labels"][_HASH] != template_hash]
        current = next((each for each in sets if each not in old), None)
        revision = max((int(annotations_of(each)[_REVISION]) for each in old), default=0) + 1
        if not current:
            current = manager.create(REPLICA_SET, _replica_set(owner, template_hash, revision))
        elif int(annotations_of(current)[_REVISION]) < revision:
            current = manager.update(REPLICA_SET, annotated(current, _REVISION, str(revision)))
        if annotations_of(owner).get(_REVISION) != (text := annotations_of(current)[_REVISION]):
            owner = manager.registry.overwrite(DEPLOYMENT, annotated(owner, _REVISION, text)).obj
        if spec["strategy"]["type"] == "Recreate":
            self._recreate(spec["replicas"], current, old)
        else:
            self._roll(spec, current, old)
        self._report(owner, current, old)

    def _scale(self, replica_set: Object, replicas: int) -> None:
        if replica_set["spec"]["replicas"] != replicas:
            self._manager.update(REPLICA_SET, {**replica_set, "spec": {**replica_set["spec"], "replicas": replicas}})

    def _recreate(self, wanted: int, current: Object, old: list[Object]) -> None:
        for each in old:
            self._scale(each, 0)
        if all(is_finished(pod) for each in old for pod in self._manager.owned(each, POD)):
            self._scale(current, wanted)

    def _roll(self, spec: Object, current: Object, old: list[Object]) -> None:
        wanted, size = spec["replicas"], current["spec"]["replicas"]
        surge, may_lack = _limits(spec)
        total = size + sum(each["spec"]["replicas"] for each in old)
        grown = min(wanted, size + max(wanted + surge - total, 0))
        if grown != size:
            self._scale(current, grown)
            return
        room = total - (wanted - may_lack) - (size - _available(current))
        spare = sum(map(_available, [current, *old])) - (wanted - may_lack)
        for each in old:
            unhealthy = max(min(room, each["spec"]["replicas"] - _available(each)), 0)
            healthy = max(min(room - unhealthy, spare, each["spec"]["replicas"] - unhealthy), 0)
            room, spare = room - unhealthy - healthy, spare - healthy
            self._scale(each, each["spec"]["replicas"] - unhealthy - healthy)

    def _report(self, owner: Object, current: Object, old: list[Object]) -> None:
        spec, previous = owner["spec"], owner["status"]
        counts = {name: sum(each["status"].get(name, 0) for each in (current, *old)) for name in _COUNTS}
        counts["updatedReplicas"] = current["status"]["replicas"]
        asked = sum(each["spec"]["replicas"] for each in (current, *old))
        counts["unavailableReplicas"] = max(asked - counts["availableReplicas"], 0)
        is_available = counts["availableReplicas"] >= spec["replicas"] - _limits(spec)[1]
        reason = "MinimumReplicasAvailable" if is_available else "MinimumReplicasUnavailable"
        conditions = [condition(previous, "Available", is_available, reason), self._progress(owner, current, counts)]
        status = {"observedGeneration": owner["metadata"]["generation"], "conditions": conditions}
        self._manager.set_status(DEPLOYMENT, owner, status, **counts)

    def _progress(self, owner: Object, current: Object, counts: dict[str, int]) -> Object:
        previous, subject = owner["status"], f'ReplicaSet "{name_of(current)}"'
        before, done = condition_of(previous, "Progressing"), f"{subject} has successfully progressed."
        if before.get("message") == done and counts["replicas"] == counts["updatedReplicas"]:
            return before
        if {counts["replicas"], counts["updatedReplicas"], counts["availableReplicas"]} == {owner["spec"]["replicas"]}:
            return condition(previous, "Progressing", True, "NewReplicaSetAvailable", done) | {"lastUpdateTime": now()}
        has_moved = any(counts[name] > previous.get(name, 0) for name in ("updatedReplicas", "availableReplicas"))
        if has_moved or subject not in before.get("message", "") or before["message"] == done:
            before = condition(previous, "Progressing", True, "ReplicaSetUpdated", f"{subject} is progressing.")
            before["lastUpdateTime"] = now()
        if (left := owner["spec"]["progressDeadlineSeconds"] - age(before["lastUpdateTime"])) > 0:
            self._manager.add_later(self._reconcile, DEPLOYMENT, owner, left)
            return before
        late = "ProgressDeadlineExceeded", f"{subject} has timed out progressing."
        return before | condition(previous, "Progressing", False, *late)


def _available(replica_set: Object) -> int:
    return int(min(replica_set["status"].get("availableReplicas", 0), replica_set["spec"]["replicas"]))


def _limits(spec: Object) -> tuple[int, int]:
    """Return how many pods there may be too many, and how many too few."""
    if spec["strategy"]["type"] == "Recreate":
        return 0, 0
    rolling = spec["strategy"]["rollingUpdate"]
    surge = scaled(rolling["maxSurge"], spec["replicas"])
    may_lack = scaled(rolling["maxUnavailable"], spec["replicas"], round_up=False)
    return surge, min(may_lack if surge or may_lack else 1, spec["replicas"])


def _replica_set(owner: Object, template_hash: str, revision: int) -> Object:
    template, selector = owner["spec"]["template"], owner["spec"]["selector"]
    labels = template["metadata"].get("labels", {}) | {_HASH: template_hash}
    metadata = {"labels": labels, "annotations": {_REVISION: str(revision)}, "ownerReferences": controlled_by(owner)}
    spec = {
        "replicas": 0,
        "minReadySeconds": owner["spec"].get("minReadySeconds"),
        "selector": {**selector, "matchLabels": selector.get("matchLabels", {}) | {_HASH: template_hash}},
        "template": {**template, "metadata": {**template["metadata"], "labels": labels}},
    }
    name = f"{name_of(owner)}-{template_hash}"
    return new("apps/v1", "ReplicaSet", name, namespace_of(owner), metadata=metadata, spec=spec)
