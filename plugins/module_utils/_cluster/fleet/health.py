"""One health check of a soak: what `status` finds, and what the cluster runs."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._base.errors import Unreadable
from ..._base.yaml_text import dig
from ..._contracts.finding import Finding, Layer
from ..._inventory.cluster import Node
from ..diagnosis.cluster.network import NETWORK, PodNetwork
from ..diagnosis.diagnose import Diagnosis, diagnose
from ..diagnosis.readings import NodeReading
from ..machines.observe import observe_all
from ..record.format import Record
from ..record.maintenance import maintenance_of
from ..route.charts import installed_charts
from ..session import Session


@dataclass(frozen=True)
class HealthCheck:
    problems: Sequence[Finding]
    # None if it could not be read.
    record: Record | None
    # A digest of each thing that runs, by the words that say that it has changed.
    running: Mapping[str, str] = field(default_factory=dict)
    # They are only warnings to `status`, and each has a timeout.
    closed_gates: Sequence[Finding] = ()

    @property
    def blockers(self) -> list[Finding]:
        return [*self.problems, *self.closed_gates]

    @property
    def digest(self) -> str:
        return _digest(self.running)

    def changes_since(self, earlier: "HealthCheck") -> list[str]:
        keys = dict.fromkeys([*earlier.running, *self.running])
        return [key for key in keys if self.running.get(key) != earlier.running.get(key)]


def check_health(session: Session, nodes: Sequence[Node], *, with_running: bool) -> HealthCheck:
    diagnosis = diagnose(session, nodes)
    record = diagnosis.readings.record
    left_out = {host for host, reading in diagnosis.readings.nodes.items() if _is_out_on_purpose(reading)}
    problems = [each for each in diagnosis.problems if not _is_only_about(each, left_out)]
    closed_gates = [replace(each, is_warning=False) for each in diagnosis.findings if each.timeout]
    if problems or not with_running:
        return HealthCheck(problems, record, closed_gates=closed_gates)
    members = [each for each in diagnosis.readings.members if each.host not in left_out]
    try:
        return HealthCheck([], record, _on_nodes(session, members) | _in_kubernetes(session, diagnosis), closed_gates)
    except Unreadable as error:
        unreadable = Finding("unreadable", Layer.ACCESS, (), "its configs and charts could not be read", (str(error),))
        return HealthCheck([unreadable], record)


def _is_out_on_purpose(reading: NodeReading) -> bool:
    """A node that was evacuated, shut down or removed may stay so for weeks, and says nothing about the change."""
    entry = reading.entry
    return entry is not None and entry.state != "in-service" and not maintenance_of(entry)


def _is_only_about(finding: Finding, hosts: set[str]) -> bool:
    reaches_others = any(each.breaks_everywhere for each in (finding, *finding.symptoms))
    return bool(finding.hosts) and hosts.issuperset(finding.hosts) and not reaches_others


def _on_nodes(session: Session, members: Sequence[NodeReading]) -> dict[str, str]:
    """The config has the versions of Kubernetes, and another Talos takes a reboot."""
    machines = observe_all(session, {each.node: each.probe for each in members})
    running = {}
    for each in members:
        config = machines[each.node].config
        running[f"{each.host} has rebooted"] = each.boot_id
        running[f"the config of {each.host} has changed"] = _digest(config.text if config else None)
    return running


def _in_kubernetes(session: Session, diagnosis: Diagnosis) -> dict[str, str]:
    network: PodNetwork = diagnosis.source_readings.get(NETWORK.subject, PodNetwork())
    workloads = (each for each in (network.agents, network.operator, network.kube_proxy, network.dns) if each)
    pods = {f"the pods of {each.name} have changed": _digest(dig(each.live, "spec", "template")) for each in workloads}
    return pods | {f"{each.system} has another version": str(each.chart.version) for each in installed_charts(session)}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
