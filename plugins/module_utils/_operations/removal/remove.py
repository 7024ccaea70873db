"""Removing one host for good. Each step reads what is left to do, so a run that was cut off is simply run again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..._base import clock
from ..._base.commands import HOST, again, command
from ..._base.errors import Problem, certain, collecting, name_some
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import Drain
from ..._cluster.disruption.holds import is_stopped_by_pause, pause_problems
from ..._cluster.disruption.operation import begin_operation
from ..._cluster.endpoint.vip import outwait_dead_key, vip_holders
from ..._cluster.etcd.leaving import leave_etcd
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.machines.wipe import Wipe, await_maintenance
from ..._cluster.machines.zeroing import (
    OsdDisk,
    awaiting_zeroing,
    describe_zeroing,
    plan_zeroing,
    remember_zeroing,
    zero_disks,
)
from ..._cluster.record.identity import confirm_identity
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._contracts.plan import Plan, Step
from ..._engine.maintenance import evacuate
from ..._engine.operation import Operation
from ..._engine.runner import run_steps
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember
from ..._talos.machine import Access
from . import checks
from .checks import Removal

RUN_AGAIN = f"Run {again('remove')} to finish."


class Remove(Operation):
    name = checks.REASON
    needs_named_nodes = True

    def plan(self) -> Plan:
        removals, plan = checks.in_removal_order(self.session, self.nodes)
        # Only a Node that the record knows can be evacuated.
        self.returned["recorded"] = [each.node.name for each in removals if each.is_recorded]
        if plan.problems or not removals:
            return replace(plan, heading="Removal")
        title = f"Evacuate and remove {name_some([each.node.name for each in removals])}, one at a time."
        steps = [
            Step.check(partial(self._begin, removals)),
            Step(title, partial(self._remove_all, removals), waves=lambda: [[each.node] for each in removals]),
        ]
        notes = [describe(self.session, each) for each in removals]
        return replace(plan, steps=steps, problems=pause_problems(self.session), heading="Removal", notes=notes)

    def _begin(self, removals: Sequence[Removal]) -> None:
        """Only once the plan is accepted may the run's later drains count as part of a removal."""
        for each in removals:
            begin_operation(self.session, each.node, self.name)

    def _remove_all(self, removals: Sequence[Removal]) -> None:
        for each in removals:
            if is_stopped_by_pause(self.session, [each.node.name]):
                continue
            if each.is_recorded:
                evacuate(self.session, checks.disruption_of([each]))
            run_steps(self.session, NodeRemoval(self.session, each.node).step)


class NodeRemoval:
    """The removal of one host whose replicas have left."""

    def __init__(self, session: Session, node: Node) -> None:
        self._session, self._node = session, node
        self.result: dict[str, Any] = {"left_etcd": False, "wiped": [], "lost": []}
        # If an earlier run made it leave etcd, that may have been a moment ago.
        self._left_etcd_at = clock.monotonic()

    @property
    def step(self) -> Step:
        return Step.check(self._plan, lock="controlplane", needs_lease=False)

    def _plan(self) -> Plan:
        session, node = self._session, self._node
        record, etcd = checks.require_record(session), read_etcd(session)
        removal = checks.inspect(session, record, etcd, node)
        if checks.is_complete(session, removal):
            return Plan()
        problems = [problem.on(node.name) for problem in checks.removal_problems(session, removal, etcd)]
        with collecting(problems):
            guards.admit(session, checks.disruption_of([removal]))
        steps = []
        if removal.node_name:
            steps.append(Step("", partial(_require_empty, session, checks.disruption_of([removal]))))
        if removal.member:
            self.result["left_etcd"] = True
            steps.append(Step("", partial(self._leave, removal, removal.member)))
        if removal.machine:
            wipe, lost = checks.plan_wipe(session, removal, removal.machine)
            self.result |= {"wiped": wipe.names, "lost": [loss.subject for loss in lost]}
            to_zero = plan_zeroing(session, node, removal.machine, wipe)
            steps.append(Step("", partial(_wipe, session, removal, wipe, self.result["lost"], to_zero)))
        else:
            to_zero = awaiting_zeroing(session, node)
            steps.append(Step.wait(partial(_warn_of_unwiped_machine, session, removal)))
        if node.is_controlplane:
            steps.append(Step.wait(lambda: outwait_dead_key(session, node, self._left_etcd_at)))
        steps.append(Step("", partial(_forget, session, removal)))
        if to_zero:
            steps.append(Step("", partial(_overwrite_osd_disks, session, node), needs_lease=False))
        return Plan(steps, problems, list(checks.removal_confirmations(session, removal)))

    def _leave(self, removal: Removal, member: EtcdMember) -> None:
        _leave_etcd(self._session, removal, member)
        self._left_etcd_at = clock.monotonic()


def _require_empty(session: Session, disruption: Disruption) -> None:
    session.records.set(disruption.node.name, node_name=disruption.name)
    guards.require_no_losses(session, disruption)
    # As a rule the node is drained already, and then this costs nothing.
    run_steps(session, *Drain(session, disruption, allow_dead=True).steps)
    guards.clear(session, disruption)


def _wipe(session: Session, removal: Removal, wipe: Wipe, lost: Sequence[str], to_zero: Sequence[OsdDisk]) -> None:
    node, machine = removal.node, certain(removal.machine)
    confirm_identity(session.talos, removal.record, node, machine)
    boot = session.talos.boot_id(machine.address)
    session.say(f"wiping {', '.join(wipe.names)} on {node.name}")
    remember_zeroing(session, {node: to_zero})
    wipe.send(session, machine.address)
    await_maintenance(session, node, machine, boot, RUN_AGAIN)
    if lost:
        session.say(f"{node.name}: lost with the wipe: {'; '.join(lost)}.")


def _warn_of_unwiped_machine(session: Session, removal: Removal) -> None:
    hosts = (removal.node.name,)
    if removal.probe.access is Access.UNREACHABLE:
        cause = "it does not answer, so it was not wiped, and its disk may still hold the cluster's keys"
        remedy = f"Erase the disk. If the machine comes back, run {command('remove', HOST)}."
        session.warn(Problem("the machine", cause, remedy, hosts))
    elif removal.probe.access is Access.UNTRUSTED:
        cause = "it has another certificate authority than this bundle's, so it was not wiped"
        session.warn(Problem("the machine", cause, "Check that it is another cluster's.", hosts))


def _leave_etcd(session: Session, removal: Removal, member: EtcdMember) -> None:
    node = removal.node
    survivors = [peer for peer in session.cluster.controlplanes if peer is not node]
    later = [peer for peer in survivors if peer.is_among(session.settings.nodes)]
    leave_etcd(session, node, member, removal.machine.address if removal.machine else None, RUN_AGAIN, later)
    if len(read_etcd(session, survivors).members) == 2:
        cause = "it has two members now, and stops when either does"
        session.warn(Problem("etcd", cause, f"Add a third control plane with {command('site')} soon."))


def _forget(session: Session, removal: Removal) -> None:
    """Delete the Node, which a running kubelet would have registered again, and then update the record."""
    if name := removal.node_name:
        guards.delete_node(session, name)
    session.records.set(removal.node.name, state="removed", reason="", journal={})


def _overwrite_osd_disks(session: Session, node: Node) -> None:
    """This may take hours, and the node has left. So the Lease is released, and other runs can work on the cluster."""
    session.lease.close()
    session.lease.release()
    zero_disks(session, [node])


def describe(session: Session, removal: Removal) -> str:
    """Return a line that says what the removal will do to the host."""
    node, machine, name = removal.node, removal.machine, removal.node_name
    wipe, lost = checks.plan_wipe(session, removal, machine) if machine else (None, [])
    to_zero = plan_zeroing(session, node, machine, wipe) if machine and wipe else awaiting_zeroing(session, node)
    steps = [
        *(step for guard in session.guards if name for step in guard.removal_steps(name)),
        removal.member and machine and vip_holders(session.talos, [node]) and "it hands over the VIP",
        removal.member and "it leaves etcd",
        f"{', '.join(wipe.names)} are wiped" if wipe else f"it is {removal.probe.access.value}, so nothing is wiped",
        *describe_zeroing(to_zero),
        lost and f"{', '.join(loss.subject for loss in lost)} will be lost",
        removal.registered and f"the Node {name} is deleted",
    ]
    text = f"{node.name}: {'; '.join(step for step in steps if isinstance(step, str))}."
    if removal.probe.access is Access.MAINTENANCE and removal.registered and removal.state == "in-service":
        return (
            f"{text} To bring it back with the data on its data disks, run {command('reinstall', node.name)} instead."
        )
    if removal.member and checks.is_the_endpoint(session, removal):
        return f"{text} The API endpoint will be down until talos_endpoint leads to another control plane."
    return text
