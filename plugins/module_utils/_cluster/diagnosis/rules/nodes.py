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
    for reading in readings.nodes.values():
        if reading.registered:
            yield from _conditions(readings, reading)
        elif reading.is_member and not reading.spec("nodename").get("skipNodeRegistration"):
            yield _silent_kubelet(readings, reading, "node-not-registered", "its kubelet has not registered a Node")
    for unknown in readings.unknown_nodes:
        yield Finding.of("unknown-node", Layer.NODE, unknown.warning, is_warning=True)


def _silent_kubelet(readings: Readings, reading: NodeReading, code: str, cause: str) -> Finding:
    status = "it has no Node"
    if reading.has_stale_status:
        status = f"its Node has the status of the earlier boot {reading.boot_id}"
    elif since := condition(reading.registered, "Ready").get("lastTransitionTime"):
        status = f"the state of its Node has been unknown since {since}"
    evidence = (*said_by(reading, status), *last_words(reading, "kubelet"))
    remedy = f"{WAIT} Check that it reaches the API servers."
    if reading.registered:
        remedy += f" Otherwise {remedies.reboot(readings, reading)}."
    return Finding(code, Layer.KUBELET, (reading.host,), cause, evidence, remedy, breaks=layers(Layer.NETWORK))


def _conditions(readings: Readings, reading: NodeReading) -> Iterator[Finding]:
    hosts, ready = (reading.host,), condition(reading.registered, "Ready")
    if ready.get("status") == "Unknown":
        yield _silent_kubelet(readings, reading, "kubelet-not-reporting", "its kubelet has stopped reporting")
        return
    if reading.has_stale_status:
        cause = "its kubelet has not reported since the machine booted, so its Node only seems Ready"
        yield _silent_kubelet(readings, reading, "kubelet-not-reporting", cause)
        return
    for name, resource in PRESSURES.items():
        if (pressure := condition(reading.registered, name)).get("status") == "True":
            evidence = tuple(said_by(reading, f"its Node has {name}: {pressure.get('message', 'no reason given')}"))
            cause = f"its kubelet evicts pods, since it is short of {resource}"
            remedy = f"`kubectl describe node {reading.node_name}` shows its pods. Limit or move those that use most."
            yield Finding("node-pressure", Layer.NODE, hosts, cause, evidence, remedy, breaks=layers(Layer.NODE))
    if ready.get("status") != "True":
        evidence = tuple(said_by(reading, ready.get("message", "its kubelet has given no reason")))
        remedy = f"{WAIT} Otherwise {remedies.reboot(readings, reading)}."
        if "network" in ready.get("message", "").lower():
            remedy = f"{WAIT} Otherwise check its CNI agent with `kubectl -n kube-system get pods -o wide`."
        cause, breaks = "its Node is not Ready", layers(Layer.GITOPS)
        yield Finding("node-not-ready", Layer.NODE, hosts, cause, evidence, remedy, breaks=breaks)
