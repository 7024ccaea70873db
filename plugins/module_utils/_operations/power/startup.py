"""Waiting for machines that are switched on, undoing what a shutdown did, and telling what has not recovered."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from ..._base.errors import DeadlineExpired, Problem, Refusal, Unreadable, name_some
from ..._base.parallel import in_parallel
from ..._base.references import Reference
from ..._base.waiting import blocker_of
from ..._base.yaml_text import dig
from ..._clients.kubernetes import NODE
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
from ..._engine.operation import Operation, Report
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from .clients import start_clients
from .shutdown import forget_shutdown

LEFT = "Run startup.yml again."
WITHOUT = "Switch them on. To start without them, leave them out with --limit and add downtime to talos_allow."


class Startup(Operation):
    name = "startup"
    # A power cut may also fall into a rotation.
    runs_during = (SHUTDOWN, ROTATION)

    def plan(self) -> Plan:
        self._stopped: dict[Node, NodeEntry] = {}
        self._unrecovered: list[str] = []
        look = partial(_api_blockers, self.session, self.nodes)
        if not (blockers := look()):
            return self._plan_running()
        wait = partial(self.session.wait, "the Kubernetes API", look, left="Switch the control planes on.")
        steps = [
            Step(f"Wait for the Kubernetes API: {name_some(blockers)}.", lambda: bool(wait()), needs_lease=False),
            Step.replan(self._plan_running, "Undo what a shutdown did, and wait for the cluster to recover."),
        ]
        return Plan(steps, heading="Startup", has_api=False)

    def result(self, report: Report) -> dict[str, Any]:
        result = {"started": [node.name for node in self._stopped], "casualties": self._unrecovered}
        if self._unrecovered:
            message = "\n- ".join(["The cluster runs, but this has not recovered:", *self._unrecovered])
            return {**result, "failed": True, "msg": message}
        return result

    def _plan_running(self) -> Plan:
        session, record = self.session, read_record(self.session)
        shutdown = record.journal.get(SHUTDOWN)
        entries = {node: entry for node in self.nodes if (entry := record.node(node.name))}
        stopped = self._stopped = {node: entry for node, entry in entries.items() if POWER in entry.journal}
        # A node that was dead before a shutdown is not waited for. After a power cut, that cannot be told.
        awaited = (
            stopped
            if shutdown
            else {node: each for node, each in entries.items() if node in stopped or each.state == "in-service"}
        )
        names = {node: entry.node_name for node, entry in awaited.items()}
        left = WITHOUT if shutdown else "Switch them on."

        def await_nodes() -> None:
            session.wait("the Nodes", lambda: node_blockers(session.kubernetes, list(names.values())), left=LEFT)
            # The guards judge storage and databases by their pods.
            session.wait("the pods' statuses", StalePods(session, names).blockers, left=LEFT)

        def await_recovery() -> None:
            self._unrecovered = [*_unready_system_pods(session, list(names.values())), *_unrecovered(session)]

        uncordon = partial(
            in_parallel, lambda name: set_cordon(session.kubernetes, name, False), _cordoned_by_us(stopped)
        )
        put_back = partial(_return_to_service, session, stopped)
        steps = [
            Step.wait(partial(forget_shutdown, session)),
            Step.wait(
                partial(session.wait, "the machines", partial(_machine_blockers, session, awaited), left=left),
                "Wait for the machines.",
            ),
            Step("", uncordon) if stopped else None,
            Step.wait(await_nodes),
            Step(
                "Start the storage, and then the pods with volumes.",
                partial(_resume, session, shutdown, list(stopped.values())),
            )
            if shutdown
            else None,
            Step(f"Return {name_some([node.name for node in stopped])} to service.", put_back) if stopped else None,
            Step("", partial(session.records.write_journal, SHUTDOWN, None)) if shutdown else None,
            Step.wait(await_recovery, "Wait for the system pods, the volumes and the databases."),
        ]
        confirmations = list(_left_out_confirmations(session, record, stopped)) if shutdown else []
        return Plan(list(filter(None, steps)), confirmations=confirmations, heading="Startup")


def _left_out_confirmations(
    session: Session, record: Record, stopped: Mapping[Node, NodeEntry]
) -> Iterator[Confirmation]:
    coming = {entry.node_name for entry in stopped.values()}
    if missing := [key for key, each in record.nodes.items() if POWER in each.journal and each.node_name not in coming]:
        cause = f"without {name_some(missing)}, volumes would lose their replicas there, or not start"
        problem = Problem(f"cluster {session.cluster.name}", cause, "Include them, or add downtime to talos_allow.")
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


def _machine_blockers(session: Session, awaited: Mapping[Node, NodeEntry]) -> list[str]:
    """A Node keeps its last status while the API is away too, so only the boot's ID shows that its kubelet is back."""
    probes = probe_all(session, list(awaited))
    if unreachable := [
        _not_a_member(node, found) for node, found in probes.items() if found.access is not Access.MEMBER
    ]:
        return unreachable
    boots = {
        each["metadata"]["name"]: dig(each, "status", "nodeInfo", "bootID") for each in session.kubernetes.find(NODE)
    }

    def lack(node: Node) -> str | None:
        if (stage := (session.talos.spec(node.address, *STATUS) or {}).get("stage")) in GOING_DOWN:
            return f"{node.name} is {stage}"
        has_reported = boots.get(awaited[node].node_name) == session.talos.boot_id(node.address)
        return None if has_reported else f"the kubelet of {node.name} has not reported"

    return list(filter(None, in_parallel(lack, awaited).values()))


def _cordoned_by_us(stopped: Mapping[Node, NodeEntry]) -> Iterator[str]:
    for entry in stopped.values():
        if CORDON in _ours(entry) and not entry.journal[CORDON]["unschedulable"]:
            yield entry.node_name


def _ours(entry: NodeEntry) -> set[str]:
    return entry.journal.keys() - set(entry.journal[POWER]["inherited"])


def _resume(session: Session, shutdown: Mapping[str, Any], entries: Sequence[NodeEntry]) -> None:
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    serving: dict[str, datetime | None] = {}
    for entry in entries:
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


def _return_to_service(session: Session, stopped: Mapping[Node, NodeEntry]) -> None:
    def release(record: Record) -> None:
        for entry in (record.entry(node.name) for node in stopped):
            if POWER in entry.journal:
                entry.end(*_ours(entry) & {CORDON, POWER})

    for node, entry in stopped.items():
        if _ours(entry) - {CORDON, POWER}:
            guards.restore(session, node, wait=True, sparing=entry.journal[POWER]["inherited"])
    session.records.update(release)


def _unready_system_pods(session: Session, names: Sequence[str]) -> list[str]:
    """Wait for the CNI, kube-proxy and CoreDNS, and return what has not recovered in time."""

    def look() -> list[str]:
        try:
            return list(system_pod_blockers(session, names))
        except Unreadable as error:
            return [str(error)]

    try:
        return session.wait("the system pods", look)
    except DeadlineExpired:
        return look()


def _unrecovered(session: Session) -> list[str]:
    """While nodes are out on purpose, what they lack is no news to wait for."""

    def look() -> list[str]:
        try:
            return [each for guard in session.guards for each in guard.unrecovered()]
        except Unreadable as error:
            return [str(error)]

    if away := sorted(names_out_of_service(session.records)):
        for failure in look():
            session.warn(Problem(f"while {name_some(away)} is out of service", failure))
        return []
    try:
        return session.wait("everything to recover", look)
    except DeadlineExpired:
        return look()
