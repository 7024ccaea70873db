"""How far a rotation has come. It is kept in the cluster record, where it also keeps the other jobs out."""

from dataclasses import dataclass

from pydantic import BaseModel

from ...._cluster.record.errands import Errand, write_errand
from ...._cluster.session import Session
from ...._inventory.cluster import Node
from .secrets import Bundles

JOB = "rotate"
RUN_AGAIN = "The same command goes on from here."


class Progress(BaseModel, extra="allow"):
    request: list[str]
    bundles: str
    overlaps: bool
    finished: list[str] = []
    # Of the step at hand: the hosts that it has staged and rebooted, and the containers that it has to see replaced.
    staged: set[str] = set()
    rebooted: set[str] = set()
    containers: dict[str, dict[str, str]] = {}


@dataclass
class Rotation:
    session: Session
    bundles: Bundles
    nodes: list[Node]
    progress: Progress
    # Whether an earlier run may have left a node in the middle of the step at hand.
    is_resumed: bool = False

    def save(self) -> None:
        session = self.session
        errand = Errand(
            job=JOB,
            cause="a rotation of its secrets is unfinished",
            remedy=f"Finish it with rotate.yml -e talos_confirm={session.cluster.name}.",
            saved=self.progress.model_dump()
            | {key: sorted(getattr(self.progress, key)) for key in ("staged", "rebooted")},
        )
        session.wait(
            "the cluster record", lambda: write_errand(session.records, errand), lambda _: None, left=RUN_AGAIN
        )

    def finish(self, step: str) -> None:
        self.progress.finished.append(step)
        self.progress.staged, self.progress.rebooted, self.progress.containers = set(), set(), {}
        self.is_resumed = False
        self.save()
