"""The last stage of a Kubernetes upgrade: one node's kubelet."""

from functools import partial

from ..._base.commands import command
from ..._base.errors import Problem, refuse_if_any
from ..._base.version_steps import pairing_problems
from ..._base.workloads import node_blocker
from ..._clients.kubernetes import NODE
from ..._cluster.configure.converge import converge
from ..._cluster.record.maintenance import maintenance_of, update_maintenance
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._contracts.guard import DisruptionKind
from ..._engine.maintenance import LEFT_FOR_RERUN, NodeWork, ensure_drained
from ..._inventory.cluster import Node
from ..._talos.machine_config import COMPONENTS
from ..upgrade.work import observe_steady
from . import control_plane
from .stages import STATIC_PODS, step_problems


class KubeletWork(NodeWork):
    purpose = "kubelet"

    def is_needed(self) -> bool:
        return self._is_needed_in(observe_steady(self.session, self.node))

    def _is_needed_in(self, state: ClusterState) -> bool:
        session, node = self.session, self.node
        target, machine = session.settings.kubernetes_version, state.machines.get(node)
        if machine is None or not control_plane.is_behind(machine, target):
            return maintenance_of(state.record.node(node.name)) is not None
        problems = list(step_problems({node.name: min(control_plane.versions_of(machine).values())}, target))
        if not session.assumes_done(f"upgrade-{node.name}"):
            problems += pairing_problems(machine.version, target)
        if not control_plane.control_plane_has_moved(session, state):
            problems.append(
                Problem("the kubelet", f"the control plane is not at {target} yet", f"Run {command('upgrade')}.")
            )
        refuse_if_any(problem.on(node.name) for problem in problems)
        return True

    def drain_kind(self) -> DisruptionKind | None:
        return super().drain_kind() if needs_drain(self.session, self.node) else None

    def apply(self) -> bool:
        state = observe_steady(self.session, self.node)
        return self._is_needed_in(state) and _replace(self.session, state, self.node)


def needs_drain(session: Session, node: Node) -> bool:
    """Kubernetes requires a drain before a kubelet's minor upgrade, but not before a patch release."""
    running = control_plane.kubelet_version(session.kubernetes.get(NODE, node_name(session.records, node)))
    return running is None or running.series != session.settings.kubernetes_version.series


def _replace(session: Session, state: ClusterState, node: Node) -> bool:
    target, name = session.settings.kubernetes_version, node_name(session.records, node)
    machines = list(control_plane.controlplanes(state).values())
    old_pods = partial(control_plane.pod_blockers, session, machines, STATIC_PODS)
    session.wait(f"the control plane to run {target}", old_pods)
    plans = control_plane.plan_move(session, state, [node], list(COMPONENTS))
    for plan in plans:
        control_plane.pull_images(session, state, plan, ["kubelet"])
    if needs_drain(session, node):
        ensure_drained(session, node)
    update_maintenance(session.records, node, step="changing")
    changed = any(converge(session, state, plan) for plan in plans)

    def blocker() -> str | None:
        registered = session.kubernetes.get(NODE, name)
        running = control_plane.kubelet_version(registered)
        return node_blocker(name, registered) if running == target else f"it still reports {running}"

    session.wait(f"the kubelet of {node.name} to run {target}", blocker, left=LEFT_FOR_RERUN)
    update_maintenance(session.records, node, step="changed")
    return changed
