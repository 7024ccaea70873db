"""The run that is at work, and what earlier runs have left unfinished."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from http import HTTPStatus

from ...._base.commands import command
from ...._base.errors import Problem
from ...._base.runs import Run
from ...._base.yaml_text import dig
from ...._clients.kubernetes import LEASE, ApiError
from ...._contracts.finding import Finding, Layer, layers
from ...record.format import NAME, NAMESPACE, ArmedImage, NodeEntry, Record
from ...record.holder import Holder
from ...record.journal import SHUTDOWN, exclusive_operations, read_local_journal
from ...record.maintenance import Maintenance, maintenance_of
from ...record.service import POWER
from ...record.unfinished import SWITCH_CONSENT, left_out_problem
from ...session import Session
from ..readings import NodeReading, Readings
from ..source import Source

# By how the name of an entry in the cluster's journal begins: the work, and the command that finishes it.
UNFINISHED = {
    "contract_move": ("a move to a newer contract", command("upgrade")),
    "follow_up.": ("the work that follows a change of a node's config", command("site")),
    "install_": ("the install of the GitOps controller", command("site")),
}


@dataclass(frozen=True)
class Activity:
    holder: Holder | None = None
    # False if the credentials may not read the Lease, as a reader's that an earlier release has issued.
    is_known: bool = True
    own_run: str = ""
    # The mode that an unfinished kube-proxy switch leads to.
    switching_to: str = ""
    # Whether the inventory has the collection hand its CNI over to a GitOps controller.
    wants_handover: bool = False
    leftovers: Sequence[Problem] = field(default_factory=list)

    @property
    def running(self) -> Holder | None:
        return self.holder if self.holder and self.holder.is_running else None

    @property
    def is_own(self) -> bool:
        """Whether the run that asks is the one at work. Its own work must not explain away what has gone wrong."""
        return self.running is not None and self.running.identity == self.own_run

    def works_on(self, maintenance: Maintenance) -> bool:
        return self.running is not None and maintenance.run == self.running.identity


def read_activity(session: Session, readings: Readings) -> Activity:
    if readings.record is None:
        return Activity()
    activity = Activity(
        own_run=session.controller.run_id,
        switching_to=session.records.annotations().get(SWITCH_CONSENT, ""),
        wants_handover=bool(session.network.agent) and session.gitops.is_enabled,
        leftovers=[problem for guard in session.guards for problem in guard.leftovers()],
    )
    try:
        lease = session.kubernetes.get(LEASE, NAME, NAMESPACE)
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return replace(activity, is_known=False)
    return replace(activity, holder=Holder.of(lease, session.kubernetes.now(), session.settings.lock_timeout))


def operation_findings(activity: Activity, readings: Readings) -> Iterator[Finding]:
    if (record := readings.record) is None:
        return
    yield from _exclusive_findings(record, activity)
    for reading in readings.nodes.values():
        if reading.entry and reading.entry.state != "removed":
            yield from _node_findings(reading, reading.entry, record, activity)
    # A run that is at work may be in the middle of any of these.
    if not activity.running:
        yield from _unfinished_findings(record, activity)


def armed_image(reading: NodeReading) -> ArmedImage | None:
    """The boot ID is the Node's, since a reader may not ask the machine for it."""
    boot = dig(reading.registered, "status", "nodeInfo", "bootID")
    return reading.entry.armed_in(boot) if reading.entry else None


def describe_run(holder: Holder) -> str:
    run = Run.of(holder.identity)
    return f"{run.owner} is running {run.playbook or 'a task'}"


def describe_wave(maintenance: Maintenance) -> str:
    return f"wave {maintenance.wave} of {maintenance.waves}" if maintenance.wave else ""


def _exclusive_findings(record: Record, activity: Activity) -> Iterator[Finding]:
    for name, problem in exclusive_operations(record.journal).items():
        finding = Finding.of(f"{name}-unfinished", Layer.OPERATIONS, problem)
        if holder := activity.running:
            finding = replace(finding, evidence=(describe_run(holder),), remedy="Let that run finish.")
        # Every Node is cordoned, so pods stay away. That does not explain what a startup of this run is waiting for.
        if name == SHUTDOWN and not activity.is_own:
            finding = replace(finding, layer=Layer.POWER, breaks_everywhere=layers(Layer.NETWORK))
        yield finding


def _node_findings(reading: NodeReading, entry: NodeEntry, record: Record, activity: Activity) -> Iterator[Finding]:
    hosts, maintenance = (reading.host,), maintenance_of(entry)
    if maintenance and activity.running and activity.works_on(maintenance):
        yield _in_maintenance(reading.host, maintenance, activity.running, activity.is_own)
        return
    if entry.state == "out-of-service":
        finding = _left_out(reading, entry, activity)
        # An unfinished shutdown or rotation has taken it out, and the command that finishes it also puts it back.
        if finding.layer is Layer.POWER or not exclusive_operations(record.journal):
            yield finding
    elif reading.registered and dig(reading.registered, "spec", "unschedulable"):
        remedy = f"If that is not on purpose, run `kubectl uncordon {reading.registered['metadata']['name']}`."
        cause = "its Node is cordoned, and not by a playbook"
        yield Finding("node-cordoned", Layer.OPERATIONS, hosts, cause, remedy=remedy, is_warning=True)
    # A node that does not answer may have rebooted into the image, and no playbook could work on it.
    if reading.is_member and (armed := armed_image(reading)):
        problem = Problem("its other boot slot", str(armed), armed.remedy, hosts)
        yield Finding.of("image-armed", Layer.OPERATIONS, problem, is_warning=True)


def _in_maintenance(host: str, maintenance: Maintenance, holder: Holder, is_own: bool) -> Finding:
    cause = f"it is in maintenance ({', '.join(filter(None, [maintenance.purpose, describe_wave(maintenance)]))})"
    finding = Finding("node-in-maintenance", Layer.OPERATIONS, (host,), cause, (describe_run(holder),))
    if is_own:
        return finding
    first_affected = Layer.WORKLOADS if maintenance.step == "begun" else Layer.MACHINE
    return replace(finding, layer=Layer.POWER, remedy="Let that run finish.", breaks=layers(first_affected))


def _left_out(reading: NodeReading, entry: NodeEntry, activity: Activity) -> Finding:
    problem, maintenance = left_out_problem(reading.host, entry), maintenance_of(entry)
    finding = Finding("node-out-of-service", Layer.OPERATIONS, (reading.host,), problem.cause, remedy=problem.remedy)
    if POWER in entry.journal:
        if reading.probe.is_on:
            return finding
        cause = f"it was shut down at {entry.journal[POWER].get('since', 'an unknown time')}"
        return replace(finding, code="node-shut-down", layer=Layer.POWER, cause=cause, breaks=layers(Layer.MACHINE))
    if maintenance and maintenance.run:
        stopped = " at ".join(filter(None, [f"the run of {maintenance.run} stopped", describe_wave(maintenance)]))
        finding = replace(finding, evidence=(stopped,))
    # A removal and a reinstall can be finished without the node's old system.
    if not (reading.is_member or entry.operation in ("remove", "reinstall")):
        finding = replace(finding, remedy=f"Once it answers, {problem.remedy[0].lower()}{problem.remedy[1:]}")
    if activity.is_own:
        return finding
    # Its replicas and daemons are away because it is drained. Whatever else is wrong, it still has to be put back.
    return replace(finding, layer=Layer.WORKLOADS, breaks=layers(Layer.WORKLOADS), stands_alone=True)


def _unfinished_findings(record: Record, activity: Activity) -> Iterator[Finding]:
    def unfinished(code: str, work: str, finish: str) -> Finding:
        return Finding(code, Layer.OPERATIONS, (), f"{work} is unfinished", remedy=f"Run {finish}.", is_warning=True)

    for name in record.journal:
        if name == "restore":
            finish = f"{command('restore')} with the same talos_snapshot and talos_confirm"
            yield replace(unfinished("restore-unfinished", "a restore", finish), is_warning=False)
        for beginning, (work, finish) in UNFINISHED.items():
            if name.startswith(beginning):
                yield unfinished("work-unfinished", work, finish)
    if mode := activity.switching_to:
        yield unfinished(
            "kube-proxy-switch-unfinished", "a kube-proxy switch", command("site", confirm_kube_proxy=mode)
        )
    if record.handover in ("started", "adopted") or (record.handover == "pending" and activity.wants_handover):
        finding = unfinished("handover-unfinished", "the hand-over of the CNI to GitOps", command("site"))
        yield replace(finding, evidence=(f"the record has it as {record.handover}",))
    for problem in activity.leftovers:
        yield Finding.of("leftover", Layer.OPERATIONS, problem, is_warning=True)


def read_shutdown(session: Session, readings: Readings) -> datetime | None:
    """A cluster that is off cannot tell that it was shut down, so the cluster folder does."""
    entry = None if readings.has_api else read_local_journal(session.cluster.folder).get(SHUTDOWN)
    return datetime.fromtimestamp(entry["time"], UTC) if entry else None


def shutdown_findings(time: datetime | None, readings: Readings) -> Iterator[Finding]:
    off = [reading for reading in readings.nodes.values() if not reading.probe.is_on]
    if time and any(reading.node.is_controlplane for reading in off):
        yield Finding(
            "cluster-shut-down",
            Layer.POWER,
            tuple(reading.host for reading in off),
            f"the cluster was shut down at {time:%Y-%m-%d %H:%M} UTC, and this checkout has not started it since",
            remedy=f"Switch the machines on, and run {command('startup')}.",
            breaks=layers(Layer.MACHINE),
            breaks_everywhere=layers(Layer.ETCD),
        )


ACTIVITY = Source("the Lease", read_activity, operation_findings)
LOCAL_SHUTDOWN = Source("the cluster folder's journal", read_shutdown, shutdown_findings, needs_api=False)
