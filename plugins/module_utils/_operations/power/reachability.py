"""Telling a machine that is off from one that is on but does not accept this run's Talos calls."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..._base import clock
from ..._base.errors import Problem, TalosError
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._clients.handshake import listens
from ..._clients.transport import TALOS_PORT
from ..._cluster.machines.observe import probe_problem
from ..._cluster.record.format import Record
from ..._cluster.record.journal import SHUTDOWN, read_local_journal, write_local_journal
from ..._cluster.record.service import POWER, is_dead
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from ..._talos.machine_config import API_SERVER_PORT

KUBELET_PORT = 10250
CONNECT_TIMEOUT = 2
# A cluster that is off cannot confirm that it was shut down, so the local journal says so. After this many seconds,
# someone may well have started it from another folder.
LOCAL_ENTRY_LIFETIME = 3600


def still_running(session: Session, probes: Mapping[Node, Probe]) -> dict[Node, Problem]:
    """Return a problem for each machine that is on, but does not answer as a member."""
    unreachable = [node for node, found in probes.items() if not found.is_on]
    open_ports = in_parallel(lambda node: _open_port(session, node), unreachable, SOCKET_WORKERS)
    problems = {}
    for node, found in probes.items():
        if port := open_ports.get(node):
            cause = f"it accepts connections on port {port}, but its Talos API does not answer"
            remedy = f"If it is booting, run again. Otherwise check that this machine may reach its port {TALOS_PORT}."
            problems[node] = Problem("the machine", cause, remedy, (node.name,))
        elif found.access is Access.MAINTENANCE:
            cause = "it is in maintenance mode, where Talos accepts no shutdown"
            problems[node] = Problem("the machine", cause, "Switch it off by hand.", (node.name,))
        elif found.is_on and found.access is not Access.MEMBER:
            problems[node] = probe_problem(session, node, found)
    return problems


def _open_port(session: Session, node: Node) -> int | None:
    """A refused connection shows nothing, since a firewall may send that for a machine that is off."""
    ports = (TALOS_PORT, KUBELET_PORT, API_SERVER_PORT)
    return next((port for port in ports if listens(session.transport, node.address, port, CONNECT_TIMEOUT)), None)


def unreachable_problems(
    session: Session, record: Record, absent: Sequence[Node], out_of_reach: Mapping[Node, Problem]
) -> Iterator[Problem]:
    """Refuse a host that does not answer as a member although its Node is alive, and warn of the others."""
    for node in absent:
        entry = record.node(node.name)
        if entry is None or entry.state == "removed" or POWER in entry.journal:
            continue
        if not is_dead(session.kubernetes, entry.node_name):
            cause = "it does not answer as a member, but its Node is Ready"
            unanswered = Problem("ansible_host", cause, "Correct the address, or run again in a minute.", (node.name,))
            yield out_of_reach.get(node, unanswered)
        elif node not in out_of_reach:
            session.warn(Problem("the machine", "it does not answer, and is left as it is", hosts=(node.name,)))


def forget_shutdown(session: Session) -> None:
    """The cluster answers, so an earlier shutdown no longer explains why it might not."""
    with suppress(OSError, TalosError):
        write_local_journal(session.cluster.folder, SHUTDOWN, None)


def remember_shutdown(session: Session) -> None:
    # A folder that cannot be written must not keep the control planes on.
    with suppress(OSError, TalosError):
        write_local_journal(session.cluster.folder, SHUTDOWN, {"time": clock.now().timestamp()})


def was_just_shut_down(session: Session) -> bool:
    entry = read_local_journal(session.cluster.folder).get(SHUTDOWN)
    return entry is not None and clock.now().timestamp() - entry["time"] < LOCAL_ENTRY_LIFETIME
