"""Starting and stopping the lab, for a run without an inventory."""

import shlex
import subprocess

from conformance.environment import VENV_BIN
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.inventory import Inventory
from conformance.options import Options, numbers

MACHINES = ("--controlplanes", "3", "--workers", "1", "--no-storage")


def start(folder: RunFolder, options: Options) -> None:
    _lab("up", str(folder.lab), *MACHINES, *shlex.split(options.lab_options))


def stop(folder: RunFolder) -> None:
    if (folder.lab / "lab").exists():
        _lab("down", str(folder.lab))


def with_versions(options: Options, inventory: Inventory) -> Options:
    """The lab has every patch release, so the upgrades go to the next one unless the user names another."""
    talos = options.talos or _next_patch(inventory.hosts[0].talos)
    kubernetes = options.kubernetes or _next_patch(inventory.kubernetes)
    return options.model_copy(update={"talos": talos, "kubernetes": kubernetes})


def _next_patch(version: str) -> str:
    major, minor, patch = numbers(version)
    return f"v{major}.{minor}.{patch + 1}"


def _lab(*arguments: str) -> None:
    command = [str(VENV_BIN / "lab"), *arguments]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        raise Failure(f"lab {arguments[0]} failed: {result.stdout}{result.stderr}")
