"""What the simulated operators share: their CRDs, a clock, and budgets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import ClassVar

from lab import clock
from lab.kube.api import CRDS, Resource
from lab.kube.objects import Object, dig, is_terminating, name_of, namespace_of, new, open_crd, reference_to
from lab.kube.runtime import Cache, Runtime, node_name, until
from lab.seam import Host, KubeError


class Operator(ABC):
    api_version: str
    # With their plurals. The first is the one that it reconciles.
    kinds: ClassVar[Mapping[str, str]]

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._queue = runtime.queue(self._reconcile_all)
        self._caches: tuple[Cache, Cache] | None = None
        # By pod and boot: since when its process runs.
        self._started: dict[tuple[str, str], float] = {}

    @abstractmethod
    async def reconcile(self, owner: Object) -> None: ...

    @property
    def owners(self) -> Cache:
        assert self._caches
        return self._caches[0]

    async def resume(self) -> None:
        """After a restore, the snapshot may hold its objects."""
        plural = next(iter(self.kinds.values()))
        if not self._caches and await self.runtime.api.get(CRDS.path(name=f"{plural}.{self._group}")):
            budgets = Resource("policy/v1", "poddisruptionbudgets")
            self._caches = self.runtime.cache(Resource(self.api_version, plural)), self.runtime.cache(budgets)
            for cache in (*self._caches, self.runtime.pods, self.runtime.nodes):
                cache.listeners.append(self.object_changed)
            self.wake()

    def object_changed(self, old: Object | None, new: Object | None) -> None:
        self.wake()

    def wake(self, seconds: float = 0) -> None:
        """Reconcile after that long. Call it for whatever changes without a write to the API, such as a machine."""
        if seconds > 0:
            self._queue.add_later("", seconds)
        elif self._caches:
            self._queue.add()

    async def define(self) -> None:
        for kind, plural in self.kinds.items():
            await self.runtime.api.apply(open_crd(self._group, kind, plural, ["v1"], "Namespaced"))
            await until(f"the kind {kind}", partial(self.runtime.api.resource_of, new(self.api_version, kind, "")))
        await self.resume()

    def node_of(self, name: str) -> str:
        if host := next((each for each in self.runtime.hosts if each.name == name and each.up), None):
            return node_name(host)
        raise KubeError(f"{name} is not a running host of the cluster")

    def host_of(self, pod: Object) -> Host | None:
        return next((each for each in self.runtime.hosts if node_name(each) == pod["spec"].get("nodeName")), None)

    def uptime(self, pod: Object | None) -> float | None:
        """Of its process, which outlives a silent kubelet. None if there is none."""
        host = self.host_of(pod) if pod else None
        if not (pod and host and host.up) or is_terminating(pod) or dig(pod, "status", "phase") != "Running":
            return None
        return clock.monotonic() - self._started.setdefault((pod["metadata"]["uid"], host.boot_id), clock.monotonic())

    def is_cordoned(self, pod: Object) -> bool:
        return bool(dig(self.runtime.nodes.get(pod["spec"].get("nodeName", "")), "spec", "unschedulable"))

    async def keep_budgets(self, owner: Object, wanted: Mapping[str, Object]) -> None:
        """The new ones first, so that for a moment a pod may be under two."""
        assert self._caches
        cache, namespace = self._caches[1], namespace_of(owner)
        own = {
            name_of(each): each
            for each in cache.under(namespace)
            if each["metadata"].get("ownerReferences") == [reference_to(owner)]
        }
        for name, spec in wanted.items():
            if dig(own.get(name), "spec") != spec:
                metadata = {"ownerReferences": [reference_to(owner)]}
                budget = new("policy/v1", "PodDisruptionBudget", name, namespace, metadata=metadata, spec=spec)
                cache.remember(await self.runtime.api.apply(budget))
        for name in own.keys() - wanted.keys():
            await cache.delete(own[name])

    @property
    def _group(self) -> str:
        return self.api_version.partition("/")[0]

    async def _reconcile_all(self, _key: str) -> None:
        if not self._caches:
            return
        for cache in (*self._caches, self.runtime.pods, self.runtime.nodes):
            await cache.filled.wait()
        for owner in self.owners:
            await self.reconcile(owner)
