"""The life of a volume's replicas: failure, reuse, replacement, rebuilding and eviction."""

from collections.abc import Callable
from datetime import datetime

from lab import chance, clock
from lab.kube.longhorn.folders import data_path
from lab.kube.longhorn.scheduler import Placement, choose_disk, disk_takes_replicas, takes_replicas
from lab.kube.longhorn.store import (
    NAMESPACE,
    Store,
    custom,
    holds,
    is_failed,
    is_healthy,
    node_of,
    update_spec,
    update_status,
)
from lab.kube.objects import Object, condition_of, dig, name_of, now, reference_to

_REBUILD_SECONDS = 1.0
_SLOW_REBUILD_SECONDS = 600.0
_MOST_REBUILD_RETRIES = 5


def new_replica(volume: Object, placement: Placement, healthy: bool) -> Object:
    name = name_of(volume)
    labels = {"longhornvolume": name, "longhornnode": placement.node, "longhorndiskuuid": placement.disk_uuid}
    spec = {
        "volumeName": name,
        "volumeSize": volume["spec"]["size"],
        "engineName": f"{name}-e-0",
        "dataEngine": "v1",
        "active": True,
        "nodeID": placement.node,
        "diskID": placement.disk_uuid,
        "diskPath": placement.path,
        "dataDirectoryName": f"{name}-{chance.token_hex(4)}",
        "hardNodeAffinity": placement.node if volume["spec"].get("dataLocality") == "strict-local" else "",
        "healthyAt": now() if healthy else "",
        "failedAt": "",
        "evictionRequested": False,
    }
    metadata = {"labels": labels, "ownerReferences": [reference_to(volume)]}
    return custom("Replica", f"{name}-r-{chance.token_hex(4)}", metadata=metadata, spec=spec)


def _is_leaving(replica: Object) -> bool:
    return bool(replica["spec"].get("evictionRequested"))


class Replicas:
    def __init__(self, store: Store, look_again: Callable[[float], None]) -> None:
        self._store = store
        self._look_again = look_again
        self._started_under: dict[str, str] = {}
        self._rebuilding_since: dict[str, float] = {}
        store.replicas.listeners.append(self._delete_folder)

    def _delete_folder(self, old: Object | None, new: Object | None) -> None:
        """Only the manager on the replica's own node can, so the folder stays on a node that is down."""
        if old and not new and (host := self._store.machines.get(node_of(old))):
            self._store.folders.delete(host, data_path(old))

    def of(self, volume: Object) -> list[Object]:
        return self._store.replicas.under(name_of(volume))

    def can_run(self, replica: Object) -> bool:
        return bool(self._store.instance_manager(node_of(replica))) and holds(self._disk(replica)[2], "Ready")

    def _keeps_running(self, replica: Object) -> bool:
        """Only the data plane fails an attached replica. A disk that no manager reports on still works."""
        is_unreported = condition_of(self._disk(replica)[2], "Ready").get("reason") == "NodeNotReady"
        return self.can_run(replica) or (is_unreported and bool(self._store.instance_manager(node_of(replica))))

    def can_move(self, volume: Object) -> bool:
        """Whether a replica is to be evicted, and could be."""
        replicas = self.of(volume)
        staying = sum(not is_failed(each) and not _is_leaving(each) for each in replicas)
        wanted = volume["spec"]["numberOfReplicas"]
        return any(map(_is_leaving, replicas)) and (staying >= wanted or self._placement(volume) is not None)

    async def run(self, volume: Object, attached: bool) -> None:
        """Start or stop the replicas, and fail those whose process, disk or node was lost."""
        store = self._store
        await self._follow_engine(volume)
        await self._delete_unusable(volume)
        for replica in self.of(volume):
            name, manager = name_of(replica), store.instance_manager(node_of(replica))
            interrupted = attached and (
                not self._keeps_running(replica) or self._started_under.setdefault(name, manager) != manager
            )
            if not is_failed(replica) and (interrupted or not store.runtime.nodes.get(node_of(replica))):
                replica = await update_spec(store.replicas, replica, failedAt=now(), lastFailedAt=now())
            state = "running" if attached and not is_failed(replica) else "stopped"
            if state == "stopped":
                self._started_under.pop(name, None)
                self._rebuilding_since.pop(name, None)
            elif store.replicas.get(name, NAMESPACE):
                self._open_folder(replica)
            replica = await update_spec(store.replicas, replica, desireState=state)
            await update_status(store.replicas, replica, {"currentState": state})

    def _open_folder(self, replica: Object) -> None:
        """A replica's process creates an empty volume where it finds none, and the engine reads from it."""
        store = self._store
        host = store.machines.get(node_of(replica))
        if host and store.folders.create(host, data_path(replica)) and is_healthy(replica):
            detail = f"volume {replica['spec']['volumeName']} reads from {data_path(replica)}, which did not exist"
            store.runtime.harm("empty replica served", host.name, detail)

    async def _follow_engine(self, volume: Object) -> None:
        """A replica that the engine's status lists as RW counts as having data, even if it has failed."""
        engine = self._store.engines.get(f"{name_of(volume)}-e-0", NAMESPACE)
        modes = dig(engine, "status", "replicaModeMap", default={})
        for replica in filter(is_failed, self.of(volume)):
            if modes.get(name_of(replica)) == "RW" and not replica["spec"].get("healthyAt"):
                await update_spec(self._store.replicas, replica, healthyAt=now(), rebuildRetryCount=0)

    async def _delete_unusable(self, volume: Object) -> None:
        """A failed replica with no rebuilds left is deleted, but not before the volume has a healthy one."""
        replicas = self.of(volume)
        if any(map(is_healthy, replicas)):
            for replica in filter(is_failed, replicas):
                if replica["spec"].get("rebuildRetryCount", 0) >= _MOST_REBUILD_RETRIES:
                    await self._store.replicas.delete(replica)

    async def salvage(self, volume: Object) -> None:
        """Bring a faulted volume back from the replica that failed last. Those on nodes that are down are ignored."""
        with_data = [each for each in self.of(volume) if each["spec"].get("healthyAt") and self.can_run(each)]
        last = max((replica["spec"]["failedAt"] for replica in with_data), default="")
        for replica in with_data:
            if replica["spec"]["failedAt"] == last:
                await update_spec(self._store.replicas, replica, failedAt="")
                return

    async def replenish(self, volume: Object) -> bool:
        """Take one step towards the wanted number of healthy replicas. False if a replica has nowhere to go."""
        replicas, wanted = self.of(volume), volume["spec"]["numberOfReplicas"]
        healthy = sorted(filter(is_healthy, replicas), key=_is_leaving)
        failed = list(filter(is_failed, replicas))
        if rebuilding := [each for each in replicas if not is_healthy(each) and not is_failed(each)]:
            # Longhorn drops the evicted replica in the very pass that finds its replacement healthy.
            if await self._rebuild(rebuilding[0]) and len(healthy) >= wanted and _is_leaving(healthy[-1]):
                await self._store.replicas.delete(healthy[-1])
        elif surplus := [*filter(_is_leaving, healthy[wanted:]), *_stale(volume, failed)]:
            await self._store.replicas.delete(surplus[0])
        elif sum(not _is_leaving(each) for each in healthy) < wanted:
            return await self._add(volume, [each for each in failed if not _is_leaving(each)])
        return True

    def progress(self, replica: Object) -> int:
        host = self._store.machines.get(node_of(replica))
        seconds = _SLOW_REBUILD_SECONDS if host and "slow-rebuild" in host.faults else _REBUILD_SECONDS
        since = self._rebuilding_since.get(name_of(replica), clock.monotonic())
        return int((clock.monotonic() - since) / seconds * 100)

    async def _rebuild(self, replica: Object) -> bool:
        """Whether the rebuild has ended."""
        self._rebuilding_since.setdefault(name_of(replica), clock.monotonic())
        if self.progress(replica) < 100:
            self._look_again(_REBUILD_SECONDS / 2)
            return False
        await update_spec(self._store.replicas, replica, healthyAt=now(), lastHealthyAt=now())
        del self._rebuilding_since[name_of(replica)]
        return True

    async def _add(self, volume: Object, failed: list[Object]) -> bool:
        for replica in failed:
            node, spec, status = self._disk(replica)
            if node and takes_replicas(node) and disk_takes_replicas(spec, status) and self.can_run(replica):
                await update_spec(self._store.replicas, replica, failedAt="", healthyAt="")
                return True
        patience = int(self._store.settings["replica-replenishment-wait-interval"])
        awaited = [replica for replica in failed if self._store.runtime.nodes.get(node_of(replica))]
        if (wait := max((patience - _age(replica["spec"]["failedAt"]) for replica in awaited), default=0)) > 0:
            self._look_again(wait)
            return True
        if placement := self._placement(volume):
            await self._store.replicas.create(new_replica(volume, placement, healthy=False))
        return placement is not None

    def _placement(self, volume: Object) -> Placement | None:
        nodes = [node for node in self._store.nodes if self._store.instance_manager(name_of(node))]
        return choose_disk(volume, list(self._store.replicas), nodes, self._store.settings)

    def _disk(self, replica: Object) -> tuple[Object | None, Object, Object]:
        node = self._store.nodes.get(node_of(replica), NAMESPACE)
        for name, status in dig(node, "status", "diskStatus", default={}).items():
            if status["diskUUID"] == replica["spec"].get("diskID"):
                return node, dig(node, "spec", "disks", name, default={}), status
        return node, {}, {}


def _stale(volume: Object, failed: list[Object]) -> list[Object]:
    """Until then a failed replica stays, also on a node that is being emptied."""
    minutes = volume["spec"].get("staleReplicaTimeout", 0)
    return [each for each in failed if minutes and _age(each["spec"]["failedAt"]) > minutes * 60]


def _age(timestamp: str) -> float:
    return (clock.now() - datetime.fromisoformat(timestamp)).total_seconds()
