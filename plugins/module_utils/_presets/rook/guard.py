"""Ceph's say in stopping a node. Rook sets and clears `noout` by itself, so nothing is written."""

from collections import Counter
from collections.abc import Iterator

from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, CRD, DEPLOYMENT, NODE, POD, Kind, Kubernetes
from ..._cluster.outage.judging import Finding, JudgingGuard, Question
from ..._contracts.guard import Limit
from . import verdicts
from .observed import APPS, HOSTNAME, Ceph, daemon_of, guarded_level, is_fragile, pool_specs

API_VERSION = "ceph.rook.io/v1"
DEFINITION = "cephclusters.ceph.rook.io"
POOL_OWNERS = ("cephblockpools", "cephfilesystems", "cephobjectstores")
# A canary only finds a node for a monitor to come.
DAEMONS = f"app in ({','.join(APPS)}),!mon_canary"


class RookGuard(JudgingGuard):
    system, definition = "Ceph", DEFINITION

    def limits(self) -> Iterator[Limit]:
        for ceph in read_clusters(self._session.kubernetes):
            yield Limit(f"the OSDs of {ceph}", 1, {each.node: 1 for each in ceph.all("osd")})
            monitors = Counter(each.node for each in ceph.all("mon"))
            yield Limit(f"the monitors of {ceph}", monitors.total() - ceph.quorum, monitors)

    def judge(self, question: Question) -> Iterator[Finding]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from verdicts.findings(ceph, question, ignored, kubernetes.now())

    def recovery_blockers(self, name: str) -> Iterator[str]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from verdicts.recovery_blockers(ceph, name, ignored, kubernetes.now())


def read_clusters(kubernetes: Kubernetes) -> list[Ceph]:
    if kubernetes.get(CRD, DEFINITION) is None:
        return []
    nodes = {dig(each, "metadata", "labels", HOSTNAME, default=""): each for each in kubernetes.find(NODE)}
    return [_read(kubernetes, each, nodes) for each in kubernetes.find(Kind(API_VERSION, "cephclusters"))]


def _read(kubernetes: Kubernetes, cluster: Document, nodes: dict[str, Document]) -> Ceph:
    namespace = cluster["metadata"]["namespace"]
    owners = (each for plural in POOL_OWNERS for each in kubernetes.find(Kind(API_VERSION, plural), namespace))
    pools = [(f"{owner['kind']} {owner['metadata']['name']}", spec) for owner in owners for spec in pool_specs(owner)]
    level, pods = guarded_level([spec for _, spec in pools]), kubernetes.find(POD, namespace, labels=DAEMONS)
    budgets = kubernetes.get(CONFIG_MAP, "rook-ceph-pdbstatemap", namespace)
    # Rook leaves its notes behind when it stops managing the budgets.
    manages_budgets = dig(cluster, "spec", "disruptionManagement", "managePodBudgets")
    return Ceph(
        name=f"{namespace}/{cluster['metadata']['name']}",
        status=dig(cluster, "status", "ceph", default={}),
        daemons=[
            daemon_of(each, pods, nodes, level) for each in kubernetes.find(DEPLOYMENT, namespace, labels=DAEMONS)
        ],
        draining_domain=dig(budgets, "data", "draining-failure-domain", default="") if manages_budgets else "",
        fragile_pools=sorted({name for name, spec in pools if is_fragile(spec)}),
    )
