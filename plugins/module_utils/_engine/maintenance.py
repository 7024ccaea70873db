"""What surrounds the work on a node: its turn, its way out of service, and its way back."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.errors import Problem, TalosError
from .._base.workloads import node_blocker
from .._base.yaml_text import dig
from .._clients.kubernetes import NODE
from .._cluster.disruption import guards
from .._cluster.disruption.drain import drain, uncordon
from .._cluster.disruption.operation import begin_operation, end_operation
from .._cluster.machines.boot_state import drop_staged, unready_blocker
from .._cluster.machines.observe import observe
from .._cluster.readiness import ready_agents
from .._cluster.record.maintenance import Purpose, Turn
from .._cluster.record.service import node_name, read_record
from .._cluster.session import Session
from .._cluster.stale_status import stale_pod_blocker
from .._contracts.guard import Disruption, DisruptionKind
from .._inventory.cluster import Node
from .concurrency import (
    end_turn,
    is_still_up,
    note,
    read_turn,
    stop_the_roll,
    take_turn,
    warn_of_closed_window,
    window_has_closed,
)

LEFT_FOR_RERUN = "No further node is begun, and the next run finishes this one first."
CALLED_OFF = "called off"


def begin(session: Session, node: Node, purpose: Purpose, play: Collection[str], *, wait: bool = True) -> bool:
    """Whether the node has its turn. The tasks that follow then leave it to `bring_back` and `end` to finish."""
    if not take_turn(session, node, purpose, play, wait=wait):
        return False
    begin_operation(session, node, purpose)
    turn = read_turn(session, node) if window_has_closed(session) and not is_begun(session, node) else None
    if turn and is_still_up(session, node, turn):
        _call_off(session, node, turn)
        return True
    _mark(session, node).touch()
    # Before the drain, so that no workload moves for a reboot that would then be refused.
    with abandoning_on_failure(session, node):
        guards.admit(session, guards.disruption_of(session.records, node, purpose))
    return True


def _call_off(session: Session, node: Node, turn: Turn) -> None:
    """Skip the work of an interrupted turn. The turn's last steps then return the node to service."""
    if turn.step == "changing" and not turn.stays_staged:
        drop_staged(session.talos, observe(session, node))
    note(session.records, node, step="begun", old_boot="", old_agent="")
    _mark(session, node).write_text(CALLED_OFF)
    warn_of_closed_window(session, node.name)


def is_called_off(session: Session, node: Node) -> bool:
    return is_begun(session, node) and _mark(session, node).read_text() == CALLED_OFF


def end(session: Session, node: Node) -> bool:
    end_operation(session, node)
    _mark(session, node).unlink(missing_ok=True)
    entry = read_record(session).node(node.name)
    boot = (
        dig(session.kubernetes.get(NODE, entry.node_name), "status", "nodeInfo", "bootID")
        if entry and entry.armed
        else None
    )
    if entry and (armed := entry.armed_in(boot)):
        session.warn(Problem("its other boot slot", str(armed), armed.remedy, (node.name,)))
    return end_turn(session, node)


def is_begun(session: Session, node: Node) -> bool:
    """By an earlier task of this run."""
    return _mark(session, node).exists()


def within_turn(
    session: Session, node: Node, purpose: Purpose, play: Collection[str], work: Callable[[], None]
) -> bool:
    """For a module that is used alone: all that the role `upgrade` does around it. False if the window has closed."""
    if not begin(session, node, purpose, play):
        return False
    has_time = not is_called_off(session, node)
    with abandoning_on_failure(session, node):
        if has_time:
            work()
        bring_back(session, node)
    end(session, node)
    return has_time


def take_out(session: Session, node: Node, absence: DisruptionKind = "reboot") -> None:
    """Nothing is left to do here when the role `node_evacuate` has run."""
    guards.prepare(session, guards.disruption_of(session.records, node, "upgrade", absence))
    drain(session, node, "upgrade")


def bring_back(session: Session, node: Node) -> bool:
    turn = read_turn(session, node)
    if turn is None or session.check_mode:
        return turn is not None
    session.before_write()
    name = node_name(session.records, node)
    # Not the wait of `uncordon`, which says that the node stays cordoned: a turn that fails here uncordons it.
    session.wait(f"{node.name} to be Ready", lambda: _node_blocker(session, name, turn), left=LEFT_FOR_RERUN)
    uncordoned = "cordon" not in turn.inherited and uncordon(session, node, wait=False)
    session.wait(f"{node.name} to be healthy", lambda: _blockers(session, node, name, turn), left=LEFT_FOR_RERUN)
    restored = guards.restore(session, node, wait=True, sparing=turn.inherited)
    return uncordoned or restored


def abandon(session: Session, node: Node) -> bool:
    """After a failure. A machine in doubt stays drained, and only an untouched one gives its turn up."""
    stop_the_roll(session, node)
    end_operation(session, node)
    if not is_begun(session, node):
        return False
    _mark(session, node).unlink()
    try:
        turn = read_turn(session, node)
        if turn is None or turn.step == "changing":
            return False
        undone = [
            "cordon" not in turn.inherited and uncordon(session, node, wait=False),
            guards.restore(session, node, wait=False, sparing=turn.inherited),
            turn.step == "begun" and end_turn(session, node),
        ]
    except TalosError as error:
        session.warn(Problem(node.name, f"it could not be put back in service: {error}", LEFT_FOR_RERUN))
        return False
    return any(undone)


def agent_container(session: Session, name: str) -> str:
    """The ID of the node's CNI agent, if it has a ready one."""
    pods = (pod for agent in session.presets.agents for pod in ready_agents(session.kubernetes, agent, [name]))
    containers = (each for pod in pods for each in dig(pod, "status", "containerStatuses", default=[]))
    return str(next((each.get("containerID", "") for each in containers), ""))


def _mark(session: Session, node: Node) -> Path:
    return session.run_file(f"turn-{node.name}")


@contextmanager
def abandoning_on_failure(session: Session, node: Node) -> Iterator[None]:
    try:
        yield
    except TalosError:
        abandon(session, node)
        raise


def _node_blocker(session: Session, name: str, turn: Turn) -> str | None:
    """A quick reboot can pass before Kubernetes misses the node, so Ready alone may still be the old boot's."""
    registered = session.kubernetes.get(NODE, name)
    if blocker := node_blocker(name, registered):
        return blocker
    if turn.new_boot and dig(registered, "status", "nodeInfo", "bootID") != turn.new_boot:
        return "its kubelet has not reported since the reboot"
    return None


def _blockers(session: Session, node: Node, name: str, turn: Turn) -> Iterator[str]:
    blocker = _node_blocker(session, name, turn)
    if turn.new_boot and not blocker:
        blocker = stale_pod_blocker(session, node, name)
    if blocker:
        yield blocker
    elif (session.network.agent or turn.old_agent) and agent_container(session, name) in (
        "",
        turn.old_agent,
    ):
        yield f"its {session.network.name if session.network.agent else 'network'} agent is not ready"
    elif health_blockers := guards.health_blockers(session, Disruption({node: name}, turn.purpose)):
        yield from health_blockers
    elif turn.new_boot and (blocker := unready_blocker(session.talos, node.address)):
        yield blocker
