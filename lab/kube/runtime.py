"""What the simulated controllers are made of: watched caches, work queues and the tasks that run them."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from typing import Any

from lab.kube.api import DAEMON_SETS, NODES, PODS, Api, ApiError, Resource
from lab.kube.objects import Object, dig, is_ready, is_terminating, name_of, namespace_of
from lab.seam import Harm, Host, KubeError

log = logging.getLogger("lab.kube")

Listener = Callable[[Object | None, Object | None], None]
"""Called with an object's old and new form; None stands for absent."""


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


class Cache:
    """Every object of one resource, kept current by a watch."""

    def __init__(self, api: Api, resource: Resource, index: Callable[[Object], str] = namespace_of) -> None:
        self.resource = resource
        self.listeners: list[Listener] = []
        self.filled = asyncio.Event()
        self._api = api
        self._index = index
        self._objects: dict[tuple[str, str], Object] = {}
        self._indexed: defaultdict[str, dict[tuple[str, str], Object]] = defaultdict(dict)
        self._seen = 0

    def __iter__(self) -> Iterator[Object]:
        return iter(list(self._objects.values()))

    def get(self, name: str, namespace: str = "") -> Object | None:
        return self._objects.get((namespace, name))

    def under(self, index: str) -> list[Object]:
        return list(self._indexed[index].values())

    def remember(self, obj: Object) -> Object:
        """Take in the answer to a write, so that the writer does not act on the older form again."""
        if _version(obj) > self._seen:
            self._put(obj)
        return obj

    async def create(self, obj: Object) -> Object:
        return self.remember(await self._api.create(obj))

    async def patch(self, obj: Object, changes: Object) -> Object:
        """Merge changes into the object, unless someone else has changed it since it was read."""
        metadata = {**changes.get("metadata", {}), "resourceVersion": obj["metadata"]["resourceVersion"]}
        return self.remember(await self._api.patch(self.resource.path_of(obj), {**changes, "metadata": metadata}))

    async def set_status(self, obj: Object, status: Object) -> Object:
        return self.remember(
            await self._api.request("PUT", f"{self.resource.path_of(obj)}/status", obj | {"status": status})
        )

    async def delete(self, obj: Object) -> None:
        """Delete at once, and never a namesake that has replaced the object."""
        path = self.resource.path_of(obj)
        await self._api.delete(path, gracePeriodSeconds=0, preconditions={"uid": obj["metadata"]["uid"]})
        if not obj["metadata"].get("finalizers"):
            self._drop(obj)

    async def run(self) -> None:
        while True:
            with suppress(ApiError):
                await self._list()
                await self._watch()
            await asyncio.sleep(0.5)

    async def _list(self) -> None:
        listing = await self._api.request("GET", self.resource.path())
        kind = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
        present = {item["metadata"]["uid"] for item in listing["items"]}
        for obj in self:
            if obj["metadata"]["uid"] not in present:
                self._drop(obj)
        for item in listing["items"]:
            self._put(kind | item)
        self._seen = _version(listing)
        self.filled.set()

    async def _watch(self) -> None:
        async for event in self._api.watch(self.resource.path(), str(self._seen)):
            if event["type"] == "ERROR":
                return
            self._seen = _version(event["object"])
            if event["type"] == "DELETED":
                self._drop(event["object"])
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])

    def _put(self, obj: Object) -> None:
        key = namespace_of(obj), name_of(obj)
        old = self._objects.get(key)
        if old and _version(old) >= _version(obj):
            return
        obj["metadata"].pop("managedFields", None)
        if old:
            del self._indexed[self._index(old)][key]
        self._objects[key] = self._indexed[self._index(obj)][key] = obj
        for listener in self.listeners:
            listener(old, obj)

    def _drop(self, obj: Object) -> None:
        key = namespace_of(obj), name_of(obj)
        old = self._objects.get(key)
        if old and old["metadata"]["uid"] == obj["metadata"]["uid"]:
            del self._objects[key], self._indexed[self._index(old)][key]
            for listener in self.listeners:
                listener(old, None)


class Queue:
    """Runs a handler for each key that is added, never twice at once for one key, and again after a failure."""

    def __init__(self, handler: Callable[[str], Awaitable[None]]) -> None:
        self._handler = handler
        self._keys: asyncio.Queue[str] = asyncio.Queue()
        self._wanted: set[str] = set()
        self._active: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: defaultdict[str, int] = defaultdict(int)

    def add(self, key: str = "") -> None:
        if key not in self._wanted and key not in self._active:
            self._keys.put_nowait(key)
        self._wanted.add(key)

    def add_later(self, key: str, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        timer = self._timers.get(key)
        if timer and timer.when() <= loop.time() + seconds:
            return
        if timer:
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._ring, key)

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    async def work(self) -> None:
        while True:
            key = await self._keys.get()
            self._wanted.discard(key)
            self._active.add(key)
            try:
                await self._handler(key)
                self._failures.pop(key, None)
            except Exception as error:
                self._retry(key, error)
            self._active.discard(key)
            if key in self._wanted:
                self._keys.put_nowait(key)
            await asyncio.sleep(0)

    def _retry(self, key: str, error: Exception) -> None:
        self._failures[key] += 1
        lost_race = isinstance(error, ApiError) and error.status in (404, 409) and self._failures[key] < 5
        if not lost_race:
            log.warning("%s %s: %s", self._handler.__qualname__, key, error, exc_info=not isinstance(error, KubeError))
        self.add_later(key, min(0.05 * 2 ** min(self._failures[key], 7), 5))


class Runtime:
    """What the controllers of one running cluster share."""

    def __init__(self, api: Api, hosts: Iterable[Host], harm: Harm) -> None:
        self.api = api
        self.hosts = hosts
        self.harm = harm
        self._tasks: set[asyncio.Task[None]] = set()
        self.nodes = self.cache(NODES)
        self.pods = self.cache(PODS, lambda pod: dig(pod, "spec", "nodeName", default=""))
        self.daemon_sets = self.cache(DAEMON_SETS)

    def cache(self, resource: Resource, index: Callable[[Object], str] = namespace_of) -> Cache:
        cache = Cache(self.api, resource, index)
        self.spawn(cache.run())
        return cache

    def queue(self, handler: Callable[[str], Awaitable[None]], workers: int = 1) -> Queue:
        queue = Queue(handler)
        for _ in range(workers):
            self.spawn(queue.work())
        return queue

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def running_host(self, node: str) -> Host | None:
        """The machine whose kubelet speaks for this Node."""
        return next(
            (host for host in self.hosts if host.up and "kubelet-down" not in host.faults and node_name(host) == node),
            None,
        )

    def runs_app(self, app: str, label: str = "app") -> bool:
        """Whether a pod with this value of the label is ready, on a machine that is up."""
        pods = (pod for host in self.hosts if host.up for pod in self.pods.under(node_name(host)))
        return any(
            dig(pod, "metadata", "labels", label) == app and is_ready(pod) and not is_terminating(pod) for pod in pods
        )

    def inventory_name(self, node: str) -> str:
        return next((host.name for host in self.hosts if node_name(host) == node), node)

    async def close(self) -> None:
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.api.close()


def node_name(host: Host) -> str:
    return host.hostname


async def until(what: str, probe: Callable[[], Awaitable[Any]], seconds: float = 300) -> None:
    """Poll until the probe's answer is true. A refusal by the API counts as not yet."""
    deadline = asyncio.get_running_loop().time() + seconds
    cause = ""
    while asyncio.get_running_loop().time() < deadline:
        try:
            if await probe():
                return
        except ApiError as error:
            cause = f": {error}"
        await asyncio.sleep(0.15)
    raise KubeError(f"gave up waiting for {what} after {seconds:.0f} s{cause}")
