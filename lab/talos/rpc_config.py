"""ApplyConfiguration, with the checks that a node makes before it takes a config."""

from __future__ import annotations

import asyncio
import functools
import re
import subprocess
from typing import Any

import yaml
from grpclib import GRPCError, Status

from lab import programs
from lab.factory import minor
from lab.talos.call import ADMIN, Call, Reply, rpc
from lab.talos.config import Config, diff
from lab.talos.gateway import starts_api_server
from lab.talos.machine import Machine, Phase
from lab.talos.sequences import Sequencer

TRY_SECONDS = 60
KUBERNETES_MINORS = {11: range(29, 35), 12: range(30, 36), 13: range(31, 37), 14: range(32, 38)}
OUTCOMES = {
    "reboot": "Applied configuration with a reboot",
    "no-reboot": "Applied configuration without a reboot",
    "try": "Applied configuration without a reboot",
    "staged": "Staged configuration to be applied after the next reboot",
}


def mode_name(request: Any) -> str:
    return str(request.Mode.Name(request.mode)).lower().replace("_", "-")


@functools.lru_cache(maxsize=64)
def _load(data: bytes, installed: bool) -> tuple[Config, list[str]]:
    """Validate with the real talosctl and parse. This blocks, so it runs in a thread."""
    # The cloud mode differs from metal in needing no install section, and neither does an installed machine.
    arguments = ["validate", "--mode", "cloud" if installed else "metal", "--config", "/dev/stdin"]
    result = subprocess.run([programs.command("talosctl"), *arguments], input=data, capture_output=True, check=False)
    report = result.stderr.decode(errors="replace").strip()
    if result.returncode:
        raise GRPCError(Status.INVALID_ARGUMENT, report)
    try:
        config = Config(data)
    except (UnicodeError, yaml.YAMLError) as error:
        raise GRPCError(Status.INVALID_ARGUMENT, f"the lab cannot parse this config: {error}") from error
    if not config.main:
        raise GRPCError(Status.INVALID_ARGUMENT, "the applied machine configuration doesn't contain v1alpha1 config")
    # Asks kube-apiserver for its flags, if need be, while it cannot stall the event loop.
    starts_api_server(config)
    return config, [line.removeprefix("WARNING: ") for line in report.splitlines() if line.startswith("WARNING")]


def _runtime_problems(machine: Machine, config: Config) -> list[str]:
    problems = []
    selector = config.get("machine.install.diskSelector")
    if not machine.installed and selector is not None and not machine.storage.install_target(config):
        problems.append(f"no disks matched the expression: {selector}")
    supported = KUBERNETES_MINORS[minor(machine.talos_version)]
    for component, image in config.images.items():
        if not (tag := re.search(r":v(1\.(\d+)\.[^@]+)", image)):
            problem = f'failed to parse Kubernetes version from image reference "{image}"'
        elif int(tag[2]) not in supported:
            age = "old" if int(tag[2]) < supported.start else "new"
            problem = f"version of Kubernetes {tag[1]} is too {age} to be used with Talos {machine.talos_version[1:]}"
        else:
            continue
        problems.append(f"{component} image is not valid: {problem}")
    return problems


async def _validated(call: Call) -> tuple[Config, list[str]]:
    boot = call.machine.boot
    config, warnings = await asyncio.to_thread(_load, call.request.data, bool(call.machine.installed))
    if call.machine.boot is not boot:
        raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF")
    if problems := _runtime_problems(call.machine, config):
        heading = f"{len(problems)} error{'s' * (len(problems) > 1)} occurred:"
        raise GRPCError(Status.INVALID_ARGUMENT, "\n\t* ".join([heading, *problems]))
    return config, warnings


async def _apply_in_maintenance(call: Call, mode: str) -> Reply:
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


def _resolve(mode: str, active: Config, config: Config) -> tuple[str, str]:
    """The mode that takes effect, and the reason if `auto` chose a reboot."""
    if mode in ("reboot", "staged"):
        return mode, ""
    if config.boot_settings == active.boot_settings:
        return "no-reboot" if mode == "auto" else mode, ""
    reason = f"this config change can't be applied in immediate mode\ndiff:\n{diff([active.main], [config.main])}"
    if mode != "auto":
        raise GRPCError(Status.INVALID_ARGUMENT, reason)
    return "reboot", f": {reason}"


@rpc("ApplyConfiguration", ADMIN, write=True, in_maintenance=True)
async def apply_configuration(call: Call) -> Reply:
    machine, request, mode = call.machine, call.request, mode_name(call.request)
    if not machine.config:
        return await _apply_in_maintenance(call, mode)
    sequencer = Sequencer(call.site, machine)
    if mode != "try":
        sequencer.cancel_rollback()
    config, warnings = await _validated(call)
    mode, reason = _resolve(mode, call.config, config)
    reply, details = {"mode": mode.upper().replace("-", "_")}, OUTCOMES[mode]
    if request.dry_run:
        changes = diff(call.config.documents, config.documents) or "No changes."
        return reply | {"mode_details": f"Dry run summary:\n{details} (skipped in dry-run).\nConfig diff:\n\n{changes}"}
    if mode == "try":
        timed = request.HasField("try_mode_timeout")
        seconds = request.try_mode_timeout.ToTimedelta().total_seconds() if timed else TRY_SECONDS
        details += f"\nThe config is applied in 'try' mode and will be automatically reverted back in {seconds:g}s"
        sequencer.try_config(config, seconds)
    elif machine.installed:
        machine.stored_config, machine.boot.applied = config, True
    if mode == "no-reboot":
        sequencer.apply_live(config)
    elif mode == "reboot":
        sequencer.begin(Phase.REBOOTING, sequencer.reboot)
    return {**reply, "warnings": warnings, "mode_details": details + reason}
