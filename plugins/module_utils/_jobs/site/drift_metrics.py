"""The metrics that plan knows."""

from ..._cluster.context import Context
from ..._cluster.metrics.catalog import Metric
from ..._cluster.metrics.runs import set_run
from ..._cluster.metrics.samples import ClusterSamples
from .plan_report import PlanReport


def drift_metrics(context: Context, report: PlanReport | None, samples: ClusterSamples) -> None:
    if report is None:
        samples.set(Metric.DRIFT, True)
        set_run(samples, "plan", "failed")
    elif len(context.targets(report.session)) == len(report.session.cluster.nodes):
        samples.set(Metric.DRIFT, report.differs)
        set_run(samples, "plan", "succeeded")
    elif report.differs:
        # A plan for some of the nodes can find drift, but cannot rule it out.
        samples.set(Metric.DRIFT, True)
