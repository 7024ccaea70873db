# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_route
short_description: Take an upgrade through the steps of its route
description:
  - The playbook C(upgrade) runs this for each cluster that has V(multi_step) in C(talos_allow). It leaves other
    clusters alone.
  - While a step is under way, every task of the run sees that step's versions in place of the inventory's. That ends
    with O(phase=end), or when M(bronze.talos.talos_lock) releases the cluster.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes, bronze.talos._common.internal]
options:
  phase:
    description:
      - V(plan) finds each cluster's route and prints it, refuses what any of its steps is known to refuse, and selects
        the first step. It writes nothing to a cluster.
      - V(begin) selects the step O(number) for the cluster of the task's host, once the step before it is done. It
        saves the snapshot for a chart's step. If somebody else owns the chart, it says what to commit.
      - V(end) returns to the inventory's versions.
    type: str
    required: true
    choices: [plan, begin, end]
  number:
    description: For V(begin), the step's number. The first is 1.
    type: int
    default: 1
"""

EXAMPLES = r"""
- name: Print the route, and check its steps
  bronze.talos.talos_route:
    phase: plan
  run_once: true
"""

RETURN = r"""
routes:
  description: By cluster, the titles of its steps. A cluster that needs no more than a plain upgrade is left out.
  type: dict
  returned: for O(phase=plan)
numbers:
  description: The numbers of the steps to begin for the cluster of the task's host. Check mode takes only the first.
  type: list
  elements: int
  returned: for O(phase=plan)
action:
  description: What the playbook has to do for the step.
  type: str
  choices: [upgrade, chart, none]
  returned: for O(phase=begin)
configure:
  description: The hosts whose machine config holds the chart.
  type: list
  elements: str
  returned: for O(phase=begin)
"""

from collections.abc import Sequence
from functools import partial

from ..module_utils._base.errors import Problem, collecting, refuse_if_any
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.disruption.holds import is_held_back
from ..module_utils._cluster.left_over import leave_for_later
from ..module_utils._cluster.route.find import find_route
from ..module_utils._cluster.route_pins import pin, unpin
from ..module_utils._cluster.session import Session, write_rules
from ..module_utils._cluster.state import observe_running
from ..module_utils._inventory.cluster import Node
from ..module_utils._jobs.site.network import route_steps
from ..module_utils._operations.multi_step import progress
from ..module_utils._operations.multi_step.plan import describe, plan_steps
from ..module_utils._operations.multi_step.steps import RunStep, keep_for_run, kept_steps, versions_before
from ..module_utils._operations.upgrade.preflight import observe_settled

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    for cluster in context.load(context.hosts):
        if any(node.name in (params["nodes"] or context.play_hosts) for node in cluster.nodes):
            unpin(context.controller, cluster)
    if params["phase"] == "plan":
        return _plan(params, context)
    if params["phase"] == "begin":
        return _begin(params, context)
    return {}


def _plan(params: Params, context: Context) -> Result:
    planned: dict[Session, list[RunStep]] = {}
    problems: list[Problem] = []
    for session in context.sessions:
        nodes = context.targets(session, params["nodes"])
        if nodes and session.cluster.allows("multi_step"):
            with collecting(problems), session.noting_failed_check(), write_rules(is_read_only=True):
                planned[session] = _steps_of(context, session, nodes)
    refuse_if_any(problems)
    routes = {}
    for session, steps in planned.items():
        keep_for_run(session, steps)
        pin(context.controller, session.cluster, steps[0].pins)
        if len(steps) > 1:
            routes[session.cluster.name] = [step.title for step in steps]
            note = ["Check mode follows only the first step."] if context.check_mode else []
            session.say("\n".join(["Route:", *describe(steps), *note]))
    count = 1
    if context.session in planned and not context.check_mode:
        count = len(planned[context.session])
    return {"routes": routes, "numbers": list(range(1, count + 1))}


def _steps_of(context: Context, session: Session, nodes: Sequence[Node]) -> list[RunStep]:
    open_session = partial(context.start_with, session.cluster)
    state = observe_settled(session, nodes)
    found = find_route(session, nodes, state)
    refuse_if_any(found.problems)
    session.warn_all(found.warnings)
    route = list(found.steps)
    unfinished = route_steps.unfinished_cni_step(session, state, versions_before(state, route), open_session)
    if unfinished and not any(step.is_begun and step.variable == unfinished.variable for step in route):
        route.insert(0, unfinished)
    return plan_steps(session, state, nodes, route, open_session, route_steps.review_cni)


def _begin(params: Params, context: Context) -> Result:
    number, steps = params["number"], kept_steps(context.session)
    step = steps[number - 1]
    if progress.leave_if_stopped(context.session, step):
        return {"action": "none", "configure": []}
    # The first step asks for itself, since it may have to return an interrupted node to service.
    if number > 1 and is_held_back(context.session, step.title):
        return {"action": "none", "configure": []}
    session = context.start_with(context.session.cluster, step.pins)
    pin(context.controller, context.session.cluster, step.pins)
    if len(steps) == 1:
        return {"action": step.action, "configure": []}
    nodes = context.targets(session, params["nodes"])
    state = observe_running(session, nodes)
    if number > 1:
        progress.require_done(state, nodes, steps[number - 2])
    session.say(f"Step {number} of {len(steps)}: {step.title}.")
    if number > 1 or step.action != "chart":
        route_steps.settle_cni(session, state)
    if step.action == "upgrade":
        return {"action": "upgrade", "configure": []}
    if step.action == "wait":
        route_steps.wait_for_chart(session, step.component, step.chart_version)
        return {"action": "none", "configure": []}
    if not progress.begin_chart_step(session, step):
        return {"action": "none", "configure": []}
    if step.action == "commit":
        _stop_for_commit(session, step)
        return {"changed": True, "action": "none", "configure": []}
    route_steps.remember_cni_chart(session, state)
    holders = session.cluster.controlplanes if state.inputs.inline_cni else []
    return {"changed": True, "action": "chart", "configure": [node.name for node in holders]}


def _stop_for_commit(session: Session, step: RunStep) -> None:
    remedy = route_steps.ask_for_commit(session, step.component, step.chart_version, step.release, step.owner)
    session.warn(Problem(step.title, f"the route stops here, since {step.owner} owns {step.component}", remedy))
    leave_for_later(session, "commit", step.title)
