"""Where the metrics go."""

from .fields import FilePath, Variables


class MetricsVariables(Variables):
    """Metrics"""

    metrics_file: FilePath | None = None
    """A file in Prometheus's text format, which status, plan, backup and every playbook that changes a cluster keep up
    to date. Clusters may share one. node_exporter's textfile collector reads it if its name ends in `.prom`."""
