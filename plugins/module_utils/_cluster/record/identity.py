"""Whether the machine at an address is the one that the record knows. After a DHCP change it may not be."""

from collections.abc import Iterator, Mapping, Sequence

from ..._base.commands import HOST, command
from ..._base.errors import Problem, refuse_if_any
from ..._base.parallel import in_parallel
from ..._clients.talos_api import TalosApi
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..machines.hardware import read_macs
from ..session import Session
from .format import Record, node_key


def identity_problems(
    record: Record, node: Node, machine: Machine, macs: Sequence[str] | None = None
) -> Iterator[Problem]:
    """Cheap boards share a UUID, so the MAC addresses count too wherever they were read."""
    entry = record.node(node.name)
    is_known = entry is not None and entry.state != "removed" and bool(entry.uuid or entry.macs)
    has_its_macs = entry is not None and (macs is None or not entry.macs or bool(set(macs) & set(entry.macs)))
    if entry and is_known and entry.uuid == machine.uuid and has_its_macs:
        return
    # Without MAC addresses, a new host's machine cannot be told from another board with the same UUID.
    if not is_known and not macs:
        return
    owners = [
        key
        for key, other in record.nodes.items()
        if key != node_key(node.name)
        and other.state != "removed"
        and other.uuid == machine.uuid
        and (set(macs or ()) & set(other.macs) or (is_known and macs is None))
    ]
    remedy = f"Correct the address. If the hardware was replaced, run {command('reinstall', HOST)}."
    if owners:
        yield Problem("ansible_host", f"the machine at {machine.address} is {owners[0]}, not {node.name}", remedy)
    elif entry and is_known and not machine.is_new:
        seen = f"UUID {machine.uuid}" if entry.uuid != machine.uuid else f"MAC {', '.join(macs or ())}"
        yield Problem("ansible_host", f"the machine at {machine.address} ({seen}) is not the one recorded", remedy)


def confirm_identity(talos: TalosApi, record: Record, node: Node, machine: Machine) -> None:
    """Call this before a write to the machine."""
    if record.nodes:
        problems = identity_problems(record, node, machine, read_macs(talos, machine.probe))
        refuse_if_any(problem.on(node.name) for problem in problems)


def record_identities(session: Session, machines: Mapping[Node, Machine]) -> bool:
    macs = in_parallel(lambda node: read_macs(session.talos, machines[node].probe), machines)

    def remember(record: Record) -> None:
        for node, machine in machines.items():
            entry = record.entry(node.name)
            entry.uuid, entry.macs, entry.node_name = machine.uuid, macs[node], machine.node_name or ""
            kept = entry.extensions if entry.state != "removed" else []
            entry.extensions = sorted({*kept, *node.settings.extensions})
            if entry.state == "removed":
                entry.state, entry.reason, entry.journal, entry.slots = "in-service", "", {}, None

    return session.records.update(remember)
