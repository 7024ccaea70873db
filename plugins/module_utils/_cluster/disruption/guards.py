"""Asking every guard. No job asks one by name."""

from collections.abc import Collection

from ..._base.errors import Problem, TalosError, refuse_if_any
from ..._clients.kubernetes import NODE
from ..._contracts.guard import Disruption, DisruptionKind, Limit
from ..._inventory.cluster import Node
from ..record.service import node_name
from ..record.store import Records
from ..session import Session
from .drain import read_budgets


def disruption_of(records: Records, node: Node, reason: str, absence: DisruptionKind = "reboot") -> Disruption:
    return Disruption({node: node_name(records, node)}, reason, [node] if absence == "removal" else ())


def limits(session: Session) -> list[Limit]:
    return [*(limit for guard in session.guards for limit in guard.limits()), *read_budgets(session)]


def problems_with(session: Session, disruption: Disruption) -> list[Problem]:
    return [problem for guard in session.guards for problem in guard.problems_with(disruption)]


def admit(session: Session, disruption: Disruption) -> None:
    for guard in session.guards:
        guard.admit(disruption)


def prepare(session: Session, disruption: Disruption) -> bool:
    """If one guard fails, those before it undo what they have just done."""
    changed = []
    try:
        for guard in session.guards:
            changed += [guard] if guard.prepare(disruption) else []
    except TalosError:
        for guard in () if session.check_mode else changed:
            guard.restore(disruption.node, wait=False)
        raise
    return bool(changed)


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
