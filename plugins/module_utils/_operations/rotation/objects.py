"""Renewing the Kubernetes objects that were made with the old secrets: Secrets, pods and certificates."""

from collections.abc import Iterator
from functools import partial

from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, POD, SECRET, ApiError, Kubernetes
from ..._cluster.disruption.drain_rules import claims_of, full_name, is_finished, is_terminating
from ..._cluster.kubelet_certificates.approval import review_requests
from ..._cluster.readiness import agent_blockers
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .progress import RUN_AGAIN, Rotation

SYSTEM = "kube-system"
TOKEN_SECRETS = "type=kubernetes.io/service-account-token"
# The API servers add each CA that they trust to this, for the aggregated APIs, and take none out before it expires.
AUTHORITIES = "extension-apiserver-authentication"
PUBLISHED = {
    "kubernetes_ca": ("client-ca-file", "k8s"),
    "aggregator_ca": ("requestheader-client-ca-file", "k8saggregator"),
}


def token_secrets(kubernetes: Kubernetes) -> list[Document]:
    return [
        each for page in kubernetes.pages(SECRET, fields=TOKEN_SECRETS) for each in page if dig(each, "data", "token")
    ]


def rewrite_secrets(rotation: Rotation) -> None:
    session, secrets = rotation.session, rotation.bundles.secrets
    if "secretbox" in secrets:
        session.wait("every Secret to be encrypted anew", partial(_encrypt_anew, session.kubernetes), left=RUN_AGAIN)
    if "service_account" in secrets:
        session.wait("the tokens in Secrets to be renewed", partial(_renew_tokens, session.kubernetes), left=RUN_AGAIN)


def _encrypt_anew(kubernetes: Kubernetes) -> None:
    """The API server stores a Secret that is put back unchanged, unless the first key has encrypted it already."""

    def put_back(page: list[Document], index: int) -> None:
        place = page[index]["metadata"]
        kubernetes.update(SECRET, place["name"], place["namespace"], lambda live: live)

    for page in kubernetes.pages(SECRET):
        in_parallel(partial(put_back, page), range(len(page)))


def _renew_tokens(kubernetes: Kubernetes) -> None:
    """The controller manager fills in a token that is missing."""
    for place in (each["metadata"] for each in token_secrets(kubernetes)):
        kubernetes.merge(SECRET, place["name"], place["namespace"], {"data": {"token": None}})


def restart_pods(rotation: Rotation) -> None:
    """Restart the pods that need no drain. They include storage agents, without which no drain could end."""
    session, kubernetes = rotation.session, rotation.session.kubernetes
    authority = rotation.bundles.new.kubernetes_ca.pem.decode().strip()

    def unpublished() -> Iterator[str]:
        for each in kubernetes.find(CONFIG_MAP, fields="metadata.name=kube-root-ca.crt"):
            if authority not in dig(each, "data", "ca.crt", default=""):
                yield f"namespace {each['metadata']['namespace']} has the old one"

    session.wait("the CA that pods are given", unpublished, left=RUN_AGAIN)
    pods = session.read_with_retries("the pods", partial(kubernetes.find, POD), left=RUN_AGAIN)
    pods = [
        pod for pod in pods if restarts_harmlessly(pod) and not any(guard.place_of(pod) for guard in session.guards)
    ]
    for node in rotation.nodes:
        name = node_name(session.records, node)
        own = [pod for pod in pods if dig(pod, "spec", "nodeName") == name]
        session.wait(f"the pods of {node.name} to restart", partial(_evict, session, name, own), left=RUN_AGAIN)


def restarts_harmlessly(pod: Document) -> bool:
    """Return whether it is an agent or a stateless replica with a token. Other pods wait for their node's drain."""
    volumes = dig(pod, "spec", "volumes", default=[])
    sources = (source for volume in volumes for source in dig(volume, "projected", "sources", default=[]))
    owners = {each["kind"] for each in dig(pod, "metadata", "ownerReferences", default=[])}
    is_stateless = "ReplicaSet" in owners and not any("hostPath" in each for each in volumes)
    has_token = any("serviceAccountToken" in source for source in sources)
    return has_token and ("DaemonSet" in owners or is_stateless) and not claims_of(pod) and not is_finished(pod)


def _evict(session: Session, name: str, pods: list[Document]) -> Iterator[str]:
    kubernetes, wanted = session.kubernetes, {pod["metadata"]["uid"] for pod in pods}
    left = [pod for pod in kubernetes.find(POD, fields=f"spec.nodeName={name}") if pod["metadata"]["uid"] in wanted]
    stopping = [pod for pod in left if is_terminating(pod) or _is_evicted(kubernetes, pod)]
    yield from (f"pod {full_name(pod)} is stopping" for pod in stopping)
    if session.network.agent and not stopping:
        yield from agent_blockers(kubernetes, session.network.agent, [name])


def _is_evicted(kubernetes: Kubernetes, pod: Document) -> bool:
    """Try to evict the pod. If a PodDisruptionBudget forbids that, the pod waits for its node's drain."""
    place = {key: pod["metadata"][key] for key in ("name", "namespace")}
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": place, "deleteOptions": options}
    try:
        kubernetes.request("POST", f"{POD.path(**place)}/eviction", body)
    except ApiError as error:
        if error.status in (404, 409, 429) or "PodDisruptionBudget" in str(error):
            return False
        raise
    return True


def approve_serving_certificates(rotation: Rotation, restarted: Node | None = None) -> None:
    """Wait until the restarted kubelet holds its certificate. Without `restarted`, approve whatever is pending.

    Talos deletes a kubelet's certificates when its config drops the CA that issued them. `kubectl logs`, `kubectl exec`
    and metrics then fail for that node until its new request is approved.
    """
    session = rotation.session
    if not session.settings.kubelet_serving_certs:
        return
    if restarted:
        review = partial(review_requests, session, [restarted], [restarted])
    else:
        review = partial(review_requests, session, rotation.nodes)
    # An API server may be restarting, so a failed request is tried again.
    session.read_with_retries("the kubelets' certificate requests", review, left=RUN_AGAIN)


def forget_old_secrets(rotation: Rotation) -> None:
    session, old = rotation.session, rotation.bundles.old

    def without_old(live: Document | None) -> Document | None:
        kept = {key: text.replace(pem, "") for key, text, pem in published_old_authorities(rotation, live)}
        return {**live, "data": live["data"] | kept} if live and kept else None

    def forget() -> None:
        if "tokens" in rotation.bundles.secrets:
            session.kubernetes.delete(SECRET, old.bootstrap_secret_name, SYSTEM)
        session.kubernetes.update(CONFIG_MAP, AUTHORITIES, SYSTEM, without_old)

    session.wait("Kubernetes to forget the old secrets", forget, left=RUN_AGAIN)


def published_old_authorities(rotation: Rotation, config_map: Document | None) -> Iterator[tuple[str, str, str]]:
    """Yield each key of the ConfigMap that still has an old CA, with its whole text and that certificate."""
    for key, name in (PUBLISHED[secret] for secret in rotation.bundles.secrets if secret in PUBLISHED):
        text, pem = dig(config_map, "data", key, default=""), rotation.bundles.old.certificate(name).decode()
        if pem in text:
            yield key, text, pem
