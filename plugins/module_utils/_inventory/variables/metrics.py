"""Where the metrics go."""

from .fields import FilePath, Variables


class MetricsVariables(Variables):
    """Metrics"""

    metrics_file: FilePath | None = None
    """A file for metrics in Prometheus's text format. `status`, `plan`, `backup` and every playbook that changes a
    cluster update it. Clusters may share the file. For node_exporter's textfile collector, end its name in `.prom`."""
