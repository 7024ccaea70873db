"""Where a running cluster's network stands. It asks Kubernetes alone, so that a run with nothing to do is quick."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...._base.errors import Problem, Refusal, refuse_if_any
from ...._base.versions import Version
from ...._base.workloads import is_ready
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, DAEMON_SET, NODE
from ...._cluster.record import format as record_place
from ...._cluster.record.format import Record
from ...._cluster.record.from_live_state import record_from_inventory, running_cilium
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase, disagreements
from ...._config.basis import ClusterBasis
from ...._config.kubernetes.objects import Reference
from ...._contracts.network import LiveNetwork
from ...._inventory.variables.cni import KubeProxyMode
from ...._presets.cilium import preset as cilium
from ...._presets.cni.rollout import rollout_blocker
from ...._presets.registry import cni_preset
from .admission_policy import CONSENT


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
    """Refuses an inventory that contradicts the record. The basis has the kube-proxy mode that is due for Cilium."""
    settings = session.settings
    stored = session.kubernetes.get(CONFIG_MAP, record_place.NAME, record_place.NAMESPACE)
    if stored is None and not session.check_mode:
        subject = f"ConfigMap {record_place.NAMESPACE}/{record_place.NAME}"
        raise Refusal(Problem(subject, "the cluster has no record", "Run site.yml."))
    record = Record.from_data(stored.get("data", {})) if stored else record_from_inventory(settings)
    session.charts.recall(record.charts)
    notes = dig(stored, "metadata", "annotations", default={})
    # Cilium is the first to take over from kube-proxy, and the last to give way to it.
    takes_over = notes.get(CONSENT) == settings.kube_proxy_mode == "replaced"
    basis = ClusterBasis(
        kube_proxy="replaced" if takes_over else record.kube_proxy,
        kubernetes=Version.parse(session.kubernetes.request("GET", "/version")["gitVersion"]),
        inline_cni=not record.argocd_owns_cni,
        running_cilium=running_cilium(session, [], api_is_up=True) if settings.cni == "cilium" else None,
    )
    refuse_if_any(disagreements(settings, ClusterState(Phase.RUNNING, {}, {}, record, stored is not None, basis)))
    return CniState(record, notes, basis)


def annotate_record(session: Session, key: str, value: str | None) -> bool:
    return session.records.update(lambda _: None, {key: value})


def remember_charts(session: Session) -> None:
    """It is no change of the cluster, and is not reported as one."""
    if session.charts.learnt and not session.check_mode:
        session.records.update(lambda record: record.charts.update(session.charts.learnt))


def wanted_objects(session: Session, basis: ClusterBasis) -> list[Document]:
    release = cni_preset(session.settings).release(session.cluster, basis.kube_proxy, basis.running_cilium)
    return session.manifests.objects(release, basis.kubernetes) if release else []


def wanted_application(session: Session, basis: ClusterBasis) -> Document | None:
    return cni_preset(session.settings).application(session.cluster, basis.kube_proxy, basis.running_cilium)


def live_network(session: Session) -> LiveNetwork:
    daemon_sets = {each["metadata"]["name"] for each in session.kubernetes.find(DAEMON_SET, cilium.NAMESPACE)}
    return LiveNetwork(daemon_sets, dig(session.kubernetes.get(CONFIG_MAP, cilium.CONFIG, cilium.NAMESPACE), "data"))


def live_agent(session: Session) -> Document | None:
    return session.kubernetes.get(DAEMON_SET, cilium.AGENT, cilium.NAMESPACE)


def nodes_down(session: Session) -> list[str]:
    return [node["metadata"]["name"] for node in session.kubernetes.find(NODE) if not is_ready(node)]


def rollout_blockers(
    session: Session, *, excuse_nodes_down: bool = False, every_replica: bool = False
) -> Iterator[str]:
    down = len(nodes_down(session)) if excuse_nodes_down else 0
    for kind, name in cni_preset(session.settings).proof_workloads:
        live = session.kubernetes.get(
            *session.kubernetes.locate(Reference("apps/v1", kind, cilium.NAMESPACE, name).stub)
        )
        if (
            blocker := rollout_blocker(live, nodes_down=down, every_replica=every_replica)
            if live
            else f"{kind} {name} is missing"
        ):
            yield blocker
