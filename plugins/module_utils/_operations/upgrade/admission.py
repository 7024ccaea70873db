"""The first step for each node of a roll: whether it needs a turn, and whether it gets one."""

from collections.abc import Collection
from dataclasses import dataclass

from ..._model.cluster import Node
from ..._model.turns import Purpose
from ..session import Session
from .kubelet import needs_drain, needs_kubelet
from .service import begin
from .turns import read_turn, require_quorum, window_has_closed
from .work import assess, fetch_image, observe_steady


@dataclass(frozen=True)
class Admission:
    begun: bool = False
    deferred: bool = False
    drains: bool = False


def admit(session: Session, node: Node, purpose: Purpose, play: Collection[str], *, planned: bool) -> Admission:
    if not planned and not _needs_turn(session, node, purpose):
        return Admission()
    if session.check_mode:
        if purpose != "kubelet":
            require_quorum(session, node)
    elif not begin(session, node, purpose, play, wait=not planned):
        return Admission(deferred=not window_has_closed(session))
    turn = read_turn(session, node)
    is_done = turn is not None and turn.step == "changed"
    return Admission(begun=True, drains=not is_done and (purpose != "kubelet" or needs_drain(session, node)))


def _needs_turn(session: Session, node: Node, purpose: Purpose) -> bool:
    if purpose == "kubelet":
        return needs_kubelet(session, observe_steady(session, node), node)
    work = assess(session, node, only_reboot=purpose == "reboot")
    if work:
        fetch_image(session, work)
    return bool(work and work.steps)
