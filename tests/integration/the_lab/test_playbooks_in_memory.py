"""The collection's playbooks in the test's process, on a lab in memory: kills, the Lease and a second run."""

import re
import signal

import pytest

from support.lab import Lab, wait_until
from support.project import Project
from support.rolling import BARE, SHORT_LEASE, running_cluster

SMALL = {"controlplanes": 1, "workers": 1, "no_storage": True, "in_memory": True}
LOCK = {"bronze.talos.talos_lock": {}}


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path, BARE, **SMALL) as cluster:
        yield cluster


def test_a_run_that_the_lab_kills_cleans_nothing_up_and_the_next_run_sees_that_it_is_dead(cluster):
    pidfile = cluster.lab.directory / "run.pid"
    with cluster.started("reboot", talos_nodes="w1") as process:
        wait_until(cluster.cordoned, "the cordon")
        cluster.lab.kill_after(1, pidfile)
        output, _ = process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert "PLAY RECAP" not in output
    assert "fatal" not in output
    assert cluster.is_locked()
    assert cluster.cordoned() == {"w1"}

    cluster.project.run("reboot", talos_nodes="w1")
    assert not cluster.is_locked()
    assert cluster.cordoned() == set()


def test_the_lease_keeps_a_second_run_out_through_a_pause_that_is_longer_than_its_duration(cluster):
    tasks = [LOCK, {"pause": {"seconds": 5 * SHORT_LEASE}}, {"debug": {"msg": "awake"}}]
    began = cluster.lab.clock.monotonic()
    with cluster.started(cluster.project.play(tasks, "cp1"), talos_lock_timeout=SHORT_LEASE) as process:
        assert any("awake" in line for line in process.stdout)
        assert cluster.lab.clock.monotonic() - began >= 5 * SHORT_LEASE
        cluster.project.fail("reboot", talos_nodes="w1").says("another run is at work")
    assert cluster.restarted() == []


@pytest.mark.parametrize(("forks", "rounds"), [(2, 1), (1, 2)])
@pytest.mark.parametrize("strategy", ["linear", "free"])
def test_as_many_hosts_overlap_in_virtual_time_as_there_are_forks(tmp_path, strategy, forks, rounds):
    tasks = [{"debug": {"msg": "waiting"}, "until": False, "retries": 1, "delay": 30, "ignore_errors": True}]
    with Lab(tmp_path, **SMALL) as lab:
        project, began = Project(tmp_path), lab.clock.monotonic()
        project.run(project.play(tasks, strategy=strategy), f"--forks={forks}")
        assert (lab.clock.monotonic() - began) // 30 == rounds


def test_a_playbook_from_the_cache_runs_the_tasks_that_a_newly_loaded_one_runs(cluster):
    # With -vv, the playbook is loaded anew.
    runs = [cluster.project.run("reboot", *options, talos_nodes="w1") for options in (["-vv"], [], [])]
    loaded, *cached = (re.findall(r"^(?:PLAY|TASK) \[.*\]|^\w+ +: ok=.*", run.output, re.M) for run in runs)
    assert cached == [loaded, loaded]
    assert cluster.restarted() == ["w1"] * 3


def test_the_helm_task_installs_into_the_lab(tmp_path):
    with running_cluster(tmp_path, {}, **SMALL) as cluster:
        secrets = cluster.lab.get("secrets", namespace="argocd")
        assert [each["type"] for each in secrets].count("helm.sh/release.v1") == 1
