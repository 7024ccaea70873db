"""The content of a metrics file. prometheus-client is imported late, since most runs have no such file."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from .catalog import PREFIX, Metric

HEADER = "# Written by bronze.talos. Put other metrics in a file of their own."
HELP_LINE = re.compile(rf"# HELP ({PREFIX}\w+) (.*)")
# The library's parser accepts names that would make node_exporter reject the whole file.
PLAIN_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


class Series(NamedTuple):
    name: str
    labels: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, name: str, labels: dict[str, str]) -> "Series":
        return cls(name, tuple(sorted(labels.items())))


class Samples:
    """It keeps the metrics that it does not know, since a later release may share the file."""

    def __init__(self, text: str = "") -> None:
        self.values: dict[Series, float] = {}
        self.bad_lines: list[int] = []
        self._help: dict[str, str] = {}
        # Line by line, so that a damaged line costs no other.
        for number, line in enumerate(map(str.strip, text.split("\n")), 1):
            if found := HELP_LINE.fullmatch(line):
                self._help[found[1]] = found[2]
            elif line and not line.startswith("#") and not self._add(line):
                self.bad_lines.append(number)

    def as_text(self) -> str:
        from prometheus_client import generate_latest

        return f"{HEADER}\n{generate_latest(self).decode()}"

    def collect(self) -> Iterator[Any]:
        """This is how prometheus-client reads a collector."""
        from prometheus_client.core import GaugeMetricFamily

        help_texts = self._help | {metric.full_name: metric.value for metric in Metric}
        families: dict[str, GaugeMetricFamily] = {}
        for (name, labels), value in sorted(self.values.items()):
            if name not in families:
                families[name] = GaugeMetricFamily(name, help_texts.get(name, name))
            families[name].add_sample(name, dict(labels), value)
        return iter(families.values())

    def _add(self, line: str) -> bool:
        from prometheus_client.parser import text_string_to_metric_families

        try:
            ((sample,),) = (family.samples for family in text_string_to_metric_families(line))
        except (ValueError, IndexError):
            return False
        has_plain_names = all(map(PLAIN_NAME.fullmatch, [sample.name, *sample.labels]))
        if not (has_plain_names and sample.name.startswith(PREFIX) and "cluster" in sample.labels):
            return False
        self.values[Series.of(sample.name, sample.labels)] = sample.value
        return True


class ClusterSamples:
    """One cluster's part of a file."""

    def __init__(self, samples: Samples, cluster: str) -> None:
        self._values, self._cluster = samples.values, cluster

    def get(self, metric: Metric, **labels: str) -> float | None:
        return self._values.get(self._series(metric, labels))

    def set(self, metric: Metric, value: float | datetime, **labels: str) -> None:
        self._values[self._series(metric, labels)] = int(value.timestamp()) if isinstance(value, datetime) else value

    def remove(self, *metrics: Metric) -> None:
        names = {metric.full_name for metric in metrics}
        for series in self._own_series():
            if series.name in names:
                del self._values[series]

    def remove_all(self) -> None:
        for series in self._own_series():
            del self._values[series]

    def _series(self, metric: Metric, labels: dict[str, str]) -> Series:
        return Series.of(metric.full_name, {"cluster": self._cluster, **labels})

    def _own_series(self) -> list[Series]:
        return [series for series in self._values if ("cluster", self._cluster) in series.labels]
