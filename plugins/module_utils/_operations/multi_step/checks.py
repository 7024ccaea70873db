"""What a later step of a route is known to refuse. It is found before the first step writes anything."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, collecting, name_some, refuse_if_any
from ..._base.versions import Version
from ..._cluster.configure.plan import NodePlan, plan_nodes
from ..._cluster.disruption import guards
from ..._cluster.etcd.backup import Store
from ..._cluster.record.contract import VARIABLE as CONTRACT
from ..._cluster.record.contract import contract_move
from ..._cluster.record.maintenance import in_maintenance
from ..._cluster.risks import consent
from ..._cluster.route.route import RouteStep
from ..._cluster.route_pins import Pins, cni_variable
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._config.image_choice import path_problems
from ..._contracts.guard import Disruption
from ..._engine.rollout import hook_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..._talos.machine_config import COMPONENTS, image_version
from ..contract.drafts import pretend_drafts
from ..kubernetes.removed import removed_setting_problems, stored_object_problems
from ..upgrade.images import require_installer
from ..upgrade.installer_config import installer_config_problems, installing_client
from ..upgrade.risks import upgrade_risks
from ..upgrade.work import Work, work_for, work_problems
from .steps import RunStep

# It opens a session of the cluster that has the pins in place of the inventory's settings.
Opener = Callable[[Pins], Session]
# It returns the problems of the CNI's chart, given a step's session and the cluster as it is before that step.
ChartReview = Callable[[Session, ClusterState], Sequence[Problem]]


def route_problems(
    session: Session, state: ClusterState, nodes: Sequence[Node], route: Sequence[RouteStep]
) -> Iterator[Problem]:
    """Yield the problems of the route as a whole. `session` has the inventory's versions."""
    yield from hook_problems(session)
    yield from _contract_problems(session, state)
    yield from _fixed_image_problems(nodes, route)
    yield from _left_out_problems(session, state, nodes, route)
    yield from _blank_machine_problems(state, route)
    yield from stored_object_problems(session.kubernetes, state.inputs.kubernetes, session.settings.kubernetes_version)
    moved = {host for step in route for host in step.hosts}
    # A first step of Talos asks the guards itself. They would take an interrupted maintenance for ill health.
    if moved and route[0].kind != "talos" and not in_maintenance(state.record):
        names = {node: machine.node_name or "" for node, machine in state.machines.items() if node.name in moved}
        yield from guards.problems_with(session, Disruption(names, "upgrade"))
    try:
        Store(session)
    except Refusal as refusal:
        yield from refusal.problems


def _contract_problems(session: Session, state: ClusterState) -> Iterator[Problem]:
    if (move := contract_move(state.record, session.settings)) and not move.has_consent:
        cause = f"the route would end with the move from {move}, which needs consent"
        remedy = (
            f"Set it to {move.source} until the route has ended, so that you can review the move then. "
            f"Or add -e talos_confirm_contract={move.target}."
        )
        yield Problem(CONTRACT, cause, remedy)


def _fixed_image_problems(nodes: Sequence[Node], route: Sequence[RouteStep]) -> Iterator[Problem]:
    """A tag that is the version follows the route. A digest or any other tag names one image."""
    for node in nodes:
        image, wanted = node.settings.installer_image, node.settings.version
        others = sorted({step.after.talos.get(node.name, wanted) for step in route} - {wanted})
        if not image or not others:
            continue
        has_tag = ":" in image.rpartition("/")[2]
        if "@" in image or (has_tag and image_version(image) != wanted):
            cause = f"it names one image, and the route also needs that of Talos {name_some(list(map(str, others)))}"
            remedy = "Leave the tag and the digest out, so that each step takes the tag of its version."
            yield Problem("talos_installer_image", cause, remedy, (node.name,))


def _left_out_problems(
    session: Session, state: ClusterState, nodes: Sequence[Node], route: Sequence[RouteStep]
) -> Iterator[Problem]:
    """Single nodes may go ahead through the versions, but a chart moves on all nodes."""
    charts = [step for step in route if step.kind == "chart" and not step.owner]
    members = (node for node in session.cluster.nodes if _is_in_service(state, node))
    if charts and (left_out := [node.name for node in members if node not in nodes]):
        cause = f"its step {charts[0]} is for the whole cluster, and this run leaves out {name_some(left_out)}"
        yield Problem("the route", cause, "Run without --limit and talos_nodes.")


def _blank_machine_problems(state: ClusterState, route: Sequence[RouteStep]) -> Iterator[Problem]:
    """The CNI's step gives every control plane its config, which would install one that is in maintenance mode."""
    step = next((each for each in route if each.kind == "chart" and not each.owner), None)
    for node, found in state.probes.items():
        entry = state.record.node(node.name)
        is_removed = entry is not None and entry.state == "removed"
        if step and node.is_controlplane and found.access is Access.MAINTENANCE and not is_removed:
            cause = f"its step {step} needs every control plane, and this one is not installed"
            remedy = f"Install it with {command('site')}, or take it out of the inventory until the route has ended."
            yield Problem("the route", cause, remedy, (node.name,))


def _is_in_service(state: ClusterState, node: Node) -> bool:
    entry = state.record.node(node.name)
    return entry is not None and entry.state == "in-service"


class Forecast:
    """The cluster as it will be after each step in turn: its nodes' versions and rendered configs."""

    def __init__(self, state: ClusterState, hosts: Sequence[str], open_session: Opener, review: ChartReview) -> None:
        self._live, self._state = state, state
        self._hosts, self._open, self._review = hosts, open_session, review

    def plans(self, pins: Pins) -> list[NodePlan]:
        """Plan the nodes with these pins, without going on to that state."""
        session = self._open(pins)
        return list(self._plan(session, self._state_for(session)).values())

    def take(self, step: RunStep, *, is_first: bool) -> None:
        """Go on to the state after the step, or refuse it. The first step's own preflight checks its nodes."""
        session = self._open(step.pins)
        before = self._state_for(session)
        problems = list(self._review(session, before)) if step.variable == cni_variable(session.cluster) else []
        plans: Mapping[Node, NodePlan] = {}
        with collecting(problems):
            plans = self._plan(session, before)
        problems += removed_setting_problems(plans.values(), session.settings.kubernetes_version)
        if step.action == "upgrade" and not is_first:
            problems += self._image_problems(session, before, list(plans.values()))
        refuse_if_any(problems)
        upgraded = {
            node: replace(plan.machine, version=node.settings.version, config=plan.rendered.config, staged=None)
            for node, plan in plans.items()
        }
        inputs = replace(before.inputs, kubernetes=session.settings.kubernetes_version)
        if version := step.pins.charts.get(cni_variable(session.cluster)):
            inputs = replace(inputs, running_cni=Version.parse(version))
        self._state = replace(before, machines={**before.machines, **upgraded}, inputs=inputs)

    def _state_for(self, session: Session) -> ClusterState:
        """Each session has Node objects of its own, which carry its versions."""
        state, own = self._state, {node.name: node for node in session.cluster.nodes}
        session.charts.recall(state.record.charts)
        machines = {own[node.name]: machine for node, machine in state.machines.items()}
        return replace(state, machines=machines, probes={own[node.name]: each for node, each in state.probes.items()})

    def _plan(self, session: Session, state: ClusterState) -> Mapping[Node, NodePlan]:
        nodes = [node for node, machine in state.machines.items() if node.name in self._hosts and machine.config]
        components = dict.fromkeys(COMPONENTS, session.settings.kubernetes_version)
        inputs = {node: replace(state.inputs_of(node), components=components) for node in nodes}
        if move := contract_move(state.record, session.settings):
            pretend_drafts(session, move, state)
        return plan_nodes(session, state, nodes, inputs_by_node=inputs, move=move).nodes

    def _image_problems(self, session: Session, state: ClusterState, plans: Sequence[NodePlan]) -> list[Problem]:
        problems: list[Problem] = []
        works = [work for plan in plans if (work := Work(state, plan, "upgrade")).upgrades]
        live = {node.name: machine.version for node, machine in self._live.machines.items()}
        # etcd's members and the boot loaders can be judged only as they are now.
        is_first_install = all(machine.version == live[node.name] for node, machine in state.machines.items())
        for work in works:
            with collecting(problems, work.plan.node.name):
                if is_first_install:
                    refuse_if_any(work_problems(session, work_for(session, state, work.plan, "upgrade")))
                else:
                    refuse_if_any(path_problems(work.plan.machine, work.target))
                    refuse_if_any(consent.refusals(session.cluster, upgrade_risks(session, work.plan, None)))
                    installing_client(session, work.plan)
                    refuse_if_any(installer_config_problems(session, work.plan))
        for image in {work.target.image.reference: work.target.image for work in works}.values():
            with collecting(problems):
                require_installer(session, image)
        return problems
