"""Looking at whole clusters before anything is touched, and putting their work in order."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ..._base.errors import Problem, collecting, merge_hosts, refuse_if_any
from ..._base.parallel import in_parallel
from ..._clients.talos_api import TalosApi
from ..._cluster.configure.converge import api_down_problem, kubelet_is_healthy
from ..._cluster.configure.first_build import first_build_problems
from ..._cluster.configure.inline_manifests import inline_manifest_warnings
from ..._cluster.configure.plan import Action, ConfigPlan, NodePlan, plan_nodes
from ..._cluster.configure.volume_changes import relocation_effect
from ..._cluster.context import Context
from ..._cluster.endpoint.restarts import in_restart_order
from ..._cluster.machines.install_disk import install_disk_problems, kept_disk_problems
from ..._cluster.machines.observe import SYSTEM_DISK, read_disks
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase, observe_cluster
from ..._cluster.unknown_nodes import unused_patch_problems, warn_of_unknown_nodes
from ..._config import paths
from ..._config.compare import ABSENT
from ..._config.follow_ups import unreached_warnings
from ..._config.impact import PARTITIONS, concerns, relocates_volume
from ..._config.userdata import load_template
from ..._contracts.plan import Waves
from ..._inventory.cluster import Node
from ..._talos.forms import install_disk_of
from ..._talos.machine import Probe
from .bundle_file import reasons_against_new_secrets
from .node_metadata import eviction_problems

Plan = TypeVar("Plan", bound=ConfigPlan)
CLUSTER_NAME = list(map(paths.parse, ("cluster.clusterName", "KubeClusterConfig.clusterName")))
INSTALL_DISK = list(
    map(paths.parse, ("machine.install.disk", "machine.install.diskSelector", "UnattendedInstallConfig.provisioning"))
)


def survey(context: Context) -> dict[Session, ConfigPlan]:
    """Plan what is about to be applied. Raise one Refusal for the problems of all clusters."""
    problems: list[Problem] = []
    plans = {}
    for session in context.sessions:
        with collecting(problems), session.noting_failed_check():
            if nodes := context.targets(session):
                plans[session] = survey_cluster(session, nodes, plan_nodes, to_apply=True)
    refuse_if_any(problems)
    return plans


def survey_cluster(
    session: Session,
    nodes: Sequence[Node],
    make_plan: Callable[[Session, ClusterState, Sequence[Node]], Plan],
    *,
    to_apply: bool,
    given_up: Mapping[Node, Probe] | None = None,
) -> Plan:
    """Return the plan, or refuse with all the cluster's problems."""
    problems = list(unused_patch_problems(session))
    with collecting(problems):
        state = _observe(session, nodes, given_up, problems)
        plan = make_plan(session, state, nodes)
        problems += _plan_problems(session, nodes, plan, to_apply)
    refuse_if_any(problems)
    return plan


def _observe(
    session: Session, nodes: Sequence[Node], given_up: Mapping[Node, Probe] | None, problems: list[Problem]
) -> ClusterState:
    # First, so that a reader's credentials are answered with what is missing, not with a refused call.
    _ = session.bundle
    for node in nodes:
        with collecting(problems, node.name):
            load_template(node.settings, session.controller)
    state = observe_cluster(session, nodes, given_up, with_stage=False)
    if state.phase is Phase.NEW:
        problems += first_build_problems(session, state)
    return state


def _plan_problems(session: Session, nodes: Sequence[Node], plan: ConfigPlan, to_apply: bool) -> Iterator[Problem]:
    state = plan.state
    if not session.has_bundle and len(state.probes) < len(session.cluster.nodes):
        yield from reasons_against_new_secrets(session)
    if to_apply and state.phase is Phase.RUNNING:
        yield from _broken_canaries(session.talos, plan)
    if state.phase is Phase.RUNNING:
        yield from eviction_problems(session, state.record, nodes)
    _warn(session, plan)
    for each in plan.nodes.values():
        if to_apply and each.action is Action.APPLY and (problem := api_down_problem(session, state, each.node)):
            yield problem
        if unchecked := each.machine.is_new and not each.machine.kept_disk and each.rendered.image.unchecked:
            cause = f"it cannot be told before the install whether this image has {', '.join(unchecked)}"
            session.warn(Problem("the installer image", cause))


def _warn(session: Session, plan: ConfigPlan) -> None:
    def warnings(node: Node) -> list[Problem]:
        found = list(idle_change_warnings(session.talos, plan.nodes[node]))
        if is_running:
            found += inline_manifest_warnings(session, plan.nodes[node])
            if running := plan.nodes[node].machine.config:
                found += unreached_warnings(running, plan.nodes[node].rendered.config)
        return found

    if is_running := plan.state.phase is Phase.RUNNING:
        warn_of_unknown_nodes(session)
    extensions = {node: each.extensions for node, each in plan.nodes.items()}
    for storage in session.presets.storages.values():
        session.warn_all(storage.warnings(session.cluster, extensions))
    found = in_parallel(warnings, plan.nodes)
    session.warn_all(merge_hosts(problem.on(node.name) for node, problems in found.items() for problem in problems))


def _broken_canaries(talos: TalosApi, plan: ConfigPlan) -> Iterator[Problem]:
    """A node that an earlier run broke counts as up to date, so each rerun would break one more."""
    if not any(each.action is Action.APPLY and each.restarts_kubelet for each in plan.nodes.values()):
        return
    done = [node for node, each in plan.nodes.items() if each.action is Action.NONE]
    for node, is_healthy in in_parallel(lambda node: kubelet_is_healthy(talos, node), done).items():
        if not is_healthy:
            cause = "it is not healthy with the config that other nodes are about to get"
            remedy = "Take the patch back. If that is not the cause, leave this node out with --limit."
            yield Problem("the kubelet", cause, remedy, (node.name,))


def delegate_of(session: Session, nodes: Sequence[Node]) -> Node:
    """Return the host whose tasks stand for the whole cluster."""
    first = session.cluster.bootstrap_node
    return first if first in nodes else nodes[0]


def waves_of(session: Session, plan: ConfigPlan) -> list[list[Node]]:
    work = [each for each in plan.nodes.values() if each.has_work]
    if plan.state.phase is Phase.NEW:
        return [[each.node for each in work]] if work else []
    # Changes before joins, so that a newcomer meets the control planes as they are meant to be.
    changed = [each for each in work if each.node.is_controlplane and not each.machine.is_new]
    if plan.state.phase is Phase.RUNNING and any(each.is_risky for each in changed):
        changed = [plan.nodes[node] for node in in_restart_order(session, [each.node for each in changed])]
    controlplanes = [*changed, *(each for each in work if each.node.is_controlplane and each.machine.is_new)]
    workers = [each for each in work if not each.node.is_controlplane]
    # One worker goes first with a change that could break it, so that a bad patch stops there.
    canary = [each for each in workers if each.is_risky][:1]
    waves = [*([each] for each in controlplanes), canary, [each for each in workers if each not in canary]]
    return [[each.node for each in wave] for wave in waves if wave]


def together(plan: ConfigPlan, forks: int) -> list[Node]:
    """Return the workers that one task changes faster than a task for each. That needs more workers than forks."""
    plain = [node for node, each in plan.nodes.items() if each.is_plain]
    return plain if plan.state.phase is Phase.RUNNING and len(plain) > forks else []


def in_batches(targets: Mapping[Session, Sequence[Node]], busy: Collection[str] | None = None) -> dict[str, Any]:
    """Return what a play needs to take one cluster at a time.

    A cluster's batch has its delegate, and then its other targets, or only those that are `busy`.
    """
    chosen = {session: nodes for session, nodes in targets.items() if nodes}
    batches = []
    for session, nodes in chosen.items():
        delegate = delegate_of(session, nodes)
        others = [node.name for node in nodes if node != delegate and (busy is None or node.name in busy)]
        batches.append([delegate.name, *others])
    return {
        "names": [session.cluster.name for session in chosen],
        "delegates": [batch[0] for batch in batches],
        "targets": [node.name for nodes in chosen.values() for node in nodes],
        "batches": batches,
    }


def wave_names(clusters: Iterable[Waves]) -> list[list[str]]:
    """Return the waves of one cluster after those of the other."""
    return [[node.name for node in wave] for waves in clusters for wave in waves]


def idle_change_warnings(talos: TalosApi, plan: NodePlan) -> Iterator[Problem]:
    """Warn of changes that a running node stores, but that do less than they seem to."""
    if plan.machine.is_new:
        return
    for difference in plan.differences:
        if concerns(difference, CLUSTER_NAME) and difference.before is not ABSENT:
            cause = f"cluster {difference.before} only gets the label {difference.after}, and keeps its keys and data"
            remedy = "New client configs and snapshots bear the new name; the old snapshots are no longer pruned."
            yield Problem("talos_cluster_name", cause, remedy)
        elif relocates_volume(difference):
            yield Problem(str(difference.path[0]), relocation_effect(difference))
        elif concerns(difference, PARTITIONS) and "provisioning" in difference.path:
            cause = "a volume that exists stays on its disk, with its size and its data"
            remedy = "The new disk selector or size counts only when it is made anew."
            yield Problem(str(difference.path[0]), cause, remedy)
    if plan.concerns(INSTALL_DISK):
        yield from _install_disk_warnings(talos, plan)


def _install_disk_warnings(talos: TalosApi, plan: NodePlan) -> Iterator[Problem]:
    wanted = install_disk_of(plan.rendered.config, plan.node.settings.install_disk)
    system = (talos.spec(plan.machine.address, *SYSTEM_DISK) or {}).get("devPath")
    disks = list(read_disks(talos, plan.machine.probe))
    if wanted and system and any(kept_disk_problems(wanted, disks, system)):
        blockers = [problem.cause for problem in install_disk_problems(wanted, disks, overridden=False)]
        cause = f"the node stays on {system}, and only an install on a blank machine would use the new value"
        yield Problem("talos_install_disk", ", but ".join([cause, *blockers[:1]]))
