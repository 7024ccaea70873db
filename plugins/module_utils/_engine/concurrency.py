"""Limits on how many nodes are in maintenance at once. The record enforces them for every fork and run."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

from .._base.commands import command
from .._base.errors import DeadlineExpired, Problem, Refusal, name_some
from .._base.waiting import blocker_of, gist
from .._cluster.disruption import guards
from .._cluster.disruption.waves import wave_size
from .._cluster.record.format import Record, node_key
from .._cluster.record.maintenance import (
    MAINTENANCE,
    Maintenance,
    Purpose,
    concurrency_blockers,
    in_maintenance,
    maintenance_of,
    update_maintenance,
)
from .._cluster.record.service import GATE_LOCK, claim, read_record
from .._cluster.record.wave_numbers import wave_of
from .._cluster.session import Session
from .._inventory.cluster import Node

# This file names the first node that failed. Under the free strategy, Ansible would not stop the other hosts.
FAILED = "rollout-failed"


def workers_at_once(session: Session, record: Record) -> int:
    present = {key for key, entry in record.nodes.items() if entry.state != "removed"}
    return wave_size(session.settings.max_unavailable, len(present - _controlplane_keys(session)))


def enter_maintenance(
    session: Session,
    node: Node,
    purpose: Purpose,
    hosts: Collection[str],
    is_held_back: Callable[[Record], bool],
    *,
    wait: bool,
    is_down: bool = False,
) -> Literal["begun", "resumed"] | None:
    """Return None if the node `is_held_back`, or if other nodes block it and `wait` is false.

    A node that a killed run left in maintenance stays in it. `hosts` are all hosts of the run. A node that
    `is_down` takes nothing more away, so it waits for no other.
    """
    entry: Literal["begun", "resumed"] | None = None
    position: dict[str, Any] = {"run": session.controller.run_id, **wave_of(session, node)}

    def blockers() -> list[str]:
        nonlocal entry
        with session.exclusive(GATE_LOCK):
            record = read_record(session)
            unfinished = maintenance_of(record.node(node.name))
            if unfinished and unfinished.purpose == "reinstall" and purpose != "reinstall":
                raise Refusal(_reinstall_problem([node.name]))
            if unfinished:
                update_maintenance(session.records, node, **position)
                entry = "resumed"
            if unfinished or is_held_back(record):
                return []
            if not is_down:
                _refuse_if_waiting_cannot_help(session, node, record, hosts, purpose)
                if found := list(_blockers(session, node, record)):
                    return found if wait else []
            maintenance = Maintenance(purpose=purpose, inherited=list(record.entry(node.name).journal), **position)
            claim(session, node, purpose, MAINTENANCE, maintenance.model_dump(by_alias=True))
            entry = "begun"
            return []

    # The queue may be long, so the wait fails only if the queue has not moved at all.
    while at_first := blocker_of(blockers):
        try:
            left = f"{node.name} is untouched. In a play of your own, use serial or the free strategy."
            session.wait(f"the maintenance of {node.name} to begin", blockers, left=left)
            break
        except DeadlineExpired:
            if gist(blocker_of(blockers)) == gist(at_first):
                raise
    return entry


def stop_the_rollout(session: Session, node: Node) -> None:
    with suppress(FileExistsError), session.run_file(FAILED).open("x") as file:
        file.write(node.name)


def unfinished_problem(record: Record, hosts: Collection[str], purpose: Purpose = "upgrade") -> Problem | None:
    """Name the nodes in maintenance that this run would not finish. Only a reinstall finishes a reinstall."""
    unfinished, own = in_maintenance(record), set(map(node_key, hosts))
    reinstalls = {key for key, each in unfinished.items() if each.purpose == "reinstall"}
    if left_out := sorted(reinstalls - own if purpose == "reinstall" else reinstalls):
        return _reinstall_problem(left_out)
    if left_out := sorted(unfinished.keys() - own):
        names = ",".join(left_out)
        remedy = (
            f"Finish it with {command('upgrade', names)}, put it back with {command('resume', names)}, "
            f"or retire it with {command('remove', names)}."
        )
        return Problem(name_some(left_out), "an earlier run stopped in the middle of this node", remedy)
    return None


def _reinstall_problem(hosts: Sequence[str]) -> Problem:
    names = ",".join(hosts)
    remedy = f"Finish it with {command('reinstall', names, confirm=names)}."
    return Problem(name_some(hosts), "an earlier run stopped in the middle of its reinstall", remedy)


def _blockers(session: Session, node: Node, record: Record) -> Iterator[str]:
    holders, size = list(in_maintenance(record)), workers_at_once(session, record)
    names = {key: entry.node_name for key, entry in record.nodes.items()}
    limits = guards.limits(session) if 0 < len(holders) < size else []
    return concurrency_blockers(node_key(node.name), holders, _controlplane_keys(session), size, names, limits)


def _refuse_if_waiting_cannot_help(
    session: Session, node: Node, record: Record, hosts: Collection[str], purpose: Purpose
) -> None:
    failed = session.run_file(FAILED)
    if failed.exists() and (culprit := failed.read_text()) != node.name:
        cause = f"it stopped when {culprit} failed"
        raise Refusal(Problem("the rollout", cause, "This node is untouched.", (node.name,)))
    if record.node(node.name) is None:
        raise Refusal(Problem(node.name, "it is not in the cluster record", f"Run {command('site')} first."))
    if problem := unfinished_problem(record, hosts, purpose):
        raise Refusal(problem)


def _controlplane_keys(session: Session) -> set[str]:
    return {node_key(each.name) for each in session.cluster.controlplanes}
