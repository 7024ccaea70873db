"""The end of a playbook that changes clusters. It reads only the run's own files."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._base import clock
from ..._cluster.context import Context
from ..._cluster.delegates import cluster_of
from ..._cluster.left_over import left_over_of
from ..._cluster.metrics.runs import Outcome
from ..._cluster.task_log import TaskLog
from .failure import without_secrets
from .result import ClusterResult, PlaybookResult
from .start import Start


def read_result(
    context: Context, start: Start, failure: Mapping[str, Any], completed: Sequence[str] | None, current: str | None
) -> PlaybookResult:
    """`completed` and `current` are hosts that stand for their clusters."""
    names = [cluster.name for cluster in start.clusters]
    safe_failure = without_secrets(context, failure, start) if failure else {}
    done = [cluster_of(context, host) for host in completed or ()]
    if completed is None and not failure:
        done = names
    log = TaskLog(context.controller.scratch)
    failed = [name for name in names if name not in done]
    if current:
        failed = [cluster_of(context, current)]
    elif failure and not done and len(safe_failure["hosts"]) < 2:
        # One task has stopped all clusters. If it names none of them, as the start hook does, all have failed.
        at_fault = log.subjects("failed-check") or _clusters_with(context, safe_failure["problems"])
        failed = [name for name in names if name in at_fault] or failed
    changed = log.subjects("would-change" if start.check_mode else "changed")
    if failure:
        # A task that fails does not report what it had changed by then.
        changed |= log.subjects("wrote") & set(failed)
    clusters = {}
    for name in names:
        left = left_over_of(context.controller.scratch, name)
        if failure and name in failed:
            # `refused` promises that the cluster is untouched, so a refusal midway is a failure.
            is_untouched = start.check_mode or name not in changed
            outcome: Outcome = "refused" if safe_failure["problems"] and is_untouched else "failed"
        elif left and (name in done or not failure):
            outcome = "unfinished"
        else:
            outcome = "succeeded" if name in done else "skipped"
        clusters[name] = ClusterResult(outcome, name in changed, left)
    return PlaybookResult(start, clock.now(), clusters, safe_failure)


def _clusters_with(context: Context, problems: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the clusters whose hosts the problems name, or none if any problem names no host."""
    if not all(problem.get("hosts") for problem in problems):
        return set()
    return {cluster_of(context, host) for problem in problems for host in problem["hosts"]}
