"""The checks of an upgrade, a reboot or a rollback, which run before any node is touched."""

from collections.abc import Iterator, Mapping, Sequence

from ..._base.errors import Problem, Refusal, collecting
from ..._base.versions import Version
from ..._base.workloads import node_blocker
from ..._clients.kubernetes import NODE
from ..._cluster.disruption import guards
from ..._cluster.endpoint.restarts import SoleServer, sole_server
from ..._cluster.etcd.backup import Store
from ..._cluster.machines.observe import probe_all
from ..._cluster.record.maintenance import maintenance_of
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase, observe_cluster
from ..._contracts.guard import Disruption
from ..._engine.concurrency import unfinished_problem
from ..._engine.rollout import hook_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..._talos.machine_config import Component
from ..contract.plan import MovePlan
from ..kubernetes.control_plane import kubernetes_problems, versions_of
from ..kubernetes.stages import STATIC_PODS, behind
from .images import require_installer
from .work import Work, observe_steady, work_problems


def observe_settled(session: Session, nodes: Sequence[Node]) -> ClusterState:
    """Observe the cluster once the nodes that a killed run left rebooting are back."""
    probes = probe_all(session, session.cluster.controlplanes).values()
    if all(found.access in (Access.MEMBER, Access.UNREACHABLE) for found in probes):
        # An only control plane that is in its reboot takes the API with it.
        session.read_with_retries("the Kubernetes API", session.records.read, left="Nothing was changed.")
        record = read_record(session)
        for node in (node for node in nodes if maintenance_of(record.node(node.name))):
            observe_steady(session, node)
    state = observe_cluster(session, nodes)
    if state.phase is not Phase.RUNNING:
        raise Refusal(Problem(f"cluster {session.cluster.name}", f"it is {state.phase.value}", "Run site.yml first."))
    return state


def preflight_problems(
    session: Session, state: ClusterState, nodes: Sequence[Node], works: Mapping[Node, Work], *, moves_kubernetes: bool
) -> list[Problem]:
    hosts = [node.name for node in nodes]
    only_reboot = any(work.only_reboot for work in works.values())
    problems = [problem for work in works.values() for problem in work_problems(session, work)]
    problems += _image_problems(session, works, refused={host for problem in problems for host in problem.hosts})
    problems += filter(None, [unfinished_problem(state.record, hosts)])
    problems += hook_problems(session)
    names = {node: state.machines[node].node_name or "" for node in works}
    renamed = [node for node, work in works.items() if work.renames]
    problems += guards.problems_with(session, Disruption(names, "reboot" if only_reboot else "upgrade", renamed))
    problems += _node_problems(session, state, works, [] if only_reboot else nodes)
    if not only_reboot:
        with collecting(problems):
            Store(session)
    if moves_kubernetes:
        problems += kubernetes_problems(session, state, after_talos=hosts)
    return problems


def _image_problems(session: Session, works: Mapping[Node, Work], refused: set[str]) -> list[Problem]:
    users: dict[str, list[Work]] = {}
    for node, work in works.items():
        if work.upgrades and node.name not in refused:
            users.setdefault(work.target.image.reference, []).append(work)
    problems: list[Problem] = []
    for alike in users.values():
        with collecting(problems, *(work.plan.node.name for work in alike)):
            require_installer(session, alike[0].target.image)
    return problems


def _node_problems(
    session: Session, state: ClusterState, works: Mapping[Node, Work], must_be_ready: Sequence[Node]
) -> Iterator[Problem]:
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    for node in session.cluster.nodes:
        entry = state.record.node(node.name)
        if entry is None and node in works:
            yield Problem("the cluster record", "the node is not in it", "Run site.yml first.", (node.name,))
        elif (
            entry
            and entry.state == "in-service"
            and (cause := node_blocker(entry.node_name, registered.get(entry.node_name)))
        ):
            if node in must_be_ready:
                yield Problem("the cluster's health", cause, "Repair the node, or leave it out with --limit.")
            else:
                session.warn(Problem("the cluster's health", cause))


def endpoint_outages(
    session: Session,
    state: ClusterState,
    works: Mapping[Node, Work],
    contract: MovePlan | None,
    nodes: Sequence[Node],
    *,
    moves_kubernetes: bool,
) -> tuple[SoleServer, list[str]] | None:
    """If the rollout takes the API endpoint down, return the control plane behind it and each outage's cause."""
    sole = sole_server(session, state.controlplane_members)
    if sole is None or sole.node not in nodes or sole.node not in state.machines:
        return None
    work, occasions = works.get(sole.node), []
    if work and (work.restarts or work.rolls_back):
        occasions.append("reboots")
        # A config with a network change is not staged for the reboot, but applied after it.
        if work.upgrades and work.plan.can_cut_off and work.plan.restarts_api_server:
            occasions.append("restarts its API server")
    elif contract and sole.node in contract.plan.nodes and contract.plan.nodes[sole.node].restarts_api_server:
        occasions.append(f"moves to contract {contract.move.target}")
    if moves_kubernetes:
        occasions += _kubernetes_occasions(versions_of(state.machines[sole.node]), session.settings.kubernetes_version)
    return (sole, occasions) if occasions else None


def _kubernetes_occasions(running: Mapping[Component, Version], target: Version) -> list[str]:
    """A kubelet of a new minor version restarts the static pods. That second outage is short, and needs no consent."""
    has_new_kubelet = running.get("kubelet", target).series != target.series
    if behind(running, STATIC_PODS, target):
        again = ", and again when its new kubelet restarts that server" if has_new_kubelet else ""
        return [f"starts the API server of Kubernetes {target}{again}"]
    return [f"starts the kubelet of Kubernetes {target}"] if has_new_kubelet else []
