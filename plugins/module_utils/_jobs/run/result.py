"""How a playbook has ended, for the finish hook, the job's artifact and the metrics."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..._base.certificates import timestamp
from ..._base.commands import NAME, again, command
from ..._base.errors import name_some
from ..._cluster.left_over import LeftOver, Reason
from ..._cluster.metrics.runs import Outcome
from .start import Start

LONGEST_CAUSE = 200
REASONS: dict[Reason, str] = {
    "window": "its maintenance window is closed or closes too soon",
    "pause": "it is paused",
    "commit": "Git owns a chart that has to move first",
    "fleet": "it waits for an earlier cluster",
}


@dataclass(frozen=True)
class ClusterResult:
    outcome: Outcome
    changed: bool
    left: Sequence[LeftOver]

    def work_by_reason(self) -> dict[Reason, list[str]]:
        grouped: dict[Reason, list[str]] = {}
        for reason, work in self.left:
            grouped.setdefault(reason, []).append(work)
        return grouped


@dataclass(frozen=True)
class PlaybookResult:
    start: Start
    finished: datetime
    clusters: dict[str, ClusterResult]
    # Empty, or as `without_secrets` returns it.
    failure: dict[str, Any]

    @property
    def outcome(self) -> Outcome:
        outcomes = {cluster.outcome for cluster in self.clusters.values()}
        if self.failure:
            return "refused" if "refused" in outcomes and "failed" not in outcomes else "failed"
        return "unfinished" if "unfinished" in outcomes else "succeeded"

    @property
    def changed(self) -> bool:
        return any(cluster.changed for cluster in self.clusters.values())

    def as_result(self) -> dict[str, Any]:
        return {
            **self.start.as_result(),
            "outcome": self.outcome,
            "changed": self.changed,
            "finished": timestamp(self.finished),
            "seconds": round((self.finished - self.start.time).total_seconds()),
            "summary": self.summary(),
            "failure": self.failure,
            "clusters": {
                name: {"outcome": each.outcome, "changed": each.changed, "left": [one._asdict() for one in each.left]}
                for name, each in self.clusters.items()
                if name
            },
        }

    def summary(self) -> str:
        names: dict[str, list[str]] = {}
        for name, cluster in self.clusters.items():
            names.setdefault(_in_words(cluster, self.start.check_mode), []).append(name or "the run")
        parts = (f"{_as_subject(each)} {words}" for words, each in names.items())
        title = f"{self.start.playbook} --check" if self.start.check_mode else self.start.playbook
        line = f"{title}: {'; '.join(parts)}."
        if self.outcome == "failed" and not self.changed:
            line += " No cluster was changed."
        return f"{line} {_cause(self.failure)}" if self.failure else line

    def left_over_text(self, hosts: Collection[str]) -> str:
        lines = list(self._left_over_lines(hosts))
        if not lines:
            return ""
        return "\n- ".join(["This work would be left:" if self.start.check_mode else "This work is left:", *lines])

    def _left_over_lines(self, hosts: Collection[str]) -> Iterator[str]:
        for name, cluster in self.clusters.items():
            for reason, work in cluster.work_by_reason().items():
                remedy = _remedy(reason, name, _next_run(self.start.playbook, [each for each in work if each in hosts]))
                yield f"{name}: {name_some(work)}, because {REASONS[reason]}. {remedy}"


def _as_subject(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"each of {name_some(names)}"


def _in_words(cluster: ClusterResult, check_mode: bool) -> str:
    if cluster.outcome == "succeeded":
        changes = "changes to make" if check_mode else "changes"
        return f"succeeded with {changes}" if cluster.changed else "succeeded with nothing to change"
    if cluster.outcome == "unfinished":
        return f"is unfinished, because {' and '.join(REASONS[reason] for reason in cluster.work_by_reason())}"
    return "failed" if cluster.outcome == "failed" else f"was {cluster.outcome}"


def _cause(failure: dict[str, Any]) -> str:
    message = " ".join(failure["msg"].split())
    if len(message) > LONGEST_CAUSE:
        message = f"{message[:LONGEST_CAUSE].rpartition(' ')[0]} ..."
    where = f" on {name_some(failure['hosts'])}" if failure["hosts"] else ""
    return message if failure["problems"] else f'It stopped at "{failure["task"]}"{where}: {message}'


def _next_run(playbook: str, hosts: Sequence[str]) -> str:
    """Other playbooks skip what is done, but the same command would reboot every named node again."""
    if playbook != "reboot":
        return again(playbook)
    return command(playbook, ",".join(hosts)) if hosts else f"{command(playbook, NAME)} for the nodes that are left"


def _remedy(reason: Reason, cluster: str, next_run: str) -> str:
    match reason:
        case "window":
            return f"In the next window, run {next_run}."
        case "pause":
            return f"Lift the pause with {command('pause', paused='false', clusters=cluster)}, and run {next_run}."
        case "commit":
            return f"Commit and push that change, and run {next_run}."
        case "fleet":
            return f"Once that one is finished, run {next_run}."
