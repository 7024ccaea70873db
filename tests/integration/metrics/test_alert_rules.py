"""The example alert rules."""

import re
import subprocess

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._cluster.metrics.catalog import Metric
from support.metrics import program
from support.paths import ROOT

FOLDER = ROOT / "examples" / "prometheus"


def test_the_rules_use_only_metrics_that_exist_and_each_has_a_test():
    (group,) = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"bronze_talos_\w+", rule["expr"])}
    assert used <= {metric.full_name for metric in Metric}
    tests = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in group["rules"]}


@pytest.mark.extended
@pytest.mark.parametrize("arguments", ["check rules alerts.yml", "test rules alerts.test.yml"])
def test_promtool_passes_the_rules(arguments):
    command = [program("promtool"), *arguments.split()]
    done = subprocess.run(command, cwd=FOLDER, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
