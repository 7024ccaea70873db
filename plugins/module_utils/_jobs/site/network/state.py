"""Where a running cluster's network stands. It asks Kubernetes alone, so that a run with nothing to do is quick."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...._base.errors import Problem, Refusal, certain, refuse_if_any
from ...._base.versions import Version
from ...._base.workloads import count_excused, crash_of, rollout_blocker
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NODE, POD, Kubernetes
from ...._cluster.readiness import live_agent
from ...._cluster.record import format as record_place
from ...._cluster.record.format import Record
from ...._cluster.record.from_live_state import record_from_inventory, running_cni
from ...._cluster.record.installation import read_installation
from ...._cluster.record.store import NO_RECORD
from ...._cluster.record.unfinished import SWITCH_CONSENT
from ...._cluster.releases import other_owner, sensed_apis
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase, disagreements
from ...._config.kubernetes.manifests import is_built_in
from ...._config.render import ClusterInputs
from ...._contracts.gitops import GitOpsRelease
from ...._contracts.network import LiveNetwork
from ...._contracts.release import HelmRelease, Release
from ...._inventory.variables.cni import KubeProxyMode

# On the record: who owned the CNI when it came under its preset. The inventory need not know that one's values.
HANDS_OFF = "bronze.talos/cni-owner"


@dataclass(frozen=True)
class Outcome:
    changed: bool = False
    # Why the work was left for a later run.
    deferred: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()

    def report(self, session: Session, work: str) -> dict[str, Any]:
        """Warn of deferred work, and return the module's result."""
        for reason in self.deferred:
            session.warn(Problem(f"cluster {session.cluster.name}", f"{work} is deferred: {reason}"))
        return {"changed": self.changed, "deferred": list(self.deferred)}


@dataclass(frozen=True)
class CniState:
    record: Record
    annotations: dict[str, str]
    inputs: ClusterInputs

    @property
    def is_switching(self) -> bool:
        return SWITCH_CONSENT in self.annotations

    def with_mode(self, kube_proxy: KubeProxyMode) -> "CniState":
        return replace(self, inputs=replace(self.inputs, kube_proxy=kube_proxy))


def read_state(session: Session) -> CniState:
    """Refuse an inventory that contradicts the record. The render inputs have the kube-proxy mode that is due."""
    settings = session.settings
    session.presets.network(settings)
    stored = session.kubernetes.get(CONFIG_MAP, record_place.NAME, record_place.NAMESPACE)
    if stored is None and not session.check_mode:
        raise Refusal(NO_RECORD)
    record = Record.from_config_map(stored) if stored else record_from_inventory(settings)
    session.charts.recall(record.charts)
    annotations = dig(stored, "metadata", "annotations", default={})
    # The CNI is the first to take over from kube-proxy, and the last to give way to it.
    takes_over = annotations.get(SWITCH_CONSENT) == "replaced" and settings.kube_proxy_mode == "replaced"
    follows_inventory = takes_over or record.is_taken_over_by(settings)
    # If the agents' DaemonSet was deleted, it has to come back in the version that ran.
    running = running_cni(session, [], api_is_up=True) or record.proven_cni
    inputs = ClusterInputs(
        kube_proxy=settings.kube_proxy_mode if follows_inventory else record.kube_proxy,
        kubernetes=Version.parse(session.kubernetes.request("GET", "/version")["gitVersion"]),
        inline_cni=not record.gitops_owns_cni,
        running_cni=running,
        proven_cni=record.proven_cni,
        cni_installation=read_installation(session, record, running, [], api_is_up=True),
    )
    refuse_if_any(disagreements(session, ClusterState(Phase.RUNNING, {}, {}, record, stored is not None, inputs)))
    return CniState(record, annotations, inputs)


def state_of(session: Session, cluster: ClusterState) -> CniState:
    """Return the state for a plan, which also covers a cluster whose record is not stored yet."""
    return CniState(cluster.record, session.records.annotations(), cluster.inputs)


def wanted_release(session: Session, inputs: ClusterInputs) -> Release | None:
    return inputs.cni_release(session.cluster, session.presets.network(session.settings), session.patch_files)


def rendered_objects(session: Session, inputs: ClusterInputs) -> list[Document]:
    """Render the chart for the APIs that the running cluster has."""
    if not isinstance(release := wanted_release(session, inputs), HelmRelease):
        return []
    return session.manifests.objects(release, inputs.kubernetes, sensed_apis(session.kubernetes, release))


def wanted_objects(session: Session, inputs: ClusterInputs) -> list[Document]:
    """Return the rendered objects whose kinds the cluster serves."""
    return [each for each in rendered_objects(session, inputs) if _is_served(session.kubernetes, each)]


def missing_kinds_blocker(session: Session, inputs: ClusterInputs) -> str | None:
    objects = (each for each in rendered_objects(session, inputs) if not _is_served(session.kubernetes, each))
    kinds = ", ".join(sorted({each["kind"] for each in objects}))
    return f"the values render {kinds}, which the cluster has no CRD for" if kinds else None


def _is_served(kubernetes: Kubernetes, manifest: Document) -> bool:
    return is_built_in(manifest["apiVersion"]) or kubernetes.serves(manifest["apiVersion"], manifest["kind"])


def agent_daemon_set(session: Session) -> Document | None:
    return live_agent(session.kubernetes, session.network.agent) if session.network.agent else None


def live_network(session: Session) -> LiveNetwork:
    kubernetes, agent = session.kubernetes, session.network.agent
    daemon_sets = {each["metadata"]["name"] for each in kubernetes.find(DAEMON_SET, "kube-system")}
    config = kubernetes.get(CONFIG_MAP, agent.config, agent.namespace) if agent else None
    return LiveNetwork(daemon_sets, dig(config, "data"), agent_daemon_set(session))


def rollout_blockers(
    session: Session, *, excuse_nodes_down: bool = False, every_replica: bool = False
) -> Iterator[str]:
    agent = certain(session.network.agent)
    down = count_excused(session.kubernetes.find(NODE)) if excuse_nodes_down else 0
    for title, kind, name in (("DaemonSet", DAEMON_SET, agent.name), ("Deployment", DEPLOYMENT, agent.operator)):
        if not (live := session.kubernetes.get(kind, name, agent.namespace)):
            yield f"{title} {name} is missing"
        elif blocker := rollout_blocker(live, nodes_down=down, every_replica=every_replica):
            yield blocker
    for name in agent.companions:
        if live := session.kubernetes.get(DAEMON_SET, name, agent.namespace):
            yield from filter(None, [rollout_blocker(live, nodes_down=down)])


def crashes(session: Session) -> Iterator[str]:
    agent = certain(session.network.agent)
    for selector in (agent.pods, agent.operator_pods):
        for pod in session.kubernetes.find(POD, agent.namespace, labels=selector):
            if cause := crash_of(pod):
                yield f"{pod['metadata']['name']} on {dig(pod, 'spec', 'nodeName')}: {cause}"


def record_rollout(session: Session) -> None:
    """Record how the CNI was installed, and the version to which a failed upgrade may always return.

    This is not reported as a change.
    """
    if not session.network.agent or session.check_mode:
        return
    running = running_cni(session, [], api_is_up=True)
    has_rolled_out = not any(rollout_blockers(session, excuse_nodes_down=True))

    def change(record: Record) -> None:
        record.keep_installation(read_installation(session, record, running, [], api_is_up=True))
        if has_rolled_out:
            record.cni_version = str(running or "")

    session.records.update(change)


@dataclass(frozen=True)
class Ownership:
    release: Release
    # Whatever its name and whoever made it.
    gitops_release: GitOpsRelease
    by_gitops: bool
    # Another tool that has taken it over, such as Helm.
    by_other: str | None


def ownership(session: Session, state: CniState, *, may_rescue: bool = True) -> Ownership:
    """With `may_rescue`, agents that are missing after the hand-over count as ours, so that they are put back."""
    release, agent = certain(wanted_release(session, state.inputs)), agent_daemon_set(session)
    gitops_release, other = session.gitops.gitops_release(release, agent or {}), other_owner(session.gitops, agent)
    if earlier := other if state.record.is_taken_over_by(session.settings) else state.annotations.get(HANDS_OFF):
        return Ownership(release, gitops_release, False, earlier)
    by_gitops = session.gitops.owns(agent) and not gitops_release.is_opaque
    if not (may_rescue or by_gitops or other) and state.record.handover != "pending":
        by_gitops, other = not gitops_release.is_opaque, session.gitops.name
    return Ownership(release, gitops_release, by_gitops, None if by_gitops else other)


def wait_for_rollout(session: Session, left: str) -> None:
    blockers = partial(rollout_blockers, session, excuse_nodes_down=True)
    session.wait(f"{session.network.name} to roll out", blockers, left=left)
