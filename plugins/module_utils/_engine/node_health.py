"""The health checks that a node must pass after a change."""

from collections.abc import Iterator

from .._base.workloads import node_blocker
from .._base.yaml_text import dig
from .._clients.kubernetes import NODE, SECRET, Kubernetes
from .._cluster.disruption import guards
from .._cluster.machines.boot_state import unready_blocker
from .._cluster.readiness import ready_agents
from .._cluster.record.maintenance import Maintenance
from .._cluster.session import Session
from .._cluster.stale_status import stale_pod_blocker
from .._contracts.guard import Disruption
from .._inventory.cluster import Node


def agent_container(session: Session, name: str) -> str:
    """Return the container ID of the node's CNI agent, or "" if no agent is ready."""
    pods = (pod for agent in session.presets.agents for pod in ready_agents(session.kubernetes, agent, [name]))
    containers = (each for pod in pods for each in dig(pod, "status", "containerStatuses", default=[]))
    return str(next((each.get("containerID", "") for each in containers), ""))


def ready_blocker(session: Session, name: str, maintenance: Maintenance) -> str | None:
    """A quick reboot can pass before Kubernetes misses the node, so Ready alone may still be the old boot's."""
    registered = session.kubernetes.get(NODE, name)
    if blocker := node_blocker(name, registered):
        return blocker
    if maintenance.new_boot and dig(registered, "status", "nodeInfo", "bootID") != maintenance.new_boot:
        return "its kubelet has not reported since the reboot"
    return None


def health_blockers(session: Session, node: Node, name: str, maintenance: Maintenance) -> Iterator[str]:
    blocker = ready_blocker(session, name, maintenance)
    if maintenance.new_boot and not blocker:
        blocker = stale_pod_blocker(session, node, name)
    needs_agent = session.network.agent or maintenance.old_agent
    if blocker:
        yield blocker
    elif needs_agent and agent_container(session, name) in ("", maintenance.old_agent):
        yield f"its {session.network.name if session.network.agent else 'network'} agent is not ready"
    elif from_guards := guards.health_blockers(session, Disruption({node: name}, maintenance.purpose)):
        yield from from_guards
    elif maintenance.new_boot and (blocker := unready_blocker(session.talos, node.address)):
        yield blocker


def count_secrets(session: Session, node: Node) -> int:
    """List all Secrets through this control plane's own API server, which fails if it cannot decrypt one."""
    url = session.api_servers.url(node)
    server = Kubernetes(session.transport, url, list, session.kubernetes_identity, session.before_write)
    return sum(map(len, server.pages(SECRET)))
