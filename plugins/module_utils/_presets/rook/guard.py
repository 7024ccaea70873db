"""Ceph's say in stopping a node. Rook sets and clears `noout` by itself, so only a shutdown writes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial

from ..._base.commands import again, command
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, CRD, DEPLOYMENT, NODE, POD, Kind, Kubernetes
from ..._cluster.disruption.drain import stop_pods
from ..._cluster.disruption.drain_rules import has_nowhere_to_go, tolerates_cordon
from ..._cluster.disruption.judging import Finding, JudgingGuard, Question
from ..._contracts import finding
from ..._contracts.guard import Disruption, DrainTerms, Limit
from . import health, verdicts
from .observed import API_VERSION, APPS, HOSTNAME, Ceph, daemon_of, guarded_level, is_fragile, pool_specs

DEFINITION = "cephclusters.ceph.rook.io"
POOL_OWNERS = ("cephblockpools", "cephfilesystems", "cephobjectstores")
# A canary only finds a node for a monitor to come.
DAEMONS = f"app in ({','.join(APPS)}),!mon_canary"
# In the order in which Rook's manual stops them.
STOPPED = (["operator"], ["rgw", "mds", "nfs"], ["osd"], ["mon", "mgr"])
# The operator lifts the OSDs' PodDisruptionBudgets and renews the health. The others have budgets of their own.
SERVICES = tuple(f"rook-ceph-{app}" for app in ("operator", "mgr", "mds", "rgw", "nfs"))


class RookGuard(JudgingGuard):
    system, definition = "Ceph", DEFINITION
    server_label = "rook_cluster"

    def findings(self) -> Iterator[finding.Finding]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from health.findings(ceph, ignored, kubernetes.now())

    def limits(self) -> Iterator[Limit]:
        for ceph in read_clusters(self._session.kubernetes):
            yield Limit(f"the OSDs of {ceph}", 1, {each.node: 1 for each in ceph.all("osd")})
            monitors = Counter(each.node for each in ceph.all("mon"))
            yield Limit(f"the monitors of {ceph}", monitors.total() - ceph.quorum, monitors)

    def judge(self, question: Question) -> Iterator[Finding]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from verdicts.findings(ceph, question, ignored, kubernetes.now())

    def drain_terms(self, disruption: Disruption) -> DrainTerms:
        """Rook lifts its budgets only while Ceph runs, so a Ceph that goes down with the node keeps its daemons."""
        super().drain_terms(disruption)
        kubernetes = self._session.kubernetes
        if not (clusters := read_clusters(kubernetes)):
            return DrainTerms()
        nodes = kubernetes.find(NODE)
        going_down = {ceph.name.partition("/")[0] for ceph in clusters if ceph.depends_on(disruption.name)}

        def spares(pod: Document) -> bool:
            app = dig(pod, "metadata", "labels", "app")
            is_needed = app in SERVICES or (app in APPS and pod["metadata"]["namespace"] in going_down)
            return is_needed and has_nowhere_to_go(pod, nodes)

        return DrainTerms(spares=spares)

    def recovery_blockers(self, name: str) -> Iterator[str]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from verdicts.recovery_blockers(ceph, name, ignored, kubernetes.now())

    def quiesce(self) -> None:
        """The cordon keeps the daemons from returning until all machines are there, so none is marked out."""
        if not self.is_present():
            return
        for apps in STOPPED:
            selector = f"app in ({','.join(f'rook-ceph-{app}' for app in apps)})"
            stop = partial(stop_pods, self._session, partial(self._running, selector))
            self._session.wait(
                "Ceph to stop", stop, left=f"Run {again('shutdown')}, or {command('startup')} to undo it."
            )

    def _running(self, selector: str) -> list[Document]:
        """A pod that tolerates the cordon would only come back."""
        pods = self._session.kubernetes.find(POD, labels=selector)
        return [pod for pod in pods if dig(pod, "spec", "nodeName") and not tolerates_cordon(pod)]

    def resume_blockers(self, names: Mapping[str, datetime | None]) -> Iterator[str]:
        """Clients need the daemons, and no clean bill of health."""
        ignored = self._session.settings.ceph_ignore
        for ceph in read_clusters(self._session.kubernetes):
            down = (each for each in ceph.daemons if not each.is_ready and each.node in names)
            yield from (f"{each} of {ceph} is not ready" for each in down if not verdicts.is_given_up(each, ignored))

    def unrecovered(self) -> Iterator[str]:
        kubernetes, ignored = self._session.kubernetes, self._session.settings.ceph_ignore
        for ceph in read_clusters(kubernetes):
            yield from (str(each).rstrip(".") for each in verdicts.health_problems(ceph, [], ignored, kubernetes.now()))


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
    # Rook leaves this ConfigMap behind when it stops managing the PodDisruptionBudgets.
    manages_budgets = dig(cluster, "spec", "disruptionManagement", "managePodBudgets")
    policies = dig(cluster, "spec", "healthCheck", "muteHealthWarning", default={})
    return Ceph(
        name=f"{namespace}/{cluster['metadata']['name']}",
        status=dig(cluster, "status", "ceph", default={}),
        daemons=[
            daemon_of(each, pods, nodes, level) for each in kubernetes.find(DEPLOYMENT, namespace, labels=DAEMONS)
        ],
        draining_domain=dig(budgets, "data", "draining-failure-domain", default="") if manages_budgets else "",
        fragile_pools=sorted({name for name, spec in pools if is_fragile(spec)}),
        mutes=[code for code, entry in policies.items() if dig(entry, "policy") == "mute"],
    )
