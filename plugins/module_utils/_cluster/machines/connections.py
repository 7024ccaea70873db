"""Ends the connections that clients have open to the Talos API.

apid checks a client's certificate only in the TLS handshake. An open connection therefore keeps its access after the
node has stopped accepting the certificate's CA, until apid's process ends.
"""

from collections.abc import Sequence
from functools import partial

from ..._base.errors import Unreadable
from ..._clients.talos_api import parse_table
from ..._inventory.cluster import Node
from ..session import Session

APID = "apid"


def end_open_connections(session: Session, nodes: Sequence[Node], left: str) -> None:
    """Restart apid on the nodes, and return once each of them answers from a new process. Pods are not affected.

    One node goes first, so that an apid which does not come back costs only that node's API. `left` is the advice
    with which a wait ends if it times out.
    """
    for batch in (nodes[:1], nodes[1:]):
        old_pids = {node: _restart_apid(session, node, left) for node in batch}
        for node, old_pid in old_pids.items():
            blocker = partial(_restart_blocker, session, node, old_pid)
            session.wait(f"apid on {node.name} to restart", blocker, left=left)


def _restart_apid(session: Session, node: Node, left: str) -> str:
    """Return the ID of the process that was told to end."""

    def restart() -> str:
        pid = _apid_pid(session, node)
        # Talos refuses `service apid restart`. This call sends SIGTERM to the container, which Talos then starts again.
        session.talos.call(node.address, "restart", APID)
        return pid

    return session.read_with_retries(f"{node.name} to accept a restart of apid", restart, left=left)


def _restart_blocker(session: Session, node: Node, old_pid: str) -> str | None:
    return "the old process still runs" if _apid_pid(session, node) == old_pid else None


def _apid_pid(session: Session, node: Node) -> str:
    for container in parse_table(session.talos.call(node.address, "containers", timeout=20).stdout):
        if container["ID"] == APID and container["STATUS"] == "RUNNING":
            return container["PID"]
    raise Unreadable(f"{node.name} lists no running apid container")
