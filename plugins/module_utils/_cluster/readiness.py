"""Waiting for nodes, and for Cilium on them."""

from collections.abc import Iterator, Sequence

from .._base.workloads import is_ready, node_blocker
from .._base.yaml_text import dig
from .._clients.kubernetes import DEPLOYMENT, NODE, POD
from .._inventory.cluster import Node
from .._presets.cilium import preset as cilium
from .session import Session


def serving_node_names(session: Session, nodes: Sequence[Node]) -> list[str]:
    """The Kubernetes names of those nodes that the record has in service."""
    record = session.records.read()
    entries = (record.node(node.name) for node in nodes) if record else ()
    return [entry.node_name for entry in entries if entry and entry.node_name and entry.state == "in-service"]


def node_blockers(session: Session, names: Sequence[str], *, need_ready: bool = True) -> Iterator[str]:
    registered = {node["metadata"]["name"]: node for node in session.kubernetes.find(NODE)}
    for name in names:
        if (blocker := node_blocker(name, registered.get(name))) and (need_ready or name not in registered):
            yield blocker


def agent_blockers(session: Session, names: Sequence[str]) -> Iterator[str]:
    only_node = f"spec.nodeName={names[0]}" if len(names) == 1 else ""
    pods = session.kubernetes.find(POD, cilium.NAMESPACE, labels=f"k8s-app={cilium.AGENT}", fields=only_node)
    served = {dig(pod, "spec", "nodeName") for pod in pods if is_ready(pod)}
    yield from (f"no ready agent on {name}" for name in names if name not in served)


def cilium_blockers(session: Session, names: Sequence[str]) -> Iterator[str]:
    """One operator is enough: a second replica may have no node to run on."""
    yield from agent_blockers(session, names)
    if not dig(session.kubernetes.get(DEPLOYMENT, cilium.OPERATOR, cilium.NAMESPACE), "status", "availableReplicas"):
        yield "no operator is available"
