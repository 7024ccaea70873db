"""What the guards watch. Each is a source of its own, so that one which cannot be read hides no other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...._contracts.finding import Finding
from ...._contracts.guard import GuardPreset
from ..readings import Readings
from ..source import Source


def guard_source(guard: GuardPreset) -> Source:
    return Source(guard.system, lambda session, _: list(guard(session).findings()), _on_hosts)


def _on_hosts(findings: Sequence[Finding], readings: Readings) -> Iterator[Finding]:
    """A guard knows Nodes, and a finding names the inventory's hosts."""
    for finding in findings:
        yield replace(finding, hosts=tuple(map(readings.host_of, finding.hosts)))
