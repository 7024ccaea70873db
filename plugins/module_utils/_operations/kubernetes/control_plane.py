"""Moving the control plane to another Kubernetes version, through the same render as every other change."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..._base.commands import command
from ..._base.compatibility.charts import oldest_kubernetes
from ..._base.errors import Problem, merge_hosts, name_some, refuse_if_any
from ..._base.version_steps import pairing_problems
from ..._base.versions import Version
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD
from ..._cluster.configure.converge import converge
from ..._cluster.configure.plan import Action, NodePlan, plan_nodes
from ..._cluster.disruption.holds import is_held_back
from ..._cluster.endpoint.restarts import in_restart_order, sole_server
from ..._cluster.record.contract import contract_move
from ..._cluster.record.format import node_key
from ..._cluster.record.from_live_state import version_anywhere
from ..._cluster.record.identity import confirm_identity
from ..._cluster.record.maintenance import in_maintenance
from ..._cluster.risks.consent import risk_problems
from ..._cluster.risks.judge import KUBERNETES, VersionStep, release_risks
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_running
from ..._cluster.unknown_nodes import find_unknown_nodes
from ..._contracts.plan import Deferred, Plan, Step
from ..._engine.runner import run_steps
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..._talos.machine_config import Component, image_version
from ..contract.move import END_MOVE
from ..upgrade.images import pull
from .manifests import sync_manifests
from .removed import deprecated_api_warnings, removed_setting_problems, stored_object_problems
from .stages import CONTROL_PLANE, STAGES, STATIC_PODS, behind, handover_problems, step_problems

LEFT = "The next run carries on from here."
LAST_STAGE = list(STAGES)[-1]


def plan_control_plane(session: Session, hosts: Collection[str], changed: set[Node]) -> Plan:
    """Plan every stage, finished or not, for as long as any control plane has an old component or kubelet.

    The steps add each control plane that they change to `changed`.
    """
    target = session.settings.kubernetes_version
    state = observe_running(session)
    machines = controlplanes(state)
    if not any(is_behind(machine, target) for machine in machines.values()):
        return Plan()
    if problem := left_out_problem(state, hosts, target):
        session.warn(problem)
        return Plan()
    move = contract_move(state.record, session.settings)
    if move and move.has_consent and not session.assumes_done(END_MOVE):
        session.warn(Problem(f"Kubernetes {target}", f"it is deferred until all nodes have moved from {move}"))
        return Plan()
    if is_held_back(session, f"Kubernetes {target}"):
        return Plan()
    steps = []
    for stage, components in STAGES.items():
        due = [node for node, each in machines.items() if behind(versions_of(each), components, target)]
        upgrade = partial(_upgrade_stage, session, components, changed)
        steps += [Step("", upgrade, id=stage, expects_change=bool(due)), Step.check(partial(changed.update, due))]
    # The manifests came before an interrupted kubelet, and its drain may have left their pods no node to run on.
    was_at_kubelets = any(each.purpose == "kubelet" for each in in_maintenance(state.record).values())
    if not (was_at_kubelets and control_plane_has_moved(session, state)):
        steps.append(Step("", partial(_sync_manifests, session), id=LAST_STAGE, expects_change=False))
    upgraded = [host for host in hosts if session.assumes_done(f"upgrade-{host}")]
    return Plan(steps, problems=list(kubernetes_problems(session, state, after_talos=upgraded)))


def _upgrade_stage(session: Session, components: tuple[Component, ...], changed: set[Node]) -> bool:
    target, state = session.settings.kubernetes_version, observe_running(session)
    sole = sole_server(session, state.controlplane_members)
    endpoint_node = sole and sole.node
    nodes = [node for node, each in controlplanes(state).items() if behind(versions_of(each), components, target)]
    plans = {plan.node: plan for plan in plan_move(session, state, nodes, components)}
    steps = []
    # The endpoint's node is always last, since its scheduler must not be newer than any API server.
    for node in sorted(in_restart_order(session, list(plans)), key=lambda node: node is endpoint_node):
        plan, moving = plans[node], components
        # This node upgrades all three pods at once, so that the endpoint's API server restarts only once.
        if node is endpoint_node and "kube-apiserver" in components:
            plan, moving = plan_move(session, state, [node], STATIC_PODS)[0], STATIC_PODS
        move = partial(_move, session, state, plan, moving)
        steps.append(Step("", move, in_window=f"Kubernetes {target}", timed_as="control-plane"))
        # The run may stop before the stage ends. Kubernetes's version skew policy allows that after any node.
        steps.append(Step.check(partial(changed.add, node)))
    report = run_steps(session, *steps)
    if not report.is_finished:
        raise Deferred(has_changed=report.changed)
    _wait_for_pods(session, list(controlplanes(state).values()), components)
    return bool(steps)


def _sync_manifests(session: Session) -> bool:
    return sync_manifests(session, next(iter(controlplanes(observe_running(session)).values())))


def _move(session: Session, state: ClusterState, plan: NodePlan, components: Sequence[Component]) -> None:
    session.say(f"{plan.node.name}: {' and '.join(components)} to {session.settings.kubernetes_version}")
    pull_images(session, state, plan, components)
    converge(session, state, plan)
    _wait_for_pods(session, [plan.machine], components)


def controlplanes(state: ClusterState) -> dict[Node, Machine]:
    return {
        node: machine
        for node, machine in state.machines.items()
        if node.is_controlplane and machine.config and _is_member(state, node)
    }


def versions_of(machine: Machine) -> Mapping[Component, Version]:
    return machine.config.kubernetes_versions if machine.config else {}


def is_behind(machine: Machine, target: Version) -> bool:
    return any(version < target for version in versions_of(machine).values())


def control_plane_has_moved(session: Session, state: ClusterState) -> bool:
    target = session.settings.kubernetes_version
    if session.assumes_done(LAST_STAGE):
        return True
    return not any(behind(versions_of(each), CONTROL_PLANE, target) for each in controlplanes(state).values())


def kubelet_version(registered: Document | None) -> Version | None:
    reported = dig(registered, "status", "nodeInfo", "kubeletVersion")
    return Version.parse(reported) if reported else None


def left_out_problem(state: ClusterState, hosts: Collection[str], target: Version) -> Problem | None:
    pending = [node for node, each in controlplanes(state).items() if behind(versions_of(each), CONTROL_PLANE, target)]
    if names := [node.name for node in pending if node.name not in hosts]:
        cause = f"it is deferred, since all control planes go first and this run leaves out {name_some(names)}"
        return Problem(f"Kubernetes {target}", cause)
    return None


def kubernetes_problems(session: Session, state: ClusterState, after_talos: Collection[str] = ()) -> Iterator[Problem]:
    """Yield what forbids the upgrade, and warn of risks. The hosts in `after_talos` get their Talos upgrade first."""
    target = session.settings.kubernetes_version
    yield from handover_problems(state.record, session.gitops.name)
    yield from _registered_problems(session)
    oldest = {node.name: min(versions_of(each).values()) for node, each in controlplanes(state).items()}
    yield from step_problems(oldest, target)
    for node in session.cluster.controlplanes:
        if node not in controlplanes(state) and _is_member(state, node):
            yield Problem("the control plane", "it does not answer, and each stage needs all of them", "", (node.name,))
    for node, machine in state.machines.items():
        if node.name not in after_talos:
            yield from (problem.on(node.name) for problem in pairing_problems(machine.version, target))
    # Once one component has the new version, the step is begun, and has to be finished.
    newest = max((max(versions_of(each).values()) for each in controlplanes(state).values()), default=target)
    yield from risk_problems(session, release_risks(VersionStep(KUBERNETES, newest, target)))
    yield from _network_problems(session, state)
    session.warn_all(merge_hosts(deprecated_api_warnings(session, controlplanes(state))))
    yield from stored_object_problems(session.kubernetes, state.inputs.kubernetes, target)


def _registered_problems(session: Session) -> Iterator[Problem]:
    """Check every Node's version skew. Nodes that the inventory lacks count too, since they stay behind."""
    target = session.settings.kubernetes_version
    # A module for one node does not see the other workers, which must not count as unknown for that.
    record, hosts = session.records.read(), set(map(node_key, session.controller.host_names()))
    listed = {entry.node_name for key, entry in record.nodes.items() if key in hosts} if record else set()
    unknown_nodes = {
        unknown.node_name: unknown
        for unknown in find_unknown_nodes(session)
        if unknown.is_controlplane or unknown.node_name not in listed
    }
    for unknown in (unknown for unknown in unknown_nodes.values() if unknown.is_controlplane):
        cause = f"the inventory lacks this control plane, so kubelets at {target} would be newer than its API server"
        yield Problem(unknown.node_name, cause, unknown.remedy)
    for each in session.kubernetes.find(NODE):
        name, running = each["metadata"]["name"], kubelet_version(each)
        if running is None:
            continue
        for problem in step_problems({name: running}, target):
            cause = f"the inventory lacks it, and its kubelet {running} is too old to be left behind"
            yield Problem(f"Node {name}", cause, unknown_nodes[name].remedy) if name in unknown_nodes else problem


def _network_problems(session: Session, state: ClusterState) -> Iterator[Problem]:
    """Check that the CNI supports the new version, whoever has installed it."""
    target = session.settings.kubernetes_version
    for network in session.presets.networks.values():
        running = state.inputs.running_cni if network is session.network else None
        running = running or (version_anywhere(session.kubernetes, network.agent) if network.agent else None)
        if running and (problem := network.support_problem(running, target, if_unknown=True)):
            # A patch release makes the pair no worse, and a step towards the tested versions makes it better.
            oldest = oldest_kubernetes(network.name, running)
            is_no_worse = state.inputs.kubernetes.series == target.series or (oldest and target.series < oldest)
            if is_no_worse or session.cluster.allows("untested"):
                session.warn(problem)
            else:
                yield replace(problem, remedy=f"{problem.remedy} Or add -e talos_allow=untested.")


def digest_notes(machines: Iterable[Machine]) -> list[str]:
    configs = (machine.config for machine in machines if machine.config)
    pinned = sorted({component for config in configs for component, image in config.images.items() if "@" in image})
    by_tag = "the new one is pulled by its tag"
    return [f"The {name} image is pinned by a digest, which cannot follow: {by_tag}." for name in pinned]


def plan_move(
    session: Session, state: ClusterState, nodes: Sequence[Node], components: Sequence[Component]
) -> list[NodePlan]:
    moved = dict.fromkeys(components, session.settings.kubernetes_version)
    running = {node: state.inputs_of(node) for node in nodes if node in state.machines}
    node_inputs = {node: replace(inputs, components={**inputs.components, **moved}) for node, inputs in running.items()}
    plans = list(plan_nodes(session, state, nodes, inputs_by_node=node_inputs).nodes.values()) if nodes else []
    remedy = f"Run {command('upgrade')}, which rolls that out first."
    refuse_if_any(
        Problem("the config", "another change to it needs a reboot", remedy, (plan.node.name,))
        for plan in plans
        if plan.action is Action.WAIT
    )
    refuse_if_any(removed_setting_problems(plans, session.settings.kubernetes_version))
    return plans


def pull_images(session: Session, state: ClusterState, plan: NodePlan, components: Sequence[Component]) -> None:
    """Pull the images before the config changes, so that a version that does not exist stops no pod."""
    confirm_identity(session.talos, state.record, plan.node, plan.machine)
    for component, image in plan.rendered.config.images.items():
        if component in components and component != "kube-proxy":
            pull(session, plan.machine, image, "system" if component == "kubelet" else "cri")


def pod_blockers(session: Session, machines: Sequence[Machine], components: Sequence[Component]) -> Iterator[str]:
    target = session.settings.kubernetes_version
    for component in (each for each in components if each in STATIC_PODS):
        for machine in machines:
            name = f"{component}-{machine.node_name}"
            pod = session.kubernetes.get(POD, name, "kube-system")
            if pod is None or image_version(pod["spec"]["containers"][0]["image"]) != target:
                yield f"{name} does not run it yet"
            elif not is_ready(pod):
                yield f"{name} is not ready"


def _wait_for_pods(session: Session, machines: Sequence[Machine], components: Sequence[Component]) -> None:
    what = f"Kubernetes {session.settings.kubernetes_version}"
    session.wait(what, partial(pod_blockers, session, machines, components), left=LEFT)


def _is_member(state: ClusterState, node: Node) -> bool:
    entry = state.record.node(node.name)
    return entry is not None and entry.state != "removed"
