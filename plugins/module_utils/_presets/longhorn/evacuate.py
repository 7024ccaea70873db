"""Moving replicas off a node, and giving the node back to Longhorn."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, TalosError
from ..._base.yaml_text import Document, dig
from ..._cluster.record import service
from ..._cluster.record.service import is_cordoned, node_name, release, saved, set_cordon
from ..._cluster.session import Session
from ..._contracts.guard import Disruption, DisruptionKind
from ..._contracts.plan import Plan, Step
from ..._inventory.cluster import Node
from .api import delete_replicas, set_flags, set_setting, wait_for_longhorn
from .daemon_sets import daemon_set_users, undetachable_problems
from .gates import moving_step, pass_gate, problems_now, situation_in
from .observed import DRAIN_POLICY, EVICT_LAST_ON_CORDON, REPLENISHMENT_WAIT, Longhorn
from .verdicts import Situation, Verdict, judge_evacuation, rebuild_progress, recovery_blockers, worthless_replicas

# Keys in the record: the flags of Longhorn's node, and what is borrowed while last replicas move.
FLAGS = "longhorn"
LAST_REPLICAS = "lastReplicas"
# Beside the flags: the paths of the disks that were not Ready as the node went out, and when that was.
DEAD_DISKS, SINCE = "deadDisks", "since"


def evacuation_problems(session: Session, disruption: Disruption) -> list[Problem]:
    """Return what an evacuation would refuse at once, from one reading."""
    together = frozenset[str]()
    if disruption.is_together:
        together = frozenset(disruption.nodes.values()) - service.names_out_of_service(session.records)
    kinds = {name: disruption.kind_for(node) for node, name in disruption.nodes.items()}

    def judge(situation: Situation) -> Iterator[Problem]:
        alone = _judge(session, kinds[situation.node], situation)
        yield from alone.refusals
        if alone.kept:
            yield from undetachable_problems(alone.kept, daemon_set_users(session.kubernetes, situation.node))
        if not alone.refusals and (others := together - {situation.node}):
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
        longhorn, verdict = pass_gate(session, node, name, partial(_judge, session, self._disruption.kind_for(node)))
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
    """Wait until no replica names the node, or until the given volumes have a healthy replica elsewhere."""

    def replicas_left(longhorn: Longhorn) -> Iterator[str]:
        situation = situation_in(session, longhorn, name)
        if last_replicas_of is None:
            delete_replicas(session.kubernetes, worthless_replicas(situation))
        for volume in situation.volumes:
            if last_replicas_of is None or (volume.name in last_replicas_of and situation.holds_last_replica(volume)):
                yield f"{volume}{rebuild_progress(volume)}"

    try:
        timeout = session.settings.evacuation_timeout
        wait_for_longhorn(session, f"replicas to leave {node.name}", name, replicas_left, timeout=timeout, left="")
    except DeadlineExpired as expired:
        try:
            restore(session, node, wait=False)
        except TalosError as error:
            raise DeadlineExpired(f"{expired} Restoring the node's settings failed too: {error}") from None
        raise DeadlineExpired(f"{expired} The node has its earlier Longhorn settings, and was not drained.") from None


def restore(session: Session, node: Node, wait: bool = True) -> bool:
    """The node stays out of service in the record until the wait has ended well."""
    name, earlier = node_name(session.records, node), saved(session.records, node.name, FLAGS)
    flags = {flag: was for flag, was in (earlier or {}).items() if flag not in (DEAD_DISKS, SINCE)}
    changes = [stop_moving_last_replicas(session, node.name, name), bool(flags) and set_flags(session, name, flags)]
    if wait:
        _await_recovery(session, node, name, earlier)
    return any([*changes, release(session.records, node.name, FLAGS)])


def stop_moving_last_replicas(session: Session, host: str, name: str) -> bool:
    earlier = saved(session.records, host, LAST_REPLICAS)
    if earlier is None:
        return False
    # A policy that an administrator has chosen since stays.
    set_setting(session, DRAIN_POLICY, earlier["drainPolicy"], only_from=EVICT_LAST_ON_CORDON)
    if not earlier["unschedulable"]:
        set_cordon(session.kubernetes, name, False)
    return release(session.records, host, LAST_REPLICAS)


def _await_recovery(session: Session, node: Node, name: str, earlier: Document | None) -> None:
    warnings: list[Problem] = []
    back = session.kubernetes.now()
    away = (back - datetime.fromisoformat(dig(earlier, SINCE, default=back.isoformat()))).total_seconds()

    def blockers_in(longhorn: Longhorn) -> list[str]:
        # No disk can have died by our hand on a node that we never took out.
        excuses_all = earlier is None or session.cluster.allows("dead_disks")
        lost = dead_disks(longhorn, name) if excuses_all else dig(earlier, DEAD_DISKS, default=[])
        warnings[:] = _recovery_warnings(longhorn, name, away)
        return list(recovery_blockers(longhorn, name, is_cordoned(session.kubernetes, name), lost))

    left = (
        f"The node stays out of service. Run {command('resume', node.name)}; "
        f"for a disk that has died, run {command('replace_disk', node.name)} or add -e talos_allow=dead_disks."
    )
    wait_for_longhorn(session, f"the disks and volumes of {node.name}", name, blockers_in, left=left)
    session.warn_all(problem.on(node.name) for problem in warnings)


def dead_disks(longhorn: Longhorn, name: str) -> dict[str, Problem]:
    """Return a warning for each disk that is not Ready, by its path."""
    own = longhorn.nodes.get(name)
    if own is None or own.fault:
        return {}
    dead = {disk.path: disk.fault for disk in own.disks if disk.fault}
    return {path: Problem(f"disk {path}", f"it is not Ready ({dead[path]}), and is not waited for") for path in dead}


def _recovery_warnings(longhorn: Longhorn, name: str, away: float) -> Iterator[Problem]:
    yield from dead_disks(longhorn, name).values()
    for volume in longhorn.volumes_on(name):
        if volume.is_in_use and len(longhorn.usable(volume)) < volume.wanted:
            remedy = "Longhorn rebuilds only on nodes that are up, uncordoned and open for scheduling."
            yield Problem(str(volume), "it stays degraded", remedy)
    patience = int(longhorn.settings[REPLENISHMENT_WAIT])
    storage_nodes = [each for each in longhorn.nodes.values() if each.disks]
    if away > patience and any(each.is_in_use and each.wanted < len(storage_nodes) for each in longhorn.volumes):
        cause = f"the node was out for {away:.0f} s, and after {patience} s Longhorn copies its replicas anew elsewhere"
        yield Problem(f"Longhorn's setting {REPLENISHMENT_WAIT}", cause, "Raise it to spare the next node that.")
