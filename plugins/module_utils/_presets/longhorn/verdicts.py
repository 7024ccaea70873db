"""Whether Longhorn's volumes can do without a node: for a while, or for good."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ..._base.commands import HOST, NAME, command
from ..._base.errors import Problem
from ..._contracts.guard import DisruptionKind
from .observed import (
    DETACH_ON_CORDON,
    DRAIN_POLICY,
    EVICT_ALL_ON_CORDON,
    HOLD_LAST,
    HOLD_LAST_IF_RUNNING,
    Longhorn,
    Replica,
    Volume,
)
from .placement import Placement

BY_HAND = "longhorn-api"
# Tickets that end by themselves, by what they are for. Those of an eviction or a rebuild follow a cordon.
PASSING = {
    "backup-controller": "a backup",
    "bim-ds-controller": "an export to a backing image",
    "salvage-controller": "a salvage",
    "snapshot-controller": "a snapshot",
    "volume-clone-controller": "a clone",
    "volume-expansion-controller": "an expansion",
    "volume-restore-controller": "a restore",
}


@dataclass(frozen=True)
class Situation:
    longhorn: Longhorn
    node: str
    # The other nodes that the record has out of service.
    others_out: frozenset[str] = frozenset()
    # Its Kubernetes Node is not Ready or is gone, so Longhorn moves nothing off it.
    is_dead: bool = False
    allows_downtime: bool = False
    cordoned: frozenset[str] = frozenset()

    @property
    def volumes(self) -> list[Volume]:
        return self.longhorn.volumes_on(self.node)

    def placement(self) -> Placement:
        return Placement(self.longhorn, self.others_out | {self.node})

    def other_holders(self, volume: Volume) -> set[str]:
        """Return the nodes that would serve the volume without this one."""
        return {replica.node for replica in self.longhorn.usable(volume)} - self.others_out - {self.node}

    def holds_last_replica(self, volume: Volume) -> bool:
        return not self.other_holders(volume) and any(replica.has_data for replica in volume.replicas_on(self.node))


@dataclass
class Verdict:
    refusals: list[Problem] = field(default_factory=list)
    # The problems that Longhorn repairs by itself.
    waits: list[Problem] = field(default_factory=list)
    to_move: list[Volume] = field(default_factory=list)
    # Volumes that go down with the node, by consent.
    kept: list[Volume] = field(default_factory=list)
    # Standby volumes that stay attached as it goes down, by consent.
    left_attached: list[Volume] = field(default_factory=list)
    empties_node: bool = False


def judge_evacuation(situation: Situation, purpose: DisruptionKind, always: bool) -> Verdict:
    if situation.is_dead:
        return Verdict(list(wipe_problems(situation))) if purpose == "removal" else judge_disruption(situation)
    if purpose == "removal" or always or situation.longhorn.settings[DRAIN_POLICY] == EVICT_ALL_ON_CORDON:
        return judge_emptying(situation)
    return judge_disruption(situation)


def judge_disruption(situation: Situation) -> Verdict:
    """The node goes down, and comes back with its replicas."""
    verdict, placement = _judge_beyond_replicas(situation), situation.placement()
    for volume in situation.volumes:
        serves = not situation.is_dead and not all(each.is_failed for each in volume.replicas_on(situation.node))
        absent = sorted(situation.others_out & {replica.node for replica in volume.replicas})
        if serves and absent:
            cause = f"it also has a replica on {', '.join(absent)}, which is out of service"
            remedy = f"Put that back first, with {command('resume', NAME)}."
            verdict.refusals.append(Problem(str(volume), cause, remedy))
        elif serves and (blocker := _degraded_elsewhere(situation, volume)):
            verdict.waits.append(Problem(str(volume), blocker))
        elif situation.holds_last_replica(volume):
            blocker = _immovable(situation, volume) or _place_copy(situation, volume, placement)
            _judge_last_replica(situation, volume, blocker, verdict)
        elif cordoned := _cordoned_holders(situation, volume):
            cause = f"its other healthy replicas are all on cordoned nodes ({cordoned}), which Longhorn does not count"
            verdict.refusals.append(Problem(str(volume), cause, "Uncordon one, or the drain would never end."))
    return verdict


def judge_emptying(situation: Situation) -> Verdict:
    """Every replica leaves. Longhorn deletes one only when its volume has all the replicas it wants without it."""
    longhorn, verdict, placement = situation.longhorn, _judge_beyond_replicas(situation), situation.placement()
    verdict.empties_node = True
    emptying = {name for name, node in longhorn.nodes.items() if node.flags["evictionRequested"]} | {situation.node}

    def stays(replica: Replica) -> bool:
        if replica.node in emptying or replica.is_leaving:
            return False
        return longhorn.is_usable(replica) or placement.is_open_to(replica)

    # Evictions that are under way on other nodes need room too.
    for volume in (each for each in longhorn.volumes if emptying & {replica.node for replica in each.replicas}):
        staying = list(filter(stays, volume.replicas))
        blocker = _immovable(situation, volume) or placement.place(volume, staying, volume.wanted - len(staying))
        if not volume.replicas_on(situation.node):
            continue
        if blocker:
            remedy = "Add a storage node or room, or lower the volume's replica count."
            verdict.refusals.append(Problem(str(volume), f"its replica cannot leave the node: {blocker}", remedy))
        else:
            verdict.to_move.append(volume)
    return verdict


def unmoved_problems(verdict: Verdict) -> Iterator[Problem]:
    for volume in verdict.to_move:
        remedy = f"Move it first, with {command('evacuate', HOST)} or longhorn_evacuate."
        yield Problem(str(volume), "its last healthy replica is on the node", remedy)


def stop_problems(situation: Situation) -> Iterator[Problem]:
    """Say why the node may not go down at this moment."""
    verdict = judge_disruption(situation)
    yield from (*verdict.refusals, *verdict.waits, *unmoved_problems(verdict))
    for volume in verdict.kept:
        if not volume.is_detached:
            cause = "its last healthy replica is on the node, and it is still attached"
            yield Problem(str(volume), cause, "Drain the node or stop the workload first.")


def wipe_problems(situation: Situation) -> Iterator[Problem]:
    """Say why the node's replicas may not be destroyed at this moment."""
    yield from _sharded_problems(situation)
    for volume in situation.volumes:
        if not situation.is_dead:
            yield Problem(str(volume), "it still has a replica on the node", "Evacuate the node for removal first.")
        elif situation.holds_last_replica(volume):
            remedy = (
                f"Bring the node back, with {command('reinstall', HOST)} if it needs a new system. "
                "Or delete the volume if its data is lost."
            )
            yield Problem(str(volume), "its last replica is on the node, which is not Ready", remedy)


def recovery_blockers(
    longhorn: Longhorn, name: str, is_cordoned: bool, lost_disks: Collection[str] = ()
) -> Iterator[str]:
    """Say what a node that is back still lacks. A replica that Longhorn may not rebuild here is not waited for.

    Nor are the disks at the paths in `lost_disks`, while they are not Ready.
    """
    node = longhorn.nodes.get(name)
    # On a node without storage, Longhorn's manager may never be Ready.
    if node is None or not node.disks:
        return
    if node.fault:
        yield f"Longhorn's node is not Ready ({node.fault})"
    elif not is_cordoned and not (node.is_schedulable and node.runs_instance_manager):
        yield "Longhorn has not started its instance manager there"
    lost = [disk for disk in node.disks if disk.fault and disk.path in lost_disks]
    yield from (
        f"disk {disk.path} is not Ready ({disk.fault})" for disk in node.disks if disk.fault and disk not in lost
    )
    for volume in (each for each in longhorn.volumes_on(name) if each.is_in_use):
        own = [each for each in volume.replicas_on(name) if longhorn.disk_of(each) not in lost]
        healthy = len(longhorn.usable(volume))
        if healthy >= volume.wanted:
            if volume.status.get("robustness") in ("degraded", "faulted"):
                yield f"{volume} is {volume.status['robustness']}"
        elif not is_cordoned and any(not longhorn.is_usable(each) and _may_be_rebuilt(longhorn, each) for each in own):
            yield f"{volume} has {healthy} of {volume.wanted} healthy replicas{rebuild_progress(volume)}"


def worthless_replicas(situation: Situation) -> Iterator[Replica]:
    """Yield the replicas on an emptied node that Longhorn would never evict, and that their volumes do not need."""
    longhorn = situation.longhorn
    for volume in situation.volumes:
        others = [each for each in longhorn.usable(volume) if each.node in situation.other_holders(volume)]
        for replica in volume.replicas_on(situation.node):
            if (others and longhorn.dead_disk_of(replica)) or (replica.is_failed and len(others) >= volume.wanted):
                yield replica


def _judge_beyond_replicas(situation: Situation) -> Verdict:
    """Judge the volumes that depend on the node even if they have no replica on it."""
    verdict = Verdict(list(_sharded_problems(situation)))
    if situation.is_dead:
        return verdict
    for volume in situation.longhorn.volumes:
        verdict.waits += passing_holds(volume, situation.node)
        if hold := lasting_hold(situation.longhorn, volume, situation.node):
            if situation.allows_downtime and volume.status.get("isStandby") and situation.other_holders(volume):
                verdict.left_attached.append(volume)
            else:
                verdict.refusals.append(hold)
    return verdict


def _sharded_problems(situation: Situation) -> Iterator[Problem]:
    """Its data is in shards, which have no Replica, so any node with a disk may hold some."""
    node = situation.longhorn.nodes.get(situation.node)
    if node is None or not node.disks:
        return
    for volume in situation.longhorn.volumes:
        if volume.is_sharded:
            cause = "it is sharded, and the collection cannot tell whether it can do without the node"
            yield Problem(str(volume), cause, "Move its data to a replicated volume, and delete it.")


def degradation(longhorn: Longhorn, volume: Volume) -> str | None:
    """Say why the volume is degraded, on whichever node."""
    return _degraded_elsewhere(Situation(longhorn, node=""), volume)


def rebuild_progress(volume: Volume) -> str:
    return "" if volume.rebuilt is None else f" (rebuilding, {volume.rebuilt}%)"


def _may_be_rebuilt(longhorn: Longhorn, replica: Replica) -> bool:
    disk = longhorn.disk_of(replica)
    return disk is not None and disk.is_open and longhorn.nodes[replica.node].flags["allowScheduling"]


def _place_copy(situation: Situation, volume: Volume, placement: Placement) -> str | None:
    """A copy that is being rebuilt, as after a killed run, has its place already."""
    staying = [each for each in volume.replicas if each.node != situation.node and not each.is_failed]
    is_under_way = not volume.is_detached and any(not each.has_data and placement.is_open_to(each) for each in staying)
    return None if is_under_way else placement.place(volume, staying, 1)


def _cordoned_holders(situation: Situation, volume: Volume) -> str | None:
    """Longhorn blocks the instance manager's eviction until each volume is healthy on an uncordoned node."""
    longhorn, holders = situation.longhorn, situation.other_holders(volume)
    policy, node = longhorn.settings[DRAIN_POLICY], longhorn.nodes.get(situation.node)
    is_held = policy == HOLD_LAST or (policy == HOLD_LAST_IF_RUNNING and volume.is_in_use)
    if situation.is_dead or node is None or not node.runs_instance_manager or not is_held:
        return None
    return ", ".join(sorted(holders)) if holders <= situation.cordoned else None


def _judge_last_replica(situation: Situation, volume: Volume, blocker: str | None, verdict: Verdict) -> None:
    cause = f"its last healthy replica is on the node and cannot leave it: {blocker}"
    if not blocker:
        verdict.to_move.append(volume)
    elif not situation.allows_downtime:
        remedy = "Give it somewhere to go, or accept its downtime with -e talos_allow=downtime."
        verdict.refusals.append(Problem(str(volume), cause, remedy))
    elif volume.attached_to not in ("", situation.node):
        remedy = f"It is attached on {volume.attached_to}, which a drain would not end. Stop its workload first."
        verdict.refusals.append(Problem(str(volume), cause, remedy))
    else:
        verdict.kept.append(volume)


def _degraded_elsewhere(situation: Situation, volume: Volume) -> str | None:
    """A volume that wants more replicas than the cluster can hold is as whole as it will get."""
    longhorn = situation.longhorn
    if not volume.is_in_use:
        return None
    own = volume.replicas_on(situation.node)
    others = [replica for replica in volume.replicas if replica not in own]
    sound = [replica for replica in others if longhorn.is_usable(replica)]
    if len(sound) + len(own) >= volume.wanted:
        is_unexplained = volume.status.get("robustness") == "degraded" and all(map(longhorn.is_usable, own))
        return "Longhorn reports it degraded" if is_unexplained else None
    if unhealthy := sorted({replica.node for replica in others if replica not in sound}):
        return f"it is degraded: its replica on {', '.join(unhealthy)} is not healthy{rebuild_progress(volume)}"
    has_place = situation.placement().place(volume, volume.replicas, 1) is None
    return "it is degraded: a replica is yet to be rebuilt" if has_place and longhorn.usable(volume) else None


def _immovable(situation: Situation, volume: Volume) -> str | None:
    node = situation.longhorn.nodes.get(situation.node)
    if situation.is_dead or node is None or node.fault:
        return "the node is not Ready"
    if volume.spec.get("dataLocality") == "strict-local":
        return "the volume is strict-local"
    if volume.spec.get("dataEngine") == "v2":
        return "the collection moves no replicas of the v2 data engine"
    if any(replica.has_data for replica in volume.replicas) and not situation.longhorn.usable(volume):
        dead = filter(None, map(situation.longhorn.dead_disk_of, volume.replicas_on(situation.node)))
        return "it has no healthy replica to copy" + "".join(f", and disk {disk.path} is not Ready" for disk in dead)
    return None


def lasting_hold(longhorn: Longhorn, volume: Volume, node: str) -> Problem | None:
    """A cordon detaches neither a standby volume nor one that was attached by hand."""
    if volume.attached_to == node and volume.status.get("isStandby"):
        remedy = "Activate or delete it, or add -e talos_allow=downtime to stop the node under it."
        return Problem(str(volume), "it is a standby volume, which stays attached to the node", remedy)
    if (BY_HAND, node) in volume.tickets and not longhorn.is_on(DETACH_ON_CORDON):
        remedy = f"Detach it in Longhorn, or turn its setting {DETACH_ON_CORDON} on."
        return Problem(str(volume), "it is attached to the node by hand", remedy)
    return None


def passing_holds(volume: Volume, node: str) -> Iterator[Problem]:
    for kind, holder in sorted(volume.tickets):
        if holder == node and kind in PASSING and not volume.status.get("isStandby"):
            yield Problem(str(volume), f"{PASSING[kind]} keeps it attached to the node")
