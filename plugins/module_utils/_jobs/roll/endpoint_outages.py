"""When a roll takes the API endpoint down, because no other control plane can take over."""

from collections.abc import Mapping, Sequence

from ..._cluster.endpoint.restarts import SoleServer, sole_server
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._inventory.cluster import Node
from .contract.plan import MovePlan
from .kubernetes.control_plane import versions_of
from .kubernetes.stages import STATIC_PODS, behind
from .work import Work


def endpoint_outages(
    session: Session,
    state: ClusterState,
    works: Mapping[Node, Work],
    contract: MovePlan | None,
    nodes: Sequence[Node],
    *,
    moves_kubernetes: bool,
) -> tuple[SoleServer, list[str]] | None:
    """The control plane behind the endpoint, and what it does in each outage."""
    sole = sole_server(session, state.controlplane_members)
    if sole is None or sole.node not in nodes or sole.node not in state.machines:
        return None
    work, occasions = works.get(sole.node), []
    if work and (work.restarts or work.rolls_back):
        occasions.append("reboots")
    elif contract and sole.node in contract.plan.nodes and contract.plan.nodes[sole.node].restarts_api_server:
        occasions.append(f"moves to contract {contract.move.target}")
    target = session.settings.kubernetes_version
    if moves_kubernetes and behind(versions_of(state.machines[sole.node]), STATIC_PODS, target):
        occasions.append(f"starts the API server of Kubernetes {target}")
    return (sole, occasions) if occasions else None
