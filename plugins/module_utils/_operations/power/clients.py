"""Keeping the pods with volumes down. An admission policy does it, which GitOps does not undo as it would a scale."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..._base.errors import Problem
from ..._base.references import Reference
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD, ApiError, Kubernetes
from ..._cluster import objects
from ..._cluster.disruption.drain import ATTACHMENT, CLAIM, stop_pods
from ..._cluster.disruption.drain_rules import claims_of, controller_of, full_name, is_finished
from ..._cluster.record.service import dead_nodes
from ..._cluster.session import Session
from ..._contracts.plan import Confirmation

NAME = "bronze-talos-shutdown"
API_VERSION = "admissionregistration.k8s.io/v1"
MESSAGE = "the cluster is shut down, and pods with volumes wait for bronze.talos.startup"
SOURCES = ("persistentVolumeClaim", "ephemeral")
RETRY_ANNOTATION = "bronze.talos/woken"


def client_pods(session: Session) -> list[Document]:
    servers = set(_server_labels(session))
    return [
        pod
        for pod in session.kubernetes.find(POD)
        if any(source in volume for volume in dig(pod, "spec", "volumes", default=[]) for source in SOURCES)
        and not servers & dig(pod, "metadata", "labels", default={}).keys()
        and not is_finished(pod)
    ]


def ownerless_confirmations(pods: Sequence[Document]) -> list[Confirmation]:
    cause = "it has a volume, and no controller to start it again"
    remedy = "Delete it yourself, or add ownerless_pods to talos_allow."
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
    stop = partial(stop_pods, session, lambda: client_pods(session))
    session.wait("the pods with volumes", stop, timeout=timeout, left=left)
    session.wait("the volumes to detach", lambda: _attachments(session), timeout=timeout, left=left)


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


def _attachments(session: Session) -> Iterator[str]:
    """Yield the attached volumes that no remaining pod uses."""
    kubernetes = session.kubernetes
    dead = dead_nodes(kubernetes)
    servers = (pod for label in _server_labels(session) for pod in kubernetes.find(POD, labels=label))
    kept = {
        dig(kubernetes.get(CLAIM, name, namespace), "spec", "volumeName")
        for pod in servers
        for namespace, name in claims_of(pod)
    }
    for attachment in kubernetes.find(ATTACHMENT):
        volume = dig(attachment, "spec", "source", "persistentVolumeName", default=attachment["metadata"]["name"])
        if attachment["spec"]["nodeName"] not in dead and volume not in kept:
            yield f"volume {volume} is still attached"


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


def _server_labels(session: Session) -> list[str]:
    return [guard.server_label for guard in session.guards if guard.server_label]


def _policy(session: Session) -> list[Document]:
    has_claim = " || ".join(f"has(volume.{source})" for source in SOURCES)
    passes = [
        f"!object.spec.?volumes.orValue([]).exists(volume, {has_claim})",
        *(f"'{label}' in object.metadata.?labels.orValue({{}})" for label in _server_labels(session)),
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
