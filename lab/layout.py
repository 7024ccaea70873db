"""Where a lab keeps its files. The command line imports this, so it stays light."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class LabError(Exception):
    """A request that the lab cannot carry out, in words for its user."""


class Layout:
    """The files of the lab in one directory."""

    def __init__(self, directory: str | Path) -> None:
        self.root = Path(directory).resolve()
        self.inventory = self.root / "inventory.yml"
        self.state = self.root / "lab"
        self.machines = self.state / "machines.json"
        self.calls = self.state / "calls.jsonl"
        self.harms = self.state / "harms.jsonl"
        self.kubeconfig = self.state / "kubeconfig"
        self.log = self.state / "lab.log"
        self.lock = self.state / "lab.pid"
        self.charts = self.state / "charts"
        self.git = self.state / "git"
        self.kubernetes = self.state / "kubernetes"

    @contextmanager
    def socket_path(self) -> Iterator[str]:
        """Name the control socket through an open directory, as a socket's path may have only 108 bytes."""
        descriptor = os.open(self.state, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}/control.sock"
        finally:
            os.close(descriptor)
