"""Creating a volume with its replicas in chosen places, and the claim and the pod that use it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lab.kube.csi import bound_volume
from lab.kube.longhorn.folders import data_path
from lab.kube.longhorn.replicas import new_replica
from lab.kube.longhorn.scheduler import Placement
from lab.kube.longhorn.store import NAMESPACE, Store, custom, holds
from lab.kube.longhorn.tickets import BACKUP, BY_HAND, RESTORE, open_tickets
from lab.kube.longhorn.volumes import DRIVER, SHARDS_ON
from lab.kube.objects import Object, dig, is_ready, labels_of, workload
from lab.kube.runtime import until
from lab.seam import KubeError

USAGE = (
    "NAME HOST... [detached] [strict-local] [by-hand] [standby] [backup] [sharded] "
    "[size=GIB] [used=GIB] [replicas=N] [node-tags=A,B] [disk-tags=A,B]"
)
_TICKETS = {"by-hand": BY_HAND, "standby": RESTORE, "backup": BACKUP}
_WITHOUT_POD = {"detached", "sharded", *_TICKETS}
_SWITCHES = ("strict-local", *_WITHOUT_POD)
_NUMBERS = ("size", "used", "replicas")
_GIB = 2**30


@dataclass(frozen=True)
class Request:
    name: str
    nodes: list[str]
    options: dict[str, str]

    @classmethod
    def parse(cls, arguments: Sequence[str], nodes: Mapping[str, str]) -> "Request":
        """`nodes` gives the Node's name for each inventory name."""
        name, *rest = arguments or [""]
        options = dict(each.partition("=")[::2] for each in rest if each not in nodes)
        for key, value in options.items():
            if key not in (*_SWITCHES, *_NUMBERS, "node-tags", "disk-tags"):
                raise KubeError(f"{key} is neither a running host nor an option; expected {USAGE}")
            if key in _NUMBERS and not value.isdigit():
                raise KubeError(f"{key} takes a whole number, not {value!r}")
        request = cls(name, [nodes[each] for each in rest if each in nodes], options)
        if not request.nodes or not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", name):
            raise KubeError(f"a volume needs a lower-case name and at least one host: {USAGE}")
        if "strict-local" in options and len(request.nodes) > 1:
            raise KubeError("a strict-local volume has exactly one replica")
        return request

    def tags(self, option: str) -> list[str]:
        return list(filter(None, self.options.get(option, "").split(",")))


async def provision(store: Store, request: Request) -> None:
    if store.volumes.get(request.name, NAMESPACE):
        raise KubeError(f"volume {request.name} exists already")
    placements = [await _ready_disk(store, node) for node in request.nodes]
    volume = await store.volumes.create(_volume(request))
    tickets = [kind for switch, kind in _TICKETS.items() if switch in request.options]
    await open_tickets(store, volume, tickets, request.nodes[0])
    if "sharded" in request.options:
        placements = []
    for placement in placements:
        replica = new_replica(volume, placement, healthy=True)
        store.folders.create(store.machines[placement.node], data_path(replica))
        await store.replicas.create(replica)
    for obj in _claim_and_user(request, volume["spec"]["size"]):
        await store.runtime.api.apply(obj)
    status = {
        "state": "detached",
        "robustness": "unknown",
        "isStandby": "standby" in request.options,
        "actualSize": int(request.options.get("used", 0)) * _GIB,
        "kubernetesStatus": {
            "namespace": "default",
            "pvcName": request.name,
            "pvName": request.name,
            "pvStatus": "Bound",
        },
    }
    await store.volumes.set_status(volume, status)

    async def in_use() -> bool:
        pods = [pod for pod in store.runtime.pods if labels_of(pod).get("app") == request.name]
        state = dig(store.volumes.get(request.name, NAMESPACE), "status", "state")
        return state == "attached" and (bool(tickets) or any(map(is_ready, pods)))

    if not request.options.keys() & {"detached", "sharded"}:
        await until(f"volume {request.name} to attach", in_use, 120)


async def _ready_disk(store: Store, name: str) -> Placement:
    def disks() -> list[Object]:
        statuses = dig(store.nodes.get(name, NAMESPACE), "status", "diskStatus", default={}).values()
        return [status for status in statuses if holds(status, "Ready")]

    async def has_disk() -> bool:
        return bool(disks() and store.instance_manager(name))

    await until(f"a Ready Longhorn disk on {name} (is one registered?)", has_disk, 60)
    return Placement(name, disks()[0]["diskUUID"], disks()[0]["diskPath"], disks()[0]["storageAvailable"])


def _volume(request: Request) -> Object:
    spec: Object = {
        "size": str(int(request.options.get("size", 1)) * _GIB),
        "numberOfReplicas": int(request.options.get("replicas", len(request.nodes))),
        "dataLocality": "strict-local" if "strict-local" in request.options else "disabled",
        "dataEngine": "v1",
        "staleReplicaTimeout": 30,
        "accessMode": "rwo",
        "frontend": "blockdev",
        "nodeSelector": request.tags("node-tags"),
        "diskSelector": request.tags("disk-tags"),
        **{f"replica{scope}SoftAntiAffinity": "ignored" for scope in ("", "Zone", "Disk")},
    }
    annotations = {}
    if "sharded" in request.options:
        layout = {"type": "sharded", "mode": "erasureCoding", "dataChunks": len(request.nodes) - 1, "parityChunks": 1}
        spec |= {"dataEngine": "v2", "dataLayout": layout}
        annotations[SHARDS_ON] = ",".join(request.nodes)
    metadata = {"labels": {"longhornvolume": request.name}, "annotations": annotations}
    return custom("Volume", request.name, metadata=metadata, spec=spec)


def _claim_and_user(request: Request, size: str) -> list[Object]:
    name = request.name
    first_node = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": request.nodes[:1]}]
    }
    volume: Object = {"csi": {"driver": DRIVER, "volumeHandle": name}}
    if "strict-local" in request.options:
        volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [first_node]}}
    preference = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": first_node}]}
    pod = {
        "affinity": {"nodeAffinity": preference},
        "containers": [{"name": "app", "image": "registry.k8s.io/pause:3.10"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
    }
    user = workload("Deployment", name, "default", {"app": name}, pod, strategy={"type": "Recreate"})
    return [
        *bound_volume(name, volume, size, "longhorn"),
        *([] if request.options.keys() & _WITHOUT_POD else [user]),
    ]
