"""The first step for each node of a roll: whether it needs a turn, and whether it gets one."""

from collections.abc import Collection
from dataclasses import dataclass

from ..._cluster.disruption import guards
from ..._cluster.disruption.operation import begin_operation
from ..._cluster.record.maintenance import Purpose
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._contracts.guard import DisruptionKind
from ..._engine.concurrency import read_turn, window_has_closed
from ..._engine.maintenance import abandoning_on_failure, begin, is_called_off
from ..._inventory.cluster import Node
from ..kubernetes.kubelet import needs_drain, needs_kubelet
from .first_snapshot import snapshot_before_upgrade
from .images import pull_installer, require_installer
from .work import Aim, Work, assess, observe_steady


@dataclass(frozen=True)
class Admission:
    begun: bool = False
    deferred: bool = False
    drains: bool = False
    evacuation: DisruptionKind = "reboot"


def admit(session: Session, node: Node, aim: Aim | Purpose, play: Collection[str], *, planned: bool) -> Admission:
    purpose = "reboot" if aim == "rollback" else aim
    # It takes a whole render, which a planned node has had. Only a rename needs another look at it.
    looks = not planned or session.cluster.allows("rename")
    work = assess(session, node, aim) if looks and aim != "kubelet" else None
    if not planned and not _needs_turn(session, node, purpose, work):
        return Admission()
    if session.check_mode:
        begin_operation(session, node, purpose)
        guards.admit(session, guards.disruption_of(session.records, node, purpose))
    elif not begin(session, node, purpose, play, wait=not planned):
        return Admission(deferred=not window_has_closed(session))
    elif work and work.upgrades and not planned and not is_called_off(session, node):
        with abandoning_on_failure(session, node):
            pull_installer(session, work.plan)
            snapshot_before_upgrade(session, node)
    turn = read_turn(session, node)
    is_done = turn is not None and turn.step == "changed" and aim != "rollback"
    # After a rename that an earlier run began, the Node on record is dead.
    is_renamed = work is not None and work.plan.machine.node_name not in (None, node_name(session.records, node))
    has_work = not (is_done or is_renamed or is_called_off(session, node))
    drains = has_work and (purpose != "kubelet" or needs_drain(session, node))
    return Admission(begun=True, drains=drains, evacuation=work.purpose if work else "reboot")


def _needs_turn(session: Session, node: Node, purpose: Purpose, work: Work | None) -> bool:
    if purpose == "kubelet":
        return needs_kubelet(session, observe_steady(session, node), node)
    if work and work.upgrades:
        require_installer(session, work.target.image)
    return bool(work and work.steps)
