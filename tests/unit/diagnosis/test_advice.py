"""Advice gets pasted, so none begins with a step that loses data or makes a passing fault worse."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readers.etcd import note_unread_members
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.rules.remedies import WAIT
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access
from ansible_collections.bronze.talos.plugins.module_utils._talos.tables import Service
from support.readings import causes_of, cut_off, findings_of, healthy, lose_api, lose_quorum


@pytest.fixture
def readings():
    return healthy()


def advice(readings):
    return [finding.next_step for finding in findings_of(readings)]


@pytest.mark.parametrize(
    ("wiped", "off", "beginning"),
    [
        ("cp1", "cp3", "Repair cp3 first"),
        ("cp1", "cp2 cp3", "Repair cp2, cp3 first"),
        ("cp1 cp2", "cp3", "Bring up cp3"),
        ("cp1 cp2", "", "Restore"),
        ("cp1 cp2 cp3", "", "Restore"),
    ],
)
def test_a_restore_comes_first_only_if_no_machine_that_is_off_could_help(readings, wiped, off, beginning):
    cut_off(readings, *wiped.split(), access=Access.MAINTENANCE)
    cut_off(readings, *off.split())
    lose_quorum(readings)
    if readings.lacks_etcd_data:
        readings.earlier_cluster = Problem("cluster prod", "w1 once joined it")
    assert advice(readings)[0].startswith(beginning)


def test_a_run_that_reaches_only_workers_advises_no_restore(readings):
    cut_off(readings, "cp1", "cp2", "cp3")
    lose_quorum(readings)
    assert ["restore" in each for each in advice(readings)] == [False]


def test_if_every_call_times_out_no_machine_is_to_be_power_cycled(readings):
    cut_off(readings, *readings.nodes, fingerprint="f", failure=Unreachable("it timed out"))
    assert findings_of(readings)[0].code == "machine-hangs"
    assert "power-cycle" not in " ".join(advice(readings))


def test_a_worker_is_not_restarted_while_the_api_is_down(readings):
    readings.nodes["w1"].services["kubelet"] = Service("kubelet", "Running", "Fail", "5s", "an event")
    lose_api(readings)
    assert advice(readings)[0].endswith("reboot it once the Kubernetes API takes writes again.")


@pytest.mark.parametrize(("uptime", "waits"), [("45s", True), ("9m59s", True), ("10m0s", False), ("3h1m2s", False)])
def test_a_machine_that_has_just_booted_gets_time_before_a_reboot(readings, uptime, waits):
    cp2 = readings.nodes["cp2"]
    cp2.etcd_status, cp2.etcd_error = None, "it timed out"
    cp2.services["machined"] = Service("machined", "Running", "OK", uptime, "Health check successful")
    assert advice(readings)[0].startswith(WAIT) == waits


@pytest.mark.parametrize(("health", "causes"), [("OK", []), ("Fail", [("etcd-member-down", "cp2")])])
def test_an_etcd_member_is_not_called_down_for_one_failed_call_while_it_serves(readings, health, causes):
    cp2 = readings.nodes["cp2"]
    cp2.etcd_status, cp2.etcd_error = None, "it timed out"
    cp2.services["etcd"] = Service("etcd", "Running", health, "5s", "an event")
    note_unread_members(readings)
    assert causes_of(readings) == causes
    assert bool(readings.unread) != bool(causes)


def test_api_servers_that_only_the_load_balancer_reaches_are_not_called_down(readings):
    for reading in readings.controlplanes:
        reading.api_blocker = "it does not answer (Connection refused)"
    assert [(each.code, each.is_warning) for each in findings_of(readings)] == [("api-server-unreachable", True)]
