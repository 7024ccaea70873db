"""Finds the real programs that `make setup` installed."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from lab.layout import LabError


def command(name: str) -> Path:
    """The program to run, from this virtual environment if it has one."""
    found = shutil.which(name, path=str(Path(sys.prefix, "bin"))) or shutil.which(name)
    if not found:
        raise LabError(f"{name} is not installed; run `make setup`")
    return Path(found)


def binary(name: str) -> Path:
    """The compiled file itself: under an emulator, the command is only a script that starts it."""
    installed = Path(sys.prefix, "programs", "main", "bin", name)
    return installed if installed.exists() else command(name).resolve()
