"""Who the nodes are, by the Talos API, the inventory and the record. Never by the Node, which its kubelet writes."""

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import ip_interface
from typing import Any
from urllib.parse import urlsplit

from ..._clients.talos_api import Query, TalosApi
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine
from ..machines.observe import observe_all, probe_all
from ..record.format import Record
from ..record.identity import identity_problems
from ..session import Session
from .serving_requests import NodeIdentity

# Without the pod and service networks, where the API server's own address is.
ADDRESSES: Query = ("nodeaddresses", "current-no-k8s")
HOSTNAME: Query = ("hostname", "hostname")


def known_names(node: Node, record: Record | None) -> set[str]:
    entry = record.node(node.name) if record else None
    return set(filter(None, (node.hostname, entry.node_name if entry else None)))


def read_identities(session: Session, nodes: Sequence[Node], record: Record | None) -> list[NodeIdentity]:
    """Of those that answer under the cluster's certificate authority."""
    probes = probe_all(session, list(dict.fromkeys([*session.cluster.controlplanes, *nodes])))
    members = {node: found for node, found in probes.items() if found.access is Access.MEMBER}
    machines = observe_all(session, members, with_config=False)
    addresses, hostnames = (_specs(session.talos, machines, query) for query in (ADDRESSES, HOSTNAME))
    return [
        NodeIdentity(
            host=node.name,
            node_name=machine.node_name,
            dns_names=frozenset({machine.node_name, _full_name(hostnames[node]) or machine.node_name}),
            addresses=frozenset(str(ip_interface(each).ip) for each in addresses[node].get("addresses") or ()),
            reserved=_reserved_against(session, node, record),
            warnings=list(_warnings(node, machine, record)),
        )
        for node, machine in machines.items()
        if machine.node_name
    ]


def _specs(talos: TalosApi, machines: Mapping[Node, Machine], query: Query) -> dict[Node, dict[str, Any]]:
    proxy = next((machine.address for node, machine in machines.items() if node.is_controlplane), None)
    answers = talos.get_each(proxy, [(machine.probe, query) for machine in machines.values()])
    return {node: next((each.spec for each in answers[machine.probe, query]), {}) for node, machine in machines.items()}


def _full_name(hostname: Mapping[str, str]) -> str:
    return ".".join(filter(None, (hostname.get("hostname"), hostname.get("domainname")))).lower()


def _reserved_against(session: Session, node: Node, record: Record | None) -> dict[str, str]:
    reserved = {
        name: other.name
        for other in session.cluster.nodes
        if other is not node
        for name in (other.address, *known_names(other, record))
    }
    if not node.is_controlplane:
        reserved.setdefault(urlsplit(session.settings.endpoint).hostname or "", "the Kubernetes API")
    return reserved


def _warnings(node: Node, machine: Machine, record: Record | None) -> Iterator[str]:
    if record is None:
        return
    yield from (problem.cause for problem in identity_problems(record, node, machine))
    if (entry := record.node(node.name)) and entry.state == "removed":
        yield f"{node.name} was removed from the cluster"
