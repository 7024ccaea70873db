"""The checks that a machine makes before it takes a config."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator

import yaml

from lab import programs
from lab.memory import memo
from lab.talos.config import Config, dig
from lab.talos.endpoint.gateway import starts_api_server
from lab.talos.machine import Machine

KUBERNETES_MINORS = {11: range(29, 35), 12: range(30, 36), 13: range(31, 37), 14: range(32, 38), 15: range(33, 39)}
# Most of a validation is talosctl's start, which takes less on one thread and without collecting garbage.
QUICK_START = {"GOMAXPROCS": "1", "GOGC": "off"}


class Invalid(Exception):
    """Talos's own words."""


@functools.lru_cache(maxsize=256)
def load(data: bytes, minor: int, installed: bool) -> tuple[Config, list[str]]:
    """Validate with the real talosctl of that version, and parse. This blocks, so it runs in a thread."""
    # The cloud mode differs from metal in needing no install section, and neither does an installed machine.
    arguments = ["validate", "--mode", "cloud" if installed else "metal", "--config", "/dev/stdin"]
    result = memo.run([programs.talosctl(minor), *arguments], data, env=os.environ | QUICK_START)
    report = result.stderr.decode(errors="replace").strip()
    if result.returncode:
        raise Invalid(report)
    try:
        config = Config(data)
    except (UnicodeError, yaml.YAMLError) as error:
        raise Invalid(f"the lab cannot parse this config: {error}") from error
    if not config.main:
        raise Invalid("the applied machine configuration doesn't contain v1alpha1 config")
    if minor < 12:
        _require_sizes_in_bytes(config)
    # Asks kube-apiserver for its flags, if need be, while it cannot stall the event loop.
    starts_api_server(config, minor)
    return config, [line.removeprefix("WARNING: ") for line in report.splitlines() if line.startswith("WARNING")]


def _require_sizes_in_bytes(config: Config) -> None:
    for volume in config.of_kind("UserVolumeConfig", "RawVolumeConfig", "VolumeConfig"):
        if str(dig(volume, "provisioning.maxSize")).endswith("%"):
            raise Invalid(f"error decoding document {volume['kind']}/{volume['name']}: unhandled size name: %")


def runtime_problems(machine: Machine, config: Config) -> Iterator[str]:
    selector = config.get("machine.install.diskSelector")
    if not machine.installed and selector is not None and not machine.storage.install_target(config):
        yield f"no disks matched the expression: {selector}"
    supported = KUBERNETES_MINORS[machine.minor]
    for component, image in config.images.items():
        if not (tag := re.search(r":v(1\.(\d+)\.[^@]+)", image)):
            problem = f'failed to parse Kubernetes version from image reference "{image}"'
        elif int(tag[2]) not in supported:
            age = "old" if int(tag[2]) < supported.start else "new"
            problem = f"version of Kubernetes {tag[1]} is too {age} to be used with Talos {machine.talos_version[1:]}"
        else:
            continue
        yield f"{component} image is not valid: {problem}"
