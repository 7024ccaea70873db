"""`plan` goes on past a machine that fails, and each per-cluster playbook past a cluster that fails."""

import json
from functools import partial

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster import state
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure import plan as config_plan
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site import drift
from support.memory.forks import Checkpoint
from support.offline import bundle_text
from support.project import Run
from support.rolling import BARE, running_cluster
from support.second_cluster import add_second_cluster

HOSTS = {"cp1", "cp2", "cp3", "w1", "w2"}
slow = partial(pytest.param, marks=pytest.mark.extended)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("on"), BARE, workers=2, no_storage=True, in_memory=True) as cluster:
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        cluster.module("talos_plan")
        yield cluster


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def written(folder):
    return json.loads((folder / "out" / "plan.json").read_text())


def assert_all_but(cluster, host, words):
    result = cluster.module("talos_plan", talos_fail_on_drift=True)
    plan = written(cluster.lab.cluster_dir)
    assert {each for group in plan["groups"] for each in group["hosts"]} == HOSTS - {host}
    assert list(plan["not_compared"]) == [host]
    assert words in plan["not_compared"][host]
    assert (plan["result"], result["differs"], result["failed"]) == ("drift", True, True)
    assert f"{host} could not be compared" in result["msg"]
    assert "Nothing differs" not in (cluster.lab.cluster_dir / "out" / "plan.md").read_text()


@pytest.mark.parametrize(
    ("fault", "host", "words"),
    [
        ("down", "w1", "nothing answers"),
        slow("wipe", "w2", "maintenance"),
        slow("wipe", "cp2", "maintenance"),
        slow("unplugged", "cp3", "nothing answers"),
        slow("hung-api", "w1", "talosctl get"),
        slow("hung-api", "cp1", "talosctl get"),
    ],
)
def test_a_machine_that_cannot_be_compared_is_named_and_counts_as_drift(cluster, in_fork, fault, host, words):
    def case():
        cluster.lab.fault(fault, host)
        cluster.lab.sleep(5)
        assert_all_but(cluster, host, words)
        with pytest.raises(TalosError):
            cluster.module("talos_plan purpose=apply")

    in_fork(case)


@pytest.mark.extended
def test_the_holder_of_the_endpoint_may_be_off(cluster, in_fork):
    def case():
        [holder] = cluster.module("talos_info")["clusters"]["lab"]["endpoint"]["vip"]
        cluster.lab.fault("down", holder)
        assert_all_but(cluster, holder, "nothing answers")

    in_fork(case)


@pytest.mark.extended
def test_a_dead_worker_is_no_new_one_in_a_cluster_that_has_no_record(cluster, in_fork):
    def case():
        cluster.lab.kubectl("delete", "validatingadmissionpolicybinding", "bronze-talos-record")
        cluster.lab.kubectl("delete", "configmap", "bronze-talos", "--namespace", "kube-system")
        cluster.lab.fault("down", "w1")
        assert_all_but(cluster, "w1", "nothing answers")

    in_fork(case)


@pytest.mark.extended
def test_a_machine_of_another_cluster_is_not_compared(cluster, in_fork):
    def case():
        cluster.lab.fault("wipe", "cp3")
        cluster.lab.sleep(5)
        cluster.project.write("other/secrets.yaml", bundle_text())
        other = cluster.lab.cluster_dir / "other"
        cluster.module("talos_render", limit=["cp3"], talos_cluster_dir=str(other))
        config = other / "out" / "configs" / "cp3.yaml"
        cluster.lab.talosctl("apply-config", "-i", "-n", cluster.lab.address("cp3"), "-f", config).check_returncode()
        cluster.lab.sleep(60)
        assert_all_but(cluster, "cp3", "another certificate authority")

    in_fork(case)


@pytest.mark.parametrize(("module", "function"), [(state, "observe_all"), slow(config_plan, "default_after_upgrade")])
def test_a_machine_may_die_after_its_probe(cluster, in_fork, monkeypatch, module, function):
    original = getattr(module, function)

    def dying(*arguments, **keywords):
        cluster.lab.fault("down", "w2")
        if module is config_plan and arguments[1].address == cluster.lab.address("w2"):
            arguments[0].boot_id(arguments[1].address)
        return original(*arguments, **keywords)

    monkeypatch.setattr(module, function, dying)
    in_fork(assert_all_but, cluster, "w2", "nothing answers")


@pytest.mark.extended
def test_with_the_api_down_the_plan_is_incomplete_and_claims_no_difference(cluster, in_fork):
    def case():
        for host in ("cp1", "cp2"):
            cluster.lab.fault("etcd-unhealthy", host)
        result = cluster.module("talos_plan", talos_fail_on_drift=True)
        assert (written(cluster.lab.cluster_dir)["result"], result["failed"]) == ("drift", True)
        assert result["msg"] == "Possible drift: in cluster lab, the objects in Kubernetes could not be compared."
        assert "differs" not in (cluster.lab.cluster_dir / "out" / "plan.md").read_text()

    in_fork(case)


@pytest.mark.extended
def test_a_backup_with_a_stale_bundle_does_not_blame_etcd(cluster, in_fork):
    def case():
        cluster.project.write("secrets.yaml", bundle_text())
        cluster.project.fail("backup").says("secrets.yaml", "another certificate authority")

    in_fork(case)


@pytest.mark.extended
def test_the_patches_of_a_machine_that_is_off_are_still_checked(cluster, in_fork):
    def case():
        cluster.lab.fault("down", "w1")
        cluster.project.write("host_patches/w1/typo.yaml", "machine: {typo: 1}")
        with pytest.raises(Refusal, match="typo"):
            cluster.module("talos_plan")

    in_fork(case)


@pytest.mark.extended
def test_the_playbook_fails_for_a_dead_worker_only_on_request_and_keeps_its_artifact(cluster, in_fork):
    def case():
        cluster.lab.fault("down", "w1")
        cluster.project.run("plan").says("w1: not compared", "cp1, cp2, cp3, w2: up to date", "is incomplete")
        artifact = cluster.project.fail("plan", talos_fail_on_drift=True).artifact("bronze_talos_plan")
        assert (artifact["differs"], list(artifact["clusters"][0]["not_compared"])) == (True, ["w1"])

    in_fork(case)


@pytest.mark.parametrize(
    ("variables", "files", "words"),
    [
        slow({}, {}, "nothing answers"),
        slow({}, {"secrets.yaml": "certs: 1"}, "secrets.yaml"),
        slow({"talos_version": "new"}, {}, "talos_version"),
        slow({"talos_endpoint": None}, {}, "talos_endpoint"),
    ],
)
def test_a_cluster_that_fails_leaves_the_other_its_plan(cluster, in_fork, variables, files, words):
    def case():
        folder = add_second_cluster(cluster.project, cluster.lab, **variables)
        for name, content in files.items():
            (folder / name).write_text(content)
        with pytest.raises(TalosError, match="Failed for cluster edge") as raised:
            cluster.module("talos_plan")
        results = {each["cluster"]: each["result"] for each in raised.value.result["clusters"]}
        assert (results, raised.value.result["differs"]) == ({"lab": "clean", "edge": "error"}, True)
        assert written(cluster.lab.cluster_dir)["result"] == "clean"
        assert words in written(folder)["error"]

    in_fork(case)


@pytest.mark.extended
def test_two_clusters_that_share_an_address_both_fail_and_a_third_does_not(cluster, in_fork):
    def case():
        for name in ("edge", "copy"):
            add_second_cluster(cluster.project, cluster.lab, name)
        with pytest.raises(Refusal) as raised:
            cluster.module("talos_render")
        assert list(raised.value.result["assumptions"]) == ["lab"]
        assert ["several hosts have the address" in each for each in raised.value.result["errors"].values()] == [1, 1]

    in_fork(case)


def test_a_bug_in_one_clusters_plan_is_reported_as_one_and_the_other_has_its_artifact(cluster, in_fork, monkeypatch):
    survey = drift.survey_cluster

    def buggy(session, *arguments, **keywords):
        return survey(session, *arguments, **keywords) if session.cluster.name == "lab" else {}["key"]

    def case():
        add_second_cluster(cluster.project, cluster.lab)
        with cluster.project.start("plan") as process:
            output, _ = process.communicate()
        return Run(process.returncode, output)

    monkeypatch.setattr(drift, "survey_cluster", buggy)
    run = in_fork(case).says("w1, w2: up to date", "Failed for cluster edge: This is a bug in bronze.talos. KeyError")
    artifact = run.artifact("bronze_talos_plan")
    assert (run.code, list(artifact["errors"])) == (2, ["edge"])
    assert [each["result"] for each in artifact["clusters"]] == ["clean", "error"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        slow({}, "no member is healthy"),
        slow({"talos_cluster_name": None}, "talos_cluster_name"),
        slow({"talos_nodes": "a"}, "-e"),
    ],
)
def test_a_cluster_that_fails_leaves_the_other_its_backup(cluster, in_fork, variables, words):
    def case():
        add_second_cluster(cluster.project, cluster.lab, **variables)
        artifact = cluster.project.fail("backup").says(words).artifact("bronze_talos_backup")
        assert artifact["snapshots"] == list(map(str, cluster.lab.cluster_dir.glob("out/snapshots/*.snapshot"))) != []
        assert words in artifact["errors"]["edge-cp"]

    in_fork(case)


@pytest.mark.parametrize(
    ("playbook", "file"),
    [
        slow("validate", "validate.md"),
        slow("render", "configs/w1.yaml"),
        slow("artifacts", "images.txt"),
        slow("credentials", "credentials"),
    ],
)
def test_a_wrong_variable_leaves_the_other_cluster_its_files(cluster, in_fork, playbook, file):
    def case():
        add_second_cluster(cluster.project, cluster.lab, talos_version="new")
        assert not (cluster.lab.cluster_dir / "out" / file).exists()
        run = cluster.project.fail(playbook).says("talos_version")
        assert (cluster.lab.cluster_dir / "out" / file).exists()
        if playbook == "artifacts":
            assert list(run.artifact("bronze_talos_artifacts")) == ["lab"]

    in_fork(case)
