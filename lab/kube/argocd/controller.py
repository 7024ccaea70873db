"""The application controller. It works only while its pod runs, and always a little after the fact."""

import asyncio
import time
from dataclasses import dataclass, field
from pathlib import Path

from lab.kube.api import ApiError, Resource
from lab.kube.argocd.compare import Item, LiveState, has_option
from lab.kube.argocd.health import overall_health
from lab.kube.argocd.render import render
from lab.kube.argocd.sync import Sync
from lab.kube.objects import (
    Object,
    annotations_of,
    dig,
    digest,
    is_ready,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    now,
)
from lab.kube.runtime import Cache, Runtime
from lab.seam import KubeError

APPLICATIONS = Resource("argoproj.io/v1alpha1", "applications")
REFRESH = "argocd.argoproj.io/refresh"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
# Seconds for which the old status stands after a change, and between two attempts to heal or to render.
_STALE = 0.7
_BACKOFF = 3.0


@dataclass
class _Memory:
    """What the controller knows of one Application, beyond its status."""

    compared: str = ""
    rendered: str = ""
    wanted: list[Object] = field(default_factory=list)
    sync: Sync | None = None
    synced_at: float = 0


def _is_controller(pod: Object | None) -> bool:
    return pod is not None and labels_of(pod).get("app.kubernetes.io/name", "").endswith("-application-controller")


class ArgoCD:
    def __init__(self, runtime: Runtime, home: Path) -> None:
        self._runtime = runtime
        self._home = home
        self._paused = False
        self._applications: Cache | None = None
        self._memories: dict[str, _Memory] = {}
        self._state = LiveState(runtime, self._wake)
        self._queue = runtime.queue(self._reconcile)
        runtime.pods.listeners.append(self._pod_changed)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._wake()

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if _is_controller(pod):
            if not self._applications:
                self._applications = self._runtime.cache(APPLICATIONS)
                self._applications.listeners.append(lambda _old, _new: self._wake())
            self._wake()

    def _wake(self) -> None:
        for application in self._applications or ():
            self._queue.add_later(f"{namespace_of(application)}/{name_of(application)}", 0.2)

    def _is_running(self, namespace: str) -> bool:
        pods = (pod for pod in self._runtime.pods if namespace_of(pod) == namespace)
        return not self._paused and any(_is_controller(pod) and is_ready(pod) for pod in pods)

    async def _reconcile(self, key: str) -> None:
        namespace, name = key.split("/")
        application = self._applications.get(name, namespace) if self._applications else None
        if not application or not self._is_running(namespace):
            return
        memory = self._memories.setdefault(application["metadata"]["uid"], _Memory())
        if is_terminating(application):
            await self._cascade(application)
        elif memory.compared != (spec := digest(application["spec"])):
            memory.compared = spec
            await asyncio.sleep(_STALE)
            self._queue.add(key)
        elif application.get("operation"):
            await self._operate(application, memory)
        elif await self._refresh(application, memory):
            self._queue.add_later(key, _BACKOFF)

    async def _wanted(self, application: Object, memory: _Memory) -> list[Object]:
        inputs = digest([application["spec"].get(part) for part in ("source", "destination")])
        if memory.rendered != inputs or annotations_of(application).get(REFRESH) == "hard":
            objects = await render(self._runtime.api, application, self._home)
            memory.wanted = [await self._state.prepare(application, obj) for obj in objects]
            memory.rendered = inputs
        return memory.wanted

    async def _refresh(self, application: Object, memory: _Memory) -> bool:
        """Compare, and start an automatic sync if one is due. Returns whether to look again later."""
        spec, previous = application["spec"], application.get("status", {})
        compared_to = {"source": spec.get("source") or {"repoURL": ""}, "destination": spec.get("destination", {})}
        if spec.get("ignoreDifferences"):
            compared_to["ignoreDifferences"] = spec["ignoreDifferences"]
        sync = {"status": "Unknown", "comparedTo": compared_to}
        status = previous | {"sync": sync, "health": previous.get("health", {"status": "Unknown"})}
        problem, items = await self._compare(application, memory)
        operation = None
        if problem and problem["type"] == "InvalidSpecError":
            # Upstream gives up before it compares, so the status goes on naming the earlier spec, or none.
            status["sync"] = previous.get("sync", {}) | {"status": "Unknown"}
            status["health"] = {"status": "Unknown"}
        if not problem:
            synced = all(item.synced for item in items)
            sync |= {"status": "Synced" if synced else "OutOfSync", "revision": spec["source"]["targetRevision"]}
            status["resources"] = [item.status() for item in items]
            status["health"] = {"status": overall_health(item.live for item in items)}
            status["sourceType"] = "Helm"
            operation, problem = _automatic_sync(application, items)
        status.pop("conditions", None)
        if problem:
            status["conditions"] = [problem]
        postponed = operation and _was_attempted(application) and time.monotonic() < memory.synced_at + _BACKOFF
        changes = {"operation": operation} if operation and not postponed else {}
        if changes or status != previous or REFRESH in annotations_of(application):
            annotations = {key: value for key, value in annotations_of(application).items() if key != REFRESH}
            changes["metadata"] = application["metadata"] | {"annotations": annotations}
            await self._store(application | changes | {"status": status | {"reconciledAt": now()}})
        return bool(postponed or (problem and problem["type"] == "ComparisonError"))

    async def _compare(self, application: Object, memory: _Memory) -> tuple[Object | None, list[Item]]:
        if (project := application["spec"].get("project")) != "default":
            return {"type": "InvalidSpecError", "message": f"project {project} does not exist"}, []
        try:
            return None, await self._state.compare(application, await self._wanted(application, memory))
        except ApiError:
            raise
        except KubeError as error:
            return {"type": "ComparisonError", "message": f"Failed to load target state: {error}"}, []

    async def _operate(self, application: Object, memory: _Memory) -> None:
        status = application.get("status", {})
        state = status.get("operationState") or {}
        if state.get("phase") not in ("Running", "Terminating") or state["operation"] != application["operation"]:
            memory.sync = None
            started = {"operation": application["operation"], "phase": "Running", "startedAt": now()}
            await self._store(application | {"status": status | {"operationState": started}})
            return
        progress = await self._advance(application, memory)
        if progress["phase"] != "Running":
            memory.synced_at = time.monotonic()
            progress["finishedAt"] = now()
            application = {key: value for key, value in application.items() if key != "operation"}
        if state | progress != state:
            await self._store(application | {"status": status | {"operationState": state | progress}})
        else:
            await self._refresh(application, memory)

    async def _advance(self, application: Object, memory: _Memory) -> Object:
        state = application["status"]["operationState"]
        source = application["spec"].get("source") or {"repoURL": ""}
        result = state.get("syncResult") or {"revision": source.get("targetRevision", ""), "source": source}
        try:
            if state["phase"] == "Terminating":
                raise KubeError("Operation terminated")
            memory.sync = memory.sync or Sync(self._state, application, await self._wanted(application, memory))
            waiting = await memory.sync.advance()
            phase, message = ("Running", waiting) if waiting else ("Succeeded", "successfully synced (all tasks run)")
            results, result = list(memory.sync.results), memory.sync.target
        except KubeError as error:
            phase, message = "Failed" if memory.sync else "Error", str(error)
            results, memory.sync = memory.sync.results if memory.sync else [], None
        return {"phase": phase, "message": message, "syncResult": result | {"resources": results}}

    async def _cascade(self, application: Object) -> None:
        finalizers = application["metadata"].get("finalizers", [])
        others = [each for each in finalizers if not each.startswith(FINALIZER)]
        if others == finalizers:
            return
        for live in await self._state.tracked(application):
            if not has_option(live, "Delete=false") and annotations_of(live).get("helm.sh/resource-policy") != "keep":
                await self._state.delete(live)
        await self._store(application | {"metadata": application["metadata"] | {"finalizers": others}})

    async def _store(self, application: Object) -> None:
        path = APPLICATIONS.path_of(application)
        stored = await self._runtime.api.request("PUT", path, application, fieldManager="argocd-application-controller")
        if self._applications and not is_terminating(stored):
            self._applications.remember(stored)


def _was_attempted(application: Object) -> bool:
    return bool(dig(application, "status", "operationState", "syncResult", "source") == application["spec"]["source"])


def _automatic_sync(application: Object, items: list[Item]) -> tuple[Object | None, Object | None]:
    """The operation that the sync policy calls for, or else the condition that says why there is none."""
    policy = application["spec"].get("syncPolicy") or {}
    automated = policy.get("automated")
    if automated is None or automated.get("enabled") is False or application.get("operation"):
        return None, None
    if all(item.synced or not (item.wanted or automated.get("prune")) for item in items):
        return None, None
    if _was_attempted(application):
        last = application["status"]["operationState"]
        if last["phase"] != "Succeeded":
            return None, {"type": "SyncError", "message": f"Failed last sync attempt: {last.get('message')}"}
        if not automated.get("selfHeal"):
            return None, None
    request = {
        "revision": application["spec"]["source"]["targetRevision"],
        "prune": bool(automated.get("prune")),
        "syncOptions": policy.get("syncOptions", []),
    }
    return {"initiatedBy": {"automated": True}, "sync": request}, None
