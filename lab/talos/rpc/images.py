"""Pulls and upgrades: the older calls that every version has, and the services that 1.13 added."""

from __future__ import annotations

import asyncio
import functools
import hashlib
from collections.abc import AsyncIterator

from grpclib import GRPCError, Status

from lab.factory import Image, PullError
from lab.talos import installer
from lab.talos.call import ADMIN, OPERATOR, READER, Call, Reply, rpc
from lab.talos.machine import Phase
from lab.talos.rpc.etcd import validate_for_upgrade
from lab.talos.sequences import Sequencer

INSTALL_SECONDS = 0.2


def _break_if_asked(call: Call) -> None:
    if call.machine.faults.pop("broken-upgrade", None) is not None:
        raise GRPCError(Status.UNAVAILABLE, "error reading from server: read: connection reset by peer")


async def _pull(call: Call, reference: str) -> None:
    try:
        await installer.pull(call.site, call.machine, reference)
    except PullError as error:
        raise GRPCError(Status.NOT_FOUND, f"error pulling image: {error}") from error


@rpc("ImagePull", OPERATOR, write=True)
async def legacy_pull(call: Call) -> Reply:
    await _pull(call, call.request.reference)
    return {}


@rpc("Upgrade", ADMIN, write=True)
async def legacy_upgrade(call: Call) -> Reply:
    """It pulls within the call, whatever was pulled before, and gives up when the caller leaves."""
    machine, request = call.machine, call.request
    try:
        await installer.pull(call.site, machine, request.image)
        image = call.site.factory.pull(request.image)
    except PullError as error:
        raise GRPCError(Status.UNKNOWN, f'error validating installer image "{request.image}": {error}') from error
    _break_if_asked(call)
    if machine.is_controlplane and not request.force and not (request.preserve and machine.minor >= 13):
        validate_for_upgrade(call)
    sequencer = Sequencer(call.site, machine)
    powercycle = request.reboot_mode == request.POWERCYCLE
    actor = sequencer.begin(
        Phase.UPGRADING, functools.partial(sequencer.upgrade, image, staged=request.stage, powercycle=powercycle)
    )
    return {"ack": "Upgrade request received", "actor_id": actor}


@rpc("Pull", OPERATOR, write=True, service="machine.ImageService", since=13)
async def pull(call: Call) -> AsyncIterator[Reply]:
    reference, pulled = call.request.image_ref, call.machine.boot.pulled
    if (entry := (str(call.request.containerd), reference)) not in pulled:
        yield {"pull_progress": {"layer_id": "layer", "progress": {"total": 1}}}
        await _pull(call, reference)
        pulled.add(entry)
    yield {"name": f"{reference.rpartition(':')[0]}@sha256:{hashlib.sha256(reference.encode()).hexdigest()}"}


@rpc("Upgrade", ADMIN, write=True, service="machine.LifecycleService", since=13)
async def upgrade(call: Call) -> AsyncIterator[Reply]:
    """It only writes the other slot: etcd is not asked, and nothing stops or reboots."""
    boot, reference = call.machine.boot, call.request.source.image_name
    if boot.installer and not boot.installer.done():
        raise GRPCError(Status.FAILED_PRECONDITION, "another installation/upgrade is already in progress")
    if not call.machine.installed:
        raise GRPCError(Status.FAILED_PRECONDITION, "machine is not installed")
    if (str(call.request.containerd), reference) not in boot.pulled:
        raise GRPCError(Status.INTERNAL, f'upgrade failed: installer image "{reference}": not found')
    said: list[str] = []
    boot.installer = asyncio.create_task(_run_installer(call, call.site.factory.pull(reference), said))
    yield {"progress": {"message": "running Talos installer"}}
    _break_if_asked(call)
    # It goes on when the caller leaves, and its failure is an exit code in a call that succeeds.
    code = await asyncio.shield(boot.installer)
    for line in said:
        yield {"progress": {"message": line}}
    yield {"progress": {"exit_code": code}}


@rpc("Processes", READER)
async def processes(call: Call) -> Reply:
    """Of all that run, only init, etcd and an installer."""
    running = call.machine.boot.installer
    commands = ["/sbin/init", *(["/bin/installer install --upgrade=true"] if running and not running.done() else [])]
    if call.machine.etcd and call.machine.etcd.running:
        commands.append(call.machine.etcd.command_line)
    return {
        "processes": [
            {"pid": pid, "state": "S", "executable": line.split()[0], "args": line}
            for pid, line in enumerate(commands, 1)
        ]
    }


async def _run_installer(call: Call, image: Image, said: list[str]) -> int:
    await asyncio.sleep(call.machine.seconds_of("slow-install", INSTALL_SECONDS))
    failure = await installer.upgrade(call.site, call.machine, image)
    if failure:
        call.machine.log("installer container exited with code 1")
    said.append(f"Error: {failure}" if failure else f"installation of {image.version} complete")
    return int(failure is not None)
