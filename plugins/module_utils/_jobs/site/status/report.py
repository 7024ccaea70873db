"""A cluster at a glance: a diagnosis on one screen. A reader's credentials are enough for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ...._base import clock
from ...._base.commands import command
from ...._base.table import as_table
from ...._cluster.diagnosis.cluster.operations import ACTIVITY
from ...._cluster.diagnosis.diagnose import Diagnosis, diagnose
from ...._cluster.diagnosis.report import unchecked_lines
from ...._cluster.fleet.summary import Row, distinct
from ...._cluster.session import Session
from ...._contracts.finding import Finding
from ...._inventory.cluster import Node
from . import certificates, nodes
from .facts import endpoint_fact, etcd_fact, pause_fact, run_fact, snapshot_fact
from .text import hours_or_days

MOST_FINDINGS_SHOWN = 8
SHORT_ID = 12


@dataclass(frozen=True)
class Status:
    text: str
    result: dict[str, Any]
    # Why the cluster is not healthy, one line each.
    problems: Sequence[str]
    diagnosis: Diagnosis
    # Whether every node of the cluster was examined.
    is_whole: bool

    def summary_row(self) -> Row:
        rows, age = self.result["nodes"], self.result["snapshot"]["age_seconds"]
        return {
            "result": "NOT healthy" if self.problems else "healthy",
            "ready": f"{sum(bool(row['ready']) for row in rows)}/{len(rows)}",
            "talos": distinct(row["talos"] for row in rows),
            "kubernetes": distinct(row["kubernetes"] for row in rows),
            "warnings": len(self.result["findings"]) - len(self.problems),
            "snapshot": self.result["snapshot"]["state"] if age is None else hours_or_days(timedelta(seconds=age)),
            "run": self.result["run"]["state"] + (", paused" if self.result["pause"] else ""),
        }


def read_status(session: Session, shown: Sequence[Node], *, with_certificates: bool, is_brief: bool) -> Status:
    diagnosis = diagnose(session, shown)
    _require_access(diagnosis)
    readings, now = diagnosis.readings, clock.now()
    node_rows = [nodes.node_row(readings.nodes[node.name], readings) for node in shown]
    certificate_rows = certificates.certificate_rows(diagnosis, now)
    facts = {
        "endpoint": endpoint_fact(readings),
        "etcd": etcd_fact(readings),
        "snapshot": snapshot_fact(session, now),
        "run": run_fact(diagnosis.source_readings.get(ACTIVITY.subject), readings, now),
        "pause": pause_fact(session, readings),
    }
    shown_rows = [{**row, "schematic": row["schematic"] and row["schematic"][:SHORT_ID]} for row in node_rows]
    lines = [f"Cluster {session.cluster.name}", as_table(shown_rows, nodes.HEADINGS), facts["endpoint"].line]
    if facts["pause"].line:
        lines.append(facts["pause"].line)
    if not is_brief:
        lines += [facts["etcd"].line, facts["snapshot"].line, facts["run"].line, ""]
        if certificate_rows and with_certificates:
            lines += [as_table(certificate_rows, certificates.HEADINGS), ""]
    return Status(
        text="\n".join([*lines, *_verdict(diagnosis, len(session.cluster.nodes))]),
        result={
            "nodes": node_rows,
            "certificates": certificate_rows,
            **{key: fact.value for key, fact in facts.items()},
            "healthy": not diagnosis.problems,
            "findings": [finding.as_result() for finding in diagnosis.findings],
            "unread": diagnosis.unread,
        },
        problems=[_line(finding) for finding in diagnosis.problems],
        diagnosis=diagnosis,
        is_whole=len(readings.nodes) == len(session.cluster.nodes),
    )


def _require_access(diagnosis: Diagnosis) -> None:
    """Without credentials, talosctl or its proxy, a run has asked no node. The table must not call them unreachable."""
    if any(finding.code in ("cannot-start", "proxy-failed") for finding in diagnosis.findings):
        raise next(reading.failure for reading in diagnosis.readings.nodes.values() if reading.failure)


def _verdict(diagnosis: Diagnosis, size: int) -> Iterator[str]:
    name, findings = diagnosis.readings.cluster, diagnosis.findings
    verdict = "healthy, as far as it could be read" if diagnosis.unread else "healthy"
    if (examined := len(diagnosis.readings.nodes)) < size:
        verdict += f" ({examined} of {size} nodes examined)"
    yield from unchecked_lines(diagnosis)
    yield f"Cluster {name} is {'NOT healthy' if diagnosis.problems else verdict}{':' if findings else '.'}"
    for finding in findings[:MOST_FINDINGS_SHOWN]:
        yield f"- {'Warning: ' if finding.is_warning else ''}{_line(finding)}"
    if more := len(findings[MOST_FINDINGS_SHOWN:]):
        yield f"{command('diagnose')} shows {more} more, and the evidence."
    elif diagnosis.problems:
        yield f"{command('diagnose')} shows the evidence."


def _line(finding: Finding) -> str:
    return " ".join(f"{finding.headline}. {finding.next_step}".split())
