"""Two running clusters: the soak, the order of their upgrades, and the table of the reading jobs."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.left_over import leave_for_later, left_over
from ansible_collections.bronze.talos.plugins.modules import talos_soak
from support.fleet import running_fleet
from support.in_process import open_context
from support.memory.forks import Checkpoint

SOAK = 120


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet"), in_memory=True) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def in_fork(fleet):
    return Checkpoint(fleet.staging.lab).run


def soak(fleet, meanwhile=lambda: None, options=(), **variables):
    """Return whether production may begin, and the seconds that this took."""
    lab, variables = fleet.staging.lab, {"talos_soak": f"{SOAK}s", "talos_wait_timeout": 10, **variables}
    began = lab.clock.monotonic()
    with lab.executor() as executor:
        disturbance = executor.submit(lambda: (lab.sleep(20), meanwhile()))
        result = fleet.staging.module("talos_soak", "staging-cp1", {"later": ["prod"], **dict(options)}, **variables)
        seconds = lab.clock.monotonic() - began
    disturbance.result()
    return result["may_go_on"], seconds


def waits(fleet, **keywords):
    may_go_on, seconds = soak(fleet, **keywords)
    assert may_go_on
    return seconds >= SOAK


def outage(lab, seconds, host="cp1"):
    lab.fault("unplugged", host)
    lab.sleep(seconds)
    lab.fault("clear", host)


def power_cycle(lab):
    lab.fault("down", "w1")
    lab.fault("up", "w1")


def pause(fleet):
    patch = '{"data": {"paused": "by hand"}}'
    fleet.staging.lab.kubectl("patch", "configmap", "bronze-talos", "-n", "kube-system", "--type=merge", "-p", patch)


def test_a_soak_that_has_passed_counts_until_a_node_reboots(fleet, in_fork):
    def case():
        assert waits(fleet, talos_soak="30s") is False
        assert waits(fleet), "a shorter soak does not count"
        assert not waits(fleet)
        assert not fleet.staging.is_locked()
        power_cycle(fleet.staging.lab)
        fleet.staging.lab.sleep(60)
        assert waits(fleet)

    in_fork(case)


@pytest.mark.extended
@pytest.mark.parametrize("change", ["config", "cni"])
def test_another_config_or_cni_needs_another_soak(fleet, in_fork, change):
    def case():
        assert waits(fleet)
        if change == "config":
            fleet.project.write("group_patches/all/sysctl.yaml", "machine: {sysctls: {vm.swappiness: '1'}}")
            fleet.project.run("site", talos_clusters="staging")
        else:
            patch = '{"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}'
            fleet.staging.lab.kubectl("patch", "ds", "kube-flannel", "-n", "kube-system", "--type=merge", "-p", patch)
            fleet.staging.lab.sleep(60)
        assert waits(fleet)

    in_fork(case)


def test_a_fault_fails_the_soak_with_its_findings(fleet, in_fork):
    def case():
        with pytest.raises(TalosError, match=r"(?s)became unhealthy in its soak.*staging-w1.*leaves prod untouched"):
            soak(fleet, lambda: fleet.staging.lab.fault("down", "w1"))

    in_fork(case)


def test_one_failed_check_is_forgiven_but_a_reboot_between_two_checks_is_not(fleet, in_fork):
    lab = fleet.staging.lab
    assert in_fork(lambda: waits(fleet, meanwhile=lambda: outage(lab, 25, "w1")))

    def case():
        with pytest.raises(TalosError, match="did not stay the same in its soak: staging-w1 has rebooted"):
            soak(fleet, lambda: power_cycle(lab))

    in_fork(case)


@pytest.mark.extended
def test_a_fault_that_comes_and_goes_fails_the_soak(fleet, in_fork):
    lab = fleet.staging.lab

    def flap():
        for _ in range(3):
            outage(lab, 25, "w1")
            lab.sleep(50)

    def case():
        with pytest.raises(TalosError, match="became unhealthy in its soak"):
            soak(fleet, flap, talos_soak="10m")

    in_fork(case)


def test_without_a_soak_the_cluster_has_to_be_healthy_once(fleet, in_fork):
    def case():
        fleet.staging.lab.fault("down", "w1")
        with pytest.raises(TalosError, match="did not become healthy within 10 s"):
            soak(fleet, talos_soak=0)
        assert not waits(fleet, talos_soak=0, options={"always_check": False})
        assert not waits(fleet, check_mode=True)
        assert not waits(fleet, options={"later": []})

    in_fork(case)


@pytest.mark.extended
def test_a_node_that_was_evacuated_is_no_ill_health(fleet, in_fork):
    def case():
        fleet.project.run("evacuate", talos_nodes="staging-w1", talos_allow="downtime")
        fleet.staging.lab.fault("down", "w1")
        fleet.staging.lab.sleep(600)
        assert waits(fleet)

    in_fork(case)


def test_a_pause_ends_the_soak_and_it_is_not_remembered(fleet, in_fork):
    def case():
        may_go_on, seconds = soak(fleet, lambda: pause(fleet))
        assert (may_go_on, seconds < SOAK) == (False, True)
        assert not soak(fleet, talos_soak=0, options={"always_check": False})[0]
        record = fleet.staging.lab.get("configmap", "bronze-talos", "kube-system")
        assert "bronze.talos/soak" not in record["metadata"]["annotations"]

    in_fork(case)


def test_work_that_is_left_in_staging_leaves_production_too(fleet, in_fork):
    def case():
        context = open_context(fleet.project.directory, "staging-cp1")
        leave_for_later(context.session, "window", "staging-w1")
        assert talos_soak.run({"later": ["prod"], "always_check": True}, context) == {"may_go_on": False}
        return {each.cluster.name: [left.reason for left in left_over(each)] for each in context.sessions}

    assert in_fork(case) == {"prod": ["fleet"], "staging": ["window"]}


def table_of(run):
    lines = run.output.rpartition("\nCLUSTER ")[2].partition("\nok: ")[0].partition("\nfatal: ")[0].splitlines()
    return [line.split() for line in lines[1:3]]


def test_status_reads_the_clusters_side_by_side_and_ends_with_a_table(fleet, in_fork):
    def case():
        fleet.staging.lab.fault("hung-api", "w1")
        clock, seconds = fleet.staging.lab.clock, []
        for _ in range(2):
            began = clock.monotonic()
            run = fleet.project.run("status")
            seconds.append(clock.monotonic() - began)
            fleet.prod.lab.fault("hung-api", "w1")
        assert 5 < seconds[0] <= seconds[1] + 1 < 1.5 * seconds[0]
        assert [row[:4] for row in table_of(run)] == [[name, "NOT", "healthy", "2/2"] for name in ("staging", "prod")]

    in_fork(case)


@pytest.mark.extended
@pytest.mark.parametrize(("playbook", "result"), [("plan", "clean"), ("diagnose", "healthy"), ("backup", "saved")])
def test_a_cluster_that_fails_has_its_row_in_the_table(fleet, in_fork, playbook, result):
    def case():
        fleet.project.set("staging-cp1", talos_version="one")
        run = fleet.project.fail(playbook)
        assert dict(row[:2] for row in table_of(run)) == {"staging": "failed", "prod": result}
        assert "\nCLUSTER " not in fleet.project.run(playbook, talos_clusters="prod").output

    in_fork(case)
