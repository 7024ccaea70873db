"""Whether the next step of a route may begin."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..._base.commands import again
from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Version
from ..._cluster.left_over import leave_for_later, left_over
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._contracts.plan import Step
from ..._engine.runner import run_steps
from ..._inventory.cluster import Node
from ..kubernetes.control_plane import is_behind
from ..upgrade.node import save_snapshot
from .steps import RunStep


def leave_if_stopped(session: Session, step: RunStep) -> bool:
    """Once a run has left any work for later, as after a pause, it leaves each further step too."""
    left = left_over(session)
    if left:
        leave_for_later(session, left[0].reason, step.title)
    return bool(left)


def require_done(state: ClusterState, nodes: Sequence[Node], step: RunStep) -> None:
    """A step can succeed and defer its work with a warning. The next step would then skip a version."""
    remedy = f"The warnings above say why. Correct that, and run {again('upgrade')}."
    refuse_if_any(Problem(step.title, cause, remedy, hosts) for cause, hosts in _shortfalls(state, nodes, step))


def _shortfalls(state: ClusterState, nodes: Sequence[Node], step: RunStep) -> Iterator[tuple[str, tuple[str, ...]]]:
    pins = step.pins
    if step.action != "upgrade":
        if step.action == "chart" and state.inputs.running_cni != step.chart_version:
            yield f"the step has ended, and the cluster still runs {state.inputs.running_cni}", ()
        return
    for node, machine in state.machines.items():
        entry = state.record.node(node.name)
        if node not in nodes or entry is None or not entry.is_member or machine.is_new:
            continue
        is_old = node.name in pins.talos and machine.version < Version.parse(pins.talos[node.name])
        if is_old or is_behind(machine, Version.parse(pins.kubernetes)):
            yield "the step has ended, and the node has not taken it", (node.name,)


def begin_chart_step(session: Session, step: RunStep) -> bool:
    """Save the step's snapshot, as an upgrade does for itself. Return False if no work may begin now."""
    return run_steps(session, Step("", partial(save_snapshot, session), in_window=step.title)).is_finished
