"""Whether the inventory asks a running cluster to move to another config contract."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..._base.commands import command
from ..._base.errors import Problem
from ..._base.versions import Minor, Version
from ..._inventory.settings import ClusterSettings
from ..session import Session
from .format import Record

VARIABLE = "talos_config_contract"


@dataclass(frozen=True)
class ContractMove:
    source: Minor
    target: Minor
    has_consent: bool

    @property
    def goes_back(self) -> bool:
        """Only a move that is unfinished can be taken back."""
        return self.target < self.source

    @property
    def command(self) -> str:
        return command("upgrade") if self.has_consent else command("upgrade", confirm_contract=self.target)

    def __str__(self) -> str:
        return f"contract {self.source} {'back to' if self.goes_back else 'to'} {self.target}"


def contract_move(record: Record, settings: ClusterSettings) -> ContractMove | None:
    """A move that has begun needs no consent again."""
    recorded, wanted = _minor(record.contract), settings.config_contract
    has_consent = settings.confirm_contract == wanted
    if not record.moving_to:
        return ContractMove(recorded, wanted, has_consent) if wanted > recorded else None
    if wanted == recorded:
        return ContractMove(_minor(record.moving_to), wanted, has_consent)
    return ContractMove(recorded, wanted, True) if str(wanted) == record.moving_to else None


def is_settled(record: Record, settings: ClusterSettings) -> bool:
    return not record.moving_to and record.contract == str(settings.config_contract)


def contract_problems(record: Record, settings: ClusterSettings) -> Iterator[Problem]:
    """Yield the problems that stop all work but the contract move itself."""
    move, differs = contract_move(record, settings), f"the inventory says {settings.config_contract}"
    if record.moving_to:
        cause = f"the cluster's move from {record.contract} to {record.moving_to} is unfinished"
        if move and not move.goes_back:
            yield Problem(VARIABLE, cause, f"Run {command('upgrade')}, which finishes it.")
        else:
            back = f"To go back, set it to {record.contract}, and add -e talos_confirm_contract={record.contract}."
            remedy = f"Set it to {record.moving_to}, and run {command('upgrade')}. {back}"
            yield Problem(VARIABLE, f"{cause}, and {differs}", remedy)
    elif move:
        remedy = f"Set it to {record.contract}, or move the cluster: run {move.command}, first with --check."
        yield Problem(VARIABLE, f"the cluster has {record.contract} and {differs}", remedy)
    elif not is_settled(record, settings):
        cause = f"the cluster has {record.contract} and {differs}, but a contract is never lowered"
        yield Problem(VARIABLE, cause, f"Set it to {record.contract}.")


def _minor(contract: str) -> Minor:
    return Version.parse(f"{contract}.0").series


def begin_move(session: Session, move: ContractMove) -> None:
    """Call this before any node changes, so that other playbooks know that the nodes may have two layouts."""
    session.records.write_journal("contract_move", {"target": str(max(move.source, move.target))})


def end_move(session: Session, move: ContractMove) -> None:
    def end(record: Record) -> None:
        record.contract = str(move.target)
        record.journal.pop("contract_move", None)

    session.records.update(end)
