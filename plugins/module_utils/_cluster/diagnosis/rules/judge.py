"""All the rules, from this run's access up to the Nodes. They are pure functions of the readings."""

from collections.abc import Sequence

from ...._base.commands import command
from ...._base.errors import name_some
from ...._contracts.finding import Finding, Layer
from ..readings import Readings
from .access import access_findings
from .control_plane import control_plane_findings
from .etcd import etcd_findings
from .evidence import shortened
from .machines import machine_findings
from .nodes import node_findings
from .services import service_findings, stage_findings, unready_finding
from .system import system_findings

RULES = (
    access_findings,
    machine_findings,
    stage_findings,
    system_findings,
    service_findings,
    etcd_findings,
    control_plane_findings,
    node_findings,
)


def judge(readings: Readings) -> list[Finding]:
    """Return causes and symptoms alike, for `fold` to tell apart."""
    if not (readings.members or readings.has_api) and (denials := list(access_findings(readings))):
        # A run that is let in nowhere cannot tell whether anything is down.
        return [*denials, *machine_findings(readings)]
    findings = [finding for rule in RULES for finding in rule(readings)]
    explained = {host for each in findings if not (each.is_warning or each.needs_symptoms) for host in each.hosts}
    verdicts = (unready_finding(readings, each) for each in readings.members)
    findings += (each for each in verdicts if each and each.hosts[0] not in explained)
    # A host that was removed may stay in the inventory, and is off or blank on purpose.
    removed = {host for host, reading in readings.nodes.items() if reading.is_removed}
    return [each for each in findings if not (each.hosts and removed.issuperset(each.hosts))]


def unread_findings(readings: Readings, causes: Sequence[Finding]) -> list[Finding]:
    """A cluster that could not be read is not healthy. What the credentials may not read is no fault of the cluster."""
    failed = {subject: why for subject, why in sorted(readings.unread.items()) if subject not in readings.denied}
    if not failed or any(not each.is_warning for each in causes):
        return []
    cause = f"{name_some(list(failed))} could not be read"
    evidence = tuple(dict.fromkeys(map(shortened, failed.values())))
    return [Finding("unreadable", Layer.ACCESS, (), cause, evidence, f"Run {command('diagnose')} once more.")]
