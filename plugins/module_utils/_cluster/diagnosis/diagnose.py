"""Finding out what is wrong with a cluster, and why. The readers read, and the rules judge without reading."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._base.errors import TalosError
from ..._base.parallel import PROCESS_WORKERS, in_parallel
from ..._contracts.finding import Finding, Layer
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from ..session import Session, write_rules
from .folding import fold
from .readers import etcd, kubernetes, logs, machines
from .reading_session import ReadingSession
from .readings import NodeReading, Readings
from .rules.access import cannot_start
from .rules.judge import judge, unread_findings
from .source import Source
from .sources import sources_of

# All reading ends after this time, which grows with the cluster.
SECONDS, SECONDS_FOR_EACH_NODE = 23, 0.3
NO_API = "the Kubernetes API does not answer"


@dataclass(frozen=True)
class Diagnosis:
    # The causes, most basic first, and then the warnings.
    findings: Sequence[Finding]
    readings: Readings
    # What each source has read, by its subject.
    source_readings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.is_warning]

    @property
    def unread(self) -> dict[str, str]:
        """Return each subject that could not be read, with the reason."""
        return dict(sorted(self.readings.unread.items()))

    @property
    def forbidden(self) -> list[str]:
        """Return those of the unread subjects that this run's credentials may not read."""
        return sorted(self.readings.denied)

    def about(self, host: str) -> list[Finding]:
        """Return the findings that name the host, and those that affect the whole cluster."""
        return [finding for finding in self.findings if finding.concerns(host)]

    def as_result(self) -> dict[str, Any]:
        """Return the content of diagnosis.json, which is not masked yet."""
        return {
            "cluster": self.readings.cluster,
            "hosts": list(self.readings.nodes),
            "healthy": not self.problems and not self.unread,
            "findings": [finding.as_result() for finding in self.findings],
            "unread": self.unread,
        }


def diagnose(session: Session, nodes: Sequence[Node], sources: Sequence[Source] | None = None) -> Diagnosis:
    """Examine these nodes and the control planes. It writes nothing, and raises nothing for what it cannot read."""
    if sources is None:
        sources = sources_of(session.presets)
    examined = list({node.name: node for node in (*session.cluster.controlplanes, *nodes)}.values())
    open_session = partial(ReadingSession, nodes=examined, seconds=SECONDS + SECONDS_FOR_EACH_NODE * len(examined))
    with write_rules(is_read_only=True):
        try:
            # Opening the credentials or downloading talosctl may take long, and must not use up the time for reading.
            prepared = open_session(session)
            for node in examined:
                prepared.talos.program_for(node.address)
        except TalosError as error:
            return _not_started(session, examined, error)
        reader = open_session(prepared)
        readings = Readings(session.cluster.name, machines.find_machines(reader, examined), session.settings.endpoint)
        machines.call_machines(reader, readings)
        _read_cluster(reader, readings)
        seen = _read_details(reader, readings, sources)
    findings = judge(readings)
    for source in sources:
        if source.subject in seen:
            findings += source.judge(seen[source.subject], readings)
    causes = fold(each for each in findings if not _is_about_others(each, reader, readings))
    return Diagnosis([*unread_findings(readings, causes), *causes], readings, seen)


def _not_started(session: Session, nodes: Sequence[Node], error: TalosError) -> Diagnosis:
    unasked = {node.name: NodeReading(node, Probe(Access.UNREACHABLE, node.address), error) for node in nodes}
    readings = Readings(session.cluster.name, unasked, session.settings.endpoint, endpoint_blocker="it was not asked")
    readings.unread["the cluster"] = str(error)
    return Diagnosis([cannot_start(error)], readings)


def _read_cluster(session: ReadingSession, readings: Readings) -> None:
    """Read what every cluster has. The reads that may hang begin first, so that their timeouts overlap."""
    controlplanes = [each for each in readings.controlplanes if each.is_member]
    _together(
        [
            partial(kubernetes.read_api, session, readings),
            *(partial(etcd.read_own_member, session, each) for each in controlplanes),
            *(partial(kubernetes.read_vip, session, readings, each) for each in controlplanes),
            *machines.machine_jobs(session, readings),
        ]
    )
    machines.describe_machines(session, readings)
    kubernetes.match_nodes(readings)
    etcd.read_members(session, readings)


def _read_details(session: ReadingSession, readings: Readings, sources: Sequence[Source]) -> dict[str, Any]:
    """Read what depends on the first readings. Return what each source has read."""
    seen = {}

    def read_source(source: Source) -> None:
        with readings.attempt(source.subject):
            seen[source.subject] = source.read(session, readings)

    def check_bundle() -> None:
        with readings.attempt("the cluster's secrets"):
            readings.bundle_problem = session.bundle_problem(ask_api=readings.record is not None)

    reads = [machines.read_filesystems, machines.find_moved_machines, etcd.read_earlier_cluster]
    if readings.has_api:
        reads += [_read_leaders, kubernetes.read_unknown_nodes]
    jobs: list[Callable[[], None]] = [partial(read, session, readings) for read in reads]
    if readings.members:
        jobs.append(check_bundle)
    jobs += (partial(logs.read_logs, session, readings, each) for each in logs.unwell_nodes(readings))
    for source in sources:
        if source.needs_api and not readings.has_api:
            readings.unread[source.subject] = NO_API
        else:
            jobs.append(partial(read_source, source))
    jobs += (partial(machines.read_boot, session, readings, each) for each in readings.members)
    _together(jobs)
    return seen


def _read_leaders(session: ReadingSession, readings: Readings) -> None:
    kubernetes.read_elections(session, readings)
    logs.read_leaders_logs(session, readings)


def _together(jobs: Iterable[Callable[[], None]]) -> None:
    # Some of the jobs wait for the Kubernetes API, and run no process.
    in_parallel(lambda job: job(), jobs, PROCESS_WORKERS + 2)


def _is_about_others(finding: Finding, session: Session, readings: Readings) -> bool:
    """A source may see trouble on hosts that were not examined, and whose cause is therefore unknown."""
    # Volumes, Ceph and databases belong to the whole cluster, wherever their data is.
    if finding.layer in (Layer.STORAGE, Layer.WORKLOADS):
        return False
    left_out = {node.name for node in session.cluster.nodes} - readings.nodes.keys()
    return bool(finding.hosts) and left_out.issuperset(finding.hosts) and not finding.breaks_everywhere
