"""Keeping the pods with volumes down. An admission policy does it, which GitOps does not undo as it would a scale."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..._base.errors import Problem
from ..._base.references import Reference
from ..._base.yaml_text import Document
from ..._clients.kubernetes import NODE, POD, ApiError, Kubernetes
from ..._cluster import objects
from ..._cluster.disruption.drain import stop_pods
from ..._cluster.disruption.drain_rules import (
    NETWORK_SOURCES,
    claims_of,
    controller_of,
    full_name,
    is_finished,
    mounts_without_claim,
)
from ..._cluster.disruption.stop_order import Stage, StopOrder, detach_blockers, has_server_label, server_labels
from ..._cluster.record.service import dead_nodes
from ..._cluster.session import Session
from ..._contracts.plan import Confirmation

NAME = "bronze-talos-shutdown"
API_VERSION = "admissionregistration.k8s.io/v1"
MESSAGE = "the cluster is shut down, and pods with volumes wait for bronze.talos.startup"
SOURCES = ("persistentVolumeClaim", "ephemeral")
RETRY_ANNOTATION = "bronze.talos/woken"
STAGES = {
    Stage.CLIENTS: "the pods with volumes",
    Stage.SERVERS: "the storage servers",
    Stage.LOCAL: "the pods with local volumes",
}


def client_pods(session: Session) -> list[Document]:
    pods = (pod for pod in session.kubernetes.find(POD) if not is_finished(pod) and not has_server_label(session, pod))
    # A network mount alone is no reason to delete a pod that nothing would start again.
    return [pod for pod in pods if claims_of(pod) or (mounts_without_claim(pod) and controller_of(pod))]


def unmatched_servers(session: Session) -> Iterator[Problem]:
    """A mistyped entry would leave its server to be stopped together with the clients."""
    for server in session.settings.storage_servers:
        if not any(map(server.selects, session.kubernetes.find(POD, server.namespace))):
            cause = f"its entry for the namespace {server.namespace} matches no pod"
            yield Problem("talos_storage_servers", cause, "Check that entry's namespace and labels.")


def ownerless_confirmations(pods: Sequence[Document]) -> list[Confirmation]:
    cause = "it has a volume, and no controller to start it again"
    remedy = "Delete it yourself, or add -e talos_allow=ownerless_pods."
    problems = (Problem(f"pod {full_name(pod)}", cause, remedy) for pod in pods if not controller_of(pod))
    return [Confirmation.allowing("ownerless_pods", problem) for problem in problems]


def owners_of(pods: Sequence[Document]) -> set[Reference]:
    owned = ((controller_of(pod), pod["metadata"]["namespace"]) for pod in pods)
    return {
        Reference(owner["apiVersion"], owner["kind"], namespace, owner["name"]) for owner, namespace in owned if owner
    }


def stop_clients(session: Session, left: str) -> None:
    kubernetes, timeout = session.kubernetes, session.settings.drain_timeout
    for each in _policy(session):
        kubernetes.apply(each)
    session.wait(
        "the API server to hold pods back", lambda: "" if _refusal(kubernetes) else "it admits them", left=left
    )
    order = StopOrder(session)

    def due(stage: Stage) -> list[Document]:
        return [pod for pod in client_pods(session) if order.stage_of(pod) <= stage]

    for stage, what in STAGES.items():
        session.wait(what, partial(stop_pods, session, partial(due, stage)), timeout=timeout, left=left)
        session.wait("the volumes to detach", partial(_attached, kubernetes), timeout=timeout, left=left)


def start_clients(session: Session, owners: Sequence[Reference], left: str) -> None:
    kubernetes = session.kubernetes
    objects.delete(kubernetes, map(Reference.of, reversed(_policy(session))))
    session.wait(
        "the API server to admit pods", lambda: "it refuses them" if MESSAGE in _refusal(kubernetes) else "", left=left
    )
    # A controller that was refused waits up to a quarter of an hour before it tries again, unless its object changes.
    for owner in owners:
        try:
            for value in ("true", None):
                kubernetes.merge(
                    *kubernetes.locate(owner.stub), {"metadata": {"annotations": {RETRY_ANNOTATION: value}}}
                )
        except ApiError as error:
            if error.status != 404:
                session.warn(Problem(str(owner), f"it may be slow to start its pods: {error}"))


def _attached(kubernetes: Kubernetes) -> list[str]:
    """A volume on a dead node would never detach."""
    nodes = {each["metadata"]["name"] for each in kubernetes.find(NODE)} - set(dead_nodes(kubernetes))
    return list(detach_blockers(kubernetes, nodes, kubernetes.find(POD)))


def _refusal(kubernetes: Kubernetes) -> str:
    """Return the API's refusal of a dry run for a pod with a volume. Another policy may hide ours."""
    spec = {
        "containers": [{"name": "probe", "image": "probe"}],
        "volumes": [{"name": "data", SOURCES[0]: {"claimName": "none"}}],
    }
    pod = {"metadata": {"generateName": "probe-"}, "spec": spec}
    try:
        kubernetes.request("POST", POD.path(namespace="kube-system"), pod, {"dryRun": "All"})
    except ApiError as error:
        return str(error)
    return ""


def _policy(session: Session) -> list[Document]:
    has_volume = " || ".join(f"has(volume.{source})" for source in (*SOURCES, *NETWORK_SOURCES))
    passes = [
        f"!object.spec.?volumes.orValue([]).exists(volume, {has_volume})",
        *(f"'{label}' in object.metadata.?labels.orValue({{}})" for label in server_labels(session)),
    ]
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": " || ".join(passes), "message": MESSAGE, "reason": "Forbidden"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": NAME, "validationActions": ["Deny"]},
    }
    return [{**Reference(API_VERSION, kind, "", NAME).stub, "spec": spec} for kind, spec in specs.items()]
