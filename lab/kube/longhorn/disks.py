"""The disks that Longhorn gives a node by itself, and what it reports of each."""

import functools
import json
import posixpath
import re
import uuid
from collections.abc import Mapping
from pathlib import PurePosixPath

from lab.kube.longhorn.folders import DISK_CONFIG
from lab.kube.longhorn.scheduler import fits
from lab.kube.longhorn.store import Store, verdict
from lab.kube.objects import Object, annotations_of, dig, digest, labels_of, name_of
from lab.kube.runtime import log
from lab.seam import Host

_PREFIX = "node.longhorn.io/"
_TAG = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def filesystem(host: Host, path: str) -> tuple[str, int]:
    """The mount point and size of the filesystem that holds the path: the system disk's, unless a volume is there."""
    mounts = [mount for mount in host.volumes if _is_within(path, mount)]
    return (mounts[0], host.volumes[mounts[0]]) if mounts else ("/var", host.system_disk_size)


@functools.cache
def _is_within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def default_disk(host: Host, settings: Mapping[str, str]) -> dict[str, Object]:
    return _disks(host, [{"path": settings["default-data-path"], "allowScheduling": True}], settings)


def labelled_disks(kube_node: Object, host: Host, settings: Mapping[str, str]) -> dict[str, Object]:
    label = labels_of(kube_node).get(f"{_PREFIX}create-default-disk", "").lower()
    if label != "config":
        return default_disk(host, settings) if label == "true" else {}
    try:
        return _disks(host, json.loads(annotations_of(kube_node)[f"{_PREFIX}default-disks-config"]), settings)
    except (KeyError, TypeError, ValueError) as error:
        log.debug("Longhorn ignores the disks annotation of %s: %s", name_of(kube_node), error)
        return {}


def annotated_tags(kube_node: Object) -> list[str]:
    try:
        return valid_tags(json.loads(annotations_of(kube_node).get(f"{_PREFIX}default-node-tags", "[]")))
    except (TypeError, ValueError):
        return []


def valid_tags(tags: object) -> list[str]:
    if not isinstance(tags, list) or not all(map(_TAG.fullmatch, tags)):
        raise ValueError(f"invalid tags {tags}")
    return sorted(set(tags))


def _disks(host: Host, entries: list[Object], settings: Mapping[str, str]) -> dict[str, Object]:
    """One bad entry spoils the whole list."""
    disks: dict[str, Object] = {}
    mounts = set()
    for entry in entries:
        mount, size = filesystem(host, entry["path"])
        name = entry.get("name") or f"default-disk-{digest([host.name, mount])[:12]}"
        reserved = entry.get("storageReserved", 0)
        if name in disks or mount in mounts or not isinstance(reserved, int) or not 0 <= reserved <= size:
            raise ValueError(f"disk {name} is repeated, shares a filesystem or has a bad reservation")
        mounts.add(mount)
        disks[name] = {
            "path": entry["path"],
            "diskType": entry.get("diskType") or "filesystem",
            "allowScheduling": entry.get("allowScheduling", False),
            "evictionRequested": entry.get("evictionRequested", False),
            "storageReserved": reserved or size * int(settings["storage-reserved-percentage-for-default-disk"]) // 100,
            "tags": valid_tags(entry.get("tags") or []),
        }
    return disks


def disk_status(store: Store, node: Object, name: str, host: Host | None, replicas: list[Object]) -> Object:
    """`host` is None while the node is not Ready."""
    spec = node["spec"]["disks"][name]
    previous = dig(node, "status", "diskStatus", name, default={})
    mount, size = filesystem(host, spec["path"]) if host else ("", 0)
    found = str(uuid.UUID(digest([node["metadata"]["uid"], name, host.filesystems.get(mount)]))) if host else ""
    identity = previous.get("diskUUID") or found
    subject = f"Disk {name}({spec['path']}) on node {name_of(node)}"
    problem = None
    if not host:
        problem = "NodeNotReady", f"{subject} is not ready: the node is not ready"
    elif "disk-not-ready" in host.faults or mount not in ("/var", *host.filesystems):
        problem = "NoDiskInfo", f"{subject} is not ready: failed to get disk config: input/output error"
    elif found != identity:
        problem = "DiskFilesystemChanged", f"{subject} is not ready: record diskUUID doesn't match the one on the disk"
    if host and (not problem or problem[0] == "DiskFilesystemChanged"):
        store.folders.create(host, posixpath.join(spec["path"], DISK_CONFIG), json.dumps({"diskUUID": found}).encode())
    held = [] if problem else [replica for replica in replicas if replica["spec"].get("diskID") == identity]
    if (
        host
        and held
        and mount == "/var"
        and spec["path"].startswith("/var/mnt/")
        and not previous.get("scheduledReplica")
    ):
        store.runtime.harm("replica on the system disk", host.name, f"nothing is mounted at {spec['path']}")
    scheduled = {name_of(replica): int(replica["spec"]["volumeSize"]) for replica in held}
    volumes = (store.volumes.get(replica["spec"]["volumeName"], node["metadata"]["namespace"]) for replica in held)
    used = sum(dig(volume, "status", "actualSize", default=0) for volume in volumes)
    status = {
        "diskUUID": identity,
        "diskName": name,
        "diskPath": spec["path"],
        "diskType": spec.get("diskType", "filesystem"),
        "storageMaximum": 0 if problem else size,
        "storageAvailable": 0 if problem else size - used,
        "storageScheduled": sum(scheduled.values()),
        "scheduledReplica": scheduled,
    }
    pressure = None if fits(spec, status, store.settings) else ("DiskPressure", f"{subject} has too little room")
    unschedulable = ("DiskNotReady", f"{subject} is not ready") if problem else pressure
    return status | {
        "conditions": [verdict(previous, "Ready", problem), verdict(previous, "Schedulable", unschedulable)]
    }
