"""Approving the kubelets' requests for serving certificates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..._base.errors import DeadlineExpired, Problem, Refusal
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import ApiError, Kind, Kubernetes
from ..._inventory.cluster import Node
from ..session import Session
from .node_identities import known_names, read_identities
from .serving_requests import is_for_serving, is_pending, reasons_against, requesting_node

SIGNING_REQUEST = Kind("certificates.k8s.io/v1", "certificatesigningrequests")
KUBELET_PKI, SERVING_CERTIFICATE = "/var/lib/kubelet/pki", "kubelet-server-current.pem"
SECONDS_TO_ASK = 90
APPROVAL = {
    "type": "Approved",
    "status": "True",
    "reason": "NodeVerified",
    "message": "bronze.talos confirmed the names and addresses with the Talos API",
}


@dataclass
class Review:
    # Both by the request's name: the Node that it is for, and all reasons against it.
    approved: dict[str, str] = field(default_factory=dict)
    left_alone: dict[str, list[str]] = field(default_factory=dict)


def review_requests(session: Session, nodes: Sequence[Node], restarted: Sequence[Node] = ()) -> Review:
    """Requests of the cluster's other hosts are not looked at. The `restarted` kubelets get time to ask."""
    if restarted and not session.check_mode:
        _give_time_to_ask(session, restarted)
    review = Review()
    pending = list(filter(is_pending, session.kubernetes.find(SIGNING_REQUEST)))
    if not pending:
        return review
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
                session.warn(Problem(f"CertificateSigningRequest {name}", f"it is left alone: {'; '.join(reasons)}"))
        elif session.check_mode or _approve(session.kubernetes, request):
            review.approved[name] = str(requesting_node(request))
    if review.approved and not session.check_mode:
        left = "The requests are approved. Check kube-controller-manager, which signs them."
        session.wait("the kubelets' certificates", lambda: _unsigned(session.kubernetes, review), left=left)
    return review


def _give_time_to_ask(session: Session, nodes: Sequence[Node]) -> None:
    record = session.records.read()
    silent = list(nodes)

    def blockers() -> list[str]:
        asked = {requesting_node(each) for each in session.kubernetes.find(SIGNING_REQUEST) if is_for_serving(each)}
        # A kubelet that kept its certificate over the restart does not ask again.
        silent[:] = [
            node
            for node in silent
            if not asked & known_names(node, record)
            and SERVING_CERTIFICATE not in session.talos.list_folder(node.address, KUBELET_PKI)
        ]
        return [node.name for node in silent]

    try:
        timeout = min(SECONDS_TO_ASK, session.settings.wait_timeout)
        session.wait("kubelets to ask for a serving certificate", blockers, timeout=timeout)
    except DeadlineExpired as error:
        session.warn(Problem("talos_kubelet_serving_certs", str(error), "Run site.yml again once they have."))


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
