"""The application controller. It works only while its pod runs, and always a little after the fact."""

import asyncio
from dataclasses import dataclass, field, replace
from typing import Any

from lab import clock
from lab.kube.api import Api, ApiError, Resource
from lab.kube.argocd.compare import Item, LiveState, has_option, hook_phases
from lab.kube.argocd.health import overall_health
from lab.kube.argocd.policy import automatic_sync
from lab.kube.argocd.repositories import render_folder
from lab.kube.argocd.sync import Sync
from lab.kube.objects import (
    Object,
    annotations_of,
    dig,
    digest,
    group_of,
    is_ready,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    now,
)
from lab.kube.render import Rendered, Sources, render
from lab.kube.runtime import Cache, Runtime
from lab.seam import KubeError

APPLICATIONS = Resource("argoproj.io/v1alpha1", "applications")
REFRESH = "argocd.argoproj.io/refresh"
FINALIZER = "resources-finalizer.argocd.argoproj.io"
PRE_DELETE = ["pre-delete-finalizer.argocd.argoproj.io", "pre-delete-finalizer.argocd.argoproj.io/cleanup"]
# Seconds for which the old status stands after a change, and between two attempts to heal or to render.
_STALE = 0.7
_BACKOFF = 3.0
# A failed automatic sync is tried again after a pause that begins with these seconds and doubles.
_FIRST_RETRY = 5
# Seconds until Git is read again after an error. A changed Secret is no reason to, and a refresh is.
_POLL = 180


@dataclass
class _Memory:
    """What the controller knows of one Application, beyond its status."""

    compared: str = ""
    renders: dict[str, Rendered] = field(default_factory=dict)
    # The last error from Git: the digest of its source, when it came, and its message.
    git_error: tuple[str, float, str] = ("", 0, "")
    sync: Sync | None = None
    synced_at: float = 0


def is_controller(pod: Object | None) -> bool:
    return pod is not None and labels_of(pod).get("app.kubernetes.io/name", "").endswith("-application-controller")


async def announce_push(api: Api) -> None:
    """What a Git host's webhook comes to."""
    for application in dig(await api.get(APPLICATIONS.path()), "items", default=[]):
        if dig(application, "spec", "source", "path"):
            await api.patch(APPLICATIONS.path_of(application), {"metadata": {"annotations": {REFRESH: "normal"}}})


class ArgoCD:
    def __init__(self, runtime: Runtime, sources: Sources) -> None:
        self._runtime = runtime
        self._sources = sources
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
        if is_controller(pod):
            if not self._applications:
                self._applications = self._runtime.cache(APPLICATIONS)
                self._applications.listeners.append(lambda _old, _new: self._wake())
            self._wake()

    def _wake(self) -> None:
        for application in self._applications or ():
            self._queue.add_later(f"{namespace_of(application)}/{name_of(application)}", 0.2)

    def _is_running(self, namespace: str) -> bool:
        pods = (pod for pod in self._runtime.pods if namespace_of(pod) == namespace)
        return not self._paused and any(is_controller(pod) and is_ready(pod) for pod in pods)

    async def _reconcile(self, key: str) -> None:
        namespace, name = key.split("/")
        application = self._applications.get(name, namespace) if self._applications else None
        if not application or not self._is_running(namespace):
            return
        memory = self._memories.setdefault(application["metadata"]["uid"], _Memory())
        if is_terminating(application):
            await self._finalize(application, memory)
        elif memory.compared != (spec := digest(application["spec"])):
            memory.compared = spec
            await asyncio.sleep(_STALE)
            self._queue.add(key)
        elif application.get("operation"):
            await self._operate(key, application, memory)
        elif await self._refresh(application, memory):
            self._queue.add_later(key, _BACKOFF)

    async def _wanted(self, application: Object, source: Object, memory: _Memory) -> Rendered:
        inputs = digest([source, application["spec"].get("destination")])
        if inputs not in memory.renders:
            if source.get("path"):
                rendered = await self._read_git(application, source, memory)
            else:
                rendered = await render(self._runtime.api, application, source, self._sources)
            objects = [await self._state.prepare(application, obj) for obj in rendered.objects]
            memory.renders[inputs] = replace(rendered, objects=objects)
        return memory.renders[inputs]

    async def _read_git(self, application: Object, source: Object, memory: _Memory) -> Rendered:
        failed_source, failed_at, message = memory.git_error
        if failed_source == digest(source) and clock.monotonic() < failed_at + _POLL:
            raise KubeError(message)
        try:
            return await render_folder(self._runtime.api, application, source, self._sources)
        except KubeError as error:
            memory.git_error = digest(source), clock.monotonic(), str(error)
            raise

    async def _refresh(self, application: Object, memory: _Memory) -> bool:
        """Compare, and start an automatic sync if one is due. Returns whether to look again later."""
        spec, previous = application["spec"], application.get("status", {})
        compared_to = {"source": spec.get("source") or {"repoURL": ""}, "destination": spec.get("destination", {})}
        if spec.get("ignoreDifferences"):
            compared_to["ignoreDifferences"] = spec["ignoreDifferences"]
        sync = {"status": "Unknown", "comparedTo": compared_to}
        status = previous | {"sync": sync, "health": previous.get("health", {"status": "Unknown"})}
        metadata = application["metadata"] | {"annotations": annotations_of(application)}
        if metadata["annotations"].pop(REFRESH, None):
            memory.renders.clear()
            memory.git_error = ("", 0, "")
        problem, rendered, items = await self._compare(application, memory)
        operation = None
        if problem and problem["type"] == "InvalidSpecError":
            # Upstream gives up before it compares, so the status goes on naming the earlier spec, or none.
            status["sync"] = previous.get("sync", {}) | {"status": "Unknown"}
            status["health"] = {"status": "Unknown"}
        elif not rendered:
            # It compares with nothing, so every object seems to await pruning.
            status["resources"] = [item.status() | {"status": "Unknown"} for item in items]
        else:
            synced = all(item.synced for item in items)
            sync |= {"status": "Synced" if synced else "OutOfSync", "revision": rendered.revision}
            status["resources"] = [item.status() for item in items]
            status["health"] = {"status": overall_health(item.live for item in items)}
            operation, problem = automatic_sync(application, rendered.revision, items)
            others = [each for each in metadata.get("finalizers", []) if each not in PRE_DELETE]
            metadata["finalizers"] = others + PRE_DELETE * bool(_pre_delete_hooks(rendered))
        status["conditions"] = [
            *filter(None, [problem]),
            *map(_exclusion, rendered.excluded if rendered else ()),
        ] or None
        is_early = clock.monotonic() < memory.synced_at + _BACKOFF
        postponed = operation and operation["sync"].get("resources") and is_early
        changes = {"operation": operation} if operation and not postponed else {}
        has_new_finalizers = metadata.get("finalizers", []) != application["metadata"].get("finalizers", [])
        if (
            changes
            or has_new_finalizers
            or _without_nulls(status) != previous
            or REFRESH in annotations_of(application)
        ):
            await self._store(
                application | changes | {"metadata": metadata, "status": status | {"reconciledAt": now()}}
            )
        return bool(postponed or (problem and problem["type"] == "ComparisonError"))

    async def _compare(self, application: Object, memory: _Memory) -> tuple[Object | None, Rendered | None, list[Item]]:
        if (project := application["spec"].get("project")) != "default":
            message = f"Application referencing project {project} which does not exist"
            return {"type": "InvalidSpecError", "message": message}, None, []
        try:
            rendered = await self._wanted(application, application["spec"].get("source") or {}, memory)
        except ApiError:
            raise
        except KubeError as error:
            problem = {"type": "ComparisonError", "message": f"Failed to load target state: {error}"}
            return problem, None, await self._state.compare(application, [])
        return None, rendered, await self._state.compare(application, rendered.objects)

    async def _operate(self, key: str, application: Object, memory: _Memory) -> None:
        status = application.get("status", {})
        before = state = status.get("operationState") or {}
        if state.get("phase") not in ("Running", "Terminating"):
            memory.sync, state = None, {"operation": application["operation"], "phase": "Running", "startedAt": now()}
        elif state["phase"] == "Running" and "finishedAt" in state:
            if (pause := memory.synced_at + _FIRST_RETRY * 2 ** state["retryCount"] - clock.monotonic()) > 0:
                self._queue.add_later(key, pause)
                await self._refresh(application, memory)
                return
            state = {name: value for name, value in state.items() if name not in ("finishedAt", "syncResult")}
        progress = await self._advance(application, state, memory)
        if progress["phase"] != "Running":
            memory.sync, memory.synced_at, progress["finishedAt"] = None, clock.monotonic(), now()
            count, limit = state.get("retryCount", 0), dig(state, "operation", "retry", "limit", default=0)
            if progress["phase"] != "Succeeded" and state["phase"] != "Terminating" and count < limit:
                message = f"{progress['message']}. Retrying attempt #{count + 1}."
                progress |= {"phase": "Running", "retryCount": count + 1, "message": message}
            else:
                application = {name: value for name, value in application.items() if name != "operation"}
        if _without_nulls(state | progress) != before:
            await self._store(application | {"status": status | {"operationState": state | progress}})
        else:
            await self._refresh(application, memory)

    async def _advance(self, application: Object, state: Object, memory: _Memory) -> Object:
        """The source is the operation's own: after the first pass, as the status has kept it."""
        source = dig(state, "operation", "sync", "source") or application["spec"].get("source") or {"repoURL": ""}
        result = dict(state.get("syncResult") or {"revision": source.get("targetRevision", ""), "source": source})
        try:
            if state["phase"] == "Terminating":
                return {"phase": "Failed", "message": "Operation terminated"}
            rendered = await self._wanted(application, result["source"], memory)
            result["revision"], memory.sync = rendered.revision, memory.sync or Sync(self._state, application)
            waiting = await memory.sync.advance(rendered.objects)
            phase, message = ("Running", waiting) if waiting else ("Succeeded", "successfully synced (all tasks run)")
        except KubeError as error:
            phase, message = "Failed" if memory.sync else "Error", str(error)
        results = list(memory.sync.results) if memory.sync else []
        return {"phase": phase, "message": message, "syncResult": result | {"resources": results}}

    async def _finalize(self, application: Object, memory: _Memory) -> None:
        finalizers = application["metadata"].get("finalizers", [])
        others = [each for each in finalizers if not each.startswith(FINALIZER) and each not in PRE_DELETE]
        if PRE_DELETE[0] in finalizers:
            hooks = _pre_delete_hooks(await self._wanted(application, application["spec"]["source"], memory))
            for hook in hooks:
                await self._state.apply(hook)
            if overall_health([await self._state.get(hook) for hook in hooks]) != "Healthy":
                return
        if any(each.startswith(FINALIZER) for each in finalizers):
            for live in await self._state.tracked(application):
                is_kept = annotations_of(live).get("helm.sh/resource-policy") == "keep"
                if not (is_kept or has_option(live, "Delete=false")):
                    await self._state.delete(live)
        if others != finalizers:
            await self._store(application | {"metadata": application["metadata"] | {"finalizers": others}})

    async def _store(self, application: Object) -> None:
        path = APPLICATIONS.path_of(application)
        application = application | {"status": _without_nulls(application.get("status", {}))}
        stored = await self._runtime.api.request("PUT", path, application, fieldManager="argocd-application-controller")
        if self._applications and not is_terminating(stored):
            self._applications.remember(stored)


def _without_nulls(value: Any) -> Any:
    """Upstream writes its status as a merge patch, in which a null deletes."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(each) for key, each in value.items() if each is not None}


def _pre_delete_hooks(rendered: Rendered) -> list[Object]:
    return [obj for obj in rendered.objects if "PreDelete" in hook_phases(obj)]


def _exclusion(obj: Object) -> Object:
    message = f"Resource {group_of(obj)}/{obj['kind']} {name_of(obj)} is excluded in the settings"
    return {"type": "ExcludedResourceWarning", "message": message}
