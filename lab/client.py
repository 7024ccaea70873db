"""Starts, stops and talks to a lab's daemon."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

from lab.layout import LabError, Layout


def _try_lock(file: IO[str]) -> bool:
    """The daemon holds this lock for as long as it lives, so a stale process ID is never trusted."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def up(layout: Layout, options: dict[str, Any]) -> None:
    if not layout.lock.exists():
        for path in (layout.inventory, *layout.state.glob("*")):
            if path.exists():
                raise LabError(f"{path} is not from a lab, and would be overwritten; choose another directory")
    layout.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with layout.lock.open("a+") as lock:
        if not _try_lock(lock):
            raise LabError(f"a lab is already running in {layout.root}")
        shutil.rmtree(layout.kubernetes, ignore_errors=True)
        shutil.rmtree(layout.git, ignore_errors=True)
        layout.kubeconfig.unlink(missing_ok=True)
        # Without a standard input, the lock has descriptor 0, which the daemon's own would replace.
        with layout.log.open("w") as log, os.fdopen(fcntl.fcntl(lock, fcntl.F_DUPFD, 3)) as held:
            daemon = subprocess.Popen(
                [sys.executable, "-m", "lab.daemon", json.dumps({**options, "directory": str(layout.root)})],
                cwd=Path(__file__).resolve().parents[1],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[held.fileno()],
                start_new_session=True,
                text=True,
            )
        lock.truncate(0)
        lock.write(f"{daemon.pid}\n")
    assert daemon.stdout
    if (outcome := daemon.stdout.read().strip()) != "ready":
        daemon.wait()
        raise LabError(outcome or f"the lab did not start:\n{layout.log.read_text()}")


def down(layout: Layout) -> None:
    if not layout.lock.exists():
        raise LabError(f"there is no lab in {layout.root}")
    with layout.lock.open() as lock:
        if not _try_lock(lock):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(lock.read()), signal.SIGKILL)
            fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(layout.kubernetes, ignore_errors=True)


def ask(layout: Layout, request: dict[str, Any]) -> str:
    try:
        with socket.socket(socket.AF_UNIX) as connection, layout.socket_path() as path:
            connection.connect(path)
            connection.sendall(json.dumps(request).encode() + b"\n")
            line = connection.makefile().readline()
    except OSError as error:
        raise LabError(f"no lab is running in {layout.root}") from error
    reply = json.loads(line) if line else {"error": f"the lab stopped; see {layout.log}"}
    if "error" in reply:
        raise LabError(reply["error"])
    return str(reply["output"])


def read(layout: Layout, journal: Path) -> list[str]:
    if not journal.exists():
        raise LabError(f"there is no lab in {layout.root}")
    return journal.read_text().splitlines()
