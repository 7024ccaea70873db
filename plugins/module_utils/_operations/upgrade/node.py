"""Rebooting one node, into another image or config if it needs one, and verifying what came back."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial

from ..._base.commands import HOST, again, command
from ..._base.errors import DeadlineExpired, Problem, Refusal, certain, refuse_if_any
from ..._clients.talos_api import RpcError
from ..._cluster.configure.converge import converge
from ..._cluster.configure.follow_ups import begin_follow_ups, resume_follow_ups
from ..._cluster.configure.inline_manifests import sync_inline_manifests
from ..._cluster.configure.leaders import wait_for_leaders
from ..._cluster.etcd.backup import back_up
from ..._cluster.machines.boot_default import BootDefault
from ..._cluster.machines.boot_state import unready_blocker
from ..._cluster.record.contract import begin_move
from ..._cluster.record.identity import confirm_identity
from ..._cluster.record.maintenance import read_maintenance, update_maintenance
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._config.compare import compare
from ..._config.image_choice import outcome_problems, running_image
from ..._contracts.guard import DisruptionKind
from ..._contracts.plan import Step
from ..._engine.maintenance import LEFT_FOR_RERUN, NodeWork, ensure_drained
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from .images import pull_step, require_installer
from .network_first import goes_first, try_network
from .reboot import go_down_and_return
from .rename import retire_old_name
from .rollback import record_default_image, record_rollback
from .work import Aim, Work, assess

SNAPSHOT_SAVED = "upgrade-snapshot"


class TalosWork(NodeWork):
    """The upgrade, reboot or rollback of one node."""

    def __init__(self, session: Session, node: Node, aim: Aim) -> None:
        super().__init__(session, node)
        self._aim = aim
        self.purpose = "upgrade" if aim == "upgrade" else "reboot"

    @cached_property
    def assessed(self) -> Work | None:
        """The work as it was first assessed. It is cached because it takes a whole render."""
        return self._assess()

    def is_needed(self) -> bool:
        if self.assessed and self.assessed.installs:
            require_installer(self.session, self.assessed.target.image)
        return bool(self.assessed and self.assessed.steps)

    def preparation(self) -> list[Step]:
        if not (self.assessed and self.assessed.upgrades):
            return []
        pull = [pull_step(self.session, [self.assessed.plan])] if self.assessed.installs else []
        return [*pull, Step("", self._save_first_snapshot)]

    def drain_kind(self) -> DisruptionKind | None:
        session = self.session
        maintenance = read_maintenance(session.records, self.node)
        if maintenance and maintenance.step == "changed" and self._aim != "rollback":
            return None
        may_rename = session.cluster.allows("rename") or (maintenance and maintenance.renames)
        if not (may_rename and self.assessed):
            return "reboot"
        # After a rename that an earlier run began, the Node in the record is dead.
        is_renamed = self.assessed.plan.machine.node_name not in (None, node_name(session.records, self.node))
        return None if is_renamed else self.assessed.purpose

    def apply(self) -> bool:
        # The wait for the maintenance and the drain may have been long.
        work = self._assess()
        return work is not None and bool(work.steps) and _carry_out(self.session, work)

    def _assess(self) -> Work | None:
        work = assess(self.session, self.node, self._aim)
        if work is None:
            self.result = {"steps": [], "msg": "The node is removed, or out of service and off."}
        elif not self.result:
            diff = {"prepared": "\n".join(f"{self.node.name}: {step}" for step in work.steps)}
            self.result = {"steps": work.steps, "image": work.target.image.reference, "diff": diff}
        return work

    def _save_first_snapshot(self) -> None:
        """A user's own play gets the snapshot that upgrade.yml saves, before its first control plane is upgraded."""
        if self.node.is_controlplane and not self.session.run_file(SNAPSHOT_SAVED).exists():
            save_snapshot(self.session)


def save_snapshot(session: Session) -> None:
    back_up(session)
    session.run_file(SNAPSHOT_SAVED).touch()


def _carry_out(session: Session, work: Work) -> bool:
    node, maintenance = work.plan.node, certain(work.maintenance)
    # This comes first, so that every guard looks at the live Node.
    renamed = retire_old_name(session, node, work.plan.machine)
    boot = session.talos.boot_id(work.plan.machine.address)
    if work.rollback:
        return _roll_back(session, work, boot)
    if work.plan.move:
        begin_move(session, work.plan.move)
    owes_reboot = (work.only_reboot or maintenance.purpose == "reboot") and not maintenance.has_rebooted(boot)
    restarts = work.upgrades or work.reconfigures or owes_reboot
    if restarts:
        work, boot = _restart(session, work, boot, is_second=maintenance.has_rebooted(boot))
    elif not maintenance.has_rebooted(boot):
        update_maintenance(session.records, node, old_boot="", old_agent="")
    elif not work.only_reboot:
        refuse_if_any(_outcome_problems(session, work, work.plan.machine))
    if work.upgrades:
        # That reboot was for an earlier run's install, which had failed or was of another image.
        work, boot = _restart(session, work, boot, is_second=True)
    if work.reconfigures:
        # The old version did not accept the config, so it could not share the upgrade's reboot.
        work, boot = _restart(session, work, boot, is_second=True)
        if work.upgrades:
            refuse_if_any(_outcome_problems(session, work, work.plan.machine))
    if work.reconfigures:
        raise Refusal(Problem(node.name, "it came back without its new config", LEFT_FOR_RERUN))
    reconfigured = not work.only_reboot and converge(session, work.state, work.plan)
    if not work.only_reboot:
        resume_follow_ups(session, work.plan)
    if node.is_controlplane and not work.only_reboot:
        left = f"It stays drained. Correct the patch and run {again('upgrade')}. "
        left += f"To go back, run {command('rollback', node.name)}."
        wait_for_leaders(session, work.plan.rendered.config, left=left)
    update_maintenance(session.records, node, step="changed", new_boot=boot)
    return restarts or renamed or reconfigured


def _roll_back(session: Session, work: Work, boot: str) -> bool:
    node, was_due = work.plan.node, work.rolls_back
    if (work.plan.armed and not work.plan.armed.confirmed) or work.plan.boot_default is not BootDefault.RUNNING:
        # If this boot starts the new image, the next one goes back.
        session.say(f"leave the boot menu of {node.name} alone, since this boot is to show its default image")
        work, boot = _restart(session, work, boot, is_second=False)
    if work.rolls_back:
        work, boot = _restart(session, work, boot, is_second=False)
    if work.rolls_back:
        cause = f"the node came back with {running_image(work.plan.machine)}"
        remedy = (
            f"Its console tells why. It stays drained until you run {command('rollback', HOST)}, "
            f"{command('upgrade', HOST)} or {command('resume', HOST)}."
        )
        raise Refusal(Problem("the rollback", cause, remedy, (node.name,)))
    record_rollback(session, certain(work.rollback))
    if not work.target.is_running_on(work.plan.machine):
        cause = f"it asks for {work.target}, and the node runs {running_image(work.plan.machine)} now"
        remedy = "Set it back, or the upgrade playbook upgrades the node again."
        session.warn(Problem("the inventory", cause, remedy, (node.name,)))
    if not certain(read_maintenance(session.records, node)).has_rebooted(boot):
        update_maintenance(session.records, node, old_boot="", old_agent="")
    update_maintenance(session.records, node, step="changed", new_boot=boot)
    return was_due


def _restart(session: Session, work: Work, old_boot: str, *, is_second: bool) -> tuple[Work, str]:
    """Drain and reboot the node. Return the work that is left afterwards, and the new boot's ID."""
    node = work.plan.node
    # A second reboot needs a drain too, since the node may have a new Node by then.
    ensure_drained(session, node, work.purpose)
    if not work.only_reboot and goes_first(work.plan):
        work = _after_network_change(session, work)
    machine, armed = work.plan.machine, work.plan.armed
    if work.renames:
        update_maintenance(session.records, node, renames=True)
    if not work.only_reboot:
        sync_inline_manifests(session, work.plan)
        begin_follow_ups(session, work.state, work.plan)
    if is_second:
        _let_image_settle(session, node)
    with session.exclusive("controlplane") if node.is_controlplane else nullcontext():
        confirm_identity(session.talos, work.state.record, node, machine)
        returned, new_boot = go_down_and_return(session, work, old_boot)
        was_installed = not armed or (armed.confirmed and armed.image == work.target.image.reference)
        if (work.upgrades or armed) and not work.rollback and (was_installed or work.target.is_running_on(returned)):
            refuse_if_any(_outcome_problems(session, work, returned))
        if node.is_controlplane:
            not_serving = partial(session.api_server_blocker, node)
            session.wait(f"the API server of {node.name}", not_serving, left=LEFT_FOR_RERUN)
    # The record is written only now, since the API may have been down with this node.
    _record_image(session, work, returned)
    if work.rollback or (armed and not armed.confirmed):
        record_default_image(session, node, returned)
    retire_old_name(session, node, returned)
    # What is rendered for a node, and what a change does to it, depend on its minor version and its schematic.
    needs_new_render = armed or work.rollback or returned.version.series != machine.version.series
    if needs_new_render and (fresh := assess(session, node, work.aim)):
        return fresh, new_boot
    differences = compare(certain(returned.config), work.plan.rendered.config)
    has_old_node = work.plan.has_node and bool(differences) and returned.node_name == machine.node_name
    plan = replace(work.plan, machine=returned, differences=differences, stale=(), has_node=has_old_node)
    plan = plan if differences else replace(plan, move=None)
    return replace(work, plan=plan), new_boot


def _after_network_change(session: Session, work: Work) -> Work:
    try:
        try_network(session, work.state, work.plan)
    except RpcError as error:
        if not (work.upgrades and error.code == "InvalidArgument"):
            raise
        session.say(f"{work.plan.node.name} does not accept its network change yet, and tries it after the upgrade")
        return work
    return certain(assess(session, work.plan.node, work.aim))


def _record_image(session: Session, work: Work, returned: Machine) -> None:
    node = work.plan.node
    extensions = {"extensions": sorted(node.settings.extensions)} if work.target.is_running_on(returned) else {}
    session.records.set(node.name, armed=None, **extensions)


def _let_image_settle(session: Session, node: Node) -> None:
    """Wait until Talos keeps the new image, or warn. The node may need the next reboot to become ready."""
    try:
        session.wait(f"{node.name} to keep its image", partial(unready_blocker, session.talos, node.address))
    except DeadlineExpired as error:
        session.warn(Problem(node.name, str(error), "It is rebooted all the same, and may return on its old image."))


def _outcome_problems(session: Session, work: Work, returned: Machine) -> list[Problem]:
    problems = outcome_problems(work.plan.machine, returned, work.target, session.cluster.allows("drop_extensions"))
    left = f"It stays drained until you run {command('upgrade', HOST)} or {command('resume', HOST)}."
    return [replace(problem, remedy=f"{problem.remedy} {left}").on(work.plan.node.name) for problem in problems]
