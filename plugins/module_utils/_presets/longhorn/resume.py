"""Giving a node back to Longhorn."""

from collections.abc import Iterator
from datetime import datetime

from ..._base.errors import Problem
from ..._base.yaml_text import Document, dig
from ..._cluster.record.service import is_cordoned, node_name, release, saved, set_cordon
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .api import set_flags, set_setting, wait_for_longhorn
from .observed import DRAIN_POLICY, EVICT_LAST_ON_CORDON, REPLENISHMENT_WAIT, Longhorn
from .verdicts import recovery_blockers

# Keys in the record: the flags of Longhorn's node, and what is borrowed while last replicas move.
FLAGS = "longhorn"
LAST_REPLICAS = "lastReplicas"
# Beside the flags: the paths of the disks that were not Ready as the node went out, and when that was.
DEAD_DISKS, SINCE = "deadDisks", "since"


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
    notes: list[Problem] = []
    back = session.kubernetes.now()
    away = (back - datetime.fromisoformat(dig(earlier, SINCE, default=back.isoformat()))).total_seconds()

    def blockers_in(longhorn: Longhorn) -> list[str]:
        # No disk can have died by our hand on a node that we never took out.
        excuses_all = earlier is None or session.cluster.allows("dead_disks")
        lost = dead_disks(longhorn, name) if excuses_all else dig(earlier, DEAD_DISKS, default=[])
        notes[:] = _afterwords(longhorn, name, away)
        return list(recovery_blockers(longhorn, name, is_cordoned(session.kubernetes, name), lost))

    left = (
        "The node stays out of service. Run resume.yml again; "
        "for a disk that has died, run replace_disk.yml or add dead_disks to talos_allow."
    )
    wait_for_longhorn(session, f"the disks and volumes of {node.name}", name, blockers_in, left=left)
    session.warn_all(problem.on(node.name) for problem in notes)


def dead_disks(longhorn: Longhorn, name: str) -> dict[str, Problem]:
    """By path."""
    own = longhorn.nodes.get(name)
    if own is None or own.fault:
        return {}
    dead = {disk.path: disk.fault for disk in own.disks if disk.fault}
    return {path: Problem(f"disk {path}", f"it is not Ready ({dead[path]}), and is not waited for") for path in dead}


def _afterwords(longhorn: Longhorn, name: str, away: float) -> Iterator[Problem]:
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
