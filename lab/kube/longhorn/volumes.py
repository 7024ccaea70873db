"""Longhorn's volumes: attachment follows the pod, and robustness follows the replicas."""

from collections.abc import Callable

from lab import clock
from lab.kube import csi
from lab.kube.longhorn.replicas import Replicas
from lab.kube.longhorn.store import (
    NAMESPACE,
    Store,
    custom,
    is_failed,
    is_healthy,
    node_of,
    update_spec,
    update_status,
    verdict,
)
from lab.kube.longhorn.tickets import wanted_node
from lab.kube.objects import Object, annotations_of, claim_names, dig, is_finished, name_of, namespace_of, reference_to

DRIVER = "driver.longhorn.io"
SHARDS_ON = "lab.bronze.talos/shards-on"
_DETACH_SECONDS = 0.3


class Volumes:
    def __init__(self, store: Store, look_again: Callable[[float], None]) -> None:
        self._store = store
        self._look_again = look_again
        self._replicas = Replicas(store, look_again)
        self._detached_at: dict[str, float] = {}

    async def reconcile(self, volume: Object, users: dict[tuple[str, str], Object]) -> None:
        """`users` holds the pod that uses each claim, by the claim's namespace and name."""
        store, replicas = self._store, self._replicas
        if not dig(volume, "status", "state"):
            return
        if shards := annotations_of(volume).get(SHARDS_ON):
            await self._judge_shards(volume, shards.split(","))
            return
        claim = volume["status"].get("kubernetesStatus", {})
        pod = users.get((claim.get("namespace", ""), claim.get("pvcName", "")))
        await replicas.run(volume, volume["status"]["state"] == "attached")
        if not any(map(is_healthy, replicas.of(volume))):
            await self._fault(volume)
            return
        wanted = await wanted_node(store, volume, dig(pod, "spec", "nodeName", default=""))
        wanted = wanted or self._node_for_eviction(volume)
        state, node = self._next_state(volume, wanted)
        if state == "attached" and volume["status"]["state"] != state:
            # Replicas start before the engine, so a reboot just after the attachment interrupts them.
            await replicas.run(volume, attached=True)
        serving = state == "attached" and bool(store.instance_manager(node))
        scheduled = await replicas.replenish(volume) if serving else True
        whole = sum(map(is_healthy, replicas.of(volume))) >= volume["spec"]["numberOfReplicas"]
        local = "Local" if volume["spec"].get("dataLocality") == "strict-local" else ""
        problem = None if scheduled else (f"{local}ReplicaSchedulingFailure", "no disk can take another replica")
        workloads = [{"podName": name_of(pod), "podStatus": pod["status"]["phase"]}] if pod else []
        status = {
            "state": state,
            "currentNodeID": node,
            "robustness": "unknown" if not serving else "healthy" if whole else "degraded",
            "conditions": [verdict(volume["status"], "Scheduled", problem)],
            "kubernetesStatus": claim | {"workloadsStatus": workloads},
        }
        volume = await update_spec(store.volumes, volume, nodeID=wanted)
        volume = await update_status(store.volumes, volume, status)
        await self._report_engine(volume)
        await self._report_attachment(volume, for_pod=pod is not None)

    async def _judge_shards(self, volume: Object, nodes: list[str]) -> None:
        """It has no replicas, and no budget protects it."""
        lost = [node for node in nodes if not self._store.instance_manager(node)]
        if len(lost) > 1 and volume["status"].get("robustness") != "faulted":
            host = self._store.runtime.inventory_name(lost[-1])
            self._store.runtime.harm("volume faulted", host, f"volume {name_of(volume)} lost more than one shard")
        robustness = ("healthy", "degraded", "faulted")[min(len(lost), 2)]
        await update_status(self._store.volumes, volume, {"robustness": robustness})

    def _next_state(self, volume: Object, wanted: str) -> tuple[str, str]:
        name, state, node = name_of(volume), volume["status"]["state"], volume["status"].get("currentNodeID", "")
        if state == "attached":
            if node == wanted:
                return state, node
            self._detached_at[name] = clock.monotonic() + _DETACH_SECONDS
        if clock.monotonic() < self._detached_at.get(name, 0):
            self._look_again(_DETACH_SECONDS)
            return "detaching", node
        if not wanted or state == "detaching":
            return "detached", ""
        has_data = any(is_healthy(each) and self._replicas.can_run(each) for each in self._replicas.of(volume))
        return ("attached", wanted) if has_data and self._store.instance_manager(wanted) else ("attaching", "")

    def _node_for_eviction(self, volume: Object) -> str:
        """A detached volume is attached for as long as a replica of it is being moved."""
        if not self._replicas.can_move(volume):
            return ""
        sources = (
            node_of(each) for each in self._replicas.of(volume) if is_healthy(each) and self._replicas.can_run(each)
        )
        return volume["status"].get("currentNodeID") or next(sources, "")

    async def _fault(self, volume: Object) -> None:
        store = self._store
        if volume["status"].get("robustness") != "faulted":
            last = max(self._replicas.of(volume), key=lambda each: each["spec"].get("failedAt", ""), default={})
            faulted = {"state": "detached", "currentNodeID": "", "robustness": "faulted"}
            volume = await update_status(store.volumes, volume, faulted)
            host = store.runtime.inventory_name(node_of(last))
            store.runtime.harm("volume faulted", host, f"volume {name_of(volume)} lost its last healthy replica")
        await self._report_engine(volume)
        if store.settings["auto-salvage"] == "true":
            await self._replicas.salvage(volume)

    async def _report_engine(self, volume: Object) -> None:
        engines, name = self._store.engines, f"{name_of(volume)}-e-0"
        engine = engines.get(name, NAMESPACE)
        if not engine:
            metadata = {"labels": {"longhornvolume": name_of(volume)}, "ownerReferences": [reference_to(volume)]}
            spec = {"volumeName": name_of(volume), "volumeSize": volume["spec"]["size"], "active": True}
            engine = await engines.create(custom("Engine", name, metadata=metadata, spec=spec))
        node = volume["status"]["currentNodeID"]
        members = [replica for replica in self._replicas.of(volume) if node and not is_failed(replica)]
        status = {
            "currentState": "running" if node else "stopped",
            "replicaModeMap": {name_of(each): "RW" if is_healthy(each) else "WO" for each in members},
            "rebuildStatus": {
                name_of(each): {
                    "isRebuilding": True,
                    "state": "in_progress",
                    "progress": min(self._replicas.progress(each), 99),
                }
                for each in members
                if not is_healthy(each)
            },
        }
        await update_status(engines, await update_spec(engines, engine, nodeID=node), status)

    async def _report_attachment(self, volume: Object, for_pod: bool) -> None:
        if not self._store.has_attacher:
            return
        attachments, node = self._store.attachments, volume["status"]["currentNodeID"]
        own = [each for each in attachments if dig(each, "spec", "source", "persistentVolumeName") == name_of(volume)]
        for attachment in own:
            if attachment["spec"]["nodeName"] != node:
                await attachments.delete(attachment)
            else:
                await update_status(attachments, attachment, {"attached": True})
        if node and for_pod and not own:
            await attachments.create(csi.attachment(name_of(volume), DRIVER, node))


def claim_users(pods: list[Object]) -> dict[tuple[str, str], Object]:
    """The oldest pod keeps a claim, even while it terminates."""
    users: dict[tuple[str, str], Object] = {}
    for pod in sorted(pods, key=lambda each: each["metadata"]["creationTimestamp"]):
        for claim in claim_names(pod):
            if pod["spec"].get("nodeName") and not is_finished(pod):
                users.setdefault((namespace_of(pod), claim), pod)
    return users
