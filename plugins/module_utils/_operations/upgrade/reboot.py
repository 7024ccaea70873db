"""Sending a drained node into its reboot, with its new image and config, or leaving it as it was."""

import re
from functools import partial

from ..._base import clock
from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, TalosError, Unreachable, Unreadable, certain
from ..._clients.talos_api import RpcError, TalosApi
from ..._cluster.configure.converge import register_image
from ..._cluster.configure.plan import NodePlan
from ..._cluster.disruption import guards
from ..._cluster.etcd.guard import costs_quorum
from ..._cluster.machines.boot_default import default_entry
from ..._cluster.machines.boot_state import GOING_DOWN, drop_staged, stage
from ..._cluster.machines.observe import STATUS, observe
from ..._cluster.record.format import ArmedImage, SlotImage, Slots
from ..._cluster.record.maintenance import update_maintenance
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._engine.maintenance import LEFT_FOR_RERUN
from ..._engine.node_health import agent_container
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..._talos.talosctl_fit import UpgradeMethod, upgrade_method
from .installer_config import apply_install_section, installing_client
from .rollback import record_failed_boot
from .work import Work

# Talos enters its new stage at once, so a node that runs on for this long has not been told, or has dropped it.
NOTICE_TIMEOUT = 45
# talosctl's words for a failure that came after the pull.
INSTALLER_FAILED = "error during upgrade"
BOOT_MENU = "If its image does not boot, pick the old one in the boot menu, and then run"


class StayedUp(TalosError):
    """The node has its old boot, and is not on its way down."""


def go_down_and_return(session: Session, work: Work, old_boot: str) -> tuple[Machine, str]:
    """Reboot the node, and return the machine and its new boot ID. An armed image is booted, never overwritten."""
    node, machine, armed = work.plan.node, work.plan.machine, work.plan.armed
    method = _method_for(session, work.plan) if work.upgrades and not armed else None
    if armed and not armed.confirmed:
        installing = partial(installer_blocker, session.talos, node)
        session.wait(f"an earlier install on {node.name}", installing, left=LEFT_FOR_RERUN)
    # The guards are asked again, since a drain takes long. From 1.13 on, talosctl checks nothing itself.
    disruption = guards.disruption_of(session.records, node, "reboot" if work.only_reboot else "upgrade", work.purpose)
    guards.clear(session, disruption)
    keeps_quorum = not (method and method.reboots and costs_quorum(session, disruption))
    if method:
        register_image(session, work.target.image)
        machine = apply_install_section(session, work.plan)
    before = {"old_boot": old_boot, "old_agent": agent_container(session, node_name(session.records, node))}
    update_maintenance(session.records, node, step="changing", stays_staged=work.stays_staged, **before)
    if method:
        _record_slots(session, work, old_boot)
    if method and not method.reboots:
        armed = _install(session, work, method, old_boot)
        guards.clear(session, disruption)
    toggles = work.rollback is not None and work.rollback.toggles
    if toggles:
        armed = _record_toggle(session, work, old_boot)
    try:
        # The config is staged last, and under one claim of the Lease, so that little can fail before the reboot.
        session.before_write()
        with session.without_lease():
            _stage_config(session, work, machine)
            lost_reply = _send(session, work, method if method and method.reboots else None, keeps_quorum, toggles)
        return _wait_for_return(session, node, old_boot, lost_reply)
    except DeadlineExpired as error:
        if work.rollback:
            record_failed_boot(session, work.rollback)
        if method or armed or work.rollback:
            raise DeadlineExpired(f"{error} {BOOT_MENU} {command('rollback', node.name)}.") from None
        raise
    except (Unreadable, StayedUp) as error:
        if toggles and isinstance(error, RpcError):
            armed = work.plan.armed
        _revert(session, work, armed)
        if armed:
            raise TalosError(f"{error}. {armed}, so {node.name} stays drained. {LEFT_FOR_RERUN}") from None
        raise


def _method_for(session: Session, plan: NodePlan) -> UpgradeMethod:
    return certain(upgrade_method(installing_client(session, plan).version, plan.machine.version))


def _record_slots(session: Session, work: Work, boot: str) -> None:
    after = SlotImage(version=str(work.target.version), schematic=work.target.image.schematic_id)
    entry = default_entry(session.talos, work.plan.machine)
    slots = Slots(before=SlotImage.of(work.plan.machine), after=after, boot=boot, before_entry=entry)
    session.records.set(work.plan.node.name, slots=slots)


def _record_toggle(session: Session, work: Work, boot: str) -> ArmedImage:
    """Record that the default slot is unknown until the reboot, as it is after an interrupted install."""
    rollback = certain(work.rollback)
    armed = ArmedImage(image="its other boot slot", version=str(rollback.version), boot=boot)
    session.records.set(work.plan.node.name, armed=armed, slots=rollback.slots.model_copy(update={"default": None}))
    return armed


def _install(session: Session, work: Work, method: UpgradeMethod, boot: str) -> ArmedImage:
    """Install the image. It is recorded first, since a second install in one boot would overwrite the running one."""
    node = work.plan.node
    armed = ArmedImage(image=work.target.image.reference, version=str(work.target.version), boot=boot)
    session.records.set(node.name, armed=armed)
    try:
        _call_upgrade(session, work, method.flags)
    except Unreachable as error:
        raise Unreachable(f"{error}. {armed}, so {node.name} stays drained. {LEFT_FOR_RERUN}") from None
    except RpcError as error:
        update_maintenance(session.records, node, step="begun", old_boot="", old_agent="")
        # An installer can also fail after it has switched the slots.
        if INSTALLER_FAILED in str(error):
            raise TalosError(f"{error}. {armed}, so the next run reboots {node.name} first.") from None
        session.records.set(node.name, armed=None, slots=work.plan.slots)
        raise
    armed = armed.model_copy(update={"confirmed": True})
    session.records.set(node.name, armed=armed)
    return armed


def installer_blocker(talos: TalosApi, node: Node) -> str | None:
    """An installer outlives its caller, and a reboot could interrupt it as it writes the boot loader."""
    is_running = re.search(r"/bin/installer install\b", talos.call(node.address, "processes").stdout)
    return "its installer is still at work" if is_running else None


def _call_upgrade(session: Session, work: Work, flags: tuple[str, ...]) -> None:
    """The call lasts while the node pulls the image."""
    arguments = ("upgrade", "--image", work.target.image.reference, *flags)
    talosctl = installing_client(session, work.plan).program
    session.talos.call(work.plan.machine.address, *arguments, timeout=session.settings.wait_timeout, talosctl=talosctl)


def _stage_config(session: Session, work: Work, machine: Machine) -> None:
    plan = work.plan
    # A network change that is still to be made is left for afterwards, when it can be tried with a rollback.
    if (plan.differences or plan.move) and not work.only_reboot and not plan.can_cut_off:
        try:
            return stage(session.talos, machine, plan.rendered.config)
        except RpcError as error:
            if not (work.upgrades and error.code == "InvalidArgument"):
                raise
            session.say(f"{plan.node.name} does not accept its new config yet, and gets it after the upgrade")
    return drop_staged(session.talos, machine)


def _send(
    session: Session, work: Work, method: UpgradeMethod | None, keeps_quorum: bool, toggles: bool
) -> Unreachable | None:
    """Send the request, and return the error if no reply came. The request may have arrived all the same."""
    address, mode = work.plan.machine.address, work.plan.node.settings.reboot_mode
    try:
        if method:
            downtime_flags = () if keeps_quorum else method.downtime_flags
            _call_upgrade(session, work, (*method.flags, f"--reboot-mode={mode}", *downtime_flags))
        elif toggles:
            session.talos.call(address, "rollback")
        else:
            session.talos.call(address, "reboot", f"--mode={mode}", "--wait=false")
    except Unreachable as error:
        return error
    return None


def _revert(session: Session, work: Work, armed: ArmedImage | None) -> None:
    """Drop the staged config of a node that did not reboot, so that no later reboot applies it unwatched."""
    node = work.plan.node
    try:
        if not work.stays_staged:
            drop_staged(session.talos, observe(session, node))
    except TalosError as error:
        remedy = "The next run of site, upgrade or reboot puts that right."
        session.warn(Problem("its new config", f"it may still be staged: {error}", remedy, (node.name,)))
    if armed is work.plan.armed:
        session.records.set(node.name, armed=armed, slots=work.plan.slots)
    if not armed:
        update_maintenance(session.records, node, step="begun", old_boot="", old_agent="")


def _wait_for_return(
    session: Session, node: Node, old_boot: str, lost_reply: Unreachable | None
) -> tuple[Machine, str]:
    patience, last_sign = min(NOTICE_TIMEOUT, session.settings.wait_timeout / 2), clock.monotonic()
    told = f"the call had failed ({lost_reply})" if lost_reply else "it had accepted the call"

    def look() -> tuple[Machine | None, str]:
        nonlocal last_sign
        try:
            if (boot := session.talos.boot_id(node.address)) != old_boot:
                return observe(session, node), boot
            if (session.talos.spec(node.address, *STATUS) or {}).get("stage") in GOING_DOWN:
                last_sign = clock.monotonic()
        except Unreachable:
            last_sign = clock.monotonic()
            raise
        if clock.monotonic() - last_sign > patience:
            raise StayedUp(f"{node.name} still runs as before, and is not going down: {told}")
        return None, boot

    def blocker(seen: tuple[Machine | None, str]) -> str | None:
        if (machine := seen[0]) is None:
            return "it has not gone down yet"
        # A control plane is `booting` until etcd is healthy, which is waited for before its maintenance ends.
        is_up = machine.stage == "running" or (node.is_controlplane and machine.stage == "booting")
        return None if is_up else f"it is {machine.stage}"

    left = f"{f'The call had failed: {lost_reply}. ' if lost_reply else ''}It stays drained. {LEFT_FOR_RERUN}"
    machine, boot = session.wait(f"{node.name} to boot", look, blocker, left=left)
    return certain(machine), boot
