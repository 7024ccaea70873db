"""One worker's reboot and rollback. With real servers, the run that is killed is a real process too."""

import os
import signal

import pytest

from support.lab import wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("worker"), BARE, controlplanes=1, workers=1, no_storage=True) as up:
        yield up


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.lab.audit() == []


@pytest.mark.parametrize("killer", ["a signal to the group", "the lab"])
def test_a_killed_run_writes_no_more_and_its_lease_does_not_hold_the_next_one_up(cluster, killer):
    pidfile, task = cluster.lab.directory / "run.pid", {"bronze.talos.talos_upgrade": {"reboot": True}}
    reboots = len(cluster.lab.calls("Reboot"))
    with (
        cluster.fault("slow-reboot", "w1", value="2"),
        cluster.started(cluster.project.play([task], hosts="w1")) as run,
    ):
        pidfile.write_text(str(run.pid))
        if killer == "the lab":
            cluster.lab.kill_after(3, pidfile)
        else:
            wait_until(lambda: len(cluster.lab.calls("Reboot")) > reboots, "the reboot")
            os.killpg(run.pid, signal.SIGKILL)
        # This returns only once every process that shares the run's output has ended.
        run.communicate(timeout=120)
    assert run.returncode == -signal.SIGKILL
    cluster.lab.clock.sleep(3)
    assert cluster.is_locked()
    assert cluster.out_of_service() == {"w1"}
    assert cluster.module("talos_upgrade", "w1", {"reboot": True})["changed"]
    assert cluster.out_of_service() == cluster.cordoned() == set()


def test_an_upgrade_a_rollback_and_a_reboot_each_restart_the_worker_once(cluster):
    cluster.module("talos_operation name=upgrade", limit=["w1"], talos_version="v1.12.7")
    assert (cluster.restarted(), cluster.rows()["w1"]["talos"]) == (["w1"], "v1.12.7")
    cluster.module("talos_operation name=rollback", talos_nodes="w1")
    assert (cluster.new_rpcs(), cluster.rows()["w1"]["talos"]) == (["Rollback"], "v1.12.6")
    cluster.module("talos_operation name=reboot", talos_nodes="w1")
    assert cluster.new_rpcs() == ["Reboot"]
    assert cluster.out_of_service() == cluster.cordoned() == set()
