"""The observer: every Talos call, every harm, and the trigger that kills a run after a write."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import clock
from lab.layout import LabError, Layout

log = logging.getLogger(__name__)


def _kill_tree(root: int) -> int:
    """Ansible's workers have sessions of their own, so a signal to the group would miss them."""
    os.kill(root, signal.SIGSTOP)
    tree = {root}
    # Each is stopped when it is found, so that none forks or is orphaned while the rest is looked for.
    while children := _children_of(tree) - tree:
        _signal(children, signal.SIGSTOP)
        tree |= children
    _signal(tree, signal.SIGKILL)
    return len(tree)


def _children_of(parents: set[int]) -> set[int]:
    children = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) in parents:
                children.add(int(status.parent.name))
    return children


def _signal(processes: set[int], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, number)


def _canonical(kind: str) -> str:
    return kind.lower().replace("-", " ").replace("_", " ")


def describe_harm(line: str) -> str:
    """Put a line of the journal's file into words."""
    harm = json.loads(line)
    return ": ".join(filter(None, (harm["kind"], harm["host"], harm["detail"])))


class Journal:
    """Writes to files, so that `lab calls` and `lab audit` also work once the lab is down."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._expected: set[str] = set()
        self._writes_left = 0
        self._victim = Path()
        self.writes = 0
        layout.calls.write_text("")
        layout.harms.write_text("")

    def call(self, host: str, rpc: str, write: bool, detail: dict[str, Any]) -> None:
        entry = {"host": host, "rpc": rpc, "write": write, "detail": detail, "time": round(clock.timestamp(), 3)}
        self._append(self._layout.calls, entry)

    def harm(self, kind: str, host: str, detail: str) -> None:
        expected = _canonical(kind) in self._expected
        log.warning("%s: %s %s: %s", "declared outage" if expected else "harm", kind, host, detail)
        if not expected:
            entry = {"kind": kind, "host": host, "detail": detail, "time": round(clock.timestamp(), 3)}
            self._append(self._layout.harms, entry)

    def _append(self, path: Path, entry: dict[str, Any]) -> None:
        with path.open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def expect(self, kind: str) -> None:
        self._expected.add(_canonical(kind))

    @contextlib.contextmanager
    def expecting(self, kind: str) -> Iterator[None]:
        before = set(self._expected)
        self.expect(kind)
        try:
            yield
        finally:
            self._expected = before

    def kill_after(self, writes: int, pidfile: Path) -> None:
        """Arm the trigger; 0 disarms it. The file is read only when it fires, so the run may start later."""
        if writes < 0:
            raise LabError("the number of writes cannot be negative")
        self._writes_left, self._victim = writes, pidfile

    def wrote(self, what: str) -> None:
        self.writes += 1
        if not self._writes_left:
            return
        self._writes_left -= 1
        if not self._writes_left:
            self._kill(what)

    def _kill(self, what: str) -> None:
        try:
            run = int(self._victim.read_text())
            if run <= 1 or run == os.getpgrp():
                raise ValueError(f"{run} is not the process of a run")
            log.info("killed %d processes after: %s", _kill_tree(run), what)
        except (OSError, ValueError) as error:
            log.warning("nothing was killed after %s: %s", what, error)
