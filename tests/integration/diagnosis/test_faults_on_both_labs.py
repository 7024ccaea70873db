"""A handful of faults get the same diagnosis through the real talosctl and API server as in memory."""

import pytest

from support.faults.cases import CASES
from support.faults.judging import CODES
from support.lab import wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("lab"), BARE, controlplanes=1, workers=1, no_storage=True) as running:
        yield running


def causes(cluster):
    diagnosis = cluster.module("talos_diagnose fail_on_unhealthy=false")["clusters"]["lab"]
    return [(each["code"], each["hosts"]) for each in diagnosis["findings"]]


@pytest.mark.parametrize(
    ("fault", "host"),
    [("kubelet-down", "w1"), ("full-disk", "w1"), ("hung-api", "w1"), ("unplugged", "w1"), ("etcd-unhealthy", "cp1")],
)
def test_the_one_finding_is_the_cause_and_ends_with_it(cluster, fault, host):
    writes = cluster.lab.command("writes")
    with cluster.fault(fault, host):
        assert causes(cluster) == [(CODES[CASES[fault].cause], [host])]
    wait_until(lambda: not causes(cluster), "a healthy cluster")
    assert cluster.lab.command("writes") == writes
