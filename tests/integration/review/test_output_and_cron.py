"""What a person reads with the callback `progress`, and what cron reads."""

import json
import re

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure import together
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.store import Records
from support.lab import wait_until
from support.rolling import BARE, running_cluster

CALLBACK = {"ANSIBLE_STDOUT_CALLBACK": "bronze.talos.progress"}
MOST_LINES = 30


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("output"), BARE, no_storage=True) as cluster:
        cluster.project.environment |= CALLBACK
        yield cluster


@pytest.mark.extended
def test_a_plan_for_six_nodes_is_short(cluster):
    run = cluster.project.run("upgrade", "--check", talos_version="v1.12.7", talos_kubernetes_version="v1.35.0")
    run.says("Wave 6: w3: Talos v1.12.6", "Would change: ")
    assert len(run.output.splitlines()) <= MOST_LINES, run.output


def test_a_refusal_is_short_and_comes_once(cluster):
    output = cluster.project.fail("upgrade", talos_version="v1.12.5").output
    assert (output.count("would be a downgrade"), output.count("ERROR")) == (1, 1), output
    assert len(output.splitlines()) <= 5
    assert re.fullmatch(r"Failed after \d+ s\.", output.splitlines()[-1])


def test_a_roll_shows_waves_steps_waits_and_the_users_own_tasks_and_fails_once(cluster):
    hook = cluster.project.directory / "hook.yml"
    hook.write_text("- {name: My own check, ansible.builtin.debug: {msg: 'about {{ inventory_hostname }}'}}")
    with cluster.fault("dropped-reboot", "w2"):
        run = cluster.project.fail(
            "reboot", talos_nodes="w1,w2", talos_before_node_tasks=str(hook), talos_wait_timeout=14
        )

    run.says("Wave 1 of 2: w1", "Wave 2 of 2: w2", "My own check", "about w1", "Changed: w1, w2.")
    assert re.search(r"^\d\d:\d\d:\d\d w1: Drain the node \(\d+ s\)$", run.output, re.M), run.output
    assert "waiting for w2 to boot" in run.output
    assert (run.output.count("is not going down"), run.output.count("ERROR")) == (1, 1), run.output
    assert "skipping" not in run.output


def test_the_plan_file_tells_clean_drift_and_error_apart(cluster):
    def written():
        return json.loads((cluster.lab.cluster_dir / "out" / "plan.json").read_text())

    for variables, result in (({}, "clean"), ({"talos_node_labels": {"a": "b"}}, "drift")):
        cluster.module("talos_plan", **variables)
        assert (written()["result"], written()["time"][-1]) == (result, "Z")
    for variables, cause in (
        ({"talos_patches": "machine: {typo: 1}"}, "typo"),
        ({"talos_version": "new"}, "talos_version"),
    ):
        with pytest.raises(Refusal):
            cluster.module("talos_plan", **variables)
        assert (written()["result"], cause in written()["error"]) == ("error", True)


def test_status_fails_on_request_and_only_then(cluster):
    cluster.project.run("status", talos_fail_on_unhealthy=True)
    with cluster.fault("kubelet-down", "w3"), cluster.fault("etcd-alarm", "cp2"):
        wait_until(lambda: not cluster.rows()["w3"]["ready"], "the Node")
        assert "failed" not in cluster.module("talos_info")
        cluster.project.fail("status", talos_fail_on_unhealthy="yes").says(
            "- w3: its kubelet", "etcd's database has reached its quota"
        )


def test_more_workers_than_forks_get_a_label_in_one_task_and_each_counts_its_change(cluster):
    labels = {"talos_node_labels": {"rack": "a"}, "talos_nodes": "talos_worker"}
    before = cluster.lab.writes()
    cluster.project.run("site", "--forks=2", "--check", **labels).says("Would change: w1, w2, w3.")
    assert cluster.lab.writes() == before

    run = cluster.project.run("site", "--forks=2", "-v", **labels)

    run.says("Apply the machine configs]", "Changed: w1, w2, w3.")
    assert "Install the node" not in run.output
    cluster.project.run("plan", talos_fail_on_drift=True, **labels)


def label_together(cluster, rack, **variables):
    labels = {"talos_node_labels": {"rack": rack}, "talos_nodes": "talos_worker"}
    return cluster.module("talos_patch_together", **labels, **variables)


def instead_of_the_apply_on(monkeypatch, address, instead):
    apply = TalosApi.apply_config
    monkeypatch.setattr(
        TalosApi,
        "apply_config",
        lambda talos, to, *rest: instead() if to.address == address else apply(talos, to, *rest),
    )


def test_a_failure_among_workers_that_change_together_is_named_and_stops_the_rest(cluster, monkeypatch):
    def fail():
        raise TalosError("its disk is full")

    instead_of_the_apply_on(monkeypatch, cluster.lab.address("w2"), fail)
    monkeypatch.setattr(together, "PROCESS_WORKERS", 1)
    result = label_together(cluster, "b")
    assert (result["failed"], result["hosts"], result["msg"]) == (True, ["w1"], "w2: its disk is full")
    assert result["changed_by_host"] == {"w1": True, "w2": False, "w3": False}


def test_a_worker_that_keeps_its_old_config_stops_the_next_batch(cluster, monkeypatch):
    instead_of_the_apply_on(monkeypatch, cluster.lab.address("w2"), lambda: None)
    monkeypatch.setattr(together, "BATCH_SIZE", 2)
    result = label_together(cluster, "c", talos_wait_timeout=1)
    assert (result["hosts"], list(result["failures"])) == (["w1"], ["w2"])
    assert "it still runs another config" in result["msg"]


def test_a_worker_with_the_recorded_uuid_and_other_network_cards_is_not_written_to(cluster):
    def record(entry):
        patch = json.dumps({"data": {"node.w2": json.dumps(entry)}})
        cluster.lab.kubectl("patch", "configmap", "bronze-talos", "--namespace", "kube-system", "--patch", patch)

    entry = json.loads(cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]["node.w2"])
    record({**entry, "macs": ["02:00:00:00:00:99"]})
    failures = label_together(cluster, "d")["failures"]
    record(entry)
    assert list(failures) == ["w2"]
    assert "is not the one recorded" in failures["w2"]
    assert "w2" in label_together(cluster, "d")["hosts"]


def test_a_check_reads_the_record_no_more_often_for_more_workers(cluster, monkeypatch):
    readings, as_stored = [], Records.as_stored
    monkeypatch.setattr(Records, "as_stored", lambda records: readings.append(records) or as_stored(records))

    def count_for(workers):
        readings.clear()
        result = cluster.module("talos_patch_together", limit=workers, check_mode=True, talos_node_labels={"rack": "e"})
        assert result["hosts"] == workers
        return len(readings)

    assert count_for(["w1"]) == count_for(["w1", "w2", "w3"])
