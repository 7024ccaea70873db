"""Taking turns: which nodes may be worked on now."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from .._base import clock
from .._base.errors import DeadlineExpired, Problem, Refusal, name_some
from .._base.waiting import blocker_of, gist
from .._clients.files import write_new
from .._cluster.disruption import guards
from .._cluster.disruption.waves import wave_size
from .._cluster.machines.boot_state import GOING_DOWN
from .._cluster.machines.observe import observe
from .._cluster.record.format import Record, node_key
from .._cluster.record.maintenance import KEY, Purpose, Turn, open_turns, turn_blockers, turn_of
from .._cluster.record.service import GATE_LOCK, claim, read_record, release
from .._cluster.record.store import Records
from .._cluster.session import Session
from .._inventory.cluster import Node

BEGAN = "roll-began"
# Names the first node that failed. Ansible stops no other host for it under the free strategy, so we do.
FAILED = "roll-failed"


def read_turn(session: Session, node: Node) -> Turn | None:
    return turn_of(read_record(session).node(node.name))


def workers_at_once(session: Session, record: Record) -> int:
    present = {key for key, entry in record.nodes.items() if entry.state != "removed"}
    return wave_size(session.settings.max_unavailable, len(present - _controlplane_keys(session)))


def window_has_closed(session: Session) -> bool:
    began = session.run_file(BEGAN)
    if not began.exists():
        write_new(began, clock.now().isoformat())
    closes = session.settings.window_closes(datetime.fromisoformat(began.read_text()))
    return closes is not None and clock.now() >= closes


def is_still_up(session: Session, node: Node, turn: Turn) -> bool:
    """Whether the node of an interrupted turn has yet to go down."""
    if turn.step == "changing" and turn.old_boot:
        machine = observe(session, node, with_config=False)
        return machine.stage not in GOING_DOWN and session.talos.boot_id(machine.address) == turn.old_boot
    return turn.step == "begun"


def warn_of_closed_window(session: Session, left: str) -> None:
    session.warn(Problem("talos_window_end", f"it has passed, so {left} is left for the next run"))


def take_turn(session: Session, node: Node, purpose: Purpose, play: Collection[str], *, wait: bool = True) -> bool:
    """False once the window has closed, and also while others are in the way unless we `wait`.

    A node that has its turn already, from a run that was stopped, keeps it.
    """
    has_turn = False

    def blockers() -> list[str]:
        nonlocal has_turn
        with session.exclusive(GATE_LOCK):
            record = read_record(session)
            has_turn = turn_of(record.node(node.name)) is not None
            if has_turn or window_has_closed(session):
                return []
            _refuse_if_hopeless(session, node, record, play)
            if found := list(_blockers(session, node, record)):
                return found if wait else []
            turn = Turn(purpose=purpose, inherited=list(record.entry(node.name).restore))
            claim(session, node, purpose, KEY, turn.model_dump(by_alias=True))
            has_turn = True
            return []

    session.wait("the Kubernetes API", session.before_write)
    # The queue may be long, so only one that stands still is given up.
    while True:
        at_first = blocker_of(blockers)
        try:
            if at_first:
                left = f"{node.name} is untouched. In a play of your own, use serial or the free strategy."
                session.wait(f"the turn of {node.name}", blockers, left=left)
            break
        except DeadlineExpired:
            if gist(blocker_of(blockers)) == gist(at_first):
                raise
    if not has_turn and window_has_closed(session):
        warn_of_closed_window(session, node.name)
    return has_turn


def note(records: Records, node: Node, **changes: Any) -> None:
    def edit(record: Record) -> None:
        entry = record.entry(node.name)
        if turn := turn_of(entry):
            entry.restore[KEY] = turn.model_copy(update=changes).model_dump(by_alias=True)

    records.update(edit)


def end_turn(session: Session, node: Node) -> bool:
    if read_turn(session, node) is None:
        return False
    return session.check_mode or release(session.records, node.name, KEY)


def stop_the_roll(session: Session, node: Node) -> None:
    with suppress(FileExistsError), session.run_file(FAILED).open("x") as mark:
        mark.write(node.name)


def _blockers(session: Session, node: Node, record: Record) -> Iterator[str]:
    holders, size = list(open_turns(record)), workers_at_once(session, record)
    names = {key: entry.node_name for key, entry in record.nodes.items()}
    limits = guards.limits(session) if 0 < len(holders) < size else []
    return turn_blockers(node_key(node.name), holders, _controlplane_keys(session), size, names, limits)


def _refuse_if_hopeless(session: Session, node: Node, record: Record, play: Collection[str]) -> None:
    failed = session.run_file(FAILED)
    if failed.exists() and (culprit := failed.read_text()) != node.name:
        raise Refusal(Problem("the roll", f"it stopped when {culprit} failed", "This node is untouched.", (node.name,)))
    if record.node(node.name) is None:
        raise Refusal(Problem(node.name, "it is not in the cluster record", "Run site.yml first."))
    if problem := unfinished_problem(record, play):
        raise Refusal(problem)


def unfinished_problem(record: Record, hosts: Collection[str]) -> Problem | None:
    """For turns that nothing in this run will end."""
    if left_out := sorted(set(open_turns(record)) - set(map(node_key, hosts))):
        remedy = "Run upgrade.yml with it included, which finishes it first, or resume.yml or remove.yml for it."
        return Problem(name_some(left_out), "an earlier run stopped in the middle of this node", remedy)
    return None


def _controlplane_keys(session: Session) -> set[str]:
    return {node_key(each.name) for each in session.cluster.controlplanes}
