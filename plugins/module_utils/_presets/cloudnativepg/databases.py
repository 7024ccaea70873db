"""CloudNativePG's clusters as they are observed, and whether one can do without a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._base.errors import Problem
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CRD, POD, Kind, Kubernetes
from ..._cluster.disruption.judging import Finding, Question

CLUSTER = Kind("postgresql.cnpg.io/v1", "clusters")
DEFINITION = "clusters.postgresql.cnpg.io"
INSTANCES = "cnpg.io/podRole=instance"
CLUSTER_LABEL = "cnpg.io/cluster"
HEALTHY = "Cluster in healthy state"
REMEDY = (
    "Give it an instance on another node. Or accept its downtime: set its enablePDB to false or, "
    "with one instance, its nodeMaintenanceWindow to inProgress and reusePVC."
)
COMMITS_HANG = (
    "without its instance on the node it has too few synchronous standbys, so its commits hang until that is back"
)
SYNCHRONOUS_REMEDY = (
    "Add an instance, set `dataDurability: preferred` in its postgresql.synchronous, or add -e talos_allow=downtime."
)


@dataclass(frozen=True)
class Instance:
    name: str
    node: str
    is_ready: bool
    # The operator keeps this annotation current, and its pods run its own program.
    operator_version: str = ""

    @classmethod
    def of(cls, pod: Document) -> "Instance":
        version = dig(pod, "metadata", "annotations", "cnpg.io/operatorVersion", default="")
        return cls(pod["metadata"]["name"], pod["spec"].get("nodeName", ""), is_ready(pod), version)


@dataclass(frozen=True)
class Database:
    cluster: Document
    instances: Sequence[Instance]

    @classmethod
    def of(cls, cluster: Document, pods: Sequence[Document]) -> "Database":
        place = cluster["metadata"]["namespace"], cluster["metadata"]["name"]
        return cls(cluster, [Instance.of(pod) for pod in pods if database_of(pod) == place])

    def __str__(self) -> str:
        return f"database {self.cluster['metadata']['namespace']}/{self.cluster['metadata']['name']}"

    @property
    def wanted(self) -> int:
        return int(dig(self.cluster, "spec", "instances", default=1))

    @property
    def primaries(self) -> set[str]:
        """Return the primary's name, or two names during a switchover."""
        return {dig(self.cluster, "status", key, default="") for key in ("currentPrimary", "targetPrimary")}

    @property
    def protects_primary(self) -> bool:
        window = dig(self.cluster, "spec", "nodeMaintenanceWindow", default={})
        is_open = self.wanted == 1 and window.get("inProgress") and window.get("reusePVC", True)
        return dig(self.cluster, "spec", "enablePDB", default=True) and not is_open

    @property
    def is_replica_cluster(self) -> bool:
        replica, name = dig(self.cluster, "spec", "replica", default={}), self.cluster["metadata"]["name"]
        if "enabled" in replica:
            return bool(replica["enabled"])
        return bool(replica and replica.get("primary") != (replica.get("self") or name))

    def on(self, node: str) -> list[Instance]:
        return [each for each in self.instances if each.node == node]

    def lives_only_on(self, node: str) -> bool:
        return len(self.on(node)) >= self.wanted

    def blocks_commits_without(self, node: str) -> bool:
        """Standbys outside the cluster are taken to be there. `minSyncReplicas` gives way by itself."""
        synchronous = dig(self.cluster, "spec", "postgresql", "synchronous")
        if not synchronous or synchronous.get("dataDurability") == "preferred" or self.is_replica_cluster:
            return False
        if not self.on(node) or self.lives_only_on(node):
            return False
        inside = min(self.wanted - len(self.on(node)) - 1, synchronous.get("maxStandbyNamesFromCluster", self.wanted))
        outside = sum(len(synchronous.get(key) or ()) for key in ("standbyNamesPre", "standbyNamesPost"))
        return bool(inside + outside < synchronous["number"])


def read_databases(kubernetes: Kubernetes) -> list[Database]:
    if kubernetes.get(CRD, DEFINITION) is None:
        return []
    pods = kubernetes.find(POD, labels=INSTANCES)
    # One that is hibernated has no pods, and so no say.
    return [Database.of(cluster, pods) for cluster in kubernetes.find(CLUSTER)]


def database_of(pod: Document) -> tuple[str, str | None]:
    return pod["metadata"]["namespace"], dig(pod, "metadata", "labels", CLUSTER_LABEL)


def findings(database: Database, question: Question, is_dead: bool) -> Iterator[Finding]:
    own, subject = database.on(question.name), str(database)
    if not own or is_dead:
        return
    if database.lives_only_on(question.name):
        if database.protects_primary:
            cause = "it has no instance on another node, so its budget would hold the drain up for ever"
            yield Finding(Problem(subject, cause, REMEDY), is_lasting=True)
        return
    # A replica that does not serve is no loss, and a reboot may be its cure.
    if not any(each.is_ready or each.name in database.primaries for each in own):
        return
    if database.blocks_commits_without(question.name) and not question.allows_downtime:
        yield Finding(Problem(subject, COMMITS_HANG, SYNCHRONOUS_REMEDY), is_lasting=True)
    others = [each for each in database.instances if each not in own]
    for each in (each for each in others if each.node in question.away):
        yield question.out_of_service_finding(subject, f"its instance {each.name}", each.node)
    # One with a local volume waits for its node, and names none.
    if question.staying_away and (pending := [each for each in others if not each.node]):
        yield question.out_of_service_finding(
            subject, f"the volume of {pending[0].name} probably", min(question.staying_away)
        )
    has_primary = any(each.name in database.primaries for each in own)
    if has_primary and others and all(each.node in question.cordoned_by_hand for each in others):
        cause = "its other instances are on cordoned nodes, to which it never switches over"
        yield Finding(Problem(subject, cause, "Uncordon one."), is_lasting=True)
    if (ready := sum(each.is_ready for each in others)) < database.wanted - len(own):
        yield Finding(Problem(subject, f"{ready} of its {database.wanted - len(own)} other instances are ready"))
    elif len(database.primaries) > 1:
        yield Finding(Problem(subject, "it is changing its primary"))
    elif all(each.is_ready for each in own) and (phase := dig(database.cluster, "status", "phase")) != HEALTHY:
        yield Finding(Problem(subject, f"its phase is: {phase}"))
