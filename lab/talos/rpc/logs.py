"""The calls that tell how a machine is doing: its logs, its services' events, and how full its filesystems are."""

from __future__ import annotations

from collections.abc import AsyncIterator

from grpclib import GRPCError, Status

from lab.talos import pods
from lab.talos.call import READER, Call, Reply, rpc
from lab.talos.disks import MIB
from lab.talos.kernel_log import kernel_log
from lab.talos.logs import container_log, service_log
from lab.talos.machine import Machine
from lab.talos.services import health_message, service_events, service_states

# The share of a filesystem that is in use. The kubelet evicts pods from 90% on.
USUAL_USE, FULL_USE = 0.04, 0.98


@rpc("Logs", READER)
async def logs(call: Call) -> AsyncIterator[Reply]:
    request = call.request
    if request.namespace == "system" or request.id == "kubelet":
        if (lines := service_log(call.machine, request.id)) is None:
            raise GRPCError(Status.UNKNOWN, f'log "{request.id}" was not registered')
    else:
        lines = _pod_log(call)
    if request.tail_lines >= 0:
        lines = lines[max(0, len(lines) - request.tail_lines) :]
    if lines:
        yield {"bytes": "".join(f"{line}\n" for line in lines).encode()}


def _pod_log(call: Call) -> list[str]:
    """The container's ID may be left out of its name."""
    for container in pods.containers(call.site, call.machine):
        if call.request.id in (container.display, container.display.rpartition(":")[0]):
            return container_log(call.machine, container)
    raise GRPCError(Status.UNKNOWN, f'container "{call.request.id}" not found')


@rpc("Dmesg", READER)
async def dmesg(call: Call) -> AsyncIterator[Reply]:
    for line in [] if call.request.tail else kernel_log(call.machine):
        yield {"bytes": f"{line}\n".encode()}


@rpc("ServiceList", READER)
async def service_list(call: Call) -> Reply:
    machine, services = call.machine, []
    for name, service in service_states(machine).items():
        events = [
            {"msg": message, "state": state, "ts": _timestamp(machine, moment)}
            for moment, state, message in service_events(machine, name)
        ]
        health = {
            "healthy": bool(service.healthy),
            "unknown": service.healthy is None,
            "last_message": health_message(machine, name),
            "last_change": events[-1]["ts"],
        }
        services.append({"id": name, "state": service.state, "health": health, "events": {"events": events}})
    return {"services": services}


def _timestamp(machine: Machine, moment: float) -> Reply:
    return {"seconds": int(machine.time_at(moment).timestamp())}


@rpc("Mounts", READER)
async def mounts(call: Call) -> Reply:
    """The root is a read-only image, and so always full. /etc/cni and its like are overlays on EPHEMERAL."""
    machine = call.machine
    rows = [("/dev/loop0", 72 * MIB, 1.0, "/"), ("proc", 0, 0.0, "/proc"), ("tmpfs", 32768 * MIB, 0.0, "/run")]
    for volume in machine.provisioned if machine.boot.mounted else []:
        if volume.disk and volume.target:
            use = FULL_USE if volume.label == "EPHEMERAL" and "full-disk" in machine.faults else USUAL_USE
            rows.append((volume.location, volume.size, use, volume.target))
            if volume.label == "EPHEMERAL":
                rows += [("overlay", volume.size, use, path) for path in ("/etc/cni", "/etc/kubernetes", "/opt")]
    return {
        "stats": [
            {"filesystem": source, "size": size, "available": int(size * (1 - use)), "mounted_on": target}
            for source, size, use, target in rows
        ]
    }
