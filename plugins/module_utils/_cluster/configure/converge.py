"""Giving one node its config: by an install in maintenance mode, or live and never with a reboot."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import NoReturn

from ..._base import clock
from ..._base.commands import again, command
from ..._base.errors import ClockSkew, DeadlineExpired, Problem, Refusal, TalosError, Unreachable, certain
from ..._base.waiting import blocker_of
from ..._clients.image_factory import register_schematic
from ..._clients.talos_api import TalosApi
from ..._config import impact
from ..._config.compare import compare
from ..._config.impact import Impact
from ..._inventory.cluster import Node
from ..._talos.image import InstallerImage
from ..._talos.machine import Access, Machine
from ..._talos.machine_config import MachineConfig
from ..endpoint.restarts import reporting_dead_endpoint
from ..endpoint.vip import hand_over_vip
from ..etcd.reading import member_blocker
from ..machines.boot_state import drop_staged, installed_blocker, warn_of_other_images
from ..machines.observe import observe, probe, read_config
from ..machines.zeroing import abandon_zeroing
from ..record.identity import confirm_identity, record_identities
from ..record.secret_paths import store_secret_paths
from ..session import Session
from ..state import ClusterState, Phase
from . import controlplane_health
from .first_build import remember_first_build
from .follow_ups import begin_follow_ups, finish_follow_ups, resume_follow_ups
from .inline_manifests import sync_inline_manifests
from .leaders import wait_for_leaders
from .plan import Action, NodePlan

# Talos changes its network a moment after it accepts the config, so one answer proves nothing.
SETTLING_TIME = 4
ROLLBACK_GRACE = 60


def converge(session: Session, state: ClusterState, plan: NodePlan) -> bool:
    """Give the node its config. Return whether it was, or in check mode would be, changed."""
    if not plan.has_work:
        return False
    if problem := api_down_problem(session, state, plan.node):
        raise Refusal(problem)
    if session.check_mode:
        return True
    if state.phase is Phase.RUNNING:
        store_secret_paths(session)
    is_live_controlplane = plan.node.is_controlplane and state.phase is not Phase.NEW
    alone = session.exclusive("controlplane") if is_live_controlplane else nullcontext()
    with alone, session.without_lease(when=state.phase is not Phase.RUNNING):
        if plan.action is Action.INSTALL:
            _install(session, state, plan)
        elif plan.action is Action.APPLY:
            _apply(session, state, plan)
        elif plan.stale:
            confirm_identity(session.talos, state.record, plan.node, plan.machine)
            drop_staged(session.talos, plan.machine)
        if plan.resumes:
            resume_follow_ups(session, plan)
    return True


def warn_if_deferred(session: Session, plan: NodePlan, *, has_own_patches: bool = False) -> None:
    """`has_own_patches` is true if the task's options hold patches, which upgrade.yml would not know."""
    if plan.action is Action.WAIT:
        remedy = (
            "Give talos_upgrade the same patches."
            if has_own_patches
            else f"Run {command('upgrade')}, or talos_upgrade."
        )
        cause = "the change needs a reboot, so none of it is applied"
        session.warn(Problem("its config", cause, remedy, (plan.node.name,)))


def api_down_problem(session: Session, state: ClusterState, node: Node) -> Problem | None:
    """Without the API there is no Lease, so only a node that the operator names may be changed."""
    is_allowed = session.cluster.allows("api_down") and node.is_among(session.settings.nodes)
    if state.phase is not Phase.API_DOWN or is_allowed:
        return None
    remedy = "To take back a patch that broke it, add -e talos_allow=api_down and name the hosts in talos_nodes."
    return Problem("the Kubernetes API", "it does not answer, so the cluster cannot be locked", remedy, (node.name,))


def register_image(session: Session, image: InstallerImage) -> None:
    """Register the image's schematic once in a run, before the first node pulls the image."""
    if image.to_register is None:
        return
    registered = session.run_file(f"schematic-{image.schematic_id}")
    with session.exclusive("factory"):
        if not registered.exists():
            register_schematic(session.web, session.settings.image_factory, image.to_register)
            registered.touch()


def _install(session: Session, state: ClusterState, plan: NodePlan) -> None:
    node, joins = plan.node, state.phase is Phase.RUNNING
    register_image(session, plan.rendered.image)
    if joins and node.is_controlplane:
        controlplane_health.require_healthy_etcd(session, node)
    confirm_identity(session.talos, state.record, plan.node, plan.machine)
    abandon_zeroing(session, node)
    session.talos.apply_config(plan.machine.probe, plan.rendered.config.text, "auto")
    left = "It has its config. Its console tells why it does not come up."
    if not joins and not node.is_controlplane:
        remember_first_build(session)
        session.wait(f"{node.name} to take its config", lambda: _still_in_maintenance(session, node), left=left)
        return
    await_installed(session, node, left)
    if joins:
        machine = observe(session, node)
        warn_of_other_images(session, {node: machine})
        if node.is_controlplane:
            session.wait(f"{node.name} to join etcd", lambda: member_blocker(session, node, machine.node_name))
        if state.record_is_stored:
            record_identities(session, {node: machine})


def await_installed(session: Session, node: Node, left: str) -> None:
    session.wait(f"{node.name} to install and boot", lambda: _install_blocker(session, node), left=left)


def _still_in_maintenance(session: Session, node: Node) -> str | None:
    return "it is still in maintenance mode" if probe(session, node).access is Access.MAINTENANCE else None


def _install_blocker(session: Session, node: Node) -> str | None:
    found = probe(session, node)
    if found.access is not Access.MEMBER:
        state = "still in maintenance mode" if found.access is Access.MAINTENANCE else "under another Talos CA"
        return found.detail or f"it is {state}"
    if found.address != node.address:
        return f"it answers at {found.address}, and not yet at {node.address}"
    return installed_blocker(session, node.address)


def _apply(session: Session, state: ClusterState, plan: NodePlan) -> None:
    node, config, node_name = plan.node, plan.rendered.config, plan.machine.node_name or ""
    is_running = state.phase is Phase.RUNNING
    runs_controlplane = node.is_controlplane and state.phase is not Phase.NEW
    restarting = [f"{name}-{node_name}" for name in plan.restarted_pods]
    restarts_something = bool(restarting) or plan.has(Impact.RESTART) or plan.can_cut_off
    pods = {}
    if runs_controlplane and is_running and restarts_something:
        controlplane_health.require_healthy_peers(session, node, node_name, plan.can_cut_off)
        # A component that the config turns off has no pod to wait for.
        running = controlplane_health.static_pods(session.kubernetes)
        pods = {name: pod for name, pod in running.items() if name in restarting}
    confirm_identity(session.talos, state.record, plan.node, plan.machine)
    if is_running:
        sync_inline_manifests(session, plan)
    pending = begin_follow_ups(session, state, plan)
    if is_running and (plan.restarts_api_server or plan.can_cut_off):
        hand_over_vip(session, node)

    target = _try_first(session, plan) if plan.can_cut_off else plan.machine
    # The try has claimed it, and may have moved the API's address.
    with session.without_lease(when=plan.can_cut_off):
        session.talos.apply_config(target.probe, config.text, "no-reboot")
    await_config(session, plan, target.address)
    session.api_servers.learn(node, config)

    if pods:
        controlplane_health.wait_for_restart(session, node, pods)
    if runs_controlplane and (is_running or plan.restarts_api_server):
        with reporting_dead_endpoint(session):
            controlplane_health.wait_until_healthy(session, node, node_name, pods)
    if is_running and plan.restarts_kubelet:
        left = f"It has its new config. Take the patch back and run {again('site')}."
        session.wait(f"the kubelet of {node.name}", lambda: _kubelet_blockers(session.talos, node), left=left)
    if state.record_is_stored and plan.concerns(impact.NODE_NAME):
        record_identities(session, {node: observe(session, node)})
    finish_follow_ups(session, plan, pending, has_record=state.record_is_stored)
    if is_running and runs_controlplane and restarts_something:
        wait_for_leaders(session, config, left=controlplane_health.LEFT)


def await_config(session: Session, plan: NodePlan, address: str) -> None:
    wanted = plan.rendered.config
    session.wait(f"{plan.node.name} to run its new config", lambda: _config_blocker(session.talos, address, wanted))


def _try_first(session: Session, plan: NodePlan) -> Machine:
    """Apply with a rollback timer, and return the machine only once it has kept answering at its final address."""
    node, config, timeout = plan.node, plan.rendered.config, session.settings.try_timeout
    before, started = plan.machine.probe, clock.monotonic()
    # The reply may be lost with the old address.
    with suppress(Unreachable):
        session.talos.apply_config(before, config.text, "try", "--timeout", f"{timeout}s", timeout=timeout / 3)
    answering_since: float | None = None
    skews: list[ClockSkew] = []

    def not_running() -> str | None:
        try:
            return _config_blocker(session.talos, node.address, config)
        except ClockSkew as skew:
            skews.append(skew)
            raise

    def unsettled() -> str | None:
        nonlocal answering_since
        if blocker := blocker_of(not_running):
            answering_since = None
            return blocker
        answering_since = answering_since or clock.monotonic()
        return "its network is settling" if clock.monotonic() - answering_since < SETTLING_TIME else None

    try:
        time_left = max(started + timeout * 0.8 - clock.monotonic(), 1)
        session.wait(f"{node.name} to answer with its new network", unsettled, timeout=time_left)
    except DeadlineExpired:
        if skews:
            remedy = "The change was only tried, and the node takes it back. Set both clocks by NTP."
            cause = f"it cannot be confirmed, as {skews[0]}"
            raise Refusal(Problem("the network change", cause, remedy, (node.name,))) from None
        _report_rollback(session, plan, started + timeout)
    return observe(session, node, with_config=False)


def _report_rollback(session: Session, plan: NodePlan, rollback_at: float) -> NoReturn:
    before = certain(plan.machine.config)
    session.wait(
        f"{plan.node.name} to roll the change back",
        lambda: _config_blocker(session.talos, plan.machine.address, before),
        timeout=max(rollback_at - clock.monotonic(), 0) + ROLLBACK_GRACE,
        left="The change was only tried and never stored, so a power cycle brings the old config back.",
    )
    culprits = sorted({origin.source for change in plan.changes if change.can_cut_off for origin in change.origins})
    raise TalosError(
        f"{plan.node.name} did not answer at {plan.node.address} with the network change from "
        f"{', '.join(culprits) or 'a removed patch'}, so it has rolled back to its old config. To move a node, "
        "set ansible_host to the new address and talos_maintenance_address to the old one."
    )


def _config_blocker(talos: TalosApi, address: str, wanted: MachineConfig) -> str | None:
    return "it still runs another config" if compare(read_config(talos, address), wanted) else None


def kubelet_is_healthy(talos: TalosApi, node: Node) -> bool:
    return bool((talos.spec(node.address, "services", "kubelet") or {}).get("healthy"))


def _kubelet_blockers(talos: TalosApi, node: Node) -> Iterator[str]:
    # A kubelet with a bad flag takes a moment to be seen failing.
    for pause in (0, SETTLING_TIME / 2):
        clock.sleep(pause)
        if not kubelet_is_healthy(talos, node):
            yield "it is not healthy"
            return
