"""A move's two entries in the cluster record."""

from ..._cluster.record.contract import ContractMove
from ..._cluster.session import Session


def note_beginning(session: Session, move: ContractMove) -> None:
    """Before any node changes, so that no other playbook meets two layouts unawares."""
    session.records.set(moving_to=str(max(move.source, move.target)))


def note_end(session: Session, move: ContractMove) -> None:
    session.records.set(contract=str(move.target), moving_to="")
