"""What restarting API servers does to the endpoint: the order that keeps it up, and the outages that remain."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ..._base.errors import DeadlineExpired, Problem
from ..._base.parallel import in_parallel
from ..._contracts.plan import Confirmation
from ..._inventory.cluster import Node
from ..session import Session
from .vip import leads_only_to, vip_holders


@dataclass(frozen=True)
class SoleServer:
    """The one control plane that the endpoint leads to. No other can take over from it."""

    node: Node
    reason: str

    def announcement(self, occasions: Sequence[str]) -> str:
        """`occasions` complete "when cp1 ...", one for each outage."""
        times = "" if len(occasions) == 1 else f" {len(occasions)} times,"
        listed = ", and when it ".join(dict.fromkeys(occasions))
        return f"The API endpoint will be down{times} when {self.node.name} {listed}, since {self.reason}."

    def confirmations(self, occasions: Sequence[str]) -> list[Confirmation]:
        """One outage cannot be avoided, and is only announced."""
        if len(occasions) < 2:
            return []
        remedy = "Add -e talos_allow=downtime to accept more than one outage."
        return [Confirmation.allowing("downtime", Problem("talos_endpoint", self.announcement(occasions), remedy))]


def sole_server(session: Session, members: Sequence[Node]) -> SoleServer | None:
    """`members` are the control planes that are part of the cluster."""
    if len(members) == 1:
        return SoleServer(members[0], "it is the only control plane")
    for node in members:
        if leads_only_to(session.settings.endpoint, node.reached_as):
            return SoleServer(node, "talos_endpoint is its own address")
    return None


def in_restart_order(session: Session, nodes: Sequence[Node]) -> list[Node]:
    """Control planes whose API server is down go first, since the others wait for them.

    The one behind the endpoint goes last. A bad change then stops before it, and the VIP moves only once.
    """
    if len(nodes) < 2:
        return list(nodes)
    sole = sole_server(session, session.cluster.controlplanes)
    behind_endpoint = [sole.node] if sole else vip_holders(session.talos, nodes)
    blockers = in_parallel(session.api_server_blocker, nodes)
    return sorted(nodes, key=lambda node: (blockers[node] is None, node in behind_endpoint))


@contextmanager
def reporting_dead_endpoint(session: Session) -> Iterator[None]:
    """Our own client falls back to each API server, so a wait that fails would not show it."""
    try:
        yield
    except DeadlineExpired as error:
        if problem := endpoint_problem(session):
            raise DeadlineExpired(f"{error} Also, {problem}") from None
        raise


def endpoint_problem(session: Session) -> Problem | None:
    reason = session.kubernetes.unready_reason(session.settings.endpoint)
    if reason is None:
        return None
    remedy = ""
    for holder in vip_holders(session.talos, session.cluster.controlplanes):
        if len(session.cluster.controlplanes) > 1 and session.api_server_blocker(holder):
            remedy = f"{holder.name} holds the VIP, and its API server is down. {vip_remedy(holder)}"
    return Problem("the API endpoint is down", reason, remedy)


def vip_remedy(holder: Node) -> str:
    return f"To move the VIP, run talosctl --nodes {holder.address} service kubelet restart."
