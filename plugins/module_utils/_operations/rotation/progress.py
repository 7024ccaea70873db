"""How far a rotation has come. It is an entry of the cluster's journal, which keeps other operations out."""

from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel

from ..._cluster.record.format import Record
from ..._cluster.record.journal import ROTATION
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .public_parts import PublicParts
from .secrets import Bundles
from .steps import Pass, plan_steps

RUN_AGAIN = "The same command goes on from here."


class Progress(BaseModel, extra="allow"):
    request: list[str]
    bundles: str
    overlaps: bool
    # With these, either bundle alone is enough to end the rotation.
    old: PublicParts | None = None
    new: PublicParts | None = None
    # True while the secrets of a lost bundle, which no node has used, are taken out of the nodes again.
    is_abandoned: bool = False
    finished: list[str] = []
    # The hosts that the current pass has staged and rebooted, and the containers that it waits to see replaced.
    staged: set[str] = set()
    rebooted: set[str] = set()
    containers: dict[str, dict[str, str]] = {}

    def describe(self, bundles: Bundles) -> None:
        self.bundles = bundles.fingerprint
        self.old = PublicParts.of(bundles.old, bundles.secrets, signed_for=bundles.new)
        self.new = PublicParts.of(bundles.new, bundles.secrets, signed_for=bundles.old)

    def begin_next_step(self) -> None:
        self.staged, self.rebooted, self.containers = set(), set(), {}


@dataclass
class Rotation:
    session: Session
    bundles: Bundles
    nodes: list[Node]
    progress: Progress
    # Whether an earlier run may have left a node in the middle of the current pass.
    is_resumed: bool = False

    def record_reboot(self, node: Node) -> None:
        """Other nodes of the wave do this at the same time, perhaps in other forks."""

        def add(record: Record) -> None:
            saved = record.journal[ROTATION]
            saved["rebooted"] = sorted({*saved["rebooted"], node.name})

        self.progress.rebooted.add(node.name)
        self.session.read_with_retries("the cluster record", lambda: self.session.records.update(add), left=RUN_AGAIN)

    @property
    def is_switched(self) -> bool:
        """Whether the new bundle has become the cluster's own."""
        return "switch" in self.progress.finished

    @property
    def steps_left(self) -> list[Pass]:
        passes = plan_steps(self.bundles.secrets, self.progress.overlaps)
        has_work = (pass_ for pass_ in passes if pass_.nodes(self.nodes) or not pass_.roles)
        return [pass_ for pass_ in has_work if pass_.name not in self.progress.finished]

    def save(self) -> None:
        session, progress = self.session, self.progress
        saved = progress.model_dump() | {
            "staged": sorted(progress.staged),
            "rebooted": sorted(progress.rebooted),
            "cause": "a rotation of its secrets is unfinished",
            "remedy": f"Finish it with rotate.yml -e talos_confirm={session.cluster.name}.",
        }
        write = partial(session.records.write_journal, ROTATION, saved)
        session.read_with_retries("the cluster record", write, left=RUN_AGAIN)

    def finish(self, pass_: str) -> None:
        self.progress.finished.append(pass_)
        self.progress.begin_next_step()
        self.is_resumed = False
        self.save()
