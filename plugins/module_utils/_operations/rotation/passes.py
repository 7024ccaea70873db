"""Taking every node through one pass: live, or by a reboot in the node's maintenance."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ..._base import clock
from ..._base.errors import Problem, Refusal, Unreachable, certain
from ..._base.workloads import is_ready, node_blocker
from ..._base.yaml_text import dig
from ..._clients.kubernetes import LEASE, NODE
from ..._cluster.configure import controlplane_health
from ..._cluster.configure.converge import SETTLING_TIME, kubelet_is_healthy
from ..._cluster.configure.plan import NodePlan
from ..._cluster.endpoint.restarts import in_restart_order, reporting_dead_endpoint
from ..._cluster.endpoint.vip import hand_over_vip
from ..._cluster.etcd.reading import member_blocker
from ..._cluster.machines.boot_state import stage
from ..._cluster.machines.observe import observe, read_config
from ..._cluster.record.identity import confirm_identity
from ..._cluster.record.maintenance import maintenance_of, read_maintenance, update_maintenance
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._config.compare import compare
from ..._config.render import Rendered
from ..._contracts.plan import Waves
from ..._engine.maintenance import NodeWork, ensure_drained
from ..._engine.rollout import in_waves
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from ..upgrade.reboot import go_down_and_return
from ..upgrade.work import Work, observe_steady
from .credentials import admits, trial_blockers
from .edits import edited
from .objects import approve_serving_certificates
from .progress import RUN_AGAIN, Rotation
from .steps import RESTART_KUBELET, Pass

IF_GONE = f"{RUN_AGAIN} If the machine is gone for good, add -e talos_confirm=NAME for its host."


@dataclass(frozen=True)
class _Reboot(Work):
    """A reboot with the pass's config, on the image that the node runs, whatever the inventory asks for."""

    @property
    def upgrades(self) -> bool:
        return False


def change_live(rotation: Rotation, pass_: Pass) -> None:
    stage_token(rotation, pass_)
    nodes = pass_.nodes(rotation.nodes)
    controlplanes = [node for node in nodes if node.is_controlplane]
    if pass_.restarts_api_servers:
        controlplanes = in_restart_order(rotation.session, controlplanes)
    with reporting_dead_endpoint(rotation.session):
        for node in (*controlplanes, *(node for node in nodes if not node.is_controlplane)):
            _change_node(rotation, pass_, node)
            if RESTART_KUBELET & pass_.levels.keys():
                approve_serving_certificates(rotation, node)


def change_at_once(rotation: Rotation, pass_: Pass) -> None:
    """Nodes that differ may lose each other, and the API with them, so nothing is waited for in between."""
    session = rotation.session
    machines = {node: _await_node(session, node) for node in pass_.nodes(rotation.nodes)}
    session.wait("the Kubernetes API", session.before_write, left=RUN_AGAIN)
    with session.without_lease():
        for node, machine in machines.items():
            _apply(session, node, machine, _target(rotation, pass_, machine))


def nodes_to_reboot(rotation: Rotation, pass_: Pass) -> Waves:
    session = rotation.session

    def plan() -> Waves:
        record, rebooted, nodes = read_record(session), rotation.progress.rebooted, pass_.nodes(rotation.nodes)
        left = [node for node in nodes if node.name not in rebooted or maintenance_of(record.node(node.name))]
        return in_waves(session, record, left)

    return session.read_with_retries("the Kubernetes API and etcd", plan, left=RUN_AGAIN)


class RotationWork(NodeWork):
    """One node's reboot, with the config of the current pass."""

    purpose = "reboot"

    def __init__(self, session: Session, node: Node, rotation: Callable[[], Rotation]) -> None:
        super().__init__(session, node)
        self._rotation = rotation

    def is_needed(self) -> bool:
        read = partial(read_maintenance, self.session.records, self.node)
        if self.session.read_with_retries("the Kubernetes API", read, left=RUN_AGAIN):
            observe_steady(self.session, self.node)
        else:
            _await_node(self.session, self.node)
        return True

    def apply(self) -> bool:
        rotation = self._rotation()
        _reboot(rotation, rotation.passes_left[0], self.node)
        return True


def _target(rotation: Rotation, pass_: Pass, machine: Machine) -> MachineConfig:
    return edited(certain(machine.config), rotation.bundles, pass_.levels)


def _await_node(session: Session, node: Node) -> Machine:
    def look() -> Machine:
        machine = observe(session, node)
        if machine.is_new:
            raise Refusal(Problem(node.name, "it is in maintenance mode", IF_GONE))
        confirm_identity(session.talos, read_record(session), node, machine)
        return machine

    return session.read_with_retries(f"{node.name} to answer", look, left=IF_GONE)


def stage_token(rotation: Rotation, pass_: Pass) -> None:
    """A worker that boots with another token than the control planes' has no API, so its next boot gets the new one."""
    session = rotation.session
    for node in (node for node in rotation.nodes if "trustd_token" in pass_.levels and not node.is_controlplane):
        session.wait("the Kubernetes API", session.before_write, left=RUN_AGAIN)
        try:
            machine = observe(session, node)
        except Unreachable:
            # It may have booted with the new token already, and then answers once a control plane has it too.
            if node.name in rotation.progress.staged:
                continue
            machine = _await_node(session, node)
        if machine.config and compare(machine.staged or machine.config, target := _target(rotation, pass_, machine)):
            confirm_identity(session.talos, read_record(session), node, machine)
            rotation.progress.staged.add(node.name)
            rotation.save()
            stage(session.talos, machine, target)


def _change_node(rotation: Rotation, pass_: Pass, node: Node) -> None:
    session, containers = rotation.session, rotation.progress.containers
    machine = _await_node(session, node)
    name, target = machine.node_name or "", _target(rotation, pass_, machine)
    if compare(certain(machine.config), target):
        if node.is_controlplane and pass_.restarts_api_servers:
            controlplane_health.require_healthy_peers(session, node, name, can_cut_off=False)
            # A rotation of this CA began with consent to downtime, which the run that resumes it need not repeat.
            hand_over_vip(session, node, accepts_downtime="kubernetes_ca" in pass_.levels)
            containers[node.name] = session.read_with_retries("the static pods", partial(_containers, session, name))
            rotation.save()
        session.say(f"{pass_.name}: {node.name}")
        _apply(session, node, machine, target)
    if node.name in containers:
        unrestarted = partial(_unrestarted, session, node, name, containers[node.name])
        session.wait(f"{node.name} to restart its components", unrestarted, left=RUN_AGAIN)
    # The old bootstrap token lasts as long as its Secret.
    levels = {part: level for part, level in pass_.levels.items() if part != "bootstrap_token"}

    def blockers() -> Iterator[str]:
        yield from trial_blockers(session, rotation.bundles, node, levels)
        brings_token = node.is_controlplane and "bootstrap_token" in pass_.levels
        if brings_token and not admits(session, rotation.bundles.new, node, "bootstrap_token"):
            yield "it refuses the new bootstrap token"

    session.wait(f"the change to take effect on {node.name}", blockers, left=RUN_AGAIN)
    if RESTART_KUBELET & pass_.levels.keys() and (compare(certain(machine.config), target) or rotation.is_resumed):
        _await_kubelet(session, node, name, with_heartbeat="kubernetes_ca" in pass_.levels)


def _apply(session: Session, node: Node, machine: Machine, target: MachineConfig) -> None:
    """A node drops connections as it changes its certificates, so only what is read back counts."""

    def not_running() -> str | None:
        if not compare(read_config(session.talos, machine.address), target):
            return None
        with suppress(Unreachable):
            session.talos.apply_config(machine.probe, target.text, "no-reboot")
        return "it runs another config" if compare(read_config(session.talos, machine.address), target) else None

    session.wait(f"{node.name} to run its new config", not_running, left=RUN_AGAIN)


def _containers(session: Session, name: str, *, only_ready: bool = False) -> dict[str, str]:
    pods = controlplane_health.static_pods(session.kubernetes)
    return {
        key: "".join(each.get("containerID", "") for each in dig(pod, "status", "containerStatuses", default=[]))
        for key, pod in pods.items()
        if dig(pod, "spec", "nodeName") == name and (is_ready(pod) or not only_ready)
    }


def _unrestarted(session: Session, node: Node, name: str, old: dict[str, str]) -> Iterator[str]:
    """Check for new containers. An API server reads its encryption key as it starts, and cannot be asked for it."""
    if blocker := session.api_server_blocker(node) or member_blocker(session, node, name):
        yield blocker
        return
    ready = _containers(session, name, only_ready=True)
    yield from (f"no new {pod} is ready" for pod, container in old.items() if ready.get(pod, container) == container)


def _await_kubelet(session: Session, node: Node, name: str, *, with_heartbeat: bool) -> None:
    """A Node stays Ready for most of a minute after its kubelet was shut out. Its Lease tells sooner."""

    def heartbeat() -> str:
        return str(dig(session.kubernetes.get(LEASE, name, "kube-node-lease"), "spec", "renewTime"))

    def blocker() -> str | None:
        if not kubelet_is_healthy(session.talos, node):
            return "it is not healthy"
        return node_blocker(name, session.kubernetes.get(NODE, name))

    what = f"the kubelet of {node.name}"
    clock.sleep(SETTLING_TIME / 2)
    session.wait(what, blocker, left=RUN_AGAIN)
    if with_heartbeat:
        last = session.read_with_retries(what, heartbeat, left=RUN_AGAIN)
        session.wait(what, lambda: "it has not renewed its Lease" if heartbeat() == last else None, left=RUN_AGAIN)


def _reboot(rotation: Rotation, pass_: Pass, node: Node) -> None:
    session = rotation.session
    state = observe_steady(session, node)
    machine, boot = state.machines[node], session.talos.boot_id(node.address)
    config, target = certain(machine.config), _target(rotation, pass_, machine)
    if compare(config, target) or not certain(read_maintenance(session.records, node)).has_rebooted(boot):
        session.say(f"{pass_.name}: {node.name}")
        ensure_drained(session, node)
        confirm_identity(session.talos, state.record, node, machine)
        image = session.renderer_for(session.bundle).image(node, state.inputs_of(node))
        rendered = Rendered(target, config, (), image)
        entry = state.record.entry(node.name)
        plan = NodePlan(node, machine, rendered, compare(config, target), slots=entry.slots)
        needs_token = "trustd_token" in pass_.levels and not node.is_controlplane
        machine, boot = go_down_and_return(session, _Reboot(state, plan, "upgrade", stays_staged=needs_token), boot)
        if compare(certain(machine.config), target):
            raise Refusal(Problem(node.name, "it came back without its new config", RUN_AGAIN))
    if node.is_controlplane:
        session.wait(f"the API server of {node.name}", partial(session.api_server_blocker, node), left=RUN_AGAIN)
    update_maintenance(session.records, node, step="changed", new_boot=boot)
    rotation.record_reboot(node)
