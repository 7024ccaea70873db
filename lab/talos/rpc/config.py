"""ApplyConfiguration, as each version of Talos answers it."""

from __future__ import annotations

import asyncio
from typing import Any

from grpclib import GRPCError, Status

from lab.talos import validation
from lab.talos.call import ADMIN, Call, Reply, rpc
from lab.talos.config import Config, diff
from lab.talos.machine import Machine, Phase
from lab.talos.sequences import Sequencer

TRY_SECONDS = 60
OUTCOMES = {
    "reboot": "Applied configuration with a reboot",
    "no-reboot": "Applied configuration without a reboot",
    "try": "Applied configuration without a reboot",
    "staged": "Staged configuration to be applied after the next reboot",
}


def mode_name(request: Any) -> str:
    return str(request.Mode.Name(request.mode)).lower().replace("_", "-")


async def _validated(call: Call) -> tuple[Config, list[str]]:
    machine, boot = call.machine, call.machine.boot
    try:
        loaded = await asyncio.to_thread(validation.load, call.request.data, machine.minor, bool(machine.installed))
    except validation.Invalid as error:
        raise GRPCError(Status.INVALID_ARGUMENT, str(error)) from error
    if machine.boot is not boot:
        raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF")
    if problems := list(validation.runtime_problems(machine, loaded[0])):
        heading = f"{len(problems)} error{'s' * (len(problems) > 1)} occurred:"
        raise GRPCError(Status.INVALID_ARGUMENT, "\n\t* ".join([heading, *problems]))
    return loaded


async def _apply_in_small_server(call: Call, mode: str) -> Reply:
    """Up to 1.12, maintenance mode has a server of its own."""
    if mode not in ("auto", "reboot", "try"):
        message = f"apply configuration --mode='{mode}' is not supported in maintenance mode"
        raise GRPCError(Status.UNIMPLEMENTED, message)
    try:
        config, warnings = await _validated(call)
    except GRPCError as error:
        raise GRPCError(error.status, f"configuration validation failed: {error.message}") from error
    if call.request.dry_run:
        details = "Dry run summary:\nNode is running in maintenance mode and does not have a config yet."
        return {"warnings": warnings, "mode_details": details}
    if call.machine.phase is Phase.MAINTENANCE:
        Sequencer(call.site, call.machine).configure(config)
    return {"warnings": warnings}


def _resolve(mode: str, machine: Machine, config: Config) -> tuple[str, str]:
    """The mode that takes effect, and the reason if `auto` chose a reboot."""
    active = machine.config
    if active and mode == "reboot" and machine.minor >= 14:
        message = "the REBOOT mode is not supported, please use AUTO or NO_REBOOT modes instead"
        raise GRPCError(Status.UNIMPLEMENTED, message)
    if mode == "staged" or (active and mode == "reboot"):
        return mode, ""
    # 1.14 takes any change at once, and never says that it needs a reboot.
    if not active or machine.minor >= 14 or config.boot_settings == active.boot_settings:
        return "try" if mode == "try" else "no-reboot", ""
    reason = f"this config change can't be applied in immediate mode\ndiff:\n{diff([active.main], [config.main])}"
    if mode != "auto":
        raise GRPCError(Status.INVALID_ARGUMENT, reason)
    return "reboot", f": {reason}"


@rpc("ApplyConfiguration", ADMIN, write=True, in_maintenance=True)
async def apply_configuration(call: Call) -> Reply:
    machine, boot, mode = call.machine, call.machine.boot, mode_name(call.request)
    if machine.minor < 13:
        return await (_apply if machine.config else _apply_in_small_server)(call, mode)
    if boot.applying:
        raise GRPCError(Status.FAILED_PRECONDITION, "another apply configuration is already in progress")
    boot.applying = True
    try:
        return await _apply(call, mode)
    finally:
        # An apply that has begun a reboot keeps all others out.
        boot.applying = machine.minor == 13 and machine.phase is Phase.REBOOTING and mode in ("auto", "reboot")


async def _apply(call: Call, mode: str) -> Reply:
    machine, request = call.machine, call.request
    sequencer = Sequencer(call.site, machine)
    if mode != "try":
        sequencer.cancel_rollback()
    config, warnings = await _validated(call)
    mode, reason = _resolve(mode, machine, config)
    reply, details = {"mode": mode.upper().replace("-", "_")}, OUTCOMES[mode]
    if request.dry_run:
        changes = diff(list(machine.documents), config.documents) or "No changes."
        return reply | {"mode_details": f"Dry run summary:\n{details} (skipped in dry-run).\nConfig diff:\n\n{changes}"}
    if not machine.config:
        if mode != "staged" and machine.phase is Phase.MAINTENANCE:
            sequencer.configure(config)
    elif mode == "try":
        timed = request.HasField("try_mode_timeout")
        seconds = request.try_mode_timeout.ToTimedelta().total_seconds() if timed else TRY_SECONDS
        details += f"\nThe config is applied in 'try' mode and will be automatically reverted back in {seconds:g}s"
        sequencer.try_config(config, seconds)
    else:
        _store(sequencer, config, mode)
    return {**reply, "warnings": warnings, "mode_details": details + reason}


def _store(sequencer: Sequencer, config: Config, mode: str) -> None:
    machine = sequencer.machine
    if machine.installed:
        machine.stored_config, machine.boot.applied = config, True
    if mode == "no-reboot":
        sequencer.apply_live(config)
    elif mode == "reboot":
        sequencer.begin(Phase.REBOOTING, sequencer.reboot)
