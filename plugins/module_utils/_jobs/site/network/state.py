"""Where a running cluster's network stands. It asks Kubernetes alone, so that a run with nothing to do is quick."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...._base.errors import Problem, Refusal, certain, refuse_if_any
from ...._base.versions import Version
from ...._base.workloads import is_ready, rollout_blocker
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NODE, Kubernetes
from ...._cluster.readiness import live_agent
from ...._cluster.record import format as record_place
from ...._cluster.record.format import Record
from ...._cluster.record.from_live_state import record_from_inventory, running_cni
from ...._cluster.record.store import NO_RECORD
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase, disagreements
from ...._config.basis import ClusterBasis
from ...._contracts.network import LiveNetwork
from ...._contracts.release import HelmRelease, Release
from ...._inventory.variables.cni import KubeProxyMode
from .admission import CONSENT


@dataclass(frozen=True)
class Outcome:
    changed: bool = False
    # Why the work was left for a later run.
    put_off: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()

    def report(self, session: Session, work: str) -> dict[str, Any]:
        """A module's result."""
        for reason in self.put_off:
            session.warn(Problem(f"cluster {session.cluster.name}", f"{work} is put off: {reason}"))
        return {"changed": self.changed, "put_off": list(self.put_off)}


@dataclass(frozen=True)
class CniState:
    record: Record
    # The record's annotations.
    notes: dict[str, str]
    basis: ClusterBasis

    @property
    def is_switching(self) -> bool:
        return CONSENT in self.notes

    def with_mode(self, kube_proxy: KubeProxyMode) -> "CniState":
        return replace(self, basis=replace(self.basis, kube_proxy=kube_proxy))


def read_state(session: Session) -> CniState:
    """Refuses an inventory that contradicts the record. The basis has the kube-proxy mode that is due for the CNI."""
    settings = session.settings
    session.presets.network(settings)
    stored = session.kubernetes.get(CONFIG_MAP, record_place.NAME, record_place.NAMESPACE)
    if stored is None and not session.check_mode:
        raise Refusal(NO_RECORD)
    record = Record.from_data(stored.get("data", {})) if stored else record_from_inventory(settings)
    session.charts.recall(record.charts)
    notes = dig(stored, "metadata", "annotations", default={})
    # The CNI is the first to take over from kube-proxy, and the last to give way to it.
    takes_over = notes.get(CONSENT) == settings.kube_proxy_mode == "replaced"
    basis = ClusterBasis(
        kube_proxy="replaced" if takes_over else record.kube_proxy,
        kubernetes=Version.parse(session.kubernetes.request("GET", "/version")["gitVersion"]),
        inline_cni=not record.gitops_owns_cni,
        running_cni=running_cni(session, [], api_is_up=True),
    )
    refuse_if_any(disagreements(session, ClusterState(Phase.RUNNING, {}, {}, record, stored is not None, basis)))
    return CniState(record, notes, basis)


def wanted_release(session: Session, basis: ClusterBasis) -> Release | None:
    return session.presets.network(session.settings).release(session.cluster, basis.kube_proxy, basis.running_cni)


def wanted_objects(session: Session, basis: ClusterBasis) -> list[Document]:
    release = wanted_release(session, basis)
    return session.manifests.objects(release, basis.kubernetes) if isinstance(release, HelmRelease) else []


def agent_daemon_set(session: Session) -> Document | None:
    return live_agent(session.kubernetes, session.network.agent) if session.network.agent else None


def live_network(session: Session) -> LiveNetwork:
    kubernetes, agent = session.kubernetes, session.network.agent
    daemon_sets = {each["metadata"]["name"] for each in kubernetes.find(DAEMON_SET, "kube-system")}
    config = kubernetes.get(CONFIG_MAP, agent.config, agent.namespace) if agent else None
    return LiveNetwork(daemon_sets, dig(config, "data"), agent_daemon_set(session))


def nodes_down(kubernetes: Kubernetes) -> list[str]:
    return [node["metadata"]["name"] for node in kubernetes.find(NODE) if not is_ready(node)]


def rollout_blockers(
    session: Session, *, excuse_nodes_down: bool = False, every_replica: bool = False
) -> Iterator[str]:
    agent, down = certain(session.network.agent), len(nodes_down(session.kubernetes)) if excuse_nodes_down else 0
    for title, kind, name in (("DaemonSet", DAEMON_SET, agent.name), ("Deployment", DEPLOYMENT, agent.operator)):
        if not (live := session.kubernetes.get(kind, name, agent.namespace)):
            yield f"{title} {name} is missing"
        elif blocker := rollout_blocker(live, nodes_down=down, every_replica=every_replica):
            yield blocker
