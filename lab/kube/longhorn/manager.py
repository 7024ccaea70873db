"""Longhorn in one cluster: absent until it is installed, then one loop over all its nodes and volumes."""

import asyncio
import functools
from collections.abc import Sequence

from lab.kube.api import ApiError
from lab.kube.longhorn import install, provision, sidecars, webhook
from lab.kube.longhorn.folders import Folders
from lab.kube.longhorn.nodes import reconcile_node
from lab.kube.longhorn.store import NAMESPACE, Store
from lab.kube.longhorn.volumes import Volumes, claim_users
from lab.kube.objects import Object, dig, has_claims, name_of, namespace_of
from lab.kube.runtime import Runtime, node_name, until
from lab.kube.servers import Servers
from lab.seam import KubeError

_SETTLE = 0.05


class Longhorn:
    def __init__(self, runtime: Runtime, servers: Servers, folders: Folders) -> None:
        self._folders = folders
        self._runtime = runtime
        self._servers = servers
        self._store: Store | None = None
        self._installing = asyncio.Lock()
        self._queue = runtime.queue(self._reconcile)

    def wake(self, seconds: float = _SETTLE) -> None:
        self._queue.add_later("", seconds)

    async def resume(self) -> None:
        """Carry on with an installation that a restored snapshot holds."""
        if await install.is_installed(self._runtime.api):
            await self._start()

    async def install(self, arguments: Sequence[str]) -> Store:
        """Install Longhorn, or change the given settings of the one that is there."""
        settings = install.parse_settings(list(arguments))
        async with self._installing:
            if self._store:
                await install.configure(self._runtime.api, settings)
                return self._store
            await install.install(self._runtime.api, settings)
            store = await self._start()
            await until("Longhorn's managers", functools.partial(self._has_settled, store), 120)
            return store

    async def add_volume(self, arguments: Sequence[str]) -> None:
        nodes = {host.name: node_name(host) for host in self._runtime.hosts if host.up}
        request = provision.Request.parse(arguments, nodes)
        await provision.provision(await self.install([]), request)

    async def set_api(self, arguments: Sequence[str]) -> None:
        if list(arguments) not in (["up"], ["down"]):
            raise KubeError("expected up or down")
        if not self._store:
            raise KubeError("Longhorn is not installed")
        await install.set_readable(self._runtime.api, arguments[0] == "up")

    async def _start(self) -> Store:
        store = Store(self._runtime, self._folders)
        url = await self._servers.serve_webhook("longhorn-webhook", functools.partial(webhook.review, store))
        await self._runtime.api.apply(webhook.configuration(url, self._servers.authority.pem))
        self._store, self._volumes = store, Volumes(store, self.wake)
        for cache in store.caches:
            cache.listeners.append(self._changed)
        self.wake()
        return store

    def _changed(self, old: Object | None, new: Object | None) -> None:
        obj = new or old or {}
        is_dns = dig(obj, "metadata", "labels", "k8s-app") == "kube-dns"
        if obj["kind"] != "Pod" or namespace_of(obj) == NAMESPACE or has_claims(obj) or is_dns:
            self.wake()

    async def _has_settled(self, store: Store) -> bool:
        """Whether every running machine that gets a manager pod has its Longhorn Node."""
        await store.refresh()
        managers = self._runtime.daemon_sets.get("longhorn-manager", NAMESPACE) or {}
        status = managers.get("status", {})
        reported = sum("status" in node for node in store.nodes)
        down = sum(name_of(node) not in store.machines for node in self._runtime.nodes)
        return "observedGeneration" in status and reported >= status["desiredNumberScheduled"] - down

    async def _reconcile(self, _key: str) -> None:
        if not (store := self._store):
            return
        await store.refresh()
        names = sorted({name_of(node) for cache in (self._runtime.nodes, store.nodes) for node in cache})
        users = claim_users(list(self._runtime.pods))
        steps = [functools.partial(reconcile_node, store, name) for name in names]
        steps += [functools.partial(self._volumes.reconcile, volume, users) for volume in store.volumes]
        steps.append(functools.partial(sidecars.keep_budgets, store))
        # One object's trouble must not hold the others up.
        failure = None
        for step in steps:
            try:
                await step()
            except ApiError as error:
                failure = error
        if failure:
            raise failure
