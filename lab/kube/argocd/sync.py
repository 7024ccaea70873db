"""One sync operation: hooks, apply and prune."""

from collections.abc import AsyncIterator

from lab.kube.api import ApiError
from lab.kube.argocd.compare import Item, LiveState, has_option, hook_phases
from lab.kube.argocd.health import health_of
from lab.kube.objects import Object, dig, group_of, name_of, new, prerequisites_first
from lab.seam import KubeError


class Sync:
    def __init__(self, state: LiveState, application: Object) -> None:
        self.results: list[Object] = []
        self._state = state
        self._application = application
        self._wanted: list[Object] = []
        # An operation has only the options that it carries itself, not those of the sync policy.
        self._request = application["operation"].get("sync") or {}
        self._steps = self._run()

    async def advance(self, wanted: list[Object]) -> str:
        """Go as far as possible. Returns what the operation waits for, or nothing when it is done."""
        self._wanted = wanted
        return await anext(self._steps, "")

    async def _run(self) -> AsyncIterator[str]:
        namespace = dig(self._application, "spec", "destination", "namespace")
        if namespace and "CreateNamespace=true" in (self._request.get("syncOptions") or []):
            metadata = dig(self._application, "spec", "syncPolicy", "managedNamespaceMetadata", default={})
            await self._state.apply(new("v1", "Namespace", namespace, metadata=metadata))
        hooks = await self._start_hooks("PreSync")
        while unhealthy := await self._unhealthy(hooks):
            yield f"waiting for completion of hook {unhealthy}"
        applied = await self._apply_and_prune() + await self._start_hooks("Sync")
        if self._hooks("PostSync"):
            while unhealthy := await self._unhealthy(applied):
                yield f"waiting for healthy state of {unhealthy}"
            hooks = await self._start_hooks("PostSync")
            while unhealthy := await self._unhealthy(hooks):
                yield f"waiting for completion of hook {unhealthy}"

    async def _apply_and_prune(self) -> list[Object]:
        items = list(filter(self._is_selected, await self._state.compare(self._application, self._wanted)))
        wanted = prerequisites_first(item.wanted for item in items if item.wanted)
        failures = []
        for obj in wanted:
            try:
                await self._state.apply(obj, self._request.get("syncOptions") or [])
                self._record(obj, "Synced", "serverside-applied")
            except ApiError as error:
                self._record(obj, "SyncFailed", str(error))
                failures.append(f"{obj['kind']} {name_of(obj)}: {error}")
        if failures:
            raise KubeError(f"one or more objects failed to apply, reason: {'; '.join(failures)}")
        for extra in (item.either for item in items if not item.wanted):
            if self._request.get("prune") and not has_option(extra, "Prune=false"):
                await self._state.delete(extra)
                self._record(extra, "Pruned", "pruned")
            else:
                self._record(extra, "PruneSkipped", "ignored (requires pruning)")
        return wanted

    def _is_selected(self, item: Item) -> bool:
        selection = self._request.get("resources")
        return not selection or any(
            (each["kind"], each["name"]) == (item.either["kind"], name_of(item.either)) for each in selection
        )

    def _hooks(self, phase: str) -> list[Object]:
        return [obj for obj in self._wanted if phase in hook_phases(obj) and not self._request.get("resources")]

    async def _start_hooks(self, phase: str) -> list[Object]:
        hooks = self._hooks(phase)
        for hook in hooks:
            await self._state.delete(hook)
            await self._state.apply(hook)
            self._record(hook, "Synced", "created", hookType=phase)
        return hooks

    async def _unhealthy(self, objects: list[Object]) -> str:
        """Upstream names the first in the order in which it applies, where Services come before workloads."""
        for obj in sorted(objects, key=lambda each: each["kind"] != "Service"):
            if (live := await self._state.get(obj)) and health_of(live) != "Healthy":
                return f"{group_of(obj)}/{obj['kind']}/{name_of(obj)}"
        return ""

    def _record(self, obj: Object, status: str, message: str, **extra: str) -> None:
        identity = {"group": "", "namespace": ""} | Item(obj, None).identity()
        self.results.append(identity | {"status": status, "message": message, **extra})
