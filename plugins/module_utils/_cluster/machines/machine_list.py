"""A copy of what the record says of the machines, for switching them on while the cluster cannot be asked.

It is kept with the snapshots, because that folder is the only one that outlasts a job under AWX.
"""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..._base.errors import Problem, Refusal, TalosError
from ..._base.text import as_text, read_file
from ..._clients.files import write_if_changed
from ..etcd.backup import prepare_backup_dir
from ..record.format import Record
from ..session import Session


class ListedMachine(BaseModel):
    macs: list[str] = []
    removed: bool = False


# By the hosts' keys in the record.
MachineList = dict[str, ListedMachine]


def machines_in(record: Record) -> MachineList:
    return {key: ListedMachine(macs=each.macs, removed=each.state == "removed") for key, each in record.nodes.items()}


def save_machine_list(session: Session) -> None:
    """A failure is a warning, since it must stop neither a shutdown nor a backup."""
    try:
        if record := session.records.read():
            prepare_backup_dir(session)
            content = TypeAdapter(MachineList).dump_json(machines_in(record), indent=2)
            write_if_changed(_path(session), content + b"\n")
    except TalosError as error:
        remedy = "If you use Wake-on-LAN, set talos_machine_mac for each host."
        session.warn(Problem("the machines' MAC addresses", f"they could not be saved: {error}", remedy))


def read_machine_list(session: Session) -> MachineList:
    path = _path(session)
    try:
        return TypeAdapter(MachineList).validate_json(as_text(read_file(path)))
    except FileNotFoundError:
        return {}
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
    except Refusal as refusal:
        cause = refusal.problems[0].cause
    except ValidationError:
        cause = "it is damaged"
    session.warn(Problem(str(path), cause, "Only the MAC addresses in talos_machine_mac are known."))
    return {}


def _path(session: Session) -> Path:
    """The name is hidden, so that a script that takes the folder's newest file still gets a snapshot."""
    return session.cluster.backup_dir / f".{session.cluster.name}.machines.json"
