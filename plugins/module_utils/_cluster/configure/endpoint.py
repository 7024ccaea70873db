"""Whether a running cluster may get another endpoint."""

from collections.abc import Iterator, Mapping

from ..._base.errors import Problem
from ..._clients.kubernetes import untrusted_reason
from ..._config.safety import token_problems
from ..._inventory.cluster import Node
from ..._talos.machine_config import MachineConfig
from ..session import Session
from ..state import ClusterState, Phase, controlplane_configs


def endpoint_problems(session: Session, state: ClusterState, wanted: Mapping[Node, MachineConfig]) -> Iterator[Problem]:
    peers = controlplane_configs(state.machines)
    if state.phase is Phase.NEW or not peers:
        return
    running = {node: state.machines[node].config or peers[0] for node in wanted}
    for node in (node for node in wanted if node.is_controlplane and not session.cluster.allows("endpoint")):
        yield from (problem.on(node.name) for problem in token_problems(running[node], wanted[node]))
    # While no API server answers, none can answer there either, and a change must still be possible to take back.
    moved = {config.endpoint for node, config in wanted.items() if config.endpoint != running[node].endpoint}
    for endpoint in moved if state.phase is Phase.RUNNING and not session.cluster.allows("untested") else ():
        if reason := untrusted_reason(session.transport, endpoint, session.kubernetes_identity):
            remedy = (
                "Set up the VIP, load balancer or name first. If only the nodes reach it, add untested to talos_allow."
            )
            yield Problem("talos_endpoint", f"{endpoint} does not answer as this cluster ({reason})", remedy)
