"""talos_power_on_tasks: which machines it is for, where their MAC addresses come from, and how startup runs it."""

import re
import shutil
from contextlib import closing

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.power.reachability import KUBELET_PORT
from lab.network import Connection
from support.hook_files import write_tasks
from support.memory.forks import Checkpoint
from support.project import Run
from support.rolling import BARE, running_cluster
from support.second_cluster import add_second_cluster

HOSTS = ("cp1", "w1", "w2")
OTHER_MAC = "00:00:5e:00:53:01"
SWITCH_ON = (
    {"ansible.builtin.fail": {"msg": "the BMC is dead"}, "when": "bmc | default('') == 'dead'"},
    {"ansible.builtin.debug": {"msg": "switch on {{ inventory_hostname }} {{ talos_mac_addresses | join }}"}},
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("off"), BARE, in_memory=True, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        cluster.project.set(talos_power_on_tasks=write_tasks(cluster.project, "power-on", *SWITCH_ON))
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        yield cluster


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def off(cluster, **keywords):
    """The MAC addresses, by the hosts that are off."""
    return {host: each["macs"] for host, each in cluster.module("talos_machines_off", **keywords)["machines"].items()}


def macs(cluster, *hosts):
    return {host: [cluster.lab.machines()[host]["mac"]] for host in hosts}


def cut_power(cluster, *hosts):
    for host in hosts:
        cluster.lab.fault("down", host)


def test_while_the_cluster_runs_the_record_has_the_addresses(cluster, in_fork):
    def case():
        assert off(cluster) == {}
        cut_power(cluster, "w1", "w2")
        assert off(cluster) == macs(cluster, "w1", "w2")
        assert off(cluster, talos_nodes="w2") == macs(cluster, "w2")
        cluster.project.set("w1", talos_power_on_tasks="")
        cluster.project.set("w2", talos_machine_mac=OTHER_MAC.upper())
        assert off(cluster) == {"w2": [OTHER_MAC]}

    in_fork(case)


def test_a_shutdown_leaves_the_addresses_where_they_outlast_the_cluster_folder(cluster, in_fork):
    def case():
        cluster.project.set(talos_backup_dir=str(cluster.project.home / "volume"))
        # The machine that shuts down, such as a UPS's, need not have the hook.
        cluster.module("talos_shutdown", talos_confirm="lab", talos_power_on_tasks="")
        shutil.rmtree(cluster.project.cluster_dir / "out")
        assert off(cluster) == macs(cluster, *HOSTS)

    in_fork(case)


def test_after_a_power_cut_the_addresses_are_those_of_the_last_backup_or_of_the_inventory(cluster, in_fork):
    def case():
        cluster.module("talos_backup")
        cut_power(cluster, *HOSTS)
        assert off(cluster) == macs(cluster, *HOSTS)

        saved, warnings = cluster.project.cluster_dir / "out" / "snapshots" / ".lab.machines.json", []
        saved.write_text(saved.read_text(), encoding="utf-8-sig", newline="\r\n")
        assert off(cluster) == macs(cluster, *HOSTS)
        saved.write_text("")
        cluster.project.set("w2", talos_machine_mac=OTHER_MAC)
        assert off(cluster, warnings=warnings) == {"cp1": [], "w1": [], "w2": [OTHER_MAC]}
        assert "it is damaged" in warnings[0]

    in_fork(case)


def test_a_machine_that_shows_any_sign_of_life_is_on(cluster, in_fork):
    def case():
        cluster.lab.fault("wipe", "w1")
        cluster.lab.sleep(30)
        cut_power(cluster, "cp1", "w2")
        with closing(cluster.lab.world.block.listen(cluster.lab.address("w2"), KUBELET_PORT, Connection)):
            assert list(off(cluster)) == ["cp1"]

    in_fork(case)


def test_a_ready_node_counts_as_on_only_if_it_stays_ready(cluster, in_fork):
    def case():
        cluster.lab.fault("late-kubelet", "w1", "50")
        cut_power(cluster, "w1")
        cluster.project.set("w2", ansible_host=f"{cluster.lab.address('w2').rpartition('.')[0]}.240")
        warnings = []
        assert off(cluster, warnings=warnings) == macs(cluster, "w1")
        assert "w2: the machine: it does not answer, but its Node is Ready" in warnings[0]

    in_fork(case)


def test_a_removed_machine_is_left_off(cluster, in_fork):
    def case():
        cut_power(cluster, "w2")
        cluster.lab.sleep(120)
        cluster.module("talos_remove", "w2", talos_nodes="w2", talos_confirm="w2")
        assert off(cluster) == {}
        cluster.module("talos_shutdown", talos_confirm="lab")
        warnings = []
        assert list(off(cluster, warnings=warnings)) == ["cp1", "w1"]
        assert "w2: the machine: it was removed" in warnings[0]

    in_fork(case)


def test_a_missing_file_is_a_warning_until_a_machine_needs_it(cluster, in_fork):
    def case():
        warnings = []
        assert off(cluster, warnings=warnings, talos_power_on_tasks="typo.yml") == {}
        assert "talos_power_on_tasks: there is no file" in warnings[0]
        cut_power(cluster, "w1")
        with pytest.raises(Refusal, match=r"talos_power_on_tasks: there is no file \S+/typo.yml"):
            off(cluster, talos_power_on_tasks="typo.yml")

    in_fork(case)


def start_up(cluster, *options, **variables):
    """Run the playbook, and do what its hook asks for. Return the run, and the MAC addresses that the hook saw."""
    lines, seen = [], {}
    with cluster.started("startup", *options, **variables) as process:
        for line in process.stdout:
            lines.append(line)
            if found := re.search(r'"msg": "switch on (\S+) (\S*)"', line):
                seen[found[1]] = [found[2]]
                if found[1] in HOSTS:
                    cluster.lab.fault("up", found[1])
    return Run(process.wait(), "".join(lines)), seen


def test_a_bmc_that_fails_keeps_no_other_machine_off(cluster, in_fork):
    def case():
        cluster.module("talos_backup")
        cut_power(cluster, "cp1", "w1")
        cluster.project.set("cp1", bmc="dead")
        run, seen = start_up(cluster, talos_wait_timeout=60)
        assert seen == macs(cluster, "w1")
        assert run.says("the BMC is dead").code != 0
        assert run.artifact("bronze_talos_startup")["power_on_failed"] == ["cp1"]
        assert "no answer from cp1" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


@pytest.mark.extended
def test_startup_switches_on_what_is_off_and_only_once(cluster, in_fork):
    def case():
        cluster.module("talos_shutdown", talos_confirm="lab")
        checked, seen = start_up(cluster, "--check")
        assert (checked.says("talos_power_on_tasks would run for cp1, w1, w2").code, seen) == (0, {})

        run, seen = start_up(cluster)
        assert (run.code, seen) == (0, macs(cluster, *HOSTS)), run.output
        hosts = list(HOSTS)
        assert run.artifact("bronze_talos_startup") == {"started": hosts, "were_off": hosts, "power_on_failed": []}
        assert cluster.out_of_service() == set()

        again, seen = start_up(cluster)
        assert (again.code, seen) == (0, {})

    in_fork(case)


@pytest.mark.extended
def test_a_dead_bmc_does_not_fail_a_startup_that_can_do_without_its_machine(cluster, in_fork):
    def case():
        cut_power(cluster, "w2")
        cluster.lab.sleep(120)
        cluster.module("talos_shutdown", talos_confirm="lab")
        cluster.project.set("w2", bmc="dead")
        run, seen = start_up(cluster)
        assert (run.code, list(seen)) == (0, ["cp1", "w1"]), run.output
        assert run.artifact("bronze_talos_startup")["power_on_failed"] == ["w2"]

    in_fork(case)


@pytest.mark.extended
@pytest.mark.parametrize("variables", [{"talos_wait_timeout": 20}, {"talos_power_on_tasks": "typo.yml"}])
def test_a_cluster_that_fails_does_not_keep_another_off(cluster, in_fork, variables):
    def case():
        cluster.module("talos_shutdown", talos_confirm="lab")
        add_second_cluster(cluster.project, cluster.lab, **variables)
        run, _ = start_up(cluster)
        outcomes = {name: each["outcome"] for name, each in run.artifact("bronze_talos_result")["clusters"].items()}
        assert (run.code, outcomes["lab"]) == (2, "succeeded")
        assert outcomes["edge"] in ("failed", "refused")
        assert cluster.out_of_service() == set()

    in_fork(case)
