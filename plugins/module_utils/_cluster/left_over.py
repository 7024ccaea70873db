"""The work that a successful run leaves for a later one, as when the maintenance window closes."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

from .session import Session, run_file

LEFT_OVER = "left-over"

# `commit`: Git owns a chart that has to move first. `fleet`: an earlier cluster is unfinished.
Reason = Literal["window", "pause", "commit", "fleet"]


class LeftOver(NamedTuple):
    reason: Reason
    # A host's name, or the work in words.
    work: str


def leave_for_later(session: Session, reason: Reason, work: str) -> None:
    with session.run_file(LEFT_OVER).open("a") as file:
        file.write(json.dumps([reason, work]) + "\n")


def left_over(session: Session) -> list[LeftOver]:
    return left_over_of(session.controller.scratch, session.cluster.name)


def left_over_of(scratch: Path, cluster: str) -> list[LeftOver]:
    path = run_file(scratch, cluster, LEFT_OVER)
    lines = path.read_text().splitlines() if path.exists() else []
    return [LeftOver(*json.loads(line)) for line in dict.fromkeys(lines)]
