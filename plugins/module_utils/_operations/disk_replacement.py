"""Replacing a node's data disk: one run takes the node out, and the next finds the new disk and brings it back."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from .._base.errors import Problem, Refusal, certain, refuse_if_any
from .._base.yaml_text import Document, dig
from .._cluster.disruption import guards
from .._cluster.disruption.drain import CORDON, drain, pod_problems, uncordon
from .._cluster.machines.boot_state import mount_blocker
from .._cluster.machines.observe import SYSTEM_DISK, read_disks
from .._cluster.record.format import Record
from .._cluster.record.identity import confirm_identity
from .._cluster.record.maintenance import KEY as TURN
from .._cluster.record.service import DISK, POWER, claim, read_record, saved
from .._cluster.session import Session
from .._contracts.storage import DiskSwap
from .._engine.concurrency import read_turn
from .._inventory.cluster import Node
from .._talos.machine import Machine
from .upgrade.node import upgrade_node
from .upgrade.preflight import observe_for_roll

REASON = "replace_disk"
# On the record: the boot in which a node was last given a disk. A run that is repeated must not begin anew.
REPLACED_IN = "bronze.talos/disk-replaced-in"
AGAIN = "run replace_disk.yml again"


@dataclass(frozen=True)
class Replacement:
    changed: bool
    state: Literal["waiting", "replaced"]
    msg: str


def replace_disk(session: Session, node: Node, play: Collection[str]) -> Replacement:
    refuse_if_any(_request_problems(session, node))
    session.refuse_during_errand()
    state = observe_for_roll(session, [node])
    machine = state.machines.get(node)
    if machine is None or machine.is_new:
        raise Refusal(
            Problem("the machine", "it does not answer as a member", f"Switch it on, and {AGAIN}.", (node.name,))
        )
    confirm_identity(session.talos, state.record, node, machine)
    swap = session.presets.disk_swaps[certain(node.settings.storage_preset)](session, node)
    notes, changed = saved(session.records, node.name, DISK), False
    if (
        notes is None
        and session.records.notes().get(REPLACED_IN) == session.talos.boot_id(node.address)
        and swap.is_sound()
    ):
        msg = f"Its disk has just been replaced. To do that again, reboot it first. {_service_state(session, node)}"
        return Replacement(False, "replaced", msg)
    if notes is None or not notes.get("emptied"):
        notes, changed = _take_out(session, node, swap), True
    if not notes.get("mounted"):
        if not (read_turn(session, node) or _is_swapped(session, machine, swap, notes)):
            return _waiting(session, node, machine, swap, changed)
        if session.check_mode:
            return Replacement(True, "replaced", "It would be rebooted, and get its new disk.")
        # Talos provisions a volume once in a boot, and the kubelet keeps the mount with which it started.
        upgrade_node(session, node, play, "reboot")
        if (
            _mounted_volume(session, node, swap)["partitionUUID"] == notes["partition"]
            and not swap.finds_new_filesystem()
        ):
            return _waiting(session, node, machine, swap, changed=True)
        claim(session, node, REASON, DISK, {"mounted": True})
    if session.check_mode:
        return Replacement(True, "replaced", "It would get its new disk.")
    swap.take_new(_mounted_volume(session, node, swap))
    _put_back(session, node, swap, notes["inherited"])
    return Replacement(True, "replaced", f"It has its new disk. {_service_state(session, node)}")


def _service_state(session: Session, node: Node) -> str:
    if read_record(session).entry(node.name).state == "in-service":
        return "It is in service."
    return f"It was evacuated before, and stays out of service until resume.yml -e talos_nodes={node.name}."


def _request_problems(session: Session, node: Node) -> Iterator[Problem]:
    if node.name not in session.settings.confirm:
        cause = "the data on the old disk is given up, so it must name the host"
        yield Problem("talos_confirm", cause, f"Add -e talos_confirm={node.name}.")
    if node.settings.storage_preset not in session.presets.disk_swaps:
        cause = f"only the disk of {' or '.join(session.presets.disk_swaps)} can be replaced"
        yield Problem("talos_storage_preset", cause, hosts=(node.name,))


def _take_out(session: Session, node: Node, swap: DiskSwap) -> dict[str, Any]:
    disruption, status = guards.disruption_of(session.records, node, REASON), _status(session, node, swap)
    problems = [
        *swap.problems_with(),
        *guards.problems_with(session, disruption),
        *pod_problems(session, disruption.nodes),
    ]
    if _is_on_system_disk(session, node, status):
        problems.append(Problem(swap.volume, "it is on the system disk", "Replace the node with remove.yml."))
    if read_turn(session, node):
        problems.append(Problem("an earlier run", "it stopped in the middle of this node", "Run upgrade.yml first."))
    refuse_if_any(problem.on(node.name) for problem in problems)
    guards.admit(session, disruption)
    restore = read_record(session).entry(node.name).restore
    # What a shutdown did is undone with the rest.
    inherited = [key for key in dig(restore, POWER, "inherited", default=restore) if key not in (DISK, POWER, TURN)]
    notes = {"partition": status.get("partitionUUID", ""), "inherited": inherited}
    if session.check_mode:
        return notes
    claim(session, node, REASON, DISK, notes)
    swap.empty(REASON)
    guards.prepare(session, disruption)
    drain(session, node, REASON)
    refuse_if_any(problem.on(node.name) for problem in swap.problems_with())
    claim(session, node, REASON, DISK, {"emptied": True})
    return certain(saved(session.records, node.name, DISK))


def _is_swapped(session: Session, machine: Machine, swap: DiskSwap, notes: dict[str, Any]) -> bool:
    disks = [disk for disk in read_disks(session.talos, machine.probe) if disk.is_physical]
    if not any(swap.volume in disk.partition_labels for disk in disks):
        return any(disk.is_blank and disk.transport != "usb" for disk in disks)
    partition = (session.talos.spec(machine.address, "volumestatus", swap.volume) or {}).get("partitionUUID")
    return partition not in (None, notes["partition"]) or swap.finds_new_filesystem()


def _waiting(session: Session, node: Node, machine: Machine, swap: DiskSwap, changed: bool) -> Replacement:
    old = [str(disk) for disk in read_disks(session.talos, machine.probe) if swap.volume in disk.partition_labels]
    swapping = f"Swap {old[0]} for a blank disk" if old else "Put a blank disk in"
    state = "It would be emptied and drained" if session.check_mode and changed else "It is out of service"
    return Replacement(changed, "waiting", f"{state}. {swapping}, after shutdown.yml if need be, and {AGAIN}.")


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
        entry.restore = {key: value for key, value in entry.restore.items() if key not in (DISK, POWER)}
        if not entry.restore:
            entry.state, entry.reason = "in-service", ""

    if CORDON not in inherited:
        # Only an evacuated node stays out. Without the cordon, what it inherited is left from a resume that failed.
        inherited = ()
        uncordon(session, node, wait=False)
    guards.restore(session, node, wait=True, sparing=inherited)
    if not inherited:
        swap.await_repair()
    session.records.update(finish, {REPLACED_IN: session.talos.boot_id(node.address)})
