"""Approving the kubelets' requests for serving certificates.

A node's identity comes from the Talos API, the inventory and the record, and never from the Node, which it writes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_interface
from typing import Any
from urllib.parse import urlsplit

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Refusal
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import ApiError, Kind, Kubernetes
from ..._clients.talos_api import Query, TalosApi
from ..._inventory.cluster import Node, canonical
from ..._talos.machine import Access, Machine
from ..machines.observe import observe_all, probe_all
from ..record.format import Record
from ..record.identity import identity_problems
from ..session import Session
from .serving_requests import NodeIdentity, is_for_serving, is_pending, reasons_against, requesting_node

SIGNING_REQUEST = Kind("certificates.k8s.io/v1", "certificatesigningrequests")
KUBELET_PKI, SERVING_CERTIFICATE = "/var/lib/kubelet/pki", "kubelet-server-current.pem"
SECONDS_TO_ASK = 90
APPROVAL = {
    "type": "Approved",
    "status": "True",
    "reason": "NodeVerified",
    "message": "bronze.talos confirmed the names and addresses with the Talos API",
}
# Without the pod and service networks, where the API server's own address is.
ADDRESSES: Query = ("nodeaddresses", "current-no-k8s")
HOSTNAME: Query = ("hostname", "hostname")


@dataclass
class Review:
    # Both by the request's name: the Node that it is for, and all reasons against it.
    approved: dict[str, str] = field(default_factory=dict)
    left_alone: dict[str, list[str]] = field(default_factory=dict)
    # The requests for a serving certificate among those left alone, each with the Node that has made it.
    refused_nodes: dict[str, str | None] = field(default_factory=dict)


def review_requests(session: Session, nodes: Sequence[Node], restarted: Sequence[Node] = ()) -> Review:
    """Approve the verified requests of `nodes`, and wait until each `restarted` kubelet holds a certificate.

    The requests of the cluster's other hosts are ignored.
    """
    review = Review()
    if restarted and not session.check_mode:
        _await_certificates(session, nodes, restarted, review)
    _review_pending(session, nodes, review)
    for name in review.refused_nodes:
        cause = f"it is left alone: {'; '.join(review.left_alone[name])}"
        session.warn(Problem(f"CertificateSigningRequest {name}", cause))
    if review.approved and not session.check_mode:
        left = "The requests are approved. Check kube-controller-manager, which signs them."
        session.wait("the kubelets' certificates", lambda: _unsigned(session.kubernetes, review), left=left)
    return review


def _review_pending(session: Session, nodes: Sequence[Node], review: Review) -> None:
    pending = list(filter(is_pending, session.kubernetes.find(SIGNING_REQUEST)))
    review.left_alone, review.refused_nodes = {}, {}
    if not pending:
        return
    record = session.records.read()
    others = {name for node in session.cluster.nodes if node not in nodes for name in known_names(node, record)}
    pending = [each for each in pending if requesting_node(each) not in others]
    identities = read_identities(session, nodes, record) if any(map(requesting_node, pending)) else []
    for request in pending:
        name = request["metadata"]["name"]
        if reasons := reasons_against(request, identities):
            review.left_alone[name] = reasons
            # Other signers' requests have approvers of their own.
            if is_for_serving(request):
                review.refused_nodes[name] = requesting_node(request)
        elif session.check_mode or _approve(session.kubernetes, request):
            review.approved[name] = str(requesting_node(request))


def _await_certificates(session: Session, nodes: Sequence[Node], restarted: Sequence[Node], review: Review) -> None:
    """Approve requests as they arrive, until the certificate is on each node.

    A request proves nothing: it may be from before the restart, for a key that the kubelet no longer has.
    """
    record = session.records.read()
    lacking = list(restarted)

    def lacks_certificate(node: Node) -> bool:
        # There is nothing to wait for if the kubelet asks for what cannot be approved.
        if known_names(node, record).intersection(review.refused_nodes.values()):
            return False
        return SERVING_CERTIFICATE not in session.talos.list_folder(node.address, KUBELET_PKI)

    def blockers() -> list[str]:
        _review_pending(session, nodes, review)
        lacking[:] = [node for node, lacks in in_parallel(lacks_certificate, lacking).items() if lacks]
        return [node.name for node in lacking]

    try:
        timeout = min(SECONDS_TO_ASK, session.settings.wait_timeout)
        session.wait("kubelets to get a serving certificate", blockers, timeout=timeout)
    except DeadlineExpired as error:
        remedy = f"Run {command('site')} once they have asked for one."
        session.warn(Problem("talos_kubelet_serving_certs", str(error), remedy))


def _approve(kubernetes: Kubernetes, request: Document) -> bool:
    """The body's resourceVersion ties the approval to the very request that was checked."""
    path = f"{SIGNING_REQUEST.path(request['metadata']['name'])}/approval"
    try:
        kubernetes.request("PUT", path, {**request, "status": {"conditions": [APPROVAL]}})
    except ApiError as error:
        if error.status in (404, 409):
            return False
        raise
    return True


def _unsigned(kubernetes: Kubernetes, review: Review) -> Iterator[str]:
    for request in kubernetes.find(SIGNING_REQUEST):
        name = request["metadata"]["name"]
        if name not in review.approved or dig(request, "status", "certificate"):
            continue
        for condition in dig(request, "status", "conditions", default=[]):
            if condition["type"] == "Failed":
                cause = f"the signer refused it: {condition.get('message')}"
                raise Refusal(Problem(f"CertificateSigningRequest {name}", cause))
        yield f"{name} of {review.approved[name]} is not signed yet"


def known_names(node: Node, record: Record | None) -> set[str]:
    entry = record.node(node.name) if record else None
    return set(filter(None, (node.hostname, entry.node_name if entry else None)))


def read_identities(session: Session, nodes: Sequence[Node], record: Record | None) -> list[NodeIdentity]:
    """Read the identities of the nodes that answer under the cluster's certificate authority."""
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
        reserved.setdefault(canonical(urlsplit(session.settings.endpoint).hostname or ""), "the Kubernetes API")
    return reserved


def _warnings(node: Node, machine: Machine, record: Record | None) -> Iterator[str]:
    if record is None:
        return
    yield from (problem.cause for problem in identity_problems(record, node, machine))
    if (entry := record.node(node.name)) and entry.state == "removed":
        yield f"{node.name} was removed from the cluster"
