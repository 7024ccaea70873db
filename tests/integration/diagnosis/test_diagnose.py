"""The playbook diagnose, and what it promises whatever the fault is."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.diagnose import diagnose
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from support.in_process import open_context
from support.interruptions.clusters import Shape
from support.memory.forks import Checkpoint
from support.second_cluster import add_second_cluster

SIX_NODES = Shape(controlplanes=3, workers=3)


@pytest.fixture(scope="module")
def on_a_copy(tmp_path_factory):
    with SIX_NODES.built(tmp_path_factory.mktemp("lab")) as cluster:
        checkpoint = Checkpoint(cluster.lab)
        yield lambda case: checkpoint.run(case, cluster)


def diagnosis_of(cluster, **keywords):
    return cluster.module("talos_diagnose", **keywords)["clusters"]["lab"]


def causes(result):
    return [(each["code"], each["hosts"]) for each in result["findings"]]


def test_a_healthy_cluster_gets_one_line_without_any_log_being_read_and_check_mode_writes_no_file(on_a_copy):
    def case(cluster):
        lab, writes = cluster.lab, cluster.lab.command("writes")
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "true"
        run = cluster.project.run("diagnose", "--check", talos_fail_on_unhealthy=True)
        assert "*\nCluster lab is healthy (6 nodes examined).\nok: " in run.output
        assert run.artifact("bronze_talos_diagnosis")["lab"]["healthy"]
        assert not (lab.cluster_dir / "out" / "diagnosis.json").exists()
        assert lab.calls("Logs") == lab.calls("Dmesg") == []
        assert lab.command("writes") == writes

    on_a_copy(case)


def test_each_cluster_gets_its_own_findings_and_file_and_a_problem_fails_the_run_only_on_request(on_a_copy):
    def case(cluster):
        lab, project = cluster.lab, cluster.project
        (add_second_cluster(project, lab) / "secrets.yaml").write_text("not: [a bundle")
        lab.fault("etcd-unhealthy", "cp2")
        writes = lab.command("writes")
        project.run("diagnose").says("Cluster edge has 1 problem", "1. cp2: its etcd member does not answer")
        saved = json.loads((lab.cluster_dir / "out" / "diagnosis.json").read_text())
        assert (saved["healthy"], causes(saved)) == (False, [("etcd-member-down", ["cp2"])])
        assert lab.command("writes") == writes
        result = cluster.module("talos_diagnose fail_on_unhealthy=true")
        assert result["failed"]
        assert causes(result["clusters"]["edge"]) == [("cannot-start", [])]

    on_a_copy(case)


def test_dead_and_hanging_machines_cost_less_than_30_seconds_and_all_else_is_read(on_a_copy):
    def case(cluster):
        lab = cluster.lab
        lab.expect("endpoint-down")
        for fault, host in (("unplugged", "cp1"), ("unplugged", "w1"), ("hung-api", "cp2")):
            lab.fault(fault, host)
        began = lab.clock.monotonic()
        result = diagnosis_of(cluster)
        assert lab.clock.monotonic() - began < 25
        unreachable = [("machine-unreachable", ["cp1"]), ("machine-hangs", ["cp2"]), ("machine-unreachable", ["w1"])]
        assert (causes(result), result["unread"]) == (unreachable, {})

    on_a_copy(case)


def test_a_session_for_one_worker_learns_of_api_servers_that_exit_with_their_logs_masked(on_a_copy):
    def case(cluster):
        lab = cluster.lab
        context = open_context(lab.directory)
        whole = context.session
        # The flag's name is the one part of a config that an API server of the lab repeats in its log.
        registry = {"config": {"mirror.test": {"auth": {"username": "me", "password": "marker-4f9c2e71"}}}}
        patch = {"machine": {"registries": registry}, "cluster": {"apiServer": {"extraArgs": {"marker-4f9c2e71": "1"}}}}
        for node in whole.cluster.controlplanes:
            cluster.project.talosctl(node.address, "patch", "machineconfig", "--patch", json.dumps(patch))
        lab.sleep(5)
        w1 = whole.cluster.node("w1")
        part = type(whole.cluster)(whole.settings, (*whole.cluster.controlplanes, w1))
        tools = context.presets, context.controller, context.transport, context.redactor
        with lab.process():
            (finding,) = diagnose(Session(part, *tools, False, all_nodes=lambda: whole.cluster.nodes), [w1]).about("w1")
        assert (finding.code, finding.hosts) == ("api-server-down", ("cp1", "cp2", "cp3"))
        assert "Error: unknown flag: --" in finding.evidence[0]
        assert "4f9c2e71" not in str(finding.as_result())

    on_a_copy(case)


def test_a_controller_manager_that_exits_whenever_it_leads_is_found(on_a_copy):
    def case(cluster):
        patch = {"cluster": {"controllerManager": {"extraArgs": {"pv-recycler-pod-template-filepath-nfs": "/absent"}}}}
        for host in ("cp1", "cp2", "cp3"):
            cluster.project.talosctl(cluster.lab.address(host), "patch", "machineconfig", "--patch", json.dumps(patch))
        cluster.lab.sleep(5)
        (finding,) = diagnosis_of(cluster)["findings"]
        assert finding["code"] == "no-leader"
        assert "could not create NFS recycler pod" in " ".join(finding["evidence"])

    on_a_copy(case)


def test_without_the_secrets_bundle_it_says_so_and_creates_none(on_a_copy):
    def case(cluster):
        secrets = cluster.lab.cluster_dir / "secrets.yaml"
        secrets.unlink()
        (finding,) = diagnosis_of(cluster)["findings"]
        assert (finding["code"], len(finding["hosts"]), secrets.exists()) == ("wrong-bundle", 6, False)
        assert finding["evidence"] == [f"{secrets}: it does not exist, but the node is already configured"]

    on_a_copy(case)
