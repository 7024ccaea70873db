"""What the collection's tasks have done in this playbook. The action base writes it, and the result is made from it."""

import hashlib
import json
from pathlib import Path
from typing import Literal

FILE = "task-log"

# `would-change` is a change in check mode, and `wrote` is any write that passed the write barrier.
# `failed-check` names a cluster that has stopped a task which checks all clusters.
Event = Literal["changed", "would-change", "wrote", "failed", "failed-check"]


class TaskLog:
    def __init__(self, scratch: Path) -> None:
        self._path = scratch / FILE

    def add(self, event: Event, subject: str) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps([event, subject]) + "\n")

    def subjects(self, event: Event) -> set[str]:
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        return {subject for kind, subject in map(json.loads, lines) if kind == event}

    def add_failure(self, masked_message: str) -> None:
        self.add("failed", _digest(masked_message))

    def has_failure(self, message: str) -> bool:
        """Return whether a task of our playbooks or roles failed with this message, whose secrets are then masked."""
        return _digest(message) in self.subjects("failed")

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)


def _digest(message: str) -> str:
    return hashlib.sha256(message.strip().encode(errors="replace")).hexdigest()
