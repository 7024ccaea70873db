"""What Kubernetes knows of each kubelet and its Node."""

from collections.abc import Iterator

from ...._base.workloads import condition
from ...._contracts.finding import Finding, Layer, layers
from ..readings import NodeReading, Readings
from . import remedies
from .evidence import last_words, said_by
from .remedies import WAIT

PRESSURES = {"DiskPressure": "disk space", "MemoryPressure": "memory", "PIDPressure": "process IDs"}


def node_findings(readings: Readings) -> Iterator[Finding]:
    if readings.registered is None:
        return
    for reading in (each for each in readings.nodes.values() if not each.is_removed):
        if reading.registered:
            yield from _conditions(readings, reading)
        elif reading.is_member and not reading.spec("nodename").get("skipNodeRegistration"):
            yield _silent_kubelet(readings, reading, "node-not-registered", "its kubelet has not registered a Node")
    for unknown in readings.unknown_nodes:
        yield Finding.of("unknown-node", Layer.NODE, unknown.warning, is_warning=True)


def _silent_kubelet(readings: Readings, reading: NodeReading, code: str, cause: str) -> Finding:
    ready = condition(reading.registered, "Ready")
    status = f"Kubernetes has not heard from it since {ready.get('lastHeartbeatTime')}" if ready else "it has no Node"
    evidence = (*said_by(reading, status), *last_words(reading, "kubelet"))
    remedy = f"{WAIT} Check that it reaches the API servers."
    if reading.registered:
        remedy += f" Otherwise {remedies.reboot(readings, reading)}."
    # A kubelet joins through the endpoint, and then goes to any API server.
    layer = Layer.ENDPOINT if readings.endpoint_blocker and not reading.registered else Layer.KUBELET
    return Finding(code, layer, (reading.host,), cause, evidence, remedy, breaks=layers(Layer.NETWORK))


def _conditions(readings: Readings, reading: NodeReading) -> Iterator[Finding]:
    hosts, ready = (reading.host,), condition(reading.registered, "Ready")
    if ready.get("status") == "Unknown":
        yield _silent_kubelet(readings, reading, "kubelet-not-reporting", "its kubelet has stopped reporting")
        return
    for name, resource in PRESSURES.items():
        if (pressure := condition(reading.registered, name)).get("status") == "True":
            evidence = tuple(said_by(reading, f"its Node has {name}: {pressure.get('message', 'no reason given')}"))
            cause = f"its kubelet evicts pods, since it is short of {resource}"
            remedy = f"`kubectl describe node {reading.node_name}` shows its pods. Limit or move those that use most."
            yield Finding("node-pressure", Layer.KUBELET, hosts, cause, evidence, remedy, breaks=layers(Layer.NETWORK))
    if ready.get("status") != "True":
        evidence = tuple(said_by(reading, ready.get("message", "its kubelet has given no reason")))
        remedy = f"{WAIT} Otherwise {remedies.reboot(readings, reading)}."
        if "network" in ready.get("message", "").lower():
            remedy = f"{WAIT} Otherwise check its CNI agent with `kubectl -n kube-system get pods -o wide`."
        cause, breaks = "its Node is not Ready", layers(Layer.GITOPS)
        yield Finding("node-not-ready", Layer.NODE, hosts, cause, evidence, remedy, breaks=breaks)
