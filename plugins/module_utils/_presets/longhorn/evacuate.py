"""Moving replicas off a node."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..._base.errors import DeadlineExpired, Problem, TalosError
from ..._cluster.record.service import (
    GATE_LOCK,
    claim,
    is_cordoned,
    names_out_of_service,
    node_name,
    node_names,
    saved,
    saved_by_any,
    set_cordon,
)
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .api import set_flags, set_setting, wait_for_longhorn
from .gates import pass_gate, problems_now, rehearsed_evacuation, situation_in
from .observed import DRAIN_POLICY, EVICT_LAST_ON_CORDON, Longhorn
from .resume import FLAGS, LAST_REPLICAS, restore, stop_moving_last_replicas
from .verdicts import Purpose, Situation, Verdict, judge_evacuation, rebuild_note


@dataclass(frozen=True)
class Evacuation:
    changed: bool = False
    installed: bool = True
    moved: tuple[str, ...] = ()


def evacuation_problems(session: Session, node: Node, purpose: Purpose) -> list[Problem]:
    """What `evacuate` would refuse at once."""
    return evacuation_problems_of_all(session, [node], purpose)


def evacuation_problems_of_all(session: Session, nodes: Sequence[Node], purpose: Purpose) -> list[Problem]:
    """The same for each of many nodes, taken alone, from one reading."""
    return problems_now(session, nodes, lambda situation: _judge(session, purpose, situation).refusals)


def joint_evacuation_problems(session: Session, nodes: Sequence[Node]) -> list[Problem]:
    """The same for nodes that are to be out together."""
    named = frozenset(node_names(session, nodes)) - names_out_of_service(session)

    def judge(situation: Situation) -> Iterator[Problem]:
        others = named - {situation.node}
        alone = _judge(session, "reboot", situation).refusals
        together = _judge(session, "reboot", replace(situation, others_out=situation.others_out | others)).refusals
        yield from alone or (
            replace(each, remedy="That counts the other named nodes; name fewer.") for each in together
        )

    return problems_now(session, nodes, judge)


def evacuate(session: Session, node: Node, purpose: Purpose, reason: str) -> Evacuation:
    name = node_name(session, node)
    with session.exclusive(GATE_LOCK):
        longhorn, verdict = pass_gate(session, node, name, partial(_judge, session, purpose))
        if longhorn is None or name not in longhorn.nodes:
            return Evacuation(installed=longhorn is not None)
        moved = tuple(volume.name for volume in verdict.to_move)
        flags = {"allowScheduling": False, **({"evictionRequested": True} if verdict.empties_node else {})}
        earlier = {flag: was for flag, was in longhorn.nodes[name].flags.items() if flags.get(flag, was) != was}
        if session.check_mode:
            if moved:
                rehearsed_evacuation(session, node).touch()
            return Evacuation(bool(moved or earlier) or saved(session, node, FLAGS) is None, moved=moved)
        changes = [claim(session, node, reason, FLAGS, earlier), set_flags(session, name, flags)]
        # The drain policy is the whole cluster's, so the lock is kept for as long as it is borrowed.
        if moved and not verdict.empties_node:
            _start_moving_last_replicas(session, node, name, reason, longhorn)
            _await_move(session, node, name, moved)
        changes.append(stop_moving_last_replicas(session, node, name))
    if moved and verdict.empties_node:
        _await_move(session, node, name, None)
    return Evacuation(any(changes) or bool(moved), moved=moved)


def _judge(session: Session, purpose: Purpose, situation: Situation) -> Verdict:
    return judge_evacuation(situation, purpose, always=session.settings.evacuation == "always")


def _start_moving_last_replicas(session: Session, node: Node, name: str, reason: str, longhorn: Longhorn) -> None:
    """An eviction request moves every replica. Only this policy, on a cordoned node, picks the last healthy ones."""
    policy = longhorn.settings[DRAIN_POLICY]
    # A killed run may have left it borrowed for another node, whose entry then has the cluster's own.
    if policy == EVICT_LAST_ON_CORDON and (borrowed := saved_by_any(session, LAST_REPLICAS)):
        policy = borrowed["drainPolicy"]
    claim(session, node, reason, LAST_REPLICAS, {"drainPolicy": policy, "unschedulable": is_cordoned(session, name)})
    set_setting(session, DRAIN_POLICY, EVICT_LAST_ON_CORDON)
    set_cordon(session, name, True)


def _await_move(session: Session, node: Node, name: str, last_replicas_of: tuple[str, ...] | None) -> None:
    """Until no replica names the node, or until the given volumes have a healthy one elsewhere."""

    def replicas_left(longhorn: Longhorn) -> Iterator[str]:
        situation = situation_in(session, longhorn, name)
        for volume in situation.volumes:
            if last_replicas_of is None or (volume.name in last_replicas_of and situation.holds_last_replica(volume)):
                yield f"{volume}{rebuild_note(volume)}"

    try:
        timeout = session.settings.evacuation_timeout
        wait_for_longhorn(session, f"replicas to leave {node.name}", name, replicas_left, timeout=timeout, left="")
    except DeadlineExpired as expired:
        try:
            restore(session, node, wait=False)
        except TalosError as error:
            raise DeadlineExpired(f"{expired} Restoring the node's settings failed too: {error}") from None
        raise DeadlineExpired(f"{expired} The node has its earlier Longhorn settings, and was not drained.") from None
