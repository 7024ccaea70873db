"""Switching nodes off: either some, which are drained first, or all, once storage and databases are quiesced."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._base.commands import again, command
from ..._base.errors import Problem, Refusal, TalosError, Unreachable, collecting, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.references import Reference
from ..._base.waiting import blocker_of
from ..._base.yaml_text import dig
from ..._clients.kubernetes import NODE
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import CORDON, pod_problems
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import Store, back_up
from ..._cluster.etcd.reading import own_statuses
from ..._cluster.machines.boot_state import drop_staged
from ..._cluster.machines.hardware import read_macs
from ..._cluster.machines.machine_list import save_machine_list
from ..._cluster.machines.observe import observe_all, probe_all
from ..._cluster.record.format import Record
from ..._cluster.record.identity import identity_problems
from ..._cluster.record.journal import SHUTDOWN
from ..._cluster.record.maintenance import in_maintenance
from ..._cluster.record.service import POWER, claim, read_record, set_cordon
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._contracts.plan import Plan, Step
from ..._engine.maintenance import take_out
from ..._engine.operation import Operation
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine, Probe
from . import clients
from .reachability import forget_shutdown, remember_shutdown, still_running, unreachable_problems, was_just_shut_down

LEFT = f"Run {again('shutdown')}, or {command('startup')} to undo it."


class Shutdown(Operation):
    name = SHUTDOWN

    def __init__(self, session: Session, nodes: Sequence[Node]) -> None:
        super().__init__(session, nodes)
        self._is_whole = not session.settings.nodes or len(nodes) == len(session.cluster.nodes)
        self.runs_during = [SHUTDOWN] if self._is_whole else []

    def request(self) -> Plan:
        if not self._is_whole:
            return Plan()
        risk, scope = "the whole cluster would be shut down", "it is only shut down whole"
        return self.whole_cluster_request(risk, scope, self.session.cluster.nodes)

    def plan(self) -> Plan:
        session = self.session
        probes = probe_all(session, self.nodes)
        running = [node for node, found in probes.items() if found.access is Access.MEMBER]
        self.returned.update(changed=bool(running), stopped=[node.name for node in running])
        # A machine that cannot be switched off and serves no Node fails the task, but does not keep the others on.
        if stuck := still_running(session, probes):
            self.returned.update(failed=True, msg=f"Not every machine is off. {Refusal(*stuck.values())}")
        if blocker := blocker_of(lambda: api_blocker(session.kubernetes)):
            # They may be what is left of the cluster, with secrets that this run does not have.
            refuse_if_any(each for node, each in stuck.items() if probes[node].access is not Access.MAINTENANCE)
            return self._plan_without_api(probes, running, blocker)
        # A stale bundle or an unfinished rotation would explain every other problem.
        session.require_write_access()
        record, machines = read_record(session), observe_all(session, {node: probes[node] for node in running})
        plan = self._plan_quiescing(record, running) if self._is_whole else self._plan_draining(record, running)
        problems = list(_machine_problems(session, record, machines))
        problems += unreachable_problems(session, record, [node for node in self.nodes if node not in running], stuck)
        steps = [
            Step.wait(partial(forget_shutdown, session)),
            Step.wait(partial(save_machine_list, session)),
            *plan.steps,
            Step.wait(partial(in_parallel, lambda node: drop_staged(session.talos, machines[node]), machines)),
            *self._switching_off([node for node in running if not node.is_controlplane]),
            # The Lease could not be given back afterwards. The journal keeps other runs away from these nodes.
            Step.wait(session.lease.close),
            *self._switching_off([node for node in running if node.is_controlplane], needs_lease=False),
        ]
        return replace(plan, steps=steps, problems=[*problems, *plan.problems], heading="Shutdown")

    def _plan_quiescing(self, record: Record, running: list[Node]) -> Plan:
        session, pods = self.session, clients.client_pods(self.session)
        problems = [problem for guard in session.guards for problem in guard.quiesce_problems()]
        with collecting(problems):
            Store(session)
        progress = record.journal.get(SHUTDOWN)
        if progress is None:
            session.warn_all(clients.unmatched_servers(session))
        owners = clients.owners_of(pods) | {Reference(*each) for each in dig(progress, "owners", default=[])}
        names = [record.entry(node.name).node_name for node in running]
        cordon = partial(in_parallel, lambda name: set_cordon(session.kubernetes, name, True), names)
        steps = [
            Step("Save a snapshot of etcd.", partial(back_up, session), is_done=lambda: progress is not None),
            Step("", partial(_write_journal, session, running, sorted(owners))),
            *(Step("", guard.pause) for guard in session.guards),
            Step(f"Stop {len(pods)} pods with volumes.", partial(clients.stop_clients, session, LEFT)),
            Step("Cordon every node.", cordon),
            *(Step("", guard.quiesce) for guard in session.guards),
        ]
        return Plan(steps, problems, clients.ownerless_confirmations(pods))

    def _plan_draining(self, record: Record, running: list[Node]) -> Plan:
        session = self.session
        if not all(record.node(node.name) for node in running):
            return Plan()
        names = {node: record.entry(node.name).node_name for node in running}
        disruptions = [Disruption({node: name}, SHUTDOWN) for node, name in names.items()]
        steps = [
            Step.check(partial(self._plan_drain, record, each), f"Drain {each.node.name}.") for each in disruptions
        ]
        steps += (Step.wait(partial(guards.clear, session, each)) for each in disruptions)
        return Plan(steps, [*guards.problems_with(session, Disruption(names, SHUTDOWN)), *pod_problems(session, names)])

    def _plan_drain(self, record: Record, disruption: Disruption) -> Plan:
        def explain(error: TalosError) -> None:
            raise TalosError(f"{error} Nothing was switched off. {LEFT}") from None

        session, node = self.session, disruption.node
        guards.admit(session, disruption)
        power = {"inherited": list(record.entry(node.name).journal)}
        if workloads := _manual_workloads(session).get(disruption.name):
            power["workloads"] = workloads
        save = partial(claim, session, node, SHUTDOWN, POWER, power)
        return Plan([Step("", save), take_out(session, disruption)], on_failure=explain)

    def _plan_without_api(self, probes: Mapping[Node, Probe], running: list[Node], blocker: str) -> Plan:
        """A run that was killed among the control planes has left no worker, no quorum, and nothing to quiesce."""
        session, subject = self.session, f"cluster {self.session.cluster.name}"
        is_partial = len(probes) < len(session.cluster.nodes)
        has_workers = not all(node.is_controlplane for node in running)
        has_quorum = any(each.leader_id.strip("0") for each in own_statuses(session.talos, running).values())
        if is_partial or has_workers or has_quorum or running == session.cluster.controlplanes:
            remedy = "Nothing can be quiesced without it. Repair it, or use `talosctl shutdown --force`."
            raise Refusal(Problem(subject, blocker, remedy))
        if not running and not was_just_shut_down(session):
            cause = (
                "no node answers, and no run from this folder has shut it down within the last hour, "
                "so it may still be running but unreachable"
            )
            raise Refusal(Problem(subject, cause, "Check this machine's network, or the machines' power."))
        if off := tuple(node.name for node, found in probes.items() if not found.is_on):
            session.warn(Problem("the machine", "neither it nor the API answers, so it is taken to be off", hosts=off))
        return Plan(self._switching_off(running, needs_lease=False), heading="Shutdown", has_api=False)

    def _switching_off(self, nodes: Sequence[Node], *, needs_lease: bool = True) -> list[Step]:
        def switch_off() -> None:
            if self._is_whole and not needs_lease:
                remember_shutdown(self.session)
            _switch_off(self.session, nodes)

        title = f"Switch off {name_some([node.name for node in nodes])}."
        return [Step(title, switch_off, nodes=nodes, needs_lease=needs_lease)] if nodes else []


def _machine_problems(session: Session, record: Record, machines: Mapping[Node, Machine]) -> Iterator[Problem]:
    for host, maintenance in sorted(in_maintenance(record).items()):
        remedy = f"Run {maintenance.finishing_command(host)}."
        yield Problem(host, "an earlier run stopped in the middle of this node", remedy)
    macs = in_parallel(lambda node: read_macs(session.talos, machines[node].probe), machines)
    for node, machine in machines.items():
        entry = record.node(node.name)
        if entry is None or entry.state == "removed":
            yield Problem("the cluster record", "it does not know the node", f"Run {command('site')}.", (node.name,))
        else:
            yield from (each.on(node.name) for each in identity_problems(record, node, machine, macs[node]))


def _manual_workloads(session: Session) -> dict[str, list[str]]:
    by_node: dict[str, list[str]] = {}
    for guard in session.guards:
        for name, workloads in guard.manual_workloads().items():
            by_node.setdefault(name, []).extend(workloads)
    return by_node


def _write_journal(session: Session, nodes: Sequence[Node], owners: Sequence[Reference]) -> None:
    """Save all that startup.yml has to undo, in one write and before any of it is done."""
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    since = session.kubernetes.now().isoformat(timespec="seconds")
    workloads = _manual_workloads(session)

    def save(record: Record) -> None:
        for entry in map(record.entry, (node.name for node in nodes)):
            live = registered.get(entry.node_name)
            power = entry.journal.setdefault(POWER, {"inherited": list(entry.journal)})
            power |= {"boot": dig(live, "status", "nodeInfo", "bootID"), "since": since}
            if running := workloads.get(entry.node_name):
                power["workloads"] = sorted({*power.get("workloads", ()), *running})
            cordon = {"unschedulable": bool(dig(live, "spec", "unschedulable")), "since": since}
            entry.journal.setdefault(CORDON, cordon)
            entry.state, entry.reason = "out-of-service", entry.reason or SHUTDOWN
        remedy = f"Run {command('startup')}, or {command('shutdown')} to finish."
        record.journal[SHUTDOWN] = {"cause": "it is shut down, or on its way", "remedy": remedy, "owners": owners}

    session.records.update(save)


def _switch_off(session: Session, nodes: Sequence[Node]) -> None:
    """Shut down with --force, since Talos's own drain would wait five minutes for pods that have nowhere to go."""

    def send(node: Node) -> None:
        # The reply may be lost as the machine goes down. The wait below confirms it.
        with suppress(Unreachable):
            session.talos.call(node.address, "shutdown", "--force", "--wait=false")

    running = list(nodes)

    def still_on() -> list[str]:
        # A machine that is off drops packets, so dialling it again would add a whole timeout to each round.
        running[:] = [node for node, found in probe_all(session, running).items() if found.is_on]
        return [node.name for node in running]

    in_parallel(send, nodes)
    session.wait("the machines to go off", still_on, left=LEFT)
