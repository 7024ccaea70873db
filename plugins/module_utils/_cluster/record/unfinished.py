"""What a run has left unfinished in the record, and the command that finishes it."""

from collections.abc import Iterator, Sequence

from ..._base.commands import HOST, command, for_hosts
from ..._base.errors import Problem
from ..._inventory.cluster import Node
from .format import NodeEntry, Record
from .maintenance import maintenance_of
from .service import POWER

# An annotation of the record. It names the target mode, and stays for as long as a kube-proxy switch is unfinished.
SWITCH_CONSENT = "bronze.talos/confirm-kube-proxy"
FINISHED_BY = {
    "remove": command("remove", HOST),
    "join": command("site"),
    "replace_disk": command("replace_disk", HOST),
}


def left_out_problems(record: Record, nodes: Sequence[Node]) -> Iterator[Problem]:
    for node in nodes:
        if (entry := record.node(node.name)) and entry.state == "out-of-service":
            yield left_out_problem(node.name, entry)


def left_out_problem(host: str, entry: NodeEntry) -> Problem:
    return Problem(host, f"it is out of service ({entry.reason})", for_hosts(_remedy(host, entry), (host,)))


def _remedy(host: str, entry: NodeEntry) -> str:
    maintenance, resume = maintenance_of(entry), command("resume", host)
    if POWER in entry.journal and not maintenance:
        return f"Switch it on, and run {command('startup', host)}."
    finish = maintenance.finishing_command(host) if maintenance else FINISHED_BY.get(entry.operation)
    if maintenance and maintenance.is_reinstalling:
        return f"Finish with {finish}."
    return f"Finish with {finish}, or put it back with {resume}." if finish else f"Put it back with {resume}."
