"""Calls about the machine itself: power, services, files and events."""

from __future__ import annotations

import asyncio
import base64
import functools
import io
import posixpath
import stat
import tarfile
from collections.abc import AsyncIterator

import yaml
from grpclib import GRPCError, Status

from lab import clock
from lab.factory import minor
from lab.kube.config import Config as KubeConfig
from lab.talos import descriptors, pki, validation
from lab.talos.call import ADMIN, OPERATOR, READER, Call, Reply, rpc
from lab.talos.disks import FIXED_PARTITIONS, Disk
from lab.talos.etcd import etcd_series
from lab.talos.machine import Machine, Phase
from lab.talos.resources.block import folder_volumes
from lab.talos.rpc import boot_loader
from lab.talos.rpc.etcd import CHUNK, DATABASE, read_database
from lab.talos.sequences import Sequencer
from lab.talos.services import service_states


@rpc("Version", READER)
async def version(call: Call) -> Reply:
    return {
        "version": {"tag": call.machine.talos_version, "sha": "lab", "os": "linux", "arch": "amd64"},
        "platform": {"name": "metal", "mode": "metal"},
        "features": {"rbac": True},
    }


@rpc("Kubeconfig", ADMIN)
async def kubeconfig(call: Call) -> AsyncIterator[Reply]:
    call.require_controlplane("kubeconfig")
    settings = (call.config.get(f"cluster.{key}") for key in ("ca", "clusterName", "controlPlane.endpoint"))
    content = pki.admin_kubeconfig(*settings).encode()
    entry = tarfile.TarInfo("kubeconfig")
    entry.size, entry.mode = len(content), 0o600
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    yield {"bytes": buffer.getvalue()}


@rpc("GenerateClientConfiguration", ADMIN)
async def client_configuration(call: Call) -> Reply:
    call.require_controlplane("client configuration")
    authority, request = call.site.authorities[call.config.authority], call.request
    client = pki.issue(authority, "client", organisations=request.roles, lifetime=request.crt_ttl.ToTimedelta())
    files = {"ca": authority.certificate_pem, "crt": client.certificate_pem, "key": client.key_pem}
    name = f"{request.roles[0].removeprefix('os:')}@{call.config.get('cluster.clusterName')}"
    context = {key: base64.b64encode(pem).decode() for key, pem in files.items()}
    return {**files, "talosconfig": yaml.safe_dump({"context": name, "contexts": {name: context}}).encode()}


@rpc("Reboot", OPERATOR, write=True)
async def reboot(call: Call) -> Reply:
    sequencer = Sequencer(call.site, call.machine)
    call.machine.log(f"reboot via API received. actor id: {sequencer.actor}")
    if call.machine.faults.pop("dropped-reboot", None) is not None:
        call.machine.log("reboot failed: locked")
        return {"actor_id": sequencer.actor}
    steps = functools.partial(sequencer.reboot, powercycle=call.request.mode != call.request.DEFAULT)
    return {"actor_id": sequencer.begin(Phase.REBOOTING, steps)}


@rpc("Shutdown", OPERATOR, write=True)
async def shutdown(call: Call) -> Reply:
    sequencer = Sequencer(call.site, call.machine)
    steps = functools.partial(sequencer.shutdown, force=call.request.force)
    return {"actor_id": sequencer.begin(Phase.SHUTTING_DOWN, steps)}


@rpc("Rollback", ADMIN, write=True)
async def rollback(call: Call) -> Reply:
    """A toggle: a second call undoes the first."""
    slots = call.machine.slots
    if not slots or slots.other not in slots.images:
        raise GRPCError(Status.UNKNOWN, "cannot rollback: there is no other boot entry")
    slots.default, slots.fallback = slots.other, None
    await _judge_old_version(call, minor(slots.images[slots.default].version))
    if call.machine.faults.pop("dropped-reboot", None) is None:
        sequencer = Sequencer(call.site, call.machine)
        sequencer.begin(Phase.REBOOTING, sequencer.reboot)
    return {}


async def _judge_old_version(call: Call, old: int) -> None:
    """Talos checks nothing, and the observer does."""
    machine, harm = call.machine, call.site.journal.harm
    if old >= machine.minor or not machine.stored_config:
        return
    try:
        await asyncio.to_thread(validation.load, machine.stored_config.text.encode(), old, installed=True)
    except validation.Invalid:
        harm("config unreadable", machine.name, f"Talos 1.{old} does not accept its config")
    if machine.etcd and etcd_series(old) < machine.etcd.ring.storage_version:
        harm("etcd data unreadable", machine.name, f"the etcd of Talos 1.{old} is older than its data")


def _user_disk(machine: Machine, path: str) -> Disk:
    disk = machine.storage.find(path)
    if disk and disk.path == path and not disk.readonly and disk is not machine.storage.system:
        return disk
    problem = (
        "wasn't found" if not disk or disk.path != path else "is readonly" if disk.readonly else "is the system disk"
    )
    raise GRPCError(Status.UNKNOWN, f"reset user disk failed: device {path} {problem}")


@rpc("Reset", ADMIN, write=True)
async def reset(call: Call) -> Reply:
    machine, request = call.machine, call.request
    mode, partitions = request.WipeMode.Name(request.mode), request.system_partitions_to_wipe
    if (mode == "SYSTEM_DISK" and request.user_disks_to_wipe) or (mode == "USER_DISKS" and partitions):
        raise GRPCError(Status.UNKNOWN, f"reset failed: invalid input, wipe mode {mode} doesn't support this parameter")
    located = {*FIXED_PARTITIONS, *(volume.label for volume in machine.provisioned if volume.disk)}
    # 1.14 lets a volume that is only a folder be named, if its partition goes too.
    if machine.minor >= 14 and any(each.label == "EPHEMERAL" and each.wipe for each in partitions):
        located |= folder_volumes(machine).keys()
    for partition in partitions:
        if partition.label not in located:
            raise GRPCError(Status.UNKNOWN, f'failed to get volume status with label "{partition.label}": not found')
    sequencer = Sequencer(call.site, machine)
    steps = functools.partial(
        sequencer.reset,
        graceful=request.graceful,
        reboot=request.reboot,
        system_disk=mode != "USER_DISKS" and not partitions,
        labels=[partition.label for partition in partitions if partition.wipe],
        disks=[_user_disk(machine, path) for path in request.user_disks_to_wipe],
    )
    return {"actor_id": sequencer.begin(Phase.RESETTING, steps)}


def _files(call: Call) -> dict[str, bytes | None]:
    """The few paths that tools look at; None marks a directory."""
    machine = call.machine
    files: dict[str, bytes | None] = {"/proc/sys/kernel/random/boot_id": f"{machine.boot_id}\n".encode(), "/var": None}
    if machine.booted:
        files |= {"/var/lib/kubelet": None, "/var/mnt": None, **dict.fromkeys(machine.volumes)}
        files |= machine.storage.files
    if machine.booted and machine.is_controlplane and (machine.minor >= 14 or not machine.boot.left_etcd):
        files["/var/lib/etcd"] = None
    if machine.booted and machine.etcd:
        files |= {"/var/lib/etcd/member/snap/db": b"", "/var/lib/etcd/member/wal": None}
    if machine.booted and machine.has_joined:
        files["/var/lib/kubelet/pki/kubelet-client-current.pem"] = b""
        if not KubeConfig(machine.documents).rotates_serving_certificate:
            files["/var/lib/kubelet/pki/kubelet.crt"] = b""
    if machine.booted:
        files |= call.site.kubernetes.folders.on(machine)
    for disk in machine.storage.disks:
        files[f"/sys/block/{disk.name}/queue/discard_max_bytes"] = b"2199023255040\n" if disk.discards else b"0\n"
    files |= boot_loader.efi_variables(machine)
    for path in list(files):
        while path != "/":
            path = posixpath.dirname(path)
            files[path] = None
    return files


@rpc("Read", ADMIN)
async def read(call: Call) -> AsyncIterator[Reply]:
    files, path = _files(call), call.request.path
    if path not in files:
        raise GRPCError(Status.UNKNOWN, f"stat {path}: no such file or directory")
    if files[path] is None:
        raise GRPCError(Status.UNKNOWN, "path must be a regular file")
    content = await read_database(call) if path == DATABASE else files[path] or b""
    for start in range(0, len(content), CHUNK):
        yield {"bytes": content[start : start + CHUNK]}


@rpc("List", READER)
async def list_files(call: Call) -> AsyncIterator[Reply]:
    files, request = _files(call), call.request
    root = "/" + request.root.strip("/")
    if root not in files:
        raise GRPCError(Status.UNKNOWN, f"lstat {root}: no such file or directory")
    depth = request.recursion_depth if request.recurse else 1
    for path, content in sorted(files.items()):
        relative, is_directory = posixpath.relpath(path, root), content is None
        if relative.startswith("..") or 0 < depth <= relative.count("/"):
            continue
        if not request.types or (request.DIRECTORY if is_directory else request.REGULAR) in request.types:
            yield {
                "name": path,
                "relative_name": relative if is_directory or path != root else posixpath.basename(path),
                "is_dir": is_directory,
                "size": len(content or b""),
                "mode": stat.S_IRWXU | is_directory << 31,
                "modified": int(clock.timestamp() - _age(call.machine, path)),
            }


def _age(machine: Machine, path: str) -> float:
    return machine.seconds_of("old-kubelet-certificates", 0) if path.startswith("/var/lib/kubelet/pki/") else 0


@rpc("ServiceRestart", OPERATOR, write=True)
async def service_restart(call: Call) -> Reply:
    name = call.request.id
    if name not in service_states(call.machine):
        raise GRPCError(Status.UNKNOWN, f'service "{name}" not defined')
    if name != "kubelet" and not name.startswith("ext-"):
        raise GRPCError(Status.UNKNOWN, f'service "{name}" doesn\'t support restart operation via API')
    if name == "kubelet":
        call.machine.restart_kubelet()
        call.site.changed(call.machine)
    return {"resp": f'Service "{name}" restarted'}


@rpc("Events", READER)
async def events(call: Call) -> AsyncIterator[Reply]:
    boot, tail = call.machine.boot, call.request.tail_events
    position = 0 if tail < 0 else max(0, len(boot.events) - tail)
    # The client waits for an empty event to know that the watch has begun.
    yield {}
    while True:
        while position < len(boot.events):
            event = boot.events[position]
            position += 1
            if call.request.with_actor_id in ("", event.actor):
                payload = descriptors.message(f"machine.{event.kind}")(**event.fields).SerializeToString()
                data = {"type_url": f"talos/runtime/machine.{event.kind}", "value": payload}
                yield {"data": data, "id": f"{position:020d}", "actor_id": event.actor}
        if call.machine.boot is not boot:
            raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF")
        await boot.news.wait()


@rpc("Disks", READER, in_maintenance=True, service="storage.StorageService")
async def disks(call: Call) -> Reply:
    storage = call.machine.storage
    return {
        "disks": [
            {
                "device_name": disk.path,
                "size": disk.size,
                "model": disk.model,
                "serial": disk.serial,
                "type": "NVME" if disk.transport == "nvme" else "SSD",
                "readonly": disk.readonly,
                "system_disk": disk is storage.system,
            }
            for disk in storage.disks
        ]
    }
