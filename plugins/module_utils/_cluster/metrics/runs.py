"""The metrics that say when each playbook last ran, and how it ended."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar, get_args

from ..._base import clock
from ..context import Context
from ..delegates import find_delegates
from ..each_cluster import Outcomes
from ..etcd.snapshot import time_of
from ..session import Session
from .catalog import Metric
from .file import metrics_file_of, update_metrics
from .samples import ClusterSamples

T = TypeVar("T")
# `skipped`: the playbook ended before it came to this cluster.
Outcome = Literal["succeeded", "unfinished", "refused", "failed", "skipped"]


def set_run(samples: ClusterSamples, playbook: str, outcome: Outcome) -> None:
    now = clock.now()
    samples.set(Metric.LAST_RUN_TIMESTAMP_SECONDS, now, playbook=playbook)
    for each in get_args(Outcome):
        samples.set(Metric.LAST_RUN_OUTCOME, each == outcome, playbook=playbook, outcome=each)
    if outcome == "succeeded":
        samples.set(Metric.LAST_SUCCESS_TIMESTAMP_SECONDS, now, playbook=playbook)


def set_last_backup(samples: ClusterSamples, taken: datetime | None) -> None:
    """The time never goes back, since another job may keep its snapshots in another folder."""
    known = samples.get(Metric.LAST_BACKUP_TIMESTAMP_SECONDS) or 0
    samples.set(Metric.LAST_BACKUP_TIMESTAMP_SECONDS, max(known, int(taken.timestamp()) if taken else 0))


def write_backup_metrics(context: Context, session: Session, snapshot: Path) -> None:
    change = partial(set_last_backup, taken=time_of(snapshot.name))
    update_metrics(context, session.settings.metrics_file, session.cluster.name, change)


def write_pause_metrics(context: Context, session: Session, is_paused: bool) -> None:
    path, name = session.settings.metrics_file, session.cluster.name
    update_metrics(context, path, name, lambda samples: samples.set(Metric.PAUSED, is_paused))


def read_with_metrics(
    context: Context, read: Callable[[], Outcomes[T]], write: Callable[[T | None, ClusterSamples], None]
) -> Outcomes[T]:
    """Return what `read` returns, and `write` each cluster's result, or None if the cluster could not be read."""
    outcomes: Outcomes[T] = Outcomes()
    try:
        outcomes = read()
        return outcomes
    finally:
        for name, host in find_delegates(context, by_talos_nodes=False).items():
            result = outcomes.results.get(name)
            # A cluster in which the job had nothing to read has the result None.
            if result is not None or name not in outcomes.results:
                update_metrics(context, metrics_file_of(context, host), name, partial(write, result))
