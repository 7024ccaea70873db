"""Waiting for machines that are switched on, undoing what a shutdown did, and telling what has not recovered."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from ..._base.commands import again
from ..._base.errors import DeadlineExpired, Problem, Refusal, Unreadable, name_some
from ..._base.parallel import in_parallel
from ..._base.references import Reference
from ..._base.waiting import blocker_of
from ..._base.yaml_text import dig
from ..._clients.kubernetes import NODE
from ..._cluster.diagnosis.failures import diagnosed
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import CORDON
from ..._cluster.enrolment import api_blocker
from ..._cluster.machines.boot_state import GOING_DOWN
from ..._cluster.machines.observe import STATUS, probe_all, probe_problem
from ..._cluster.readiness import node_blockers, system_pod_blockers
from ..._cluster.record.format import NodeEntry, Record
from ..._cluster.record.journal import ROTATION, SHUTDOWN
from ..._cluster.record.service import POWER, names_out_of_service, read_record, set_cordon
from ..._cluster.session import Session
from ..._cluster.stale_status import StalePods
from ..._contracts.plan import Confirmation, Plan, Step
from ..._engine.operation import Operation
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from .clients import start_clients
from .reachability import forget_shutdown

LEFT = f"Run {again('startup')}."
WITHOUT = "Switch them on. To start without them, leave them out with --limit and add -e talos_allow=downtime."

# The nodes that a shutdown has switched off, with their entries in the record.
Stopped = Mapping[Node, NodeEntry]


class Startup(Operation):
    name = "startup"
    # A power cut may also fall into a rotation.
    runs_during = (SHUTDOWN, ROTATION)

    def plan(self) -> Plan:
        self.returned.update(started=[], casualties=[])
        if not (blockers := _api_blockers(self.session, self.nodes)):
            return self._plan_running()
        title = f"Wait for the Kubernetes API: {name_some(blockers)}."
        steps = [
            Step(title, self._await_api, nodes=self.nodes, needs_lease=False),
            Step.replan(self._plan_running, "Undo what a shutdown did, and wait for the cluster to recover."),
        ]
        return Plan(steps, heading="Startup", has_api=False)

    def _plan_running(self) -> Plan:
        session, record = self.session, read_record(self.session)
        shutdown = record.journal.get(SHUTDOWN)
        entries = {node: entry for node in self.nodes if (entry := record.node(node.name))}
        stopped = {node: entry for node, entry in entries.items() if POWER in entry.journal}
        started = self.returned["started"] = [node.name for node in stopped]
        # A node that was dead before a shutdown is not waited for. After a power cut, that cannot be told.
        awaited = {
            node: entry.node_name
            for node, entry in entries.items()
            if node in stopped or (entry.state == "in-service" and not shutdown)
        }
        steps = [
            Step.wait(partial(forget_shutdown, session)),
            Step.wait(partial(self._await_machines, awaited, bool(shutdown)), "Wait for the machines."),
        ]
        if stopped:
            steps.append(Step("", partial(_uncordon, session, stopped)))
        steps.append(Step.wait(partial(self._await_nodes, awaited)))
        if shutdown:
            resume = partial(_resume, session, shutdown, stopped)
            steps.append(Step("Start the storage, and then the pods with volumes.", resume))
        steps.append(Step.wait(partial(_name_what_stays_off, session, stopped)))
        if stopped:
            release = partial(_return_to_service, session, stopped)
            steps.append(Step(f"Return {name_some(started)} to service.", release, nodes=list(stopped)))
        if shutdown:
            steps.append(Step("", partial(session.records.write_journal, SHUTDOWN, None)))
        recovery = partial(self._await_recovery, list(awaited.values()))
        steps.append(Step.wait(recovery, "Wait for the system pods, the volumes and the databases."))
        confirmations = list(_left_out_confirmations(session, record, stopped)) if shutdown else []
        return Plan(steps, confirmations=confirmations, heading="Startup")

    def _await_api(self) -> bool:
        """Return False, since waiting changes nothing. Check mode cannot see past it, and so predicts a change."""
        look = partial(_api_blockers, self.session, self.nodes)
        self.session.wait("the Kubernetes API", look, left="Switch the control planes on.")
        return False

    def _await_machines(self, names: Mapping[Node, str], was_shut_down: bool) -> None:
        left = WITHOUT if was_shut_down else "Switch them on."
        self.session.wait("the machines", partial(_machine_blockers, self.session, names), left=left)

    def _await_nodes(self, names: Mapping[Node, str]) -> None:
        session = self.session
        session.wait("the Nodes", lambda: node_blockers(session.kubernetes, list(names.values())), left=LEFT)
        # The guards judge storage and databases by their pods.
        session.wait("the pods' statuses", StalePods(session, names).blockers, left=LEFT)

    def _await_recovery(self, names: Sequence[str]) -> None:
        session = self.session

        def unrecovered() -> list[str]:
            return [each for guard in session.guards for each in guard.unrecovered()]

        failures = _left_after_waiting(session, "the system pods", partial(system_pod_blockers, session, names))
        # While nodes are out of service on purpose, the volumes and databases that need them cannot recover.
        if away := sorted(names_out_of_service(session.records)):
            for failure in _listed(unrecovered):
                session.warn(Problem(f"while {name_some(away)} is out of service", failure))
        else:
            failures += _left_after_waiting(session, "everything to recover", unrecovered)
        if failures:
            message = "\n- ".join(["The cluster runs, but this has not recovered:", *failures])
            self.returned.update(casualties=failures, failed=True, msg=diagnosed(session, message, message))


def _left_out_confirmations(session: Session, record: Record, stopped: Stopped) -> Iterator[Confirmation]:
    coming = {entry.node_name for entry in stopped.values()}
    if missing := [key for key, each in record.nodes.items() if POWER in each.journal and each.node_name not in coming]:
        cause = f"without {name_some(missing)}, volumes would lose their replicas there, or not start"
        problem = Problem(f"cluster {session.cluster.name}", cause, "Include them, or add -e talos_allow=downtime.")
        yield Confirmation.allowing("downtime", problem)


def _api_blockers(session: Session, nodes: Sequence[Node]) -> list[str]:
    if not (blocker := blocker_of(lambda: api_blocker(session.kubernetes))):
        return []
    probes = probe_all(session, list(dict.fromkeys([*session.cluster.controlplanes, *nodes])))
    controlplanes = session.cluster.controlplanes
    if all(probes[node].access is Access.UNTRUSTED for node in controlplanes):
        raise Refusal(*(probe_problem(session, node, probes[node]) for node in controlplanes))
    if all(probes[node].access is Access.MEMBER for node in controlplanes):
        return [blocker]
    unreachable = [node.name for node, found in probes.items() if not found.is_on]
    blockers = [f"no answer from {name_some(unreachable)}"] if unreachable else []
    for node, found in probes.items():
        if found.is_on and found.access is not Access.MEMBER:
            blockers.append(_not_a_member(node, found))
    return blockers


def _not_a_member(node: Node, found: Probe) -> str:
    if found.access is Access.UNTRUSTED:
        return f"{node.name} is on, but has another certificate authority than this secrets bundle's"
    if found.access is Access.MAINTENANCE:
        return f"{node.name} is on, but in maintenance mode"
    return f"{node.name} is on, but {found.detail}" if found.is_on else f"{node.name} is unreachable"


def _machine_blockers(session: Session, names: Mapping[Node, str]) -> list[str]:
    """A Node keeps its last status while the API is down, so only the boot's ID shows that its kubelet is back."""
    probes = probe_all(session, list(names))
    if missing := [_not_a_member(node, found) for node, found in probes.items() if found.access is not Access.MEMBER]:
        return missing
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}

    def blocker(node: Node) -> str | None:
        if (stage := (session.talos.spec(node.address, *STATUS) or {}).get("stage")) in GOING_DOWN:
            return f"{node.name} is {stage}"
        reported = dig(registered.get(names[node]), "status", "nodeInfo", "bootID")
        has_reported = reported == session.talos.boot_id(node.address)
        return None if has_reported else f"the kubelet of {node.name} has not reported"

    return list(filter(None, in_parallel(blocker, names).values()))


def _uncordon(session: Session, stopped: Stopped) -> None:
    ours = [each for each in stopped.values() if CORDON in _ours(each) and not each.journal[CORDON]["unschedulable"]]
    in_parallel(lambda name: set_cordon(session.kubernetes, name, False), [each.node_name for each in ours])


def _ours(entry: NodeEntry) -> set[str]:
    """Return the journal entries that the shutdown made, as opposed to those that it found."""
    return entry.journal.keys() - set(entry.journal[POWER]["inherited"])


def _resume(session: Session, shutdown: Mapping[str, Any], stopped: Stopped) -> None:
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    serving: dict[str, datetime | None] = {}
    for entry in stopped.values():
        live, power = registered.get(entry.node_name), entry.journal[POWER]
        if not dig(live, "spec", "unschedulable"):
            was_off = power.get("boot") not in (None, dig(live, "status", "nodeInfo", "bootID"))
            serving[entry.node_name] = datetime.fromisoformat(power["since"]) if was_off else None
    left = f"Pods with volumes are still held back. {LEFT}"
    session.wait(
        "the storage", lambda: [each for guard in session.guards for each in guard.resume_blockers(serving)], left=left
    )
    start_clients(session, [Reference(*each) for each in shutdown["owners"]], left)
    for guard in reversed(session.guards):
        guard.unpause()


def _name_what_stays_off(session: Session, stopped: Stopped) -> None:
    """The record forgets the workloads as their nodes return to service."""
    workloads = {each for entry in stopped.values() for each in entry.journal[POWER].get("workloads", ())}

    def look() -> list[Problem]:
        return [problem for guard in session.guards for problem in guard.not_restarted(workloads)]

    session.warn_all(session.read_with_retries("the workloads that stay off", look, left=LEFT))


def _return_to_service(session: Session, stopped: Stopped) -> None:
    def release(record: Record) -> None:
        for entry in (record.entry(node.name) for node in stopped):
            if POWER in entry.journal:
                entry.end(*_ours(entry) & {CORDON, POWER})

    for node, entry in stopped.items():
        if _ours(entry) - {CORDON, POWER}:
            guards.restore(session, node, wait=True, sparing=entry.journal[POWER]["inherited"])
    session.records.update(release)


def _left_after_waiting(session: Session, what: str, blockers: Callable[[], Iterable[str]]) -> list[str]:
    try:
        return session.wait(what, partial(_listed, blockers))
    except DeadlineExpired:
        return _listed(blockers)


def _listed(blockers: Callable[[], Iterable[str]]) -> list[str]:
    try:
        return list(blockers())
    except Unreadable as error:
        return [str(error)]
