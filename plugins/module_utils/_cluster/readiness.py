"""Waiting for nodes, and for the CNI, kube-proxy and CoreDNS on them."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from .._base.workloads import condition, is_ready, node_blocker
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import DAEMON_SET, DEPLOYMENT, NODE, POD, Kubernetes
from .._contracts.network import Agent
from .._inventory.cluster import Node
from .disruption.drain_rules import full_name, is_finished
from .record.store import Records
from .session import Session

# The scheduler tries a pod again within this time once a node has room.
SCHEDULER_BACKOFF = timedelta(seconds=15)
SYSTEM = "kube-system"
TALOS_PODS = "k8s-app in (kube-proxy,flannel,kube-dns)"
DNS_DEPLOYMENT, DNS_PODS = "coredns", "k8s-app=kube-dns"


def serving_node_names(records: Records, nodes: Sequence[Node]) -> list[str]:
    """Return the Kubernetes names of those nodes that the record has in service."""
    record = records.read()
    if record is None:
        return []
    entries = (record.node(node.name) for node in nodes)
    return [entry.node_name for entry in entries if entry and entry.node_name and entry.state == "in-service"]


def node_blockers(kubernetes: Kubernetes, names: Sequence[str], *, need_ready: bool = True) -> Iterator[str]:
    registered = {node["metadata"]["name"]: node for node in kubernetes.find(NODE)}
    for name in names:
        if (blocker := node_blocker(name, registered.get(name))) and (need_ready or name not in registered):
            yield blocker


def live_agent(kubernetes: Kubernetes, agent: Agent) -> Document | None:
    return kubernetes.get(DAEMON_SET, agent.name, agent.namespace)


def ready_agents(kubernetes: Kubernetes, agent: Agent, names: Sequence[str]) -> list[Document]:
    """Return the ready agent pods on these Nodes, and perhaps on others."""
    only_node = f"spec.nodeName={names[0]}" if len(names) == 1 else ""
    return list(filter(is_ready, kubernetes.find(POD, agent.namespace, labels=agent.pods, fields=only_node)))


def agent_blockers(kubernetes: Kubernetes, agent: Agent, names: Sequence[str]) -> Iterator[str]:
    served = {dig(pod, "spec", "nodeName") for pod in ready_agents(kubernetes, agent, names)}
    yield from (f"no ready agent on {name}" for name in names if name not in served)


def network_blockers(kubernetes: Kubernetes, agent: Agent, names: Sequence[str]) -> Iterator[str]:
    """One operator is enough: a second replica may have no node to run on."""
    yield from agent_blockers(kubernetes, agent, names)
    if not dig(kubernetes.get(DEPLOYMENT, agent.operator, agent.namespace), "status", "availableReplicas"):
        yield "no operator is available"


def stranded_pods(kubernetes: Kubernetes, namespace: str, labels: str) -> Iterator[str]:
    """Yield the pods for which the scheduler has found no node, although it has had the time."""
    for pod in kubernetes.find(POD, namespace, labels=labels, fields="status.phase=Pending"):
        scheduled = condition(pod, "PodScheduled")
        if scheduled.get("reason") == "Unschedulable":
            changes = [scheduled, *(condition(node, "Ready") for node in kubernetes.find(NODE))]
            times = [datetime.fromisoformat(time) for each in changes if (time := each.get("lastTransitionTime"))]
            if kubernetes.now() - max(times) > SCHEDULER_BACKOFF:
                yield f"pod {namespace}/{pod['metadata']['name']} cannot be scheduled ({scheduled.get('message')})"


def system_pods(session: Session, node_names: Collection[str | None]) -> Iterator[Document]:
    """Yield the pods of the CNI, kube-proxy and CoreDNS on these Nodes."""
    selectors = [(SYSTEM, TALOS_PODS)]
    for agent in session.presets.agents:
        selectors += [(agent.namespace, agent.pods), (agent.namespace, agent.operator_pods)]
    for namespace, selector in selectors:
        for pod in session.kubernetes.find(POD, namespace, labels=selector):
            if dig(pod, "spec", "nodeName") in node_names:
                yield pod


def system_pod_blockers(session: Session, node_names: Collection[str]) -> Iterator[str]:
    """Block until the system pods on these Nodes are Ready, and CoreDNS has a Ready pod somewhere."""
    for pod in system_pods(session, node_names):
        if not is_ready(pod) and not is_finished(pod):
            yield f"pod {full_name(pod)} is not Ready"
    # A Deployment's own status follows its pods late, so it may be stale too.
    wants_dns = dig(session.kubernetes.get(DEPLOYMENT, DNS_DEPLOYMENT, SYSTEM), "spec", "replicas")
    dns_pods = session.kubernetes.find(POD, SYSTEM, labels=DNS_PODS)
    if wants_dns and not any(map(is_ready, dns_pods)):
        yield "CoreDNS has no Ready pod"
