"""Rebooting one node, into another image or config if it needs one, and verifying what came back."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from ..._base.errors import DeadlineExpired, Problem, Refusal, certain, refuse_if_any
from ..._clients.talos_api import RpcError
from ..._cluster.configure.converge import converge
from ..._cluster.configure.inline_manifests import sync_inline_manifests
from ..._cluster.disruption import guards
from ..._cluster.machines.boot_default import BootDefault
from ..._cluster.machines.boot_state import unready_blocker
from ..._cluster.record.identity import confirm_identity
from ..._cluster.record.maintenance import Purpose
from ..._cluster.record.store import Records
from ..._cluster.session import Session
from ..._config.compare import compare
from ..._config.image_change import outcome_problems, running_image
from ..._engine.concurrency import note, read_turn
from ..._engine.maintenance import LEFT_FOR_RERUN, is_begun, is_called_off, take_out, within_turn
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..contract.progress import note_beginning
from .first_snapshot import snapshot_before_upgrade
from .images import pull_installer, require_installer
from .network_first import goes_first, try_network
from .reboot import go_down_and_return
from .rename import retire_old_name
from .rollback import note_default_seen, note_rollback
from .work import Aim, Work, assess


def upgrade_node(session: Session, node: Node, play: Collection[str], aim: Aim) -> tuple[Work | None, bool]:
    """What the node needed, and whether that was done. In check mode, whether it would be."""
    work = assess(session, node, aim)
    if work is None or not work.steps:
        return work, False
    if is_begun(session, node):
        return work, not is_called_off(session, node) and _carry_out(session, work)
    if work.upgrades:
        require_installer(session, work.target.image)
    purpose: Purpose = "reboot" if work.only_reboot else "upgrade"
    if session.check_mode:
        guards.admit(session, guards.disruption_of(session.records, node, purpose))
        return work, True

    def afresh() -> None:
        # The turn may have been long in coming.
        if current := assess(session, node, aim):
            if current.upgrades:
                pull_installer(session, current.plan)
                snapshot_before_upgrade(session, node)
            _carry_out(session, current)

    # An interrupted turn is ended even after the window, which is a change too.
    return work, within_turn(session, node, purpose, play, afresh) or work.turn is not None


def _carry_out(session: Session, work: Work) -> bool:
    node, turn = work.plan.node, certain(work.turn)
    # First, so that every gate looks at the Node that is alive.
    renamed = retire_old_name(session, node, work.plan.machine)
    boot = session.talos.boot_id(work.plan.machine.address)
    if work.rollback:
        return _roll_back(session, work, boot)
    if work.plan.move:
        note_beginning(session, work.plan.move)
    owes_reboot = (work.only_reboot or turn.purpose == "reboot") and not turn.has_rebooted(boot)
    restarts = work.upgrades or work.reconfigures or owes_reboot
    if restarts:
        work, boot = _restart(session, work, boot, is_second=turn.has_rebooted(boot))
    elif not turn.has_rebooted(boot):
        note(session.records, node, old_boot="", old_agent="")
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
    note(session.records, node, step="changed", new_boot=boot)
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
        remedy = "Its console tells why. It stays drained until rollback.yml, upgrade.yml or resume.yml is run."
        raise Refusal(Problem("the rollback", cause, remedy, (node.name,)))
    note_rollback(session, certain(work.rollback))
    if not work.target.is_running_on(work.plan.machine):
        cause = f"it asks for {work.target}, and the node runs {running_image(work.plan.machine)} now"
        session.warn(
            Problem("the inventory", cause, "Set it back, or upgrade.yml upgrades the node again.", (node.name,))
        )
    if not certain(read_turn(session, node)).has_rebooted(boot):
        note(session.records, node, old_boot="", old_agent="")
    note(session.records, node, step="changed", new_boot=boot)
    return was_due


def _restart(session: Session, work: Work, old_boot: str, *, is_second: bool) -> tuple[Work, str]:
    """The work that is left afterwards, and the new boot's ID."""
    node = work.plan.node
    # Also before a second reboot, since the node may have a new Node by then.
    take_out(session, node, work.purpose)
    if not work.only_reboot and goes_first(work.plan):
        work = _after_network_change(session, work)
    machine, armed = work.plan.machine, work.plan.armed
    if work.renames:
        note(session.records, node, renames=True)
    if not work.only_reboot:
        sync_inline_manifests(session, work.plan)
    if is_second:
        _let_image_settle(session, node)
    with session.exclusive("controlplane") if node.is_controlplane else nullcontext():
        confirm_identity(session.talos, work.state.record, node, machine)
        returned, new_boot = go_down_and_return(session, work, old_boot)
        was_installed = not armed or (armed.confirmed and armed.image == work.target.image.reference)
        if (work.upgrades or armed) and not work.rollback and (was_installed or work.target.is_running_on(returned)):
            refuse_if_any(_outcome_problems(session, work, returned))
        if node.is_controlplane:
            session.wait(
                f"the API server of {node.name}", partial(session.api_server_blocker, node), left=LEFT_FOR_RERUN
            )
    # Only now, since the API may have been away with this node.
    _note_image(session.records, node, is_the_inventorys=work.target.is_running_on(returned))
    if work.rollback or (armed and not armed.confirmed):
        note_default_seen(session, node, returned)
    retire_old_name(session, node, returned)
    # What is rendered for a node, and what a change does to it, depend on its minor version and its schematic.
    if (armed or work.rollback or returned.version.series != machine.version.series) and (
        fresh := assess(session, node, work.aim)
    ):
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


def _note_image(records: Records, node: Node, *, is_the_inventorys: bool) -> None:
    records.set(
        node.name, armed=None, **({"extensions": sorted(node.settings.extensions)} if is_the_inventorys else {})
    )


def _let_image_settle(session: Session, node: Node) -> None:
    """The next reboot may be what the node needs to become ready, so it goes ahead in the end."""
    try:
        session.wait(f"{node.name} to keep its image", partial(unready_blocker, session.talos, node.address))
    except DeadlineExpired as error:
        session.warn(Problem(node.name, str(error), "It is rebooted all the same, and may return on its old image."))


def _outcome_problems(session: Session, work: Work, returned: Machine) -> list[Problem]:
    problems = outcome_problems(work.plan.machine, returned, work.target, session.cluster.allows("drop_extensions"))
    left = "It stays drained until upgrade.yml or resume.yml is run."
    return [replace(problem, remedy=f"{problem.remedy} {left}").on(work.plan.node.name) for problem in problems]
