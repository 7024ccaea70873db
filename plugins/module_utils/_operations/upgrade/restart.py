"""Rebooting one node, into another image or config if it needs one, and verifying what came back."""

from collections.abc import Collection
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from ..._clients.talos_api import RpcError
from ..._config.compare import compare
from ..._model.cluster import Node
from ..._model.errors import Problem, Refusal, Unreachable, refuse_if_any
from ..._model.machine import Machine
from ..._model.turns import Purpose
from ..._model.upgrade import outcome_problems
from ..._model.versions import upgrade_method
from ..converge import converge, register_image
from ..identity import confirm_identity
from ..machines import observe
from ..plan import Action
from ..session import Session, api_server_url
from ..storage.gates import stop_problems
from ..storage.service import node_name
from .images import require_installer
from .service import LEFT_FOR_RERUN, agent_container, is_begun, take_out, within_turn
from .turns import note, require_quorum
from .work import Work, assess


def upgrade_node(session: Session, node: Node, play: Collection[str], *, only_reboot: bool) -> tuple[Work | None, bool]:
    """What the node needed, and whether that was done. In check mode, whether it would be."""
    work = assess(session, node, only_reboot=only_reboot)
    if work is None or not work.steps:
        return work, False
    if is_begun(session, node):
        return work, _carry_out(session, work)
    if work.upgrades:
        require_installer(session, work.target.image, work.plan.machine)
    if session.check_mode:
        require_quorum(session, node)
        return work, True

    def afresh() -> None:
        # The turn may have been long in coming.
        if current := assess(session, node, only_reboot=only_reboot):
            _carry_out(session, current)

    purpose: Purpose = "reboot" if only_reboot else "upgrade"
    return work, within_turn(session, node, purpose, play, afresh)


def _carry_out(session: Session, work: Work) -> bool:
    node, turn = work.plan.node, work.turn
    assert turn is not None
    boot = session.talos.boot_id(node.address)
    owes_reboot = (work.only_reboot or turn.purpose == "reboot") and not turn.has_rebooted(boot)
    restarts = work.upgrades or work.reconfigures or owes_reboot
    if restarts:
        take_out(session, node)
        work, boot = _restart(session, work, boot)
    elif not turn.has_rebooted(boot):
        note(session, node, old_boot="", old_agent="")
    elif not work.only_reboot:
        refuse_if_any(_outcome_problems(session, work, work.plan.machine))
    if work.reconfigures:
        # The old version did not accept the config, so it could not share the upgrade's reboot.
        work, boot = _restart(session, work, boot)
    if work.reconfigures:
        raise Refusal(Problem(node.name, "it came back without its new config", LEFT_FOR_RERUN))
    reconfigured = not work.only_reboot and converge(session, work.state, work.plan)
    note(session, node, step="changed", new_boot=boot)
    return restarts or reconfigured


def _restart(session: Session, work: Work, old_boot: str) -> tuple[Work, str]:
    """The work that is left afterwards, and the new boot's ID."""
    node, machine = work.plan.node, work.plan.machine
    name = node_name(session, node)
    with session.exclusive("controlplane") if node.is_controlplane else nullcontext():
        confirm_identity(session, work.state.record, node, machine)
        keeps_quorum = _pass_gates(session, node)
        _stage_config(session, work)
        note(session, node, step="changing", old_boot=old_boot, old_agent=agent_container(session, name))
        session.before_write()
        # Without a reply the request may still have arrived, which the wait will show.
        with suppress(Unreachable):
            _send_down(session, work, keeps_quorum)
        returned, new_boot = _wait_for_return(session, node, old_boot)
        if work.upgrades:
            refuse_if_any(_outcome_problems(session, work, returned))
        if node.is_controlplane:
            api_blocker = partial(session.kubernetes.unready_reason, api_server_url(node))
            session.wait(f"the API server of {node.name}", api_blocker, left=LEFT_FOR_RERUN)
    assert returned.config is not None
    differences = compare(returned.config, work.plan.rendered.config)
    return replace(work, plan=replace(work.plan, machine=returned, differences=differences)), new_boot


def _pass_gates(session: Session, node: Node) -> bool:
    """At the last moment, since a drain takes long. From 1.13 on, talosctl checks neither. Whether quorum is kept."""
    session.wait(
        f"the volumes to do without {node.name}",
        lambda: [str(problem).rstrip(".") for problem in stop_problems(session, node)],
        left=f"{node.name} stays up.",
    )
    return require_quorum(session, node)


def _stage_config(session: Session, work: Work) -> None:
    plan = work.plan
    # A network change that needs no reboot is left for afterwards, when it can be tried with a rollback.
    if work.only_reboot or plan.action is Action.NONE or (plan.action is Action.APPLY and plan.can_cut_off):
        return
    session.before_write()
    try:
        session.talos.apply_config(plan.machine.contact, plan.rendered.config.text, "staged")
    except RpcError as error:
        if not (work.upgrades and error.code == "InvalidArgument"):
            raise
        session.say(f"{plan.node.name} does not accept its new config yet, and gets it after the upgrade")


def _send_down(session: Session, work: Work, keeps_quorum: bool) -> None:
    node, machine = work.plan.node, work.plan.machine
    try:
        if work.upgrades:
            register_image(session, work.target.image)
            method = upgrade_method(session.talosctl.version, machine.version)
            flags = (*method.flags, *(() if keeps_quorum else method.downtime_flags))
            # The call lasts while the node pulls the image.
            arguments = ("upgrade", "--image", work.target.image.reference, *flags)
            session.talos.call(machine.address, *arguments, timeout=session.settings.wait_timeout)
            if method.reboots:
                return
            _pass_gates(session, node)
            session.before_write()
        session.talos.call(machine.address, "reboot", "--wait=false")
    except RpcError:
        # The node has said no, so it runs on as it was.
        note(session, node, step="begun", old_boot="", old_agent="")
        raise


def _wait_for_return(session: Session, node: Node, old_boot: str) -> tuple[Machine, str]:
    seen: list[tuple[Machine, str]] = []

    def blocker() -> str | None:
        try:
            if (boot := session.talos.boot_id(node.address)) == old_boot:
                return "it has not gone down yet"
            machine = observe(session, node)
        except Unreachable:
            return "it does not answer"
        seen.append((machine, boot))
        # A control plane is `booting` until etcd is healthy, which is waited for before its turn ends.
        is_up = machine.stage == "running" or (node.is_controlplane and machine.stage == "booting")
        return None if is_up else f"it is {machine.stage}"

    session.wait(f"{node.name} to boot", blocker, left=f"It stays drained. {LEFT_FOR_RERUN}")
    return seen[-1]


def _outcome_problems(session: Session, work: Work, returned: Machine) -> list[Problem]:
    problems = outcome_problems(work.plan.machine, returned, work.target, session.cluster.allows("drop_extensions"))
    left = "It stays drained until upgrade.yml or resume.yml is run."
    return [replace(problem, remedy=f"{problem.remedy} {left}").on(work.plan.node.name) for problem in problems]
