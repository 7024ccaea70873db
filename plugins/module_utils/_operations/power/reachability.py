"""Telling a machine that is off from one that is on but does not accept this run's Talos calls."""

from collections.abc import Mapping

from ..._base.errors import Problem
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._clients.handshake import TALOS_PORT, listens
from ..._cluster.machines.observe import probe_problem
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from ..._talos.machine_config import API_SERVER_PORT

KUBELET_PORT = 10250
CONNECT_TIMEOUT = 2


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
