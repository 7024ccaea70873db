"""Reading a metrics file as Prometheus does, and finding Prometheus's own programs."""

import os
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import programs


def read_metrics(path, cluster="lab"):
    """A cluster's samples. A key is the name without its prefix, and then the other labels' values by their names."""
    found = {}
    for family in text_string_to_metric_families(path.read_text()):
        for name, labels, value, *_ in family.samples:
            if labels.pop("cluster") == cluster:
                found[" ".join([name.removeprefix("bronze_talos_"), *map(labels.get, sorted(labels))])] = value
    return found


def outcomes_in(path, cluster="lab"):
    """How each playbook last ended."""
    keys = (key.split() for key, value in read_metrics(path, cluster).items() if value)
    return {key[2]: key[1] for key in keys if key[0] == "last_run_outcome"}


def program(name):
    """Skips the test without it."""
    found = shutil.which(name, path=f"{programs.folder()}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"{name} is neither in LAB_PROGRAMS nor on PATH")
