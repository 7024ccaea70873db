"""Wiping a disk that no volume uses."""

import asyncio

from grpclib import GRPCError, Status

from lab.talos.call import ADMIN, Call, Reply, rpc

SERVICE = "storage.StorageService"


@rpc("BlockDeviceWipe", ADMIN, write=True, in_maintenance=True, service=SERVICE)
async def wipe(call: Call) -> Reply:
    storage = call.machine.storage
    used = [storage.system, *(volume.disk for volume in call.machine.provisioned if call.machine.config)]
    disks = []
    for device in call.request.devices:
        if not (disk := storage.find(f"/dev/{device.device}")):
            raise GRPCError(Status.NOT_FOUND, f'blockdevice "{device.device}" not found')
        if disk.readonly:
            raise GRPCError(Status.FAILED_PRECONDITION, f'blockdevice "{device.device}" is read-only')
        if disk in used:
            raise GRPCError(Status.FAILED_PRECONDITION, f'blockdevice "{device.device}" is in use by a volume')
        disks.append((disk, device.Method.Name(device.method)))
    for disk, method in disks:
        if method == "ZEROES":
            await asyncio.sleep(disk.seconds_to_zero)
            disk.label_copies.clear()
        disk.wipe()
    return {}
