"""Finds the real programs: those that `lab setup` installed, and those in the folder LAB_PROGRAMS."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from lab.layout import LabError

# The minor version of the talosctl that `lab setup` installs, and those that the folder may add.
DEFAULT_TALOSCTL = 12
NEWER_TALOSCTLS = (13, 14)


def command(name: str) -> Path:
    """The program to run, from this virtual environment if it has one."""
    found = shutil.which(name, path=str(Path(sys.prefix, "bin"))) or shutil.which(name)
    if not found:
        raise LabError(f"{name} is not installed; run `lab setup`")
    return Path(found)


def binary(name: str) -> Path:
    """The compiled file itself: under an emulator, the command is only a script that starts it."""
    installed = Path(sys.prefix, "programs", "main", "bin", name)
    return installed if installed.exists() else command(name).resolve()


def folder() -> Path:
    """Where programs that no package registry has are kept."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LAB_PROGRAMS") or cache / "bronze-talos" / "programs").resolve()


def own_talosctl(minor: int) -> Path | None:
    """The client of that minor version, if it is at hand. Older machines share the default one."""
    if minor <= DEFAULT_TALOSCTL:
        return command("talosctl")
    path = folder() / f"talosctl-1.{minor}"
    return path if path.is_file() else None


def talosctl(minor: int) -> Path:
    """Its own client, or else the newest of the older ones."""
    return own_talosctl(minor) or talosctl(minor - 1)


def newest_talosctl_binary() -> Path:
    return next(filter(None, map(own_talosctl, reversed(NEWER_TALOSCTLS))), None) or binary("talosctl")
