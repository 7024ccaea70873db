"""Asking every guard. No job asks one by name."""

from collections.abc import Collection, Sequence
from functools import partial

from ..._base.commands import command
from ..._base.errors import Problem, TalosError, refuse_if_any
from ..._clients.kubernetes import NODE
from ..._contracts.guard import Disruption, DisruptionKind, Guard, Limit
from ..._contracts.plan import Plan, Step
from ..._inventory.cluster import Node
from ..record.format import Journal
from ..record.service import node_name, read_record
from ..record.store import Records
from ..session import Session
from .drain import read_budgets


def disruption_of(records: Records, node: Node, reason: str, kind: DisruptionKind = "reboot") -> Disruption:
    return Disruption({node: node_name(records, node)}, reason, [node] if kind == "removal" else ())


def limits(session: Session) -> list[Limit]:
    return [*(limit for guard in session.guards for limit in guard.limits()), *read_budgets(session)]


def problems_with(session: Session, disruption: Disruption) -> list[Problem]:
    return [problem for guard in session.guards for problem in guard.problems_with(disruption)]


def admit(session: Session, disruption: Disruption) -> None:
    for guard in session.guards:
        guard.admit(disruption)


def prepare(session: Session, disruption: Disruption, then: Sequence[Step] = ()) -> Plan:
    """Plan each guard's preparation, and `then`. If a step fails, the guards undo what this plan has done."""
    node = disruption.node
    earlier = set(_journal(session, node))

    def steps_of(guard: Guard) -> Plan:
        return Plan(guard.prepare(disruption))

    def undo(error: TalosError) -> None:
        try:
            begun = _journal(session, node).keys() - earlier
            for guard in reversed(session.guards):
                if guard.key in begun:
                    guard.restore(node, wait=False)
        except TalosError as second:
            remedy = f"Run {command('resume', node.name)}."
            session.warn(Problem(node.name, f"its preparation could not be undone: {second}", remedy))

    return Plan([*(Step.check(partial(steps_of, guard)) for guard in session.guards), *then], on_failure=undo)


def _journal(session: Session, node: Node) -> Journal:
    return read_record(session).entry(node.name).journal


def restore_step(session: Session, node: Node, *, wait: bool) -> Step:
    is_prepared = not _journal(session, node).keys().isdisjoint(guard.key for guard in session.guards)
    return Step("", partial(restore, session, node, wait=wait), expects_change=is_prepared)


def clear(session: Session, disruption: Disruption) -> None:
    for guard in reversed(session.guards):
        guard.clear(disruption)


def health_blockers(session: Session, disruption: Disruption) -> list[str]:
    return [blocker for guard in session.guards for blocker in guard.health_blockers(disruption)]


def restore(session: Session, node: Node, *, wait: bool, sparing: Collection[str] = ()) -> bool:
    """`sparing` has the keys of what is someone else's to undo."""
    changes = [guard.restore(node, wait) for guard in reversed(session.guards) if guard.key not in sparing]
    return any(changes)


def require_no_losses(session: Session, disruption: Disruption) -> None:
    refuse_if_any(problem for guard in session.guards for problem in guard.losses(disruption))


def delete_node(session: Session, name: str) -> None:
    session.kubernetes.delete(NODE, name)
    for guard in session.guards:
        guard.forget(name)
