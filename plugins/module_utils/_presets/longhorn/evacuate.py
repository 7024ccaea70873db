"""Moving replicas off a node."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..._base.errors import DeadlineExpired, Problem, TalosError
from ..._base.yaml_text import Document
from ..._cluster.record import service
from ..._cluster.session import Session
from ..._contracts.guard import Disruption, DisruptionKind
from ..._contracts.plan import Plan, Step
from ..._inventory.cluster import Node
from .api import delete_replicas, set_flags, set_setting, wait_for_longhorn
from .gates import moving_step, pass_gate, problems_now, situation_in
from .observed import DRAIN_POLICY, EVICT_LAST_ON_CORDON, Longhorn
from .resume import DEAD_DISKS, FLAGS, LAST_REPLICAS, SINCE, dead_disks, restore, stop_moving_last_replicas
from .verdicts import Situation, Verdict, judge_evacuation, rebuild_note, worthless_replicas


def evacuation_problems(session: Session, disruption: Disruption) -> list[Problem]:
    """What `evacuate` would refuse at once, from one reading."""
    together = frozenset[str]()
    if disruption.is_together:
        together = frozenset(disruption.nodes.values()) - service.names_out_of_service(session.records)
    absences = {name: disruption.absence(node) for node, name in disruption.nodes.items()}

    def judge(situation: Situation) -> Iterator[Problem]:
        yield from (alone := _judge(session, absences[situation.node], situation).refusals)
        if not alone and (others := together - {situation.node}):
            without_others = replace(situation, others_out=situation.others_out | others)
            for each in _judge(session, "reboot", without_others).refusals:
                yield replace(each, remedy="That counts the other named nodes; name fewer.")

    return problems_now(session, disruption.nodes, judge)


class Evacuation:
    """One node's evacuation. The gate and the claim share a lock, so that two forks cannot both pass the gate."""

    def __init__(self, session: Session, disruption: Disruption) -> None:
        self._session, self._disruption = session, disruption
        self._node, self._name = disruption.node, disruption.name
        self._empties_node = False
        self.is_installed = True
        # The volumes whose replicas move.
        self.moved: tuple[str, ...] = ()

    @property
    def steps(self) -> list[Step]:
        return [Step.check(self._plan, lock=service.GATE_LOCK), Step.wait(self._await_empty_node)]

    def _plan(self) -> Plan:
        session, node, name = self._session, self._node, self._name
        longhorn, verdict = pass_gate(session, node, name, partial(_judge, session, self._disruption.absence(node)))
        self.is_installed = longhorn is not None
        if longhorn is None or name not in longhorn.nodes:
            return Plan()
        self.moved, self._empties_node = tuple(volume.name for volume in verdict.to_move), verdict.empties_node
        flags = {"allowScheduling": False, **({"evictionRequested": True} if verdict.empties_node else {})}
        earlier = {flag: was for flag, was in longhorn.nodes[name].flags.items() if flags.get(flag, was) != was}
        dead = dead_disks(longhorn, name)
        session.warn_all(problem.on(node.name) for problem in dead.values())
        to_save = earlier | {DEAD_DISKS: list(dead), SINCE: session.kubernetes.now().isoformat(timespec="seconds")}
        is_new = bool(earlier) or service.saved(session.records, node.name, FLAGS) is None
        steps = [Step("", partial(self._stop_scheduling, to_save, flags), expects_change=is_new)]
        if self.moved:
            steps.append(Step("", partial(self._move_last_replicas, longhorn), id=moving_step(node)))
        give_back = partial(stop_moving_last_replicas, session, node.name, name)
        return Plan([*steps, Step("", give_back, expects_change=False)])

    def _stop_scheduling(self, to_save: Document, flags: dict[str, bool]) -> bool:
        disruption = self._disruption
        is_claimed = service.claim(self._session, self._node, disruption.reason, FLAGS, to_save, disruption.label)
        return set_flags(self._session, self._name, flags) or is_claimed

    def _move_last_replicas(self, longhorn: Longhorn) -> None:
        """The drain policy is the whole cluster's, so the lock is kept for as long as the policy is borrowed."""
        if not self._empties_node:
            _start_moving_last_replicas(self._session, self._node, self._name, self._disruption.reason, longhorn)
            _await_move(self._session, self._node, self._name, self.moved)

    def _await_empty_node(self) -> None:
        if self.moved and self._empties_node:
            _await_move(self._session, self._node, self._name, None)


def _judge(session: Session, purpose: DisruptionKind, situation: Situation) -> Verdict:
    return judge_evacuation(situation, purpose, always=session.settings.evacuation == "always")


def _start_moving_last_replicas(session: Session, node: Node, name: str, reason: str, longhorn: Longhorn) -> None:
    """An eviction request moves every replica. Only this policy, on a cordoned node, picks the last healthy ones."""
    policy = longhorn.settings[DRAIN_POLICY]
    # A killed run may have left it borrowed for another node, whose entry then has the cluster's own.
    if policy == EVICT_LAST_ON_CORDON and (borrowed := service.saved_by_any(session.records, LAST_REPLICAS)):
        policy = borrowed["drainPolicy"]
    earlier = {"drainPolicy": policy, "unschedulable": service.is_cordoned(session.kubernetes, name)}
    service.claim(session, node, reason, LAST_REPLICAS, earlier)
    set_setting(session, DRAIN_POLICY, EVICT_LAST_ON_CORDON)
    service.set_cordon(session.kubernetes, name, True)


def _await_move(session: Session, node: Node, name: str, last_replicas_of: tuple[str, ...] | None) -> None:
    """Until no replica names the node, or until the given volumes have a healthy one elsewhere."""

    def replicas_left(longhorn: Longhorn) -> Iterator[str]:
        situation = situation_in(session, longhorn, name)
        if last_replicas_of is None:
            delete_replicas(session.kubernetes, worthless_replicas(situation))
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
