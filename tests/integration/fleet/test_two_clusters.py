"""Two running clusters: the soak, the order of their upgrades, and the table of the reading jobs."""

import shutil
from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.left_over import leave_for_later, left_over
from ansible_collections.bronze.talos.plugins.modules import talos_soak
from support.awx import configure, workflow_variables
from support.fleet import running_fleet
from support.in_process import open_context
from support.memory.forks import Checkpoint
from support.project import Project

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


@pytest.mark.extended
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


@pytest.mark.extended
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


@pytest.mark.extended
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
def test_a_gate_may_close_for_a_while_but_the_soak_begins_and_ends_only_while_it_is_open(fleet, in_fork):
    lab = fleet.staging.lab
    gate = {"name": "quiet", "api_version": "v1", "kind": "Node", "that": "'alert' not in object.metadata.labels"}

    def alert(seconds):
        lab.kubectl("patch", "node", "staging-w1", "--type=merge", "-p", '{"metadata": {"labels": {"alert": "on"}}}')
        lab.sleep(seconds)
        lab.kubectl("patch", "node", "staging-w1", "--type=merge", "-p", '{"metadata": {"labels": {"alert": null}}}')

    def case():
        with pytest.raises(TalosError, match=r"(?s)did not become healthy.*gate quiet is closed"):
            soak(fleet, talos_soak=0, talos_gates=[{**gate, "that": "false"}])
        with pytest.raises(TalosError, match=r"(?s)had a gate closed for over 1 min in its soak.*gate quiet"):
            soak(fleet, lambda: alert(200), talos_gates=[{**gate, "timeout": 60}])
        may_go_on, seconds = soak(fleet, lambda: alert(200), talos_gates=[{**gate, "timeout": 600}])
        assert (may_go_on, seconds > 220) == (True, True)

    in_fork(case)


@pytest.mark.extended
def test_a_node_that_was_evacuated_is_no_ill_health(fleet, in_fork):
    def case():
        fleet.project.run("evacuate", talos_nodes="staging-w1", talos_allow="downtime")
        fleet.staging.lab.fault("down", "w1")
        fleet.staging.lab.sleep(600)
        assert waits(fleet)

    in_fork(case)


@pytest.mark.extended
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
        assert talos_soak.run({"later": ["prod"], "watch": None, "always_check": True}, context) == {"may_go_on": False}
        return {each.cluster.name: [left.reason for left in left_over(each)] for each in context.sessions}

    assert in_fork(case) == {"prod": ["fleet"], "staging": ["window"]}


def table_of(run):
    lines = run.output.rpartition("\nCLUSTER ")[2].partition("\nok: ")[0].partition("\nfatal: ")[0].splitlines()
    return [line.split() for line in lines[1:3]]


@pytest.mark.extended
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


def outcomes(run):
    return {name: each["outcome"] for name, each in run.artifact("bronze_talos_result")["clusters"].items()}


def upgraded_at(cluster):
    return cluster.lab.calls("Upgrade")[-1]["time"]


def test_a_failure_in_staging_leaves_production_untouched(fleet, in_fork):
    def case():
        fleet.give_workers_a_new_image()
        fleet.staging.lab.fault("fallback", "w1")
        before = fleet.writes_to_prod()
        run = fleet.project.fail("upgrade")
        assert (fleet.staging.restarted(), fleet.writes_to_prod()) == (["w1"], before)
        assert outcomes(run) == {"staging": "failed", "prod": "skipped"}
        assert not fleet.staging.is_locked()

    in_fork(case)


def read_until(process, words):
    assert any(words in line for line in process.stdout), f"the run ended without saying {words!r}"


@pytest.mark.extended
def test_production_follows_the_soak_even_if_the_run_is_killed_in_it(fleet, in_fork):
    def case():
        fleet.give_workers_a_new_image()
        before = fleet.writes_to_prod()
        with fleet.staging.started("upgrade", talos_soak="5m") as process:
            read_until(process, "soaking for 5 min")
            assert not fleet.staging.is_locked()
        assert (fleet.staging.restarted(), fleet.writes_to_prod()) == (["w1"], before)
        began = fleet.staging.lab.clock.now().timestamp()
        run = fleet.project.run("upgrade", talos_soak="5m")
        assert (fleet.staging.restarted(), fleet.prod.restarted()) == ([], ["w1"])
        assert upgraded_at(fleet.prod) > began + 300
        assert "[prod] soaking" not in run.output
        assert fleet.staging.lab.audit() == fleet.prod.lab.audit() == []
        assert "soaking" not in fleet.project.run("upgrade", talos_soak="1h").output, "no cluster has work"

    in_fork(case)


@pytest.mark.extended
def test_staging_that_falls_ill_in_its_soak_keeps_every_later_run_from_production(fleet, in_fork):
    def case():
        fleet.give_workers_a_new_image()
        before = fleet.writes_to_prod()
        with fleet.staging.started("upgrade", talos_soak="5m") as process:
            read_until(process, "soaking for 5 min")
            fleet.staging.lab.fault("kubelet-down", "w1")
            run = fleet.project.finish(process)
        assert run.says("Cluster staging became unhealthy in its soak").code != 0
        fleet.project.fail("upgrade", talos_wait_timeout=10)
        assert fleet.writes_to_prod() == before
        fleet.project.run("upgrade", talos_clusters="prod")
        assert fleet.prod.restarted() == ["w1"]

    in_fork(case)


@pytest.mark.extended
def test_a_soak_that_uses_up_the_window_lets_production_begin_in_the_next(fleet, in_fork):
    def in_one_window():
        end = fleet.staging.lab.clock.now() + timedelta(minutes=10)
        return fleet.project.run("upgrade", talos_soak="10m", talos_window_end=end.isoformat())

    def case():
        fleet.give_workers_a_new_image()
        assert outcomes(in_one_window()) == {"staging": "succeeded", "prod": "unfinished"}
        assert fleet.prod.restarted() == []
        in_one_window().says("it has passed a soak of 10 min, and has not changed since")
        assert fleet.prod.restarted() == ["w1"]

    in_fork(case)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("playbook", "variables"),
    [
        ("upgrade", {"talos_kubernetes_version": "v1.34.4", "talos_allow": "downtime"}),
        ("upgrade", {"talos_kubernetes_version": "v1.35.0", "talos_allow": "downtime,multi_step"}),
        ("reboot", {"talos_nodes": "prod-w1,staging-w1"}),
        ("site", {"talos_patches": [{"machine": {"sysctls": {"vm.swappiness": "1"}}}]}),
    ],
)
def test_every_kind_of_work_reaches_production_only_after_the_soak(fleet, in_fork, playbook, variables):
    def case():
        before = fleet.writes_to_prod()
        with fleet.staging.started(playbook, talos_soak="1m", **variables) as process:
            read_until(process, "[staging] soaking for 1 min")
            assert fleet.staging.new_writes()
            assert fleet.writes_to_prod() == before
            run = fleet.project.finish(process)
        assert (run.code, bool(fleet.prod.new_writes())) == (0, True), run.output

    in_fork(case)


@pytest.mark.extended
def test_the_soak_of_site_watches_a_worker_that_has_no_work(fleet, in_fork):
    def case():
        fleet.staging.lab.fault("kubelet-down", "w1")
        fleet.staging.lab.sleep(120)
        before, variables = fleet.writes_to_prod(), {"talos_soak": "30s", "talos_wait_timeout": 10}
        fleet.project.fail("site", "--tags", "config", **variables).says("staging did not become healthy", "staging-w1")
        assert fleet.writes_to_prod() == before
        fleet.project.run("site", "--tags", "config", "--limit", "!staging-w1", **variables)

    in_fork(case)


@pytest.mark.extended
def test_a_finish_hook_that_fails_keeps_the_users_later_plays_from_running(fleet, in_fork):
    def case():
        hook = fleet.project.write("finish.yml", "- ansible.builtin.fail:")
        playbook = fleet.project.play([{"ansible.builtin.debug": {"msg": "a later play"}}])
        playbook.write_text(f"- import_playbook: bronze.talos.upgrade\n{playbook.read_text()}")
        assert "a later play" not in fleet.project.fail(playbook, talos_finish_tasks=str(hook)).output

    in_fork(case)


@pytest.mark.extended
def test_a_paused_staging_leaves_production_for_later(fleet, in_fork):
    def case():
        fleet.give_workers_a_new_image()
        pause(fleet)
        before = fleet.writes_to_prod()
        run = fleet.project.run("upgrade").says("prod: all of its work,")
        assert outcomes(run) == {"staging": "unfinished", "prod": "unfinished"}
        assert (fleet.staging.restarted(), fleet.writes_to_prod()) == ([], before)

    in_fork(case)


@pytest.mark.extended
def test_in_the_awx_workflow_production_begins_only_after_staging_has_finished(fleet, in_fork, tmp_path):
    setup = Project(tmp_path, in_process=True)
    nodes = configure(setup, "configure-fleet.yml")["workflow_job_template"]["fleet upgrade"]["workflow_nodes"]
    templates = {}
    for name in ("staging", "prod"):
        Project(tmp_path, cluster=name).write("secrets.yaml", "the bundle")
        templates |= configure(setup, cluster=name, backup_dir=str(tmp_path / name))["job_template"]

    def job(node, artifacts, *options):
        variables = workflow_variables(node, templates[node["unified_job_template"]["name"]], artifacts)
        run = fleet.project.attempt("upgrade", *options, **variables)
        return run, {"bronze_talos_result": run.artifact("bronze_talos_result")}

    def case():
        fleet.give_workers_a_new_image()
        fleet.project.set(talos_soak="1m")
        before = fleet.writes_to_prod()
        job(nodes[1], {})[0].says("this job has no artifact bronze_talos_result")
        job(nodes[1], job(nodes[0], {}, "--check")[1])[0].says("was only a check")

        fleet.project.set(talos_window_end="2000-01-01T00:00+00:00")
        run, artifacts = job(nodes[0], {})
        assert (run.code, outcomes(run)) == (0, {"staging": "unfinished"})
        fleet.project.set(talos_window_end=None)
        run, _ = job(nodes[1], artifacts)
        assert (run.code, outcomes(run), fleet.writes_to_prod()) == (0, {"prod": "unfinished"}, before)

        run, artifacts = job(nodes[0], {})
        run.says("[staging] it has stayed healthy for 1 min")
        assert outcomes(job(nodes[1], artifacts)[0]) == {"prod": "succeeded"}
        assert fleet.prod.restarted() == ["w1"]

    in_fork(case)


@pytest.mark.extended
@pytest.mark.parametrize(
    "playbook", "validate render secrets status plan diagnose versions backup site upgrade defrag startup pause".split()
)
def test_a_playbook_needs_nothing_of_a_cluster_that_is_left_out(fleet, in_fork, playbook):
    def case():
        fleet.project.set("prod-cp1", talos_secrets="{{ undefined_secret }}", talos_version="one")
        shutil.rmtree(fleet.project.directory / "clusters" / "prod")
        calls = len(fleet.prod.lab.calls())
        run = fleet.project.run(playbook, talos_clusters="staging", talos_allow="downtime")
        assert (len(fleet.prod.lab.calls()), "[prod]" in run.output) == (calls, False)

    in_fork(case)
