"""Which operation of this run a node is being taken out of service for.

The playbooks drain a node with the same role and modules as a user's own play. Each operation has its own checks, so
the modules learn it from the task that began it, and never from an option that a user could set.
"""

from dataclasses import replace
from pathlib import Path

from ..._contracts.guard import Disruption, DisruptionKind
from ..._inventory.cluster import Node
from ..session import Session
from .guards import disruption_of

EVACUATE = "evacuate"


def begin_operation(session: Session, node: Node, operation: str) -> None:
    _file(session, node).write_text(operation)


def end_operation(session: Session, node: Node) -> None:
    _file(session, node).unlink(missing_ok=True)


def requested_disruption(session: Session, node: Node, label: str, kind: DisruptionKind = "reboot") -> Disruption:
    """Return the disruption that a module's task asks for. Outside any operation, it is a plain evacuation."""
    file = _file(session, node)
    operation = file.read_text() if file.exists() else EVACUATE
    return replace(disruption_of(session.records, node, operation, kind), label=label)


def _file(session: Session, node: Node) -> Path:
    return session.run_file(f"operation-{node.name}")
