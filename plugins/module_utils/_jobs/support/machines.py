"""What a public report may show of the machines and of etcd."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from ..._base.errors import TalosError
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document
from ..._cluster.diagnosis.readers.logs import ESCAPE_SEQUENCE, last_container, unwell_nodes
from ..._cluster.diagnosis.readings import COMPONENTS, KERNEL_LOG, NodeReading
from ..._cluster.machines.observe import CONFIGS
from ..._talos.machine_config import MAIN, MachineConfig
from .configs import ConfigFilter
from .fields import pick
from .kubernetes import POD_STATUS
from .report import ClusterReport

RESOURCES = {
    "machinestatus": "stage status.ready status.unmetConditions.name status.unmetConditions.reason",
    "diagnostics": "message details",
    "timestatus": "synced syncDisabled",
    "volumestatus": "phase type location prettySize filesystem encryptionProvider errorMessage",
    "links": "type kind operationalState linkState mtu speedMbit driver",
    "staticpodstatus": POD_STATUS,
}
RECORD_ENTRY = "state reason operation extensions"
# An extension's service may log anything, such as a link that logs a machine in to a VPN.
SERVICE_LOGS = ("controller-runtime", "kubelet", "etcd", "cri")
LINES, KERNEL_LINES = 300, 1000
MOST_NODES_WITH_LOGS = 12


def add_machines(report: ClusterReport) -> None:
    for reading in report.readings.nodes.values():
        report.files[f"nodes/{reading.host}/status.yaml"] = _status(report, reading)
        if not reading.is_member:
            report.gaps[f"config and logs of {reading.host}"] = f"it is {reading.probe.access.name.lower()}"
    report.files["etcd.yaml"] = _etcd(report)


def _status(report: ClusterReport, reading: NodeReading) -> dict[str, Any]:
    status: dict[str, Any] = {"access": reading.probe.access.name.lower()}
    if machine := reading.machine:
        booted = pick(vars(machine.booted), "extensions secure_boot platform")
        status |= {"talos": str(machine.version), **booted}
        with suppress(TalosError):
            status["talosctl"] = str(report.session.talosctls.for_calls(machine.version).version)
    if reading.entry:
        status["record"] = {**pick(vars(reading.entry), RECORD_ENTRY), "journal": list(reading.entry.journal)}
    for kind, fields in RESOURCES.items():
        specs = {name: spec for name, spec in reading.resources.get(kind, {}).items() if not _is_routine(spec)}
        status[kind] = {name: pick(spec, fields) for name, spec in specs.items()}
    status["services"] = {
        # An extension's events show its command line.
        name: pick(vars(each), "state health age" if name.startswith("ext-") else "state health age event")
        for name, each in reading.services.items()
    }
    status["filesystems"] = [str(each) for each in reading.mounts if each.path.count("/") <= 3]
    return {key: value for key, value in status.items() if value not in ({}, [])}


def _is_routine(spec: Document) -> bool:
    """A node has a link for each of its pods, and dozens of volumes that are only folders."""
    is_folder = spec.get("type") in ("directory", "overlay", "symlink") and spec.get("phase") == "ready"
    return is_folder or spec.get("kind") == "veth"


def _etcd(report: ClusterReport) -> dict[str, Any]:
    readings, etcd = report.readings, report.readings.etcd
    fields = "member_id leader_id errors storage version size in_use"
    own = {
        each.host: pick(asdict(each.etcd_status), fields) if each.etcd_status else each.etcd_error or None
        for each in readings.controlplanes
    }
    members = [pick(asdict(each), "id hostname peer_urls learner") for each in etcd.members] if etcd else None
    return {"members": members, "alarms": list(etcd.alarms) if etcd else None, "statuses": own}


def add_configs(report: ClusterReport, config_filter: ConfigFilter) -> None:
    def read(reading: NodeReading) -> dict[str, MachineConfig]:
        with report.attempt(f"config and logs of {reading.host}"):
            resources = report.session.talos.get(reading.probe, *CONFIGS)
            return {resource.id: MachineConfig(resource.spec) for resource in resources}
        return {}

    for reading, configs in in_parallel(read, report.readings.members).items():
        shown = {name: list(map(config_filter.shown, each.documents.values())) for name, each in configs.items()}
        if MAIN in shown:
            report.known_hosts.add(reading.host)
            report.files[f"nodes/{reading.host}/config.yaml"] = shown[MAIN]


def add_logs(report: ClusterReport) -> None:
    readings = report.readings
    ranked = dict.fromkeys([*unwell_nodes(readings), *readings.controlplanes, *readings.members])
    nodes = [each for each in ranked if each.host in report.known_hosts]
    if left_out := nodes[MOST_NODES_WITH_LOGS:]:
        reason = f"only {MOST_NODES_WITH_LOGS} nodes give logs; choose others with --limit"
        report.gaps[f"logs of {len(left_out)} nodes"] = reason
    nodes = nodes[:MOST_NODES_WITH_LOGS]

    def read(request: tuple[NodeReading, str, tuple[str, ...]]) -> None:
        reading, name, arguments = request
        with report.attempt(f"log {name} of {reading.host}"):
            output = ESCAPE_SEQUENCE.sub("", report.session.talos.call(reading.probe, *arguments).stdout)
            lines = [line.removeprefix(f"{reading.probe.address}: ") for line in output.splitlines()[-KERNEL_LINES:]]
            report.files[f"nodes/{reading.host}/{name}.log"] = "".join(f"{line}\n" for line in lines)

    commands = in_parallel(lambda reading: dict(_log_commands(report, reading)), nodes)
    in_parallel(read, [(reading, *each) for reading in nodes for each in commands[reading].items()])


def _log_commands(report: ClusterReport, reading: NodeReading) -> Iterator[tuple[str, tuple[str, ...]]]:
    tail = "--tail", str(LINES)
    yield KERNEL_LOG, ("dmesg",)
    for name in SERVICE_LOGS:
        if name in reading.services or name == "controller-runtime":
            yield name, ("logs", name, *tail)
    if reading.node.is_controlplane:
        with report.attempt(f"logs of the control plane's pods on {reading.host}"):
            listing = report.session.talos.call(reading.probe, "containers", "--kubernetes").stdout
            for name in COMPONENTS:
                if container := last_container(listing, name):
                    yield name, ("logs", "--kubernetes", container, *tail)
