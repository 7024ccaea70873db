"""The pods' containers, and those of Talos's own services, of which the lab has only apid."""

from __future__ import annotations

import asyncio

from grpclib import GRPCError, Status

from lab.talos import pods
from lab.talos.call import OPERATOR, READER, Call, Reply, rpc
from lab.talos.machine import Boot, Machine

NAMESPACE = "system"
PODS_NAMESPACE = "k8s.io"
APID = "apid"
FIRST_PID = 2000
APID_EXITED = {"service": APID, "action": "WAITING", "message": "Runner exited without error, going to restart it"}
# A real apid gives running calls up to 10 seconds to end, and Talos starts it again 5 seconds after that.
STOP_SECONDS = 0.5
START_SECONDS = 0.5


@rpc("Containers", READER)
async def containers(call: Call) -> Reply:
    if call.request.namespace == PODS_NAMESPACE:
        return {"containers": _pod_containers(call)}
    if call.request.namespace != NAMESPACE:
        return {}
    restarts = sum(event.fields == APID_EXITED for event in call.machine.boot.events)
    apid = {"namespace": NAMESPACE, "id": APID, "pod_id": APID, "pid": FIRST_PID + restarts, "status": "RUNNING"}
    return {"containers": [apid]}


def _pod_containers(call: Call) -> list[Reply]:
    """Talos lists each pod's sandbox, and its containers with the first 12 characters of their IDs."""
    rows: dict[str, Reply] = {}
    for each in pods.containers(call.site, call.machine):
        state = "CONTAINER_EXITED" if each.crash and not each.is_ready else "CONTAINER_RUNNING"
        common = {"namespace": PODS_NAMESPACE, "pod_id": each.pod}
        rows[each.pod] = {**common, "id": each.pod, "image": "registry.k8s.io/pause:3.10", "status": "SANDBOX_READY"}
        rows[each.display] = {**common, "id": each.display, "image": each.image, "status": state}
    return list(rows.values())


@rpc("Restart", OPERATOR, write=True)
async def restart(call: Call) -> Reply:
    """Replies as soon as the signal is sent, while the old process still runs."""
    if (call.request.namespace, call.request.id) != (NAMESPACE, APID):
        raise GRPCError(Status.UNKNOWN, f'container "{call.request.id}" not found')
    call.site.spawn(_restart_apid(call.machine, call.machine.boot))
    return {}


async def _restart_apid(machine: Machine, boot: Boot) -> None:
    await asyncio.sleep(STOP_SECONDS)
    if machine.boot is not boot:
        return
    machine.unplug()
    machine.emit("ServiceStateEvent", "", **APID_EXITED)
    await asyncio.sleep(START_SECONDS)
    if machine.boot is boot:
        machine.listen()
