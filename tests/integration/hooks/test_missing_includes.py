"""A hook whose own include_tasks names a missing file. No check can know that beforehand.

Ansible then enters the rescue section without ansible_failed_task, and also takes the host out of later plays.
"""

import pytest

from support.hook_files import write_tasks
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("includes"), BARE, in_memory=True, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        yield cluster


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def fail_with(cluster, hook, playbook, **variables):
    """Return the run, which must have failed and come to its finish."""
    cluster.project.set(**{hook: write_tasks(cluster.project, "hook", {"ansible.builtin.include_tasks": "typo.yml"})})
    run = cluster.project.fail(playbook, talos_confirm="lab", talos_allow="downtime", **variables)
    assert run.says("typo.yml").artifact("bronze_talos_result")["outcome"] == "failed"
    return run


@pytest.mark.parametrize("playbook", ["backup", "shutdown"])
def test_the_after_backup_hook_fails_the_run(cluster, in_fork, playbook):
    def case():
        run = fail_with(cluster, "talos_after_backup_tasks", playbook)
        assert "talos_after_backup_tasks has failed" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


def test_the_after_backup_hook_stops_an_upgrade(cluster, in_fork):
    def case():
        cluster.project.set(talos_schematic=cluster.new_schematic())
        fail_with(cluster, "talos_after_backup_tasks", "upgrade").says("talos_after_backup_tasks has failed")
        assert (cluster.restarted(), cluster.is_locked()) == ([], False)

    in_fork(case)


def test_the_after_backup_hook_does_not_hide_an_earlier_failure(cluster, in_fork):
    def case():
        cluster.lab.fault("slow-stop", "w1", "600")
        run = fail_with(cluster, "talos_after_backup_tasks", "shutdown", talos_wait_timeout=30)
        assert "the machines to go off" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


def test_the_power_on_hook_leaves_the_verdict_to_the_wait(cluster, in_fork):
    def case():
        cluster.module("talos_shutdown", talos_confirm="lab")
        run = fail_with(cluster, "talos_power_on_tasks", "startup", talos_wait_timeout=20)
        assert run.artifact("bronze_talos_startup")["power_on_failed"] == ["cp1", "w1", "w2"]

    in_fork(case)


@pytest.mark.parametrize("hook", ["talos_start_tasks", "talos_before_node_tasks"])
@pytest.mark.parametrize("at_once", [1, 2])
def test_no_node_goes_down(cluster, in_fork, hook, at_once):
    def case():
        fail_with(cluster, hook, "reboot", talos_nodes="w1,w2", talos_max_unavailable=at_once)
        assert (cluster.restarted(), cluster.out_of_service(), cluster.is_locked()) == ([], set(), False)

    in_fork(case)
