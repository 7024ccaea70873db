"""The resources that describe disks, volumes and mounts."""

from __future__ import annotations

from typing import Any

from lab.talos.call import Call
from lab.talos.disks import EFI_SYSTEM, LINUX_DATA, Volume, pretty_size
from lab.talos.machine import Machine
from lab.talos.resources.types import Specs, resource

FILESYSTEMS = {"EFI": "vfat", "META": "talosmeta"}
FOLDERS = (
    *("/var/log", "/var/log/audit", "/var/log/audit/kube", "/var/log/containers", "/var/log/pods", "/var/lib"),
    *("/var/lib/etcd", "/var/lib/containerd", "/var/lib/kubelet", "/var/lib/cni", "/var/lib/kubelet/seccomp"),
    *("/var/lib/kubelet/seccomp/profiles", "/var/mnt", "/var/run/lock"),
)
OVERLAYS = ("/etc/cni", "/etc/kubernetes", "/usr/libexec/kubernetes", "/opt")
# The others are known by their paths. 1.14 names all that may have a partition of their own.
FOLDER_IDS = {"/var/lib/etcd": "ETCD"}
NEWER_FOLDER_IDS = {**FOLDER_IDS, "/var/lib/containerd": "CRI", "/var/lib/kubelet": "KUBELET", "/var/log": "LOG"}
OMITTED_WHEN_EMPTY = ("model", "serial", "modalias", "wwid", "uuid", "transport", "rotational", "symlinks")


@resource("Disks.block.talos.dev", "runtime", "pretty_size", "readonly", "transport", "model", "serial")
def disks(call: Call) -> Specs:
    return {
        disk.name: {key: value for key, value in disk.spec().items() if value or key not in OMITTED_WHEN_EMPTY}
        for disk in call.machine.storage.disks
    }


@resource("SystemDisks.block.talos.dev", "runtime", "diskID")
def system_disk(call: Call) -> Specs:
    disk = call.machine.storage.system
    return {"system-disk": {"diskID": disk.name, "devPath": disk.path}} if disk else {}


@resource("Identities.cluster.talos.dev", "cluster", "nodeId")
def identities(call: Call) -> Specs:
    """It is kept on STATE."""
    return {"local": {"nodeId": call.machine.storage.node_id}} if call.machine.config else {}


@resource("BlockDevices.block.talos.dev", "runtime", "type", "partitionName", "generation")
def block_devices(call: Call) -> Specs:
    """What the kernel knows, whatever the partition table is."""
    specs: dict[str, dict[str, Any]] = {}
    for disk in call.machine.storage.disks:
        specs[disk.name] = {"type": "disk", "generation": 1}
        for label in disk.partitions:
            name, number = disk.partition_path(label).removeprefix("/dev/"), disk.partition_index(label)
            specs[name] = {"type": "partition", "partitionNumber": number, "parent": disk.name, "generation": 1}
    return specs


@resource("DiscoveredVolumes.block.talos.dev", "runtime", "type", "pretty_size", "name", "partition_label")
def discovered_volumes(call: Call) -> Specs:
    def found(path: str, kind: str, size: int, name: str, **more: Any) -> dict[str, Any]:
        return {"dev_path": path, "type": kind, "size": size, "pretty_size": pretty_size(size), "name": name, **more}

    specs = {}
    for disk in call.machine.storage.disks:
        partitions = {} if disk.has_mbr else disk.partitions
        content = "squashfs" if disk.readonly else "gpt" if partitions else disk.signature
        specs[disk.name] = found(disk.path, "disk", disk.size, content)
        for label, size in partitions.items():
            path = disk.partition_path(label)
            specs[path.removeprefix("/dev/")] = found(
                path,
                "partition",
                size,
                disk.signatures.get(label, FILESYSTEMS.get(label, "xfs")),
                parent=disk.name,
                parent_dev_path=disk.path,
                partition_type=EFI_SYSTEM if label == "EFI" else LINUX_DATA,
                partition_label=label,
                partition_index=disk.partition_index(label),
            )
    return specs


def _status(volume: Volume) -> dict[str, Any]:
    common = {"type": "partition", "mountSpec": {"targetPath": volume.target}}
    if volume.label.startswith("u-"):
        common["mountSpec"] = {"targetPath": volume.label.removeprefix("u-"), "parentId": "/var/mnt"}
    if not volume.disk:
        failed = {"phase": "failed", "preFailPhase": "waiting", "errorMessage": volume.error}
        return common | (failed if volume.error else {"phase": "missing"})
    place: dict[str, Any] = {"type": "disk"}
    if not volume.is_whole_disk:
        index = volume.disk.partition_index(volume.label)
        place = {"partitionIndex": index, "parentLocation": volume.disk.path, "partitionUUID": volume.uuid}
    return common | {
        "phase": "ready",
        "location": volume.location,
        "mountLocation": volume.location,
        **place,
        "size": volume.size,
        "prettySize": pretty_size(volume.size),
        **({} if volume.label.startswith("r-") else {"filesystem": FILESYSTEMS.get(volume.label, "xfs")}),
    }


@resource("VolumeStatuses.block.talos.dev", "runtime", "type", "phase", "location", "prettySize")
def volume_statuses(call: Call) -> Specs:
    system = call.machine.storage.system
    volumes = [Volume("META", "", system), Volume("STATE", "/system/state", system), *call.machine.provisioned]
    statuses = {volume.label: _status(volume) for volume in volumes}
    if not call.machine.config:
        return statuses
    if (phase := call.machine.boot.ephemeral) != "ready":
        statuses["EPHEMERAL"] = _status(Volume("EPHEMERAL", "/var")) | {"phase": phase}
    kinds = {**dict.fromkeys(folder_volumes(call.machine), "directory"), **dict.fromkeys(OVERLAYS, "overlay")}
    paths = folder_volumes(call.machine)
    for name, kind in (kinds | {"/var/run": "symlink"}).items():
        statuses[name] = {"type": kind, "phase": "ready", "mountSpec": {"targetPath": paths.get(name, name)}}
    return statuses


def folder_volumes(machine: Machine) -> dict[str, str]:
    """The volumes that are only folders on EPHEMERAL: their paths, by ID."""
    names = NEWER_FOLDER_IDS if machine.minor >= 14 else FOLDER_IDS
    return {names.get(path, path): path for path in FOLDERS}


def _mounts(call: Call) -> dict[str, dict[str, str]]:
    return {
        volume.label: {"source": volume.location, "target": volume.target}
        for volume in call.machine.provisioned
        if volume.disk and call.machine.boot.mounted
    }


@resource("MountStatuses.block.talos.dev", "runtime", "source", "target", "filesystem", "spec.volumeID")
def mount_statuses(call: Call) -> Specs:
    flags = {"filesystem": "xfs", "readOnly": False, "projectQuotaSupport": False, "detached": False}
    return {label: {"spec": {"volumeID": label}, **mount, **flags} for label, mount in _mounts(call).items()}


@resource(
    "MountStatuses.runtime.talos.dev", "runtime", "source", "target", extra_aliases=("mounts",), automatic_aliases=False
)
def legacy_mounts(call: Call) -> Specs:
    flags = {"filesystemType": "xfs", "options": [], "encrypted": False}
    return {label: {**mount, **flags} for label, mount in _mounts(call).items()}
