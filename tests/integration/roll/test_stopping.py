"""What a failure in a node's hook does to the other nodes of its wave, and to those that wait for theirs."""

import re

import pytest

from support.hooks import failing_on, hooks_in, write_hooks
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

WORKERS = "w1,w2,w3"
RESCUED = {"block": [failing_on("w1")], "rescue": [{"ansible.builtin.debug": {"msg": "never mind"}}]}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("stopping"), BARE, controlplanes=1, no_storage=True) as running:
        yield running


@pytest.fixture(scope="module")
def in_a_copy(cluster):
    return Checkpoint(cluster.lab).run


def failed_hosts(run):
    return re.findall(r"^(\S+) +: ok=.* failed=[1-9]", run.output, re.M)


def test_a_failure_that_a_hook_rescues_stops_nobody_and_is_not_blamed_for_a_later_one(cluster, in_a_copy):
    def case():
        hooks = write_hooks(cluster.project, before=[RESCUED, {**failing_on("w3"), "name": "Ask the database"}])
        run = cluster.project.fail("reboot", talos_nodes=WORKERS, **hooks).says("The run stopped at: Ask the database")
        assert (cluster.restarted(), failed_hosts(run)) == (["w1", "w2"], ["w3"])
        assert not cluster.is_locked()

    in_a_copy(case)


def test_a_hook_that_fails_stops_its_whole_wave_and_its_no_log_message_is_not_repeated(cluster, in_a_copy):
    def case():
        secret = {**failing_on("w2"), "ansible.builtin.fail": {"msg": "token {{ 6 * 7 }}"}, "no_log": True}
        hooks = write_hooks(cluster.project, before=[secret])
        run = cluster.project.fail("reboot", "-v", talos_nodes=WORKERS, talos_max_unavailable=3, **hooks)
        assert (cluster.restarted(), failed_hosts(run)) == ([], ["w2"])
        assert cluster.out_of_service() == cluster.cordoned() == set()
        # Ansible's own report of the error ignores no_log.
        assert run.output.count("token 42") == 1

    in_a_copy(case)


@pytest.mark.extended
def test_a_hook_that_cannot_reach_its_host_stops_the_rollout(cluster, in_a_copy):
    def case():
        # A script stands in for ssh, so nothing is dialled.
        ssh = cluster.project.home / "ssh"
        ssh.write_text("#!/bin/sh\nexit 255\n")
        ssh.chmod(0o755)
        connection = {"ansible_connection": "ssh", "ansible_ssh_executable": str(ssh)}
        remote = {"ansible.builtin.raw": "true", "vars": connection, "when": "inventory_hostname == 'w2'"}
        hooks = write_hooks(cluster.project, before=[remote])
        run = cluster.project.fail("reboot", talos_nodes=WORKERS, talos_max_unavailable=1, **hooks)
        run.says("Ansible has dropped w2. Either a hook could not reach the host")
        assert cluster.out_of_service() == set()
        assert (cluster.restarted(), hooks_in(run)) == (["w1"], ["before w1", "after w1"])
        assert not cluster.is_locked()

    in_a_copy(case)


@pytest.mark.extended
def test_no_node_goes_down_whose_hook_a_task_with_run_once_has_cut_short(cluster, in_a_copy):
    def case():
        once = {**RESCUED, "block": [{"ansible.builtin.fail": {}, "run_once": True}]}
        hooks = write_hooks(cluster.project, before=[once])
        cluster.project.fail("reboot", talos_nodes=WORKERS, talos_max_unavailable=3, **hooks).says("was cut short")
        assert (cluster.restarted(), cluster.out_of_service()) == ([], set())

    in_a_copy(case)


@pytest.mark.extended
def test_a_failure_that_an_earlier_play_has_rescued_is_not_blamed(cluster, in_a_copy):
    def case():
        playbook = cluster.project.play([RESCUED], hosts="w1")
        playbook.write_text(f"{playbook.read_text()}- import_playbook: bronze.talos.reboot\n")
        cluster.lab.fault("dropped-reboot", "w2")
        assert failed_hosts(cluster.project.fail(playbook, talos_nodes=WORKERS, talos_max_unavailable=3)) == ["w2"]

    in_a_copy(case)
