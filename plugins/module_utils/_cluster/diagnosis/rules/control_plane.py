"""The control plane's pods and leaders, and the endpoint in front of them."""

from collections.abc import Iterator

from ...._base.commands import command
from ...._base.waiting import duration
from ...._base.yaml_text import Document, dig
from ...._contracts.finding import Finding, Layer, layers
from ...endpoint.restarts import vip_remedy
from ..readings import API_SERVER, COMPONENTS, Election, NodeReading, Readings
from . import remedies
from .evidence import kernel_line, last_words, said_by
from .remedies import DIAGNOSE_AGAIN, TAKE_BACK, WAIT
from .services import PULL_REMEDY

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName")


def control_plane_findings(readings: Readings) -> Iterator[Finding]:
    for reading in readings.controlplanes:
        # Talos starts no API server before the machine has joined etcd, which is a finding of its own.
        if reading.api_blocker and not (readings.has_api and reading.has_etcd_data is False):
            yield _api_server(readings, reading)
    leaderless = {name: each for name, each in readings.elections.items() if each.has_failed}
    for reading in readings.controlplanes:
        # Any instance could lead. So a component without a leader fails everywhere, which is one cause.
        down = [name for name in COMPONENTS[1:] if reading.is_pod_down(name) and name not in leaderless]
        yield from (_pod_down(readings, reading, name) for name in down)
        if reading.resources.get("staticpodstatus") == {} and reading.etcd_status and not reading.api_blocker:
            yield _no_pod_status(reading)
    if not readings.has_api:
        hosts = tuple(each.host for each in readings.controlplanes)
        cause, everything = "the Kubernetes API is down", layers(Layer.ENDPOINT)
        yield Finding("api-down", Layer.CONTROL_PLANE, hosts, cause, breaks_everywhere=everything)
    yield from (_no_leader(readings, component, election) for component, election in leaderless.items())
    if readings.endpoint_blocker:
        yield _endpoint(readings)


def _api_server(readings: Readings, reading: NodeReading) -> Finding:
    hosts, blocker = (reading.host,), reading.api_blocker or ""
    is_pod_ready = reading.static_pod(API_SERVER) is not None and not reading.is_pod_down(API_SERVER)
    # Talos's status of a pod is up to half a minute old, so a refused connection counts for more.
    is_filtered = "does not answer" in blocker and "refused" not in blocker
    # A load balancer may be the only way to them. They cannot all be down while it serves.
    only_endpoint_serves = not readings.endpoint_blocker and all(each.api_blocker for each in readings.controlplanes)
    if is_pod_ready and (is_filtered or only_endpoint_serves):
        return Finding(
            "api-server-unreachable",
            Layer.CONTROL_PLANE,
            hosts,
            "its API server is ready, and cannot be reached from this machine",
            tuple(said_by(reading, blocker)),
            f"Check the firewalls between the two. {DIAGNOSE_AGAIN}",
            is_warning=readings.endpoint_blocker is None,
            breaks=layers(Layer.CONTROL_PLANE, Layer.ENDPOINT),
        )
    cause, evidence, remedy = _pod_trouble(readings, reading, API_SERVER, "its API server")
    if reading.holds_vip and readings.has_api and readings.endpoint_blocker:
        remedy += f" It holds the VIP. {vip_remedy(reading.node)}"
    evidence += said_by(reading, blocker)
    breaks = layers(Layer.CONTROL_PLANE, Layer.KUBELET)
    return Finding("api-server-down", Layer.CONTROL_PLANE, hosts, cause, tuple(evidence), remedy, breaks=breaks)


def _pod_down(readings: Readings, reading: NodeReading, name: str) -> Finding:
    cause, evidence, remedy = _pod_trouble(readings, reading, name, f"its {name}")
    return Finding("control-plane-pod-down", Layer.CONTROL_PLANE, (reading.host,), cause, tuple(evidence), remedy)


def _pod_trouble(readings: Readings, reading: NodeReading, name: str, subject: str) -> tuple[str, list[str], str]:
    """Return the cause, the evidence and the remedy."""
    status = reading.static_pod(name)
    container: Document = next(iter(dig(status, "containerStatuses") or ()), {})
    waiting = dig(container, "state", "waiting") or {}
    evidence = last_words(reading, name)
    if waiting.get("reason") in PULL_FAILURES:
        return f"it cannot pull the image of {subject}", said_by(reading, waiting.get("message")), PULL_REMEDY
    if waiting.get("reason") == "CrashLoopBackOff" or dig(container, "state", "terminated"):
        ending = dig(container, "state", "terminated") or dig(container, "lastState", "terminated") or {}
        restarts = f"{name} was restarted {container.get('restartCount', 0)} times"
        evidence += said_by(reading, f"{restarts}, and last ended with the reason {ending.get('reason', 'Unknown')}")
        return f"{subject} keeps exiting", evidence, remedies.take_back_or_reboot(readings, reading)
    if status is None:
        # Talos renders the pods, and refuses some flags itself.
        evidence += kernel_line(reading, r"controller failed.*k8s\.(?:ControlPlaneStaticPod|Render)")
    return f"{subject} is not ready", evidence, f"{WAIT} {TAKE_BACK}"


def _no_pod_status(reading: NodeReading) -> Finding:
    evidence = said_by(reading, "its API server is ready, and Talos has no status of that pod")
    evidence += kernel_line(reading, "KubeletStaticPodController")
    cause = "Talos cannot read its pods from the kubelet, so it cannot hand over a VIP"
    remedy = f"If its kubelet lacks a serving certificate, set talos_kubelet_serving_certs and run {command('site')}."
    hosts = (reading.host,)
    return Finding("pod-status-missing", Layer.CONTROL_PLANE, hosts, cause, tuple(evidence), remedy, is_warning=True)


def _no_leader(readings: Readings, component: str, election: Election) -> Finding:
    controlplanes = readings.controlplanes
    holder = readings.host_of(election.holder)
    if election.is_unstable:
        evidence = "its last leader stopped renewing the Lease within seconds of winning it"
    elif election.age is None:
        evidence = "nobody has ever held its Lease"
    else:
        evidence = f"its Lease was last renewed {duration(election.age)} ago, by {holder}"
    lines = (evidence, *(line for each in controlplanes for line in _pod_trouble(readings, each, component, "")[1]))
    cause = f"{component} has no leader that stays up"
    return Finding("no-leader", Layer.CONTROL_PLANE, (), cause, lines, TAKE_BACK)


def _endpoint(readings: Readings) -> Finding:
    down = [each for each in readings.controlplanes if each.api_blocker]
    evidence = [readings.endpoint_blocker or "", *(f"{host} holds the VIP" for host in readings.vip_holders)]
    remedy = f"Check the load balancer, the DNS name or the VIP in talos_endpoint. {DIAGNOSE_AGAIN}"
    at_fault = [each for each in down if each.holds_vip or each.host == readings.endpoint_host]
    if not at_fault and not readings.vip_holders:
        # A VIP stays with a holder that has died until its key in etcd expires, and a load balancer may do the same.
        at_fault = [each for each in down if not each.etcd_status and each.has_etcd_data is not False]
    return Finding(
        "endpoint-down",
        Layer.ENDPOINT,
        tuple(each.host for each in at_fault),
        f"the API endpoint {readings.endpoint} is down",
        tuple(evidence),
        remedy,
        # Machines join through the endpoint, and so do kubelets that have no KubePrism.
        breaks_everywhere=frozenset({Layer.KUBELET}),
    )
