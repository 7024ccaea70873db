"""Replacing a node's data disk: one run takes the node out, and the next finds the new disk and brings it back."""

from collections.abc import Collection
from functools import partial
from typing import Any

from .._base.errors import Problem, Refusal, certain
from .._base.yaml_text import Document, dig
from .._cluster.disruption import guards
from .._cluster.disruption.drain import CORDON, pod_problems, uncordon
from .._cluster.machines.boot_state import mount_blocker
from .._cluster.machines.observe import SYSTEM_DISK, read_disks
from .._cluster.record.format import NodeEntry, Record
from .._cluster.record.identity import confirm_identity
from .._cluster.record.maintenance import MAINTENANCE, maintenance_of, read_maintenance
from .._cluster.record.service import DISK, POWER, claim, read_record, saved
from .._cluster.session import Session
from .._contracts.plan import Confirmation, Plan, Step
from .._contracts.storage import DiskSwap
from .._engine.maintenance import take_out
from .._engine.operation import Operation, Report
from .._engine.rollout import hook_problems, rollout
from .._inventory.cluster import Node
from .._talos.machine import Machine
from .upgrade.node import TalosWork
from .upgrade.preflight import observe_settled

REASON = "replace_disk"
AGAIN = "run replace_disk.yml again"


class ReplaceDisk(Operation):
    name = REASON
    needs_named_nodes = True
    takes_one_cluster = True

    def request(self) -> Plan:
        cause = "the data on the old disk is given up, so it must name the host"
        return Plan(confirmations=[Confirmation.naming(node.name, cause) for node in self.nodes])

    def plan(self) -> Plan:
        session, node = self.session, self._node
        self._outcome = "replaced"
        self._swap, self._machine = _disk_swap(session, node), _member(session, node)
        entry = read_record(session).entry(node.name)
        progress = entry.journal.get(DISK)
        if progress is None and entry.disk_replaced_in == session.talos.boot_id(node.address) and self._swap.is_sound():
            return self._say(f"Its disk has just been replaced. To do that again, reboot it first. {self._service()}")
        if progress and progress.get("emptied"):
            return self._plan_new_disk(progress)
        return self._plan_emptying(entry)

    def result(self, report: Report) -> dict[str, Any]:
        return {"state": self._outcome, "msg": self._message}

    def _plan_emptying(self, entry: NodeEntry) -> Plan:
        session, node, swap = self.session, self._node, self._swap
        disruption, status = guards.disruption_of(session.records, node, REASON), _status(session, node, swap)
        problems = [
            *swap.problems_with(),
            *guards.problems_with(session, disruption),
            *pod_problems(session, disruption.nodes),
        ]
        if _is_on_system_disk(session, node, status):
            problems.append(Problem(swap.volume, "it is on the system disk", "Replace the node with remove.yml."))
        if maintenance_of(entry):
            problems.append(
                Problem("an earlier run", "it stopped in the middle of this node", "Run upgrade.yml first.")
            )
        # What a shutdown did is undone with the rest.
        earlier = dig(entry.journal, POWER, "inherited", default=entry.journal)
        inherited = [key for key in earlier if key not in (DISK, POWER, MAINTENANCE)]
        progress = {"partition": status.get("partitionUUID", ""), "inherited": inherited} | entry.journal.get(DISK, {})
        steps = [
            Step.check(partial(guards.admit, session, disruption)),
            Step(f"Move the replicas off the disk of {node.name}, and drain it.", partial(self._save, progress)),
            Step.replan(partial(swap.empty, REASON)),
            Step.replan(lambda: Plan([take_out(session, disruption)])),
            Step.replan(lambda: Plan(problems=[problem.on(node.name) for problem in swap.problems_with()])),
            Step("", partial(self._save, {"emptied": True})),
            Step.check(partial(self._plan_new_disk, progress)),
        ]
        return Plan(steps, [problem.on(node.name) for problem in problems], heading="Disk replacement")

    def _plan_new_disk(self, progress: dict[str, Any]) -> Plan:
        session, node = self.session, self._node
        if progress.get("mounted"):
            return self._plan_return(progress)
        is_rebooted = session.paused_operation == self.name
        if not (
            is_rebooted
            or read_maintenance(session.records, node)
            or _is_swapped(session, self._machine, self._swap, progress)
        ):
            return self._ask_for_disk()
        self._message = "It gets its new disk after a reboot."
        # Talos provisions a volume once in a boot, and the kubelet keeps the mount with which it started.
        work = partial(TalosWork, session, aim="reboot")
        reboot = rollout(self, f"Reboot {node.name}.", lambda: [[node]], work, is_done=lambda: is_rebooted)
        steps = [reboot, Step.replan(partial(self._check_new_disk, progress), "Check the disk that it has mounted.")]
        return Plan(steps, list(hook_problems(session)), heading="Disk replacement")

    def _check_new_disk(self, progress: dict[str, Any]) -> Plan:
        partition = _mounted_volume(self.session, self._node, self._swap)["partitionUUID"]
        if partition == progress["partition"] and not self._swap.finds_new_filesystem():
            return self._ask_for_disk()
        return Plan([Step("", partial(self._save, {"mounted": True})), *self._plan_return(progress).steps])

    def _plan_return(self, progress: dict[str, Any]) -> Plan:
        session, node, swap = self.session, self._node, self._swap
        self._message = "It gets its new disk."
        steps = [
            Step("Put the new disk to use.", lambda: swap.take_new(_mounted_volume(session, node, swap))),
            Step(f"Return {node.name} to service.", partial(_put_back, session, node, swap, progress["inherited"])),
            Step.replan(lambda: self._say(f"It has its new disk. {self._service()}")),
        ]
        return Plan(steps, heading="Disk replacement")

    def _ask_for_disk(self) -> Plan:
        disks = read_disks(self.session.talos, self._machine.probe)
        old = [str(disk) for disk in disks if self._swap.volume in disk.partition_labels]
        swapping = f"Swap {old[0]} for a blank disk" if old else "Put a blank disk in"
        is_out = saved(self.session.records, self._node.name, DISK) is not None
        state = "It is out of service" if is_out else "It would be emptied and drained"
        self._outcome = "waiting"
        return self._say(f"{state}. {swapping}, after shutdown.yml if need be, and {AGAIN}.")

    def _say(self, message: str) -> Plan:
        self._message = message
        self.session.say(f"{self._node.name}: {message}")
        return Plan()

    def _save(self, progress: dict[str, Any]) -> None:
        claim(self.session, self._node, REASON, DISK, progress)

    def _service(self) -> str:
        if read_record(self.session).entry(self._node.name).state == "in-service":
            return "It is in service."
        return f"It was evacuated before, and stays out of service until resume.yml -e talos_nodes={self._node.name}."

    @property
    def _node(self) -> Node:
        if len(self.nodes) > 1:
            raise Refusal(Problem("talos_nodes", "disks are replaced one at a time", "Name one host."))
        return self.nodes[0]


def _disk_swap(session: Session, node: Node) -> DiskSwap:
    swaps = session.presets.disk_swaps
    if node.settings.storage_preset not in swaps:
        cause = f"only the disk of {' or '.join(swaps)} can be replaced"
        raise Refusal(Problem("talos_storage_preset", cause, hosts=(node.name,)))
    return swaps[certain(node.settings.storage_preset)](session, node)


def _member(session: Session, node: Node) -> Machine:
    state = observe_settled(session, [node])
    machine = state.machines.get(node)
    if machine is None or machine.is_new:
        remedy = f"Switch it on, and {AGAIN}."
        raise Refusal(Problem("the machine", "it does not answer as a member", remedy, (node.name,)))
    confirm_identity(session.talos, state.record, node, machine)
    return machine


def _is_swapped(session: Session, machine: Machine, swap: DiskSwap, progress: dict[str, Any]) -> bool:
    disks = [disk for disk in read_disks(session.talos, machine.probe) if disk.is_physical]
    if not any(swap.volume in disk.partition_labels for disk in disks):
        return any(disk.is_blank and disk.transport != "usb" for disk in disks)
    partition = (session.talos.spec(machine.address, "volumestatus", swap.volume) or {}).get("partitionUUID")
    return partition not in (None, progress["partition"]) or swap.finds_new_filesystem()


def _mounted_volume(session: Session, node: Node, swap: DiskSwap) -> Document:
    def blocker(status: Document) -> str | None:
        if status.get("phase") in ("failed", "missing"):
            cause = f"Talos cannot provision it ({status.get('errorMessage') or status['phase']})"
            remedy = f"The disk must be blank, and match the selector that site.yml last applied. Then {AGAIN}."
            raise Refusal(Problem(swap.volume, cause, remedy, (node.name,)))
        return (
            mount_blocker(session.talos, node.address, swap.volume)
            if status.get("phase") == "ready"
            else "it is not ready"
        )

    left = f"Check talos_storage_disk_selector, and {AGAIN}."
    status = session.wait("the new volume", lambda: _status(session, node, swap), blocker, left=left)
    if _is_on_system_disk(session, node, status):
        remedy = (
            f"Add !system_disk to talos_storage_disk_selector, wipe {status['location']} with talosctl, and {AGAIN}."
        )
        raise Refusal(Problem(swap.volume, "Talos has put it on the system disk", remedy, (node.name,)))
    return status


def _status(session: Session, node: Node, swap: DiskSwap) -> Document:
    return session.talos.spec(node.address, "volumestatus", swap.volume) or {}


def _is_on_system_disk(session: Session, node: Node, status: Document) -> bool:
    return bool(status.get("parentLocation") == session.talos.spec(node.address, *SYSTEM_DISK)["devPath"])


def _put_back(session: Session, node: Node, swap: DiskSwap, inherited: Collection[str]) -> None:
    def finish(record: Record) -> None:
        entry = record.entry(node.name)
        entry.disk_replaced_in = boot
        entry.end(DISK, POWER)

    if CORDON not in inherited:
        # Only an evacuated node stays out. Without the cordon, what it inherited is left from a resume that failed.
        inherited = ()
        uncordon(session, node, wait=False)
    guards.restore(session, node, wait=True, sparing=inherited)
    if not inherited:
        swap.await_repair()
    boot = session.talos.boot_id(node.address)
    session.records.update(finish)
