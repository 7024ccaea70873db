"""Turning a cluster's route into the steps of a run, and refusing what one of them would refuse."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._base.errors import Refusal, name_some, refuse_if_any
from ..._base.versions import Version
from ..._cluster.route.route import RouteStep
from ..._cluster.route_pins import Pins
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._inventory.cluster import Node
from .checks import ChartReview, Forecast, Opener, route_problems
from .held_back import Sources, joined, loss_problems, too_new_for_talos, with_new_feature_gates
from .steps import RunStep, pins_for, run_steps_for, versions_before


def plan_steps(
    session: Session,
    state: ClusterState,
    nodes: Sequence[Node],
    route: Sequence[RouteStep],
    open_session: Opener,
    review: ChartReview,
) -> list[RunStep]:
    """`session` has the inventory's versions."""
    steps = run_steps_for(session, state, route)
    if len(steps) == 1:
        return steps
    refuse_if_any(route_problems(session, state, nodes, route))
    if not route:
        return steps
    forecast = Forecast(state, [node.name for node in nodes], open_session, review)
    running = pins_for(versions_before(state, route), steps[0].pins.contract)
    steps = _holding_back(open_session(Pins(contract=running.contract)), nodes, steps, running, forecast)
    for number, step in enumerate(steps, 1):
        try:
            forecast.take(step, is_first=number == 1)
        except Refusal as refusal:
            where = f"step {number} of the route ({step.title})"
            raise Refusal(*(replace(each, subject=f"{where}: {each.subject}") for each in refusal.problems)) from None
    return steps


def _holding_back(
    session: Session, nodes: Sequence[Node], steps: Sequence[RunStep], running: Pins, forecast: Forecast
) -> list[RunStep]:
    wanted = session.settings.kubernetes_version.series

    def is_older(pins: Pins) -> bool:
        return bool(pins.kubernetes) and Version.parse(pins.kubernetes).series < wanted

    with_gates: Sources = {}
    if is_older(steps[0].pins):
        plans = forecast.plans(replace(running, held_back=too_new_for_talos(session, nodes, running)))
        with_gates = {plan.node.name: with_new_feature_gates(plan) for plan in plans}

    def held_back(pins: Pins) -> Sources:
        return joined(too_new_for_talos(session, nodes, pins), with_gates if is_older(pins) else {})

    steps = [replace(step, pins=replace(step.pins, held_back=held_back(step.pins))) for step in steps]
    if at_first := steps[0].pins.held_back:
        # The running Talos may be too old for a further patch, which the first step brings along.
        plans = forecast.plans(replace(running, held_back=joined(at_first, too_new_for_talos(session, nodes, running))))
        refuse_if_any(each for plan in plans for each in loss_problems(session, plan, at_first.get(plan.node.name, ())))
    return steps


def describe(steps: Sequence[RunStep]) -> Iterator[str]:
    waiting: set[str] = set()
    for number, step in enumerate(steps, 1):
        line = f"{number}. {step.title}"
        held_back = {source for sources in step.pins.held_back.values() for source in sources}
        if released := sorted(waiting - held_back):
            line += f", with {name_some(released)}, which the earlier steps leave out"
        if step.action == "commit":
            line += f". {step.owner} owns it, so the run stops here and says what to change"
        waiting = held_back
        yield f"{line}."
