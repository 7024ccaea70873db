"""A Ceph cluster, from what Rook shows of it in Kubernetes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from ..._base.workloads import condition, is_ready
from ..._base.yaml_text import Document, dig

API_VERSION = "ceph.rook.io/v1"
HOSTNAME = "kubernetes.io/hostname"
APPS = {"rook-ceph-osd": "osd", "rook-ceph-mon": "mon"}
# Ceph's levels from the lowest up. Rook guards the lowest that any pool is spread over.
LEVELS = ("host", "chassis", "rack", "row", "pdu", "pod", "room", "datacenter", "zone", "region")


@dataclass(frozen=True)
class Daemon:
    kind: str
    identity: str
    # Where it runs or must run.
    node: str
    is_pinned: bool = True
    is_running: bool = True
    is_ready: bool = True
    # An OSD's failure domain.
    domain: str = ""
    # When its node last came or went, or it became ready.
    changed: datetime | None = None

    def __str__(self) -> str:
        return f"{self.kind}.{self.identity}"


@dataclass(frozen=True)
class Ceph:
    name: str
    # A CephCluster's `status.ceph`.
    status: Document
    daemons: Sequence[Daemon]
    draining_domain: str = ""
    # The pools that may have all their copies on one node.
    fragile_pools: Sequence[str] = ()
    # The codes of the health checks that the CephCluster mutes.
    mutes: Sequence[str] = ()

    def __str__(self) -> str:
        return f"Ceph cluster {self.name}"

    def on(self, node: str) -> list[Daemon]:
        return [each for each in self.daemons if each.node == node]

    def all(self, kind: str) -> list[Daemon]:
        return [each for each in self.daemons if each.kind == kind]

    @property
    def quorum(self) -> int:
        return len(self.all("mon")) // 2 + 1

    def depends_on(self, node: str) -> bool:
        """Return whether the node has all OSDs, or monitors without which there is no quorum."""
        monitors = [each.node for each in self.all("mon")]
        loses_quorum = node in monitors and len(monitors) - monitors.count(node) < self.quorum
        return loses_quorum or {each.node for each in self.all("osd")} == {node}


def pool_specs(owner: Document) -> Iterator[Document]:
    """Yield the pools of a block pool, a filesystem or an object store."""
    spec = owner.get("spec", {})
    candidates = (spec, spec.get("metadataPool"), spec.get("dataPool"), *spec.get("dataPools", ()))
    return (each for each in candidates if dig(each, "replicated", "size") or dig(each, "erasureCoded", "dataChunks"))


def is_fragile(pool: Document) -> bool:
    return pool.get("failureDomain") == "osd" or dig(pool, "replicated", "size") == 1


def guarded_level(pools: Sequence[Document]) -> str:
    used = {pool.get("failureDomain") or "host" for pool in pools}
    return next((level for level in LEVELS if level in used), "host")


def daemon_of(deployment: Document, pods: Sequence[Document], nodes: Mapping[str, Document], level: str) -> Daemon:
    """`nodes` gives each Node by its hostname label, by which Rook pins."""
    labels = deployment["metadata"]["labels"]
    selector = {key: labels.get(key) for key in ("app", "ceph_daemon_id")}
    own = [pod for pod in pods if selector.items() <= pod["metadata"]["labels"].items()]
    own = [pod for pod in own if "deletionTimestamp" not in pod["metadata"]]
    pin = dig(deployment, "spec", "template", "spec", "nodeSelector", HOSTNAME)
    containers = (each for pod in own for each in dig(pod, "status", "containerStatuses", default=()))
    starts = [moment for each in containers if (moment := dig(each, "state", "running", "startedAt"))]
    # One that keeps crashing must not keep all health too old.
    ready, home = list(filter(is_ready, own)), nodes.get(pin)
    changes = (condition(each, "Ready").get("lastTransitionTime") for each in (*ready, home))
    moments = [*(starts if ready else ()), *filter(None, changes)]
    placed = (pod["spec"].get("nodeName") for pod in own)
    node = dig(home, "metadata", "name", default=pin) or next(filter(None, placed), "")
    return Daemon(
        kind=APPS[labels["app"]],
        identity=labels.get("ceph_daemon_id", deployment["metadata"]["name"]),
        node=node,
        is_pinned=bool(pin),
        is_running=bool(starts),
        is_ready=bool(ready),
        domain=labels.get(f"topology-location-{level}", node),
        changed=max(map(datetime.fromisoformat, moments), default=None),
    )
