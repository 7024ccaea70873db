"""What a public report may show of Kubernetes: statuses, and only those of the system's own pods."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD, SECRET, ApiError, Kind
from ..._contracts.reported import CONDITIONS, Reported
from .fields import pick, values_at
from .report import ClusterReport

EVENT = Kind("v1", "events")
NAME = "metadata.name metadata.namespace metadata.deletionTimestamp "
NODE_FIELDS = f"""
    metadata.creationTimestamp spec.unschedulable spec.podCIDRs spec.taints.key spec.taints.effect {CONDITIONS}
    status.addresses.type status.addresses.address status.allocatable.cpu status.allocatable.memory
    status.allocatable.pods status.nodeInfo.architecture status.nodeInfo.containerRuntimeVersion
    status.nodeInfo.kernelVersion status.nodeInfo.kubeletVersion status.nodeInfo.osImage
"""
# A container writes its termination message itself, so that is not among these.
CONTAINER_STATUS = """
    name image ready restartCount state.running.startedAt state.waiting.reason state.waiting.message
    state.terminated.reason state.terminated.exitCode lastState.terminated.reason lastState.terminated.exitCode
    lastState.terminated.finishedAt
"""
POD_STATUS = "phase reason conditions.type conditions.status conditions.reason " + " ".join(
    f"{statuses}.{field}"
    for statuses in ("containerStatuses", "initContainerStatuses")
    for field in CONTAINER_STATUS.split()
)
EVENT_FIELDS = (
    "type reason message count lastTimestamp involvedObject.kind involvedObject.namespace involvedObject.name"
)
RECORD_FIELDS = "format contract cni kube_proxy handover cni_version cni_first_version cni_families"
MOST_EVENTS = 300
# Each holds a whole chart, compressed.
NO_HELM_RELEASES = "type!=helm.sh/release.v1"


def add_kubernetes(report: ClusterReport, reported: Sequence[Reported]) -> None:
    if not report.readings.has_api:
        report.gaps["Kubernetes objects"] = report.gaps["masking by the values of Secrets"] = (
            "the Kubernetes API does not answer"
        )
        return
    session = report.session
    namespaces = {"kube-system", session.gitops.pods[0], *(each.namespace for each in reported if each.namespace)}
    report.secrets.exempt(namespaces)
    if record := report.readings.record:
        report.files["record.yaml"] = {**pick(vars(record), RECORD_FIELDS), "journal": list(record.journal)}
    pods = []
    with report.attempt("pods"):
        pods = _read_pods(report, namespaces)
    with report.attempt("the messages of objects and events, since they may quote a Secret"):
        for page in session.kubernetes.pages(SECRET, fields=NO_HELM_RELEASES):
            report.secrets.add_possible([{**each, "kind": "Secret"} for each in page])
        report.knows_kubernetes = "pods" not in report.gaps
    fields = " ".join([NAME, "spec.nodeName", *(f"status.{field}" for field in POD_STATUS.split())])
    report.files["kubernetes/pods.yaml"] = _picked(report, pods, fields)
    for each in (Reported(NODE, NODE_FIELDS), *reported):
        with report.attempt(_file_name(each.kind)):
            _add_objects(report, each)
    with report.attempt("events"):
        _add_events(report, namespaces)


def _read_pods(report: ClusterReport, namespaces: set[str]) -> list[Document]:
    """Return the system's pods. All are read, because the kubelet's log may quote any of them."""
    shown = []
    for pod in (pod for page in report.session.kubernetes.pages(POD) for pod in page):
        report.secrets.add_object({**pod, "kind": "Pod"})
        if pod["metadata"]["namespace"] in namespaces:
            shown.append(pod)
            report.secrets.exempt(values_at(pod, "metadata.name spec.containers.name spec.initContainers.name"))
    return shown


def _picked(report: ClusterReport, objects: Sequence[Document], fields: str) -> list[Document]:
    if not report.knows_kubernetes:
        fields = " ".join(field for field in fields.split() if not field.endswith("message"))
    return [pick(each, fields) for each in objects]


def _add_objects(report: ClusterReport, reported: Reported) -> None:
    try:
        objects = [each for page in report.session.kubernetes.pages(reported.kind) for each in page]
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return
        raise
    for each in objects:
        report.secrets.add_possible(list(values_at(each, f"metadata.annotations {reported.secret_fields}")))
        report.secrets.exempt(values_at(each, "metadata.name metadata.namespace"))
    report.files[_file_name(reported.kind)] = _picked(report, objects, NAME + reported.fields)


def _file_name(kind: Kind) -> str:
    group = kind.api_version.rpartition("/")[0]
    return f"kubernetes/{'.'.join(filter(None, [kind.plural, group]))}.yaml"


def _add_events(report: ClusterReport, namespaces: set[str]) -> None:
    kubernetes = report.session.kubernetes
    # The events of Nodes are in the namespace default, among those of the user's workloads.
    events = [each for each in kubernetes.find(EVENT, "default") if dig(each, "involvedObject", "kind") == "Node"]
    events += (each for namespace in sorted(namespaces) for each in kubernetes.find(EVENT, namespace))
    newest = sorted(events, key=_time_of)[-MOST_EVENTS:]
    report.files["kubernetes/events.yaml"] = _picked(report, newest, f"{EVENT_FIELDS} eventTime")


def _time_of(event: Document) -> Any:
    return event.get("lastTimestamp") or event.get("eventTime") or ""
