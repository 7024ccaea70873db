"""The metrics of a playbook that changes clusters."""

from functools import partial

from ..._cluster.context import Context
from ..._cluster.metrics.catalog import Metric
from ..._cluster.metrics.file import update_metrics
from ..._cluster.metrics.runs import set_run
from ..._cluster.metrics.samples import ClusterSamples
from .result import ClusterResult, PlaybookResult
from .start import Start


def write_start_metrics(context: Context, start: Start) -> None:
    """A run that is killed writes nothing more, so its start stays later than the last end."""

    def change(samples: ClusterSamples) -> None:
        samples.set(Metric.LAST_START_TIMESTAMP_SECONDS, start.time, playbook=start.playbook)

    for cluster in start.clusters:
        update_metrics(context, cluster.metrics_file, cluster.name, change)


def write_finish_metrics(context: Context, result: PlaybookResult) -> None:
    for cluster in result.start.clusters:
        change = partial(_set_result, result.start.playbook, result.clusters[cluster.name])
        update_metrics(context, cluster.metrics_file, cluster.name, change)


def _set_result(playbook: str, result: ClusterResult, samples: ClusterSamples) -> None:
    if playbook == "destroy" and result.outcome == "succeeded":
        # No job would ever update them again.
        samples.remove_all()
    set_run(samples, playbook, result.outcome)
    if result.left or result.outcome == "succeeded":
        samples.set(Metric.WORK_LEFT, bool(result.left), playbook=playbook)
    if any(each.reason == "pause" for each in result.left):
        samples.set(Metric.PAUSED, True)
