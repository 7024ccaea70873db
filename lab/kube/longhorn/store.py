"""Longhorn's resources and settings, and the facts about them that its controllers share."""

from collections.abc import Mapping
from functools import lru_cache

from lab.kube.api import Resource
from lab.kube.longhorn.folders import Folders
from lab.kube.objects import Object, condition, condition_of, dig, digest, is_ready, is_terminating, name_of, new
from lab.kube.runtime import Cache, Runtime, node_name
from lab.seam import Host

NAMESPACE = "longhorn-system"
ATTACHER = "csi-attacher"
API_VERSION = "longhorn.io/v1beta2"
KINDS = ("Engine", "InstanceManager", "Node", "Replica", "Setting", "Volume", "VolumeAttachment")
DEFAULT_SETTINGS: Mapping[str, str] = {
    "allow-empty-disk-selector-volume": "true",
    "allow-empty-node-selector-volume": "true",
    "auto-salvage": "true",
    "create-default-disk-labeled-nodes": "false",
    "default-data-path": "/var/lib/longhorn/",
    "detach-manually-attached-volumes-when-cordoned": "false",
    "disable-scheduling-on-cordoned-node": "true",
    "node-drain-policy": "block-if-contains-last-replica",
    "replica-disk-soft-anti-affinity": "true",
    "replica-replenishment-wait-interval": "600",
    "replica-soft-anti-affinity": "false",
    "replica-zone-soft-anti-affinity": "true",
    "storage-minimal-available-percentage": "25",
    "storage-over-provisioning-percentage": "100",
    "storage-reserved-percentage-for-default-disk": "30",
}


def resource(kind: str) -> Resource:
    return Resource(API_VERSION, f"{kind.lower()}s")


def custom(kind: str, name: str, /, **fields: object) -> Object:
    return new(API_VERSION, kind, name, NAMESPACE, **fields)


def holds(status: object, kind: str) -> bool:
    return condition_of(status, kind).get("status") == "True"


def verdict(previous: object, kind: str, problem: tuple[str, str] | None) -> Object:
    """A condition that is true unless there is a reason and a message against it."""
    return {"reason": "", "message": ""} | condition(previous, kind, not problem, *(problem or ()))


def is_healthy(replica: Object) -> bool:
    return bool(replica["spec"].get("healthyAt")) and not is_failed(replica) and not is_terminating(replica)


def is_failed(replica: Object) -> bool:
    return bool(replica["spec"].get("failedAt"))


def node_of(obj: Object) -> str:
    return str(dig(obj, "spec", "nodeID", default=""))


@lru_cache(maxsize=1024)
def instance_manager_name(node: str) -> str:
    return f"instance-manager-{digest(node)}"


class Store:
    def __init__(self, runtime: Runtime, folders: Folders) -> None:
        self.runtime = runtime
        self.folders = folders
        self.nodes = runtime.cache(resource("Node"))
        self.volumes = runtime.cache(resource("Volume"))
        self.replicas = runtime.cache(resource("Replica"), lambda replica: dig(replica, "spec", "volumeName"))
        self.engines = runtime.cache(resource("Engine"))
        self.instance_managers = runtime.cache(resource("InstanceManager"))
        self.budgets = runtime.cache(Resource("policy/v1", "poddisruptionbudgets"))
        self.attachments = runtime.cache(Resource("storage.k8s.io/v1", "volumeattachments", namespaced=False))
        self.tickets = runtime.cache(resource("VolumeAttachment"))
        self._settings = runtime.cache(resource("Setting"))
        self.settings: dict[str, str] = dict(DEFAULT_SETTINGS)
        self.machines: dict[str, Host] = {}
        self.has_attacher = False

    @property
    def caches(self) -> list[Cache]:
        own = [self.nodes, self.volumes, self.replicas, self.engines, self.instance_managers, self._settings]
        return [*own, self.tickets, self.budgets, self.attachments, self.runtime.nodes, self.runtime.pods]

    async def refresh(self) -> None:
        for cache in self.caches:
            await cache.filled.wait()
        self.settings = {**DEFAULT_SETTINGS, **{name_of(each): each["value"] for each in self._settings}}
        self.machines = {node_name(host): host for host in self.runtime.hosts if host.up}
        # The attacher calls the CSI plugin, which finds Longhorn's managers by the name of their Service.
        self.has_attacher = self.runtime.runs_app(ATTACHER) and self.runtime.runs_app("kube-dns", "k8s-app")

    def replicas_on(self, node: str) -> list[Object]:
        return [replica for replica in self.replicas if node_of(replica) == node]

    def is_cordoned(self, node: str) -> bool:
        return bool(dig(self.runtime.nodes.get(node), "spec", "unschedulable"))

    def instance_manager(self, node: str) -> str:
        """Names the current run of the node's instance manager, whose end is the end of its replicas; or is empty."""
        pod = self.runtime.pods.get(instance_manager_name(node), NAMESPACE)
        host = self.machines.get(node)
        if not pod or not host or not is_ready(pod) or is_terminating(pod):
            return ""
        return f"{pod['metadata']['uid']}/{host.boot_id}"


async def update_status(cache: Cache, obj: Object, status: Object) -> Object:
    wanted = obj.get("status", {}) | status
    return obj if wanted == obj.get("status") else await cache.set_status(obj, wanted)


async def update_spec(cache: Cache, obj: Object, **spec: object) -> Object:
    unchanged = all(obj["spec"].get(key) == value for key, value in spec.items())
    return obj if unchanged else await cache.patch(obj, {"spec": spec})
