"""Where Longhorn puts a new replica: a pure function of its own resources, as the API shows them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from lab.kube.longhorn.store import DEFAULT_SETTINGS, holds, is_failed, node_of
from lab.kube.objects import Object, dig, name_of


@dataclass(frozen=True)
class Placement:
    node: str
    disk_uuid: str
    path: str
    room: int


def choose_disk(
    volume: Object, replicas: Sequence[Object], nodes: Iterable[Object], settings: Mapping[str, str]
) -> Placement | None:
    """The disk for one more replica of the volume, or None. `replicas` are those of every volume."""
    settings = {**DEFAULT_SETTINGS, **settings}
    own = [each for each in replicas if each["spec"]["volumeName"] == name_of(volume) and not is_failed(each)]
    candidates = [node for node in nodes if takes_replicas(node)]
    if volume["spec"].get("dataLocality") == "strict-local" and own:
        candidates = [node for node in candidates if name_of(node) == node_of(own[0])]
    used_disks = {replica["spec"].get("diskID") for replica in own}
    shares_disks = _is_soft(volume, settings, "replicaDiskSoftAntiAffinity", "replica-disk-soft-anti-affinity")
    for tier in _tiers(volume, own, candidates, settings):
        disks = [
            disk
            for node in tier
            if _has_tags(node["spec"], volume["spec"].get("nodeSelector"), settings["allow-empty-node-selector-volume"])
            for disk in _disks_with_room(volume, node, replicas, settings)
            if shares_disks or disk.disk_uuid not in used_disks
        ]
        if disks:
            return min(disks, key=lambda disk: (disk.disk_uuid in used_disks, -disk.room, disk.node))
    return None


def takes_replicas(node: Object) -> bool:
    """A cordon shows here as the Schedulable condition."""
    status = node.get("status")
    return bool(node["spec"].get("allowScheduling")) and holds(status, "Ready") and holds(status, "Schedulable")


def disk_takes_replicas(spec: Object, status: Object) -> bool:
    return bool(spec.get("allowScheduling")) and not spec.get("evictionRequested") and holds(status, "Schedulable")


def fits(spec: Object, status: Object, settings: Mapping[str, str], size: int = 0, actual_size: int = 0) -> bool:
    maximum = status["storageMaximum"]
    must_stay_free = maximum * int(settings["storage-minimal-available-percentage"]) // 100
    limit = (maximum - spec.get("storageReserved", 0)) * int(settings["storage-over-provisioning-percentage"]) // 100
    return bool(
        status["storageAvailable"] - actual_size > must_stay_free and status["storageScheduled"] + size <= limit
    )


def _tiers(volume: Object, own: list[Object], nodes: list[Object], settings: Mapping[str, str]) -> list[list[Object]]:
    """The nodes that anti-affinity allows, the preferred ones first. Only nodes that take replicas count as used."""
    zones = {name_of(node): dig(node, "status", "zone", default="") for node in nodes}
    used = {node_of(replica) for replica in own} & set(zones)
    staying = {node_of(replica) for replica in own if not replica["spec"].get("evictionRequested")} & used
    used_zones, staying_zones = {zones[name] for name in used}, {zones[name] for name in staying}
    in_new_zone = [node for node in nodes if zones[name_of(node)] not in used_zones]
    unused = [node for node in nodes if name_of(node) not in used]
    vacating = [node for node in nodes if name_of(node) in used - staying]
    if not _is_soft(volume, settings, "replicaZoneSoftAntiAffinity", "replica-zone-soft-anti-affinity"):
        return [in_new_zone, [node for node in vacating if zones[name_of(node)] not in staying_zones]]
    if not _is_soft(volume, settings, "replicaSoftAntiAffinity", "replica-soft-anti-affinity"):
        return [in_new_zone, unused, vacating]
    return [in_new_zone, unused, nodes]


def _disks_with_room(
    volume: Object, node: Object, replicas: Sequence[Object], settings: Mapping[str, str]
) -> Iterator[Placement]:
    for name, status in dig(node, "status", "diskStatus", default={}).items():
        spec = dig(node, "spec", "disks", name, default={})
        tagged = _has_tags(spec, volume["spec"].get("diskSelector"), settings["allow-empty-disk-selector-volume"])
        if not tagged or not disk_takes_replicas(spec, status):
            continue
        uncounted = sum(
            int(replica["spec"]["volumeSize"])
            for replica in replicas
            if replica["spec"].get("diskID") == status["diskUUID"]
            and name_of(replica) not in (status.get("scheduledReplica") or {})
        )
        size = int(volume["spec"]["size"]) + uncounted
        if fits(spec, status, settings, size, dig(volume, "status", "actualSize", default=0)):
            room = status["storageAvailable"] - spec.get("storageReserved", 0) - status["storageScheduled"] - uncounted
            yield Placement(name_of(node), status["diskUUID"], spec["path"], room)


def _is_soft(volume: Object, settings: Mapping[str, str], field: str, setting: str) -> bool:
    return {"enabled": True, "disabled": False}.get(volume["spec"].get(field, "ignored"), settings[setting] == "true")


def _has_tags(spec: Object, selector: list[str] | None, allow_empty: str) -> bool:
    tags = set(spec.get("tags") or [])
    return tags.issuperset(selector) if selector else allow_empty == "true" or not tags
