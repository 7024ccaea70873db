"""Replacing a node's data disk: one run takes the node out, and the next finds the new disk and brings it back."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from .._base.commands import again, command
from .._base.errors import Problem, Refusal, TalosError, certain
from .._base.yaml_text import Document, dig
from .._cluster.disruption import guards
from .._cluster.disruption.drain import CORDON, pod_problems, uncordon
from .._cluster.disruption.holds import pause_problems
from .._cluster.machines.boot_state import mount_blocker
from .._cluster.machines.observe import SYSTEM_DISK, probe, read_disks
from .._cluster.record.format import NodeEntry, Record
from .._cluster.record.identity import confirm_identity
from .._cluster.record.maintenance import MAINTENANCE, maintenance_of, read_maintenance
from .._cluster.record.service import DISK, POWER, claim, read_record, saved
from .._contracts.plan import Confirmation, Plan, Step
from .._contracts.storage import DiskSwap
from .._engine.maintenance import done_file, take_out
from .._engine.operation import Operation, Report
from .._engine.rollout import hook_problems, rollout, waves_to_pause_for
from .._inventory.cluster import Node
from .upgrade.node import TalosWork
from .upgrade.preflight import observe_settled

REASON = "replace_disk"
SELECTOR = "talos_storage_disk_selector"
SWAPPED_IN = "swappedIn"
AGAIN = f"run {again('replace_disk')}"


class ReplaceDisk(Operation):
    name = REASON
    needs_named_nodes = True
    takes_one_cluster = True

    def request(self) -> Plan:
        cause = "the data on the old disk is given up, so it must name the host"
        return Plan(confirmations=[Confirmation.naming(node.name, cause) for node in self.nodes])

    def plan(self) -> Plan:
        if len(self.nodes) > 1:
            raise Refusal(Problem("talos_nodes", "disks are replaced one at a time", "Name one host."))
        self._check_node()
        entry = read_record(self.session).entry(self._node.name)
        progress = entry.journal.get(DISK)
        is_same_boot = entry.disk_replaced_in == self.session.talos.boot_id(self._node.address)
        if progress is None and is_same_boot and self._swap.is_sound():
            return self._say(f"Its disk has just been replaced. To do that again, reboot it first. {self._service()}")
        if progress and progress.get("emptied"):
            return self._plan_reboot(progress)
        return self._plan_emptying(entry)

    def result(self, report: Report) -> dict[str, Any]:
        has_rebooted = report.is_finished and not report.waves
        return {"state": "replaced" if has_rebooted else "waiting", **self.returned}

    @property
    def _node(self) -> Node:
        return self.nodes[0]

    @cached_property
    def _swap(self) -> DiskSwap:
        return self.session.presets.disk_swaps[certain(self._node.settings.storage_preset)](self.session, self._node)

    def _check_node(self) -> None:
        node, presets = self._node, self.session.presets.disk_swaps
        if node.settings.storage_preset not in presets:
            cause = f"only the disk of {' or '.join(presets)} can be replaced"
            raise Refusal(Problem("talos_storage_preset", cause, hosts=(node.name,)))
        state = observe_settled(self.session, [node])
        machine = state.machines.get(node)
        if machine is None or machine.is_new:
            remedy = f"Switch it on, and {AGAIN}."
            raise Refusal(Problem("the machine", "it does not answer as a member", remedy, (node.name,)))
        confirm_identity(self.session.talos, state.record, node, machine)

    def _plan_emptying(self, entry: NodeEntry) -> Plan:
        session, node, swap = self.session, self._node, self._swap
        disruption, status = guards.disruption_of(session.records, node, REASON), self._status()
        problems = [*swap.problems_with(), *guards.problems_with(session, disruption)]
        problems += pod_problems(session, disruption.nodes)
        if self._is_on_system_disk(status):
            remedy = f"Replace the node with {command('remove', node.name)}."
            problems.append(Problem(swap.volume, "it is on the system disk", remedy))
        if maintenance := maintenance_of(entry):
            cause = "it stopped in the middle of this node"
            problems.append(Problem("an earlier run", cause, f"Run {maintenance.finishing_command(node.name)} first."))
        if DISK not in entry.journal:
            problems += pause_problems(session)
        # The end of the replacement also undoes what a shutdown did.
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
            Step.check(partial(self._plan_reboot, progress)),
        ]
        problems = [*(problem.on(node.name) for problem in problems), *hook_problems(session)]
        return Plan(steps, problems, heading="Disk replacement")

    def _plan_reboot(self, progress: dict[str, Any]) -> Plan:
        """Talos provisions a volume once in a boot, and the kubelet keeps the mount with which it started."""
        session, node = self.session, self._node
        if progress.get("mounted"):
            return self._plan_return(progress)
        boot, is_interrupted = session.talos.boot_id(node.address), read_maintenance(session.records, node) is not None
        is_rebooted = session.paused_operation == REASON and done_file(session, node).exists()
        is_rebooted |= not is_interrupted and progress.get(SWAPPED_IN) not in (None, boot)
        if not (is_rebooted or is_interrupted or self._is_swapped(progress)):
            return self._ask_for_disk()
        self.returned["msg"] = "It gets its new disk after a reboot."
        reboot = rollout(self, f"Reboot {node.name}.", lambda: [[node]], partial(TalosWork, session, aim="reboot"))
        waves = partial(waves_to_pause_for, session, lambda: [[node]], is_repair=True)
        steps = [
            Step("", partial(self._save_swap, boot), is_done=lambda: is_rebooted or is_interrupted),
            replace(reboot, waves=waves, is_done=lambda: is_rebooted),
            Step.replan(partial(self._check_new_disk, progress), "Check the disk that it has mounted."),
        ]
        return Plan(steps, list(hook_problems(session)), heading="Disk replacement", on_failure=self._forget_swap)

    def _check_new_disk(self, progress: dict[str, Any]) -> Plan:
        if self._mounted_volume()["partitionUUID"] == progress["partition"] and not self._swap.finds_new_filesystem():
            return Plan([Step("", partial(self._save_swap, None)), Step.check(self._ask_for_disk)])
        return Plan([Step("", partial(self._save, {"mounted": True})), *self._plan_return(progress).steps])

    def _plan_return(self, progress: dict[str, Any]) -> Plan:
        self.returned["msg"] = "It gets its new disk."
        steps = [
            Step("Put the new disk to use.", lambda: self._swap.take_new(self._mounted_volume())),
            Step(f"Return {self._node.name} to service.", partial(self._return_to_service, progress["inherited"])),
            Step.replan(lambda: self._say(f"It has its new disk. {self._service()}")),
        ]
        return Plan(steps, heading="Disk replacement")

    def _ask_for_disk(self) -> Plan:
        disks = read_disks(self.session.talos, probe(self.session, self._node))
        old = [str(disk) for disk in disks if self._swap.volume in disk.partition_labels]
        swapping = f"Swap {old[0]} for a blank disk" if old else "Put a blank disk in"
        is_out = saved(self.session.records, self._node.name, DISK) is not None
        state = "It is out of service" if is_out else "It would be emptied and drained"
        self.returned["state"] = "waiting"
        return self._say(f"{state}. {swapping}, after {command('shutdown', self._node.name)} if need be, and {AGAIN}.")

    def _is_swapped(self, progress: dict[str, Any]) -> bool:
        disks = [disk for disk in read_disks(self.session.talos, probe(self.session, self._node)) if disk.is_physical]
        if not any(self._swap.volume in disk.partition_labels for disk in disks):
            return any(disk.is_blank and disk.transport != "usb" for disk in disks)
        partition = self._status().get("partitionUUID")
        return partition not in (None, progress["partition"]) or self._swap.finds_new_filesystem()

    def _mounted_volume(self) -> Document:
        session, node, volume = self.session, self._node, self._swap.volume

        def blocker(status: Document) -> str | None:
            if status.get("phase") in ("failed", "missing"):
                cause = f"Talos cannot provision it ({status.get('errorMessage') or status['phase']})"
                remedy = f"The disk must be blank, and match the selector that was last applied. Then {AGAIN}."
                raise Refusal(Problem(volume, cause, remedy, (node.name,)))
            if status.get("phase") != "ready":
                return "it is not ready"
            return mount_blocker(session.talos, node.address, volume)

        status = session.wait("the new volume", self._status, blocker, left=f"Check {SELECTOR}, and {AGAIN}.")
        if self._is_on_system_disk(status):
            remedy = f"Add !system_disk to {SELECTOR}, wipe {status['location']} with talosctl, and {AGAIN}."
            raise Refusal(Problem(volume, "Talos has put it on the system disk", remedy, (node.name,)))
        return status

    def _return_to_service(self, inherited: Collection[str]) -> None:
        session, node = self.session, self._node

        def finish(record: Record) -> None:
            entry = record.entry(node.name)
            entry.disk_replaced_in = boot
            entry.end(DISK, POWER)

        if CORDON not in inherited:
            # Only an evacuated node stays out. Without the cordon, what it inherited is left from a failed resume.
            inherited = ()
            uncordon(session, node, wait=False)
        guards.restore(session, node, wait=True, sparing=inherited)
        if not inherited:
            self._swap.await_repair()
        boot = session.talos.boot_id(node.address)
        session.records.update(finish)

    def _status(self) -> Document:
        return self.session.talos.spec(self._node.address, "volumestatus", self._swap.volume) or {}

    def _is_on_system_disk(self, status: Document) -> bool:
        system_disk = self.session.talos.spec(self._node.address, *SYSTEM_DISK)
        return bool(status.get("parentLocation") == system_disk["devPath"])

    def _say(self, message: str) -> Plan:
        self.returned["msg"] = message
        self.session.say(f"{self._node.name}: {message}")
        return Plan()

    def _save(self, progress: dict[str, Any]) -> None:
        claim(self.session, self._node, REASON, DISK, progress)

    def _save_swap(self, boot: str | None) -> None:
        """Store the boot in which the new disk was seen, so that a resumed run does not reboot the node twice."""
        name = self._node.name
        self.session.records.update(lambda record: record.entry(name).journal[DISK].update({SWAPPED_IN: boot}))

    def _forget_swap(self, _: TalosError) -> None:
        """The disk that comes after an unusable one needs a reboot of its own."""
        with suppress(TalosError):
            self._save_swap(None)

    def _service(self) -> str:
        if read_record(self.session).entry(self._node.name).state == "in-service":
            return "It is in service."
        return f"It was evacuated before, and stays out of service until {command('resume', self._node.name)}."
