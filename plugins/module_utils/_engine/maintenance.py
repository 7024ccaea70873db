"""One node's maintenance: everything that surrounds the work, whichever operation has that work done.

The role `upgrade` runs the same phases as `NodeMaintenance.whole`, with the user's hooks between them.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from .._base import clock
from .._base.errors import Problem, TalosError
from .._base.yaml_text import dig
from .._clients.kubernetes import NODE
from .._cluster.disruption import guards
from .._cluster.disruption.drain import CORDON, Drain, uncordon
from .._cluster.disruption.holds import Hold, hold_on, leave
from .._cluster.disruption.operation import begin_operation, end_operation
from .._cluster.kubelet_certificates.approval import review_requests
from .._cluster.machines.boot_state import GOING_DOWN, drop_staged
from .._cluster.machines.observe import observe
from .._cluster.record.durations import measure, store_durations
from .._cluster.record.format import Record
from .._cluster.record.maintenance import (
    MAINTENANCE,
    Maintenance,
    Purpose,
    maintenance_of,
    read_maintenance,
    update_maintenance,
)
from .._cluster.record.service import DISK, node_name, read_record, release
from .._cluster.session import Session
from .._contracts.guard import Disruption, DisruptionKind
from .._contracts.plan import Deferred, Plan, Step
from .._inventory.cluster import Node
from .concurrency import enter_maintenance, stop_the_rollout
from .node_health import health_blockers, ready_blocker
from .runner import run_steps

LEFT_FOR_RERUN = "No further node is begun, and the next run finishes this one first."
CANCELLED = "cancelled"


class NodeWork(ABC):
    """What an operation does to a node that is in maintenance."""

    purpose: Purpose

    def __init__(self, session: Session, node: Node) -> None:
        self.session, self.node = session, node
        # The module's own return values.
        self.result: dict[str, Any] = {}

    @property
    def reason(self) -> str:
        """What the guards are told. To them a reinstall is a reboot, since the Node returns with its data disks."""
        return "reboot" if self.purpose == "reinstall" else self.purpose

    @cached_property
    def kind(self) -> str:
        """The name under which durations are kept. A kubelet's patch release needs no drain, and so is far quicker."""
        is_patch = self.purpose == "kubelet" and self.drain_kind() is None
        return f"{'kubelet-patch' if is_patch else self.purpose}/{self.node.role}"

    def is_down(self) -> bool:
        """Return whether the node serves nothing until the work is done. Then no gate or other node holds it up."""
        return False

    @abstractmethod
    def is_needed(self) -> bool:
        """Return whether the node has work, or raise a Refusal if that work is not allowed. It must not write."""

    def preparation(self) -> list[Step]:
        """Return the steps before the drain, for a node that no plan of the whole cluster has prepared."""
        return []

    def drain_kind(self) -> DisruptionKind | None:
        """Return None if what is left of the work needs no drain."""
        maintenance = read_maintenance(self.session.records, self.node)
        return None if maintenance and maintenance.step == "changed" else "reboot"

    @abstractmethod
    def apply(self) -> bool:
        """Do whatever the node still needs, and return whether that changed it."""


def take_out(session: Session, disruption: Disruption, *, allow_dead: bool = False) -> Step:
    """Return the step that has the guards prepare the node and drains it, as the role `node_evacuate` does."""
    drain = Drain(session, disruption, allow_dead=allow_dead)
    return Step.check(partial(guards.prepare, session, disruption, then=drain.steps))


def evacuate(session: Session, disruption: Disruption) -> bool:
    """Take out a node that may be dead, once every guard admits that. Return whether anything changed."""
    admit = Step.check(partial(guards.admit, session, disruption))
    return run_steps(session, admit, take_out(session, disruption, allow_dead=True)).changed


def ensure_drained(session: Session, node: Node, kind: DisruptionKind = "reboot") -> None:
    """Drain a node in maintenance again just before it stops. As a rule, nothing is left to do."""
    run_steps(session, take_out(session, guards.disruption_of(session.records, node, "upgrade", kind)))


def is_still_up(session: Session, node: Node, maintenance: Maintenance) -> bool:
    """Return whether a node whose maintenance was interrupted has yet to go down."""
    if maintenance.step == "changing" and maintenance.old_boot:
        machine = observe(session, node, with_config=False)
        return machine.stage not in GOING_DOWN and session.talos.boot_id(machine.address) == maintenance.old_boot
    return maintenance.step == "begun"


def done_file(session: Session, node: Node) -> Path:
    """Return the file that exists once this run has done the work of the node's latest maintenance."""
    return session.run_file(f"maintained-{node.name}")


class NodeMaintenance:
    def __init__(self, work: NodeWork, hosts: Collection[str]) -> None:
        """`hosts` are all hosts of the run."""
        self.work, self._hosts = work, hosts
        self._session, self._node = work.session, work.node
        # This file tells the run's later tasks that the maintenance has begun, and whether its work is cancelled.
        self._state = work.session.run_file(f"maintenance-{work.node.name}")
        # This one has the kind of work and the time at which it began, unless an earlier run began it.
        self._began = work.session.run_file(f"began-{work.node.name}")
        # Whether a window or a pause has kept the node from beginning in this task.
        self.is_left_for_later = False

    def whole(self, *, is_prepared: bool = False) -> Plan:
        """`is_prepared` is true if the plan of the whole cluster has done the work's preparation."""
        if not self.work.is_needed():
            return Plan()
        return self.begin(
            Step.check(self._take_out, is_done=self.is_cancelled),
            self.work_step(),
            Step.wait(self._recover),
            Step.wait(self._approve_serving_certificate),
            Step.wait(self._end_or_defer),
            is_prepared=is_prepared,
        )

    def begin(self, *then: Step, is_planned: bool = False, is_prepared: bool = False) -> Plan:
        """A node of a planned wave is prepared already. If it no longer fits its wave, it is deferred."""
        preparation = [] if is_planned or is_prepared else self.work.preparation()
        # The guards are asked before the drain, so that no workload moves for a reboot that is then refused.
        admit = Step.check(partial(self._admit, preparation))
        inside = Plan([admit, *then], on_failure=lambda _: self.abandon())
        return Plan([Step("", partial(self._enter, wait=not is_planned)), Step.check(lambda: inside)])

    def work_step(self) -> Step:
        return Step("", self.work.apply, id=f"{self.work.purpose}-{self._node.name}", is_done=self.is_cancelled)

    def recovery_step(self) -> Step:
        return Step("", self._recover, expects_change=read_maintenance(self._session.records, self._node) is not None)

    def end_step(self) -> Step:
        end_operation(self._session, self._node)
        return Step("", self._end, expects_change=read_maintenance(self._session.records, self._node) is not None)

    def is_cancelled(self) -> bool:
        """While no node may begin, an interrupted node that has not gone down is only returned to service."""
        return self._state.exists() and self._state.read_text() == CANCELLED

    def _recover(self) -> bool:
        """Return the node to service. What was out of service before the maintenance stays so."""
        session, node = self._session, self._node
        maintenance = read_maintenance(session.records, node)
        if maintenance is None:
            return False
        name = node_name(session.records, node)
        not_ready = partial(ready_blocker, session, name, maintenance)
        session.wait(f"{node.name} to be Ready", not_ready, left=LEFT_FOR_RERUN)
        is_uncordoned = CORDON not in maintenance.inherited and uncordon(session, node, wait=False)
        blockers = partial(health_blockers, session, node, name, maintenance)
        session.wait(f"{node.name} to be healthy", blockers, left=LEFT_FOR_RERUN)
        return guards.restore(session, node, wait=True, sparing=maintenance.inherited) or is_uncordoned

    def _end(self) -> bool:
        session, node = self._session, self._node
        end_operation(session, node)
        if self._state.exists() and not self.is_cancelled():
            done_file(session, node).touch()
            if self._began.exists():
                kind, time = self._began.read_text().split()
                measure(session, kind, datetime.fromisoformat(time))
        self._began.unlink(missing_ok=True)
        self._state.unlink(missing_ok=True)
        entry = read_record(session).node(node.name)
        if entry and entry.armed:
            boot = dig(session.kubernetes.get(NODE, entry.node_name), "status", "nodeInfo", "bootID")
            if armed := entry.armed_in(boot):
                session.warn(Problem("its other boot slot", str(armed), armed.remedy, (node.name,)))
        return entry is not None and MAINTENANCE in entry.journal and session.records.update(self._release)

    def _release(self, record: Record) -> None:
        record.entry(self._node.name).end(MAINTENANCE)
        store_durations(self._session, record)

    def abandon(self) -> bool:
        """Stop the rollout after a failure, and undo the drain unless the machine may be in the middle of a change."""
        session, node = self._session, self._node
        stop_the_rollout(session, node)
        end_operation(session, node)
        self._began.unlink(missing_ok=True)
        if not self._state.exists():
            return False
        self._state.unlink()
        try:
            maintenance = read_maintenance(session.records, node)
            if maintenance is None or maintenance.step == "changing":
                return False
            undone = [
                CORDON not in maintenance.inherited and uncordon(session, node, wait=False),
                guards.restore(session, node, wait=False, sparing=maintenance.inherited),
                maintenance.step == "begun" and release(session.records, node.name, MAINTENANCE),
            ]
        except TalosError as error:
            session.warn(Problem(node.name, f"it could not be put back in service: {error}", LEFT_FOR_RERUN))
            return False
        return any(undone)

    def _enter(self, wait: bool) -> None:
        session, node = self._session, self._node
        done_file(session, node).unlink(missing_ok=True)
        is_down = self.work.is_down()
        is_held_back = partial(self._is_held_back, is_down)
        entry = enter_maintenance(
            session, node, self.work.purpose, self._hosts, is_held_back, wait=wait, is_down=is_down
        )
        if entry is None:
            raise Deferred
        if entry == "begun":
            self._began.write_text(f"{self.work.kind} {clock.now().isoformat()}")
        # This also catches a pause that came while the node was being claimed.
        if not is_down and not self._state.exists():
            self._cancel_if_held_back()
        self._state.touch()

    def _is_held_back(self, is_down: bool, record: Record) -> bool:
        if hold := self._hold(record, is_down=is_down):
            leave(self._session, hold, [self._node.name])
        self.is_left_for_later = hold is not None
        return self.is_left_for_later

    def _hold(self, record: Record, *, is_down: bool = False) -> Hold | None:
        entry = record.node(self._node.name)
        mounts_new_disk = self.work.purpose == "reboot" and entry is not None and DISK in entry.journal
        return hold_on(self._session, self.work.kind, is_repair=is_down or mounts_new_disk, record=record)

    def _cancel_if_held_back(self) -> None:
        session, node = self._session, self._node
        record = session.read_with_retries("the cluster record", partial(read_record, session))
        hold, maintenance = self._hold(record), maintenance_of(record.node(node.name))
        if hold and maintenance and is_still_up(session, node, maintenance):
            if maintenance.step == "changing" and not maintenance.stays_staged:
                drop_staged(session.talos, observe(session, node))
            update_maintenance(session.records, node, step="begun", old_boot="", old_agent="")
            self._state.write_text(CANCELLED)
            leave(session, hold, [node.name])

    def _admit(self, preparation: list[Step]) -> Plan:
        begin_operation(self._session, self._node, self.work.reason)
        if self.is_cancelled() or self.work.is_down():
            return Plan()
        guards.admit(self._session, guards.disruption_of(self._session.records, self._node, self.work.reason))
        return Plan(preparation)

    def _take_out(self) -> Plan:
        session, kind = self._session, self.work.drain_kind()
        if kind is None:
            return Plan()
        disruption = guards.disruption_of(session.records, self._node, self.work.reason, kind)
        return Plan([take_out(session, disruption, allow_dead=kind == "removal")])

    def _approve_serving_certificate(self) -> None:
        session, nodes = self._session, [self._node]
        if session.settings.kubelet_serving_certs:
            review = partial(review_requests, session, nodes, nodes)
            session.read_with_retries("the kubelet's certificate request", review, left=LEFT_FOR_RERUN)

    def _end_or_defer(self) -> None:
        was_cancelled = self.is_cancelled()
        self._end()
        if was_cancelled:
            raise Deferred
