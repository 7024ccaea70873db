"""Finding out what is wrong with a cluster, and why."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import TalosError
from ..._clients.kubernetes import NODE
from ..._contracts.finding import Finding
from ..._inventory.cluster import Node
from ..machines.observe import probe_all
from ..session import Session, write_rules
from .folding import fold
from .readings import NodeReading, Readings
from .rules.machines import machine_findings
from .source import Source
from .sources import SOURCES


@dataclass(frozen=True)
class Diagnosis:
    # The causes, most basic first, and then the warnings.
    findings: Sequence[Finding]
    readings: Readings
    # What each source has read, by its subject.
    source_readings: Mapping[str, Any] = field(default_factory=dict)
    # Each subject that could not be read, with the reason.
    unread: Mapping[str, str] = field(default_factory=dict)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.is_warning]

    def about(self, host: str) -> list[Finding]:
        """Return the findings that name the host, and those that affect the whole cluster."""
        return [finding for finding in self.findings if finding.concerns(host)]

    def as_result(self) -> dict[str, Any]:
        """Return the content of diagnosis.json, which is not masked yet."""
        return {
            "cluster": self.readings.cluster,
            "healthy": not self.problems and not self.unread,
            "findings": [finding.as_result() for finding in self.findings],
            "unread": dict(self.unread),
        }


def diagnose(session: Session, nodes: Sequence[Node], sources: Sequence[Source] = SOURCES) -> Diagnosis:
    """Examine these nodes and the control planes. It writes nothing, and raises nothing for what it cannot read."""
    with write_rules(is_read_only=True):
        readings = _read(session, nodes)
        findings = list(machine_findings(readings))
        seen, unread = {}, {}
        for source in sources:
            if source.needs_api and not readings.has_api:
                unread[source.subject] = "the Kubernetes API does not answer"
                continue
            try:
                seen[source.subject] = source.read(session, readings)
            except TalosError as error:
                unread[source.subject] = str(error)
            else:
                findings += source.judge(seen[source.subject], readings)
    return Diagnosis(fold(findings), readings, seen, unread)


def _read(session: Session, nodes: Sequence[Node]) -> Readings:
    probes = probe_all(session, list({node.name: node for node in (*session.cluster.controlplanes, *nodes)}.values()))
    readings = Readings(session.cluster.name, {node.name: NodeReading(node, found) for node, found in probes.items()})
    with suppress(TalosError):
        readings.registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
        readings.has_api = True
        readings.record = session.records.read()
        for reading in readings.nodes.values():
            reading.entry = readings.record.node(reading.host) if readings.record else None
            name = reading.entry.node_name if reading.entry else reading.node.hostname
            reading.registered = readings.registered.get(name or "")
    return readings
