"""Runs the controllers. They read the store directly, and run only after a change or at a time that they have set."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from lab import clock
from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.apiserver.server import ApiServer
from lab.kube.memory.errors import StatusError
from lab.kube.memory.objects.kinds import Kind
from lab.kube.memory.storage.store import Place, place_of
from lab.kube.objects import Object, condition_of, is_finished, is_ready, is_terminating, owner_of, reference_to
from lab.kube.runtime import log

Reconcile = Callable[[Object], None]
_Work = tuple[Reconcile, Kind, Place]
# As with the real controllers, a client that reads right after its write still sees the old status.
_LATENCY = 0.01
_FIRST_RETRY, _LONGEST_RETRY = 0.05, 60.0
_WRITE, _STATUS = Call(), Call(subresource="status")


class Manager:
    def __init__(self, server: ApiServer) -> None:
        self.store = server.store
        self.registry = server.registry
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._due: dict[_Work, None] = {}
        self._timers: dict[_Work, asyncio.TimerHandle] = {}
        self._pauses: dict[_Work, float] = {}
        self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        for timer in self._timers.values():
            timer.cancel()

    def control(self, kind: Kind, reconcile: Reconcile, owned: Kind | None = None) -> None:
        """Reconcile each object of the kind now, and whenever it or one of its `owned` objects changes."""

        def owned_changed(old: Object | None, obj: Object | None) -> None:
            for each in filter(None, (old, obj)):
                owner_kind, name = owner_of(each)
                if owner_kind == kind.name:
                    self.add(reconcile, kind, (place_of(each)[0], name))

        self.watch(kind, lambda _old, obj: self.add(reconcile, kind, place_of(obj)) if obj else None)
        if owned:
            self.watch(owned, owned_changed)
        self.add_all(reconcile, kind)

    def watch(self, kind: Kind, listener: Callable[[Object | None, Object | None], None]) -> None:
        self.store.listeners[kind.resource].append(listener)

    def add(self, reconcile: Reconcile, kind: Kind, place: Place) -> None:
        if not self._due:
            self._loop.call_later(_LATENCY, self._run)
        self._due[reconcile, kind, place] = None

    def add_all(self, reconcile: Reconcile, kind: Kind, namespace: str = "") -> None:
        for place in self.store.tables[kind.resource]:
            if not namespace or place[0] == namespace:
                self.add(reconcile, kind, place)

    def add_later(self, reconcile: Reconcile, kind: Kind, obj: Object, seconds: float) -> None:
        work = reconcile, kind, place_of(obj)
        if timer := self._timers.get(work):
            if timer.when() <= self._loop.time() + seconds:
                return
            timer.cancel()
        self._timers[work] = self._loop.call_later(seconds, self._ring, work)

    def _ring(self, work: _Work) -> None:
        del self._timers[work]
        self.add(*work)

    def _run(self) -> None:
        due, self._due = self._due, {}
        for work in due:
            reconcile, kind, place = work
            entry = self.store.tables[kind.resource].get(place)
            if not entry or self._is_stopped:
                continue
            try:
                reconcile(entry.obj)
                self._pauses.pop(work, None)
            except StatusError as error:
                log.info("%s %s: %s", kind.name, place[1], error)
                self._pauses[work] = min(self._pauses.get(work, _FIRST_RETRY) * 2, _LONGEST_RETRY)
                self.add_later(reconcile, kind, entry.obj, self._pauses[work])
            except Exception as error:
                self._server.failure = error

    def create(self, kind: Kind, obj: Object) -> Object:
        return self.registry.create(kind, obj, _WRITE).obj

    def update(self, kind: Kind, obj: Object) -> Object:
        return self.registry.update(kind, obj, _WRITE).obj

    def delete(self, kind: Kind, obj: Object) -> None:
        if place_of(obj) in self.store.tables[kind.resource]:
            self.registry.delete(kind, place_of(obj), {"propagationPolicy": "Background"}, _WRITE)

    def set_status(self, kind: Kind, obj: Object, status: Object, **counts: int) -> None:
        """Like Go's `omitempty`, it leaves out the `counts` that are zero."""
        status = status | {name: count for name, count in counts.items() if count}
        if status != obj.get("status"):
            self.registry.update(kind, {**obj, "status": status}, _STATUS)

    def drop_finalizer(self, kind: Kind, obj: Object, finalizer: str) -> None:
        if finalizer in (finalizers := obj["metadata"].get("finalizers", ())):
            kept = [each for each in finalizers if each != finalizer]
            self.update(kind, {**obj, "metadata": {**obj["metadata"], "finalizers": kept}})

    def owned(self, owner: Object, kind: Kind) -> list[Object]:
        return [obj for its_kind, obj in self.store.dependents(owner["metadata"]["uid"]) if its_kind is kind]

    def count_available(self, reconcile: Reconcile, kind: Kind, owner: Object, pods: list[Object]) -> int:
        """Count the pods that have been ready for `minReadySeconds`, and come back when the next one will have."""
        ready, needed = list(filter(is_ready, pods)), owner["spec"].get("minReadySeconds")
        if not needed:
            return len(ready)
        left = [needed - age(condition_of(pod["status"], "Ready")["lastTransitionTime"]) for pod in ready]
        if waiting := [seconds for seconds in left if seconds > 0]:
            self.add_later(reconcile, kind, owner, min(waiting))
        return len(left) - len(waiting)


def age(timestamp: str) -> float:
    return clock.timestamp() - datetime.fromisoformat(timestamp).timestamp()


def is_active(pod: Object) -> bool:
    return not is_terminating(pod) and not is_finished(pod)


def controlled_by(owner: Object) -> list[Object]:
    return [reference_to(owner) | {"blockOwnerDeletion": True}]


def pod_from_template(owner: Object, labels: dict[str, str]) -> Object:
    template, (namespace, name) = owner["spec"]["template"], place_of(owner)
    metadata = {
        "generateName": f"{name}-",
        "namespace": namespace,
        "labels": template["metadata"].get("labels", {}) | labels,
        "annotations": template["metadata"].get("annotations"),
        "finalizers": template["metadata"].get("finalizers"),
        "ownerReferences": controlled_by(owner),
    }
    return {"metadata": metadata, "spec": dict(template["spec"])}


def scaled(amount: int | str, total: int, round_up: bool = True) -> int:
    """Resolve a number or a percentage."""
    if isinstance(amount, int):
        return amount
    return (int(amount.removesuffix("%")) * total + (99 if round_up else 0)) // 100


def placement_changed(old: Object | None, node: Object | None) -> bool:
    """Whether the change of a Node may alter which pods belong on it."""
    if not old or not node:
        return True
    return bool(old["spec"] != node["spec"] or old["metadata"].get("labels") != node["metadata"].get("labels"))
