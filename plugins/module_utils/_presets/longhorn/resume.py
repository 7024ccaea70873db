"""Giving a node back to Longhorn."""

from ..._base.errors import Problem
from ..._cluster.record.service import is_cordoned, node_name, release, saved, set_cordon
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .api import set_flags, set_setting, wait_for_longhorn
from .observed import DRAIN_POLICY, EVICT_LAST_ON_CORDON, Longhorn
from .verdicts import recovery_blockers

# Keys in the record: the flags of Longhorn's node, and what is borrowed while last replicas move.
FLAGS = "longhorn"
LAST_REPLICAS = "lastReplicas"


def restore(session: Session, node: Node, wait: bool = True) -> bool:
    """The node stays out of service in the record until the wait has ended well."""
    name, flags = node_name(session.records, node), saved(session.records, node, FLAGS)
    if session.check_mode:
        return flags is not None
    changes = [stop_moving_last_replicas(session, node, name), bool(flags) and set_flags(session, name, flags or {})]
    if wait:
        _await_recovery(session, node, name)
    return any([*changes, release(session.records, node, FLAGS)])


def stop_moving_last_replicas(session: Session, node: Node, name: str) -> bool:
    earlier = saved(session.records, node, LAST_REPLICAS)
    if earlier is None:
        return False
    # A policy that an administrator has chosen since stays.
    set_setting(session, DRAIN_POLICY, earlier["drainPolicy"], only_from=EVICT_LAST_ON_CORDON)
    if not earlier["unschedulable"]:
        set_cordon(session.kubernetes, name, False)
    return release(session.records, node, LAST_REPLICAS)


def _await_recovery(session: Session, node: Node, name: str) -> None:
    stay_degraded: list[str] = []

    def blockers_in(longhorn: Longhorn) -> list[str]:
        in_use = (volume for volume in longhorn.volumes_on(name) if volume.is_in_use)
        stay_degraded[:] = [str(volume) for volume in in_use if len(longhorn.usable(volume)) < volume.wanted]
        return list(recovery_blockers(longhorn, name, is_cordoned(session.kubernetes, name)))

    left = "The node stays out of service in the record. Run resume.yml again."
    wait_for_longhorn(session, f"the disks and volumes of {node.name}", name, blockers_in, left=left)
    for volume in stay_degraded:
        remedy = "Longhorn rebuilds only on nodes that are up, uncordoned and open for scheduling."
        session.warn(Problem(volume, "it stays degraded", remedy, (node.name,)))
