"""Removing and replacing nodes. The tests share one cluster, in order."""

import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.observe import probe, read_disks
from ansible_collections.bronze.talos.plugins.module_utils._operations.removal import remove as removal
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.guard import LonghornGuard
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access
from support.in_process import open_context, run_module
from support.lab import Lab, wait_until
from support.project import Project

pytestmark = pytest.mark.also_real


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("remove"), controlplanes=3, workers=3, spare=1) as lab:
        project = Project(lab.directory)
        project.set(talos_gitops="none")
        project.run("site")
        lab.kube("longhorn-install", "create-default-disk-labeled-nodes=true")
        wait_until(lambda: len([node for node in longhorn(lab, "nodes") if node["spec"].get("disks")]) == 3, "disks")
        yield lab


@pytest.fixture(scope="module")
def project(lab):
    return Project(lab.directory)


def longhorn(lab, kind):
    return lab.get(f"{kind}.longhorn.io")


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def entry(lab, host):
    return json.loads(lab.get("configmap", "bronze-talos", "kube-system")["data"][f"node.{host}"])


def members(lab):
    session = open_context(lab.directory).session
    return sorted(member.hostname for member in session.talos.etcd_members(lab.address("cp2")))


def partitions(lab, host):
    """Of a machine that must be in maintenance mode."""
    context = open_context(lab.directory, host)
    found = probe(context.session, context.node)
    assert found.access is Access.MAINTENANCE
    return {label for disk in read_disks(context.session.talos, found) for label in disk.partition_labels}


def plan(lab, hosts, **variables):
    return run_module(
        lab.directory,
        "talos_operation name=remove defer_rollouts=true",
        **{"talos_nodes": hosts, "talos_confirm": hosts, **variables},
    )


def remove(lab, host, **keywords):
    return run_module(lab.directory, "talos_remove", host, talos_confirm=host, **keywords)


def refusal_of(lab, action, *arguments, **keywords):
    before = lab.command("writes")
    with pytest.raises(Refusal) as refused:
        action(lab, *arguments, **keywords)
    assert lab.command("writes") == before
    return str(refused.value)


def assert_removed(lab, host):
    assert host not in [*names(lab.get("nodes")), *names(longhorn(lab, "nodes")), *members(lab)]
    assert entry(lab, host)["state"] == "removed"
    assert lab.get("lease", "bronze-talos", "kube-system") is None
    assert lab.audit() == []


def test_every_host_must_be_confirmed_by_name(lab):
    assert refusal_of(lab, plan, "w1,w2", talos_confirm="lab,w1").startswith("w2: talos_confirm")


def test_quorum_is_counted_over_the_whole_request(lab):
    message = refusal_of(lab, plan, "cp1,cp2,cp3")
    assert "cp2: etcd: one member would be left" in message
    assert "cp3: etcd: this is the last control plane" in message


def test_a_healthy_control_plane_stays_while_another_is_sick(lab):
    lab.fault("etcd-unhealthy", "cp3")
    try:
        assert "may not leave while etcd member cp3" in refusal_of(lab, remove, "cp1", talos_allow="downtime")
        assert plan(lab, "cp1,cp3", talos_allow="downtime")["waves"] == [["cp3"], ["cp1"]]
    finally:
        lab.fault("clear", "cp3")


def test_a_control_plane_that_the_inventory_calls_a_worker_still_counts_for_quorum(lab, project):
    original = project.inventory.read_text()
    inventory = yaml.safe_load(original)
    groups = inventory["all"]["children"]
    for host in ("cp2", "cp3"):
        groups["talos_worker"]["hosts"][host] = groups["talos_controlplane"]["hosts"].pop(host)
    project.inventory.write_text(yaml.safe_dump(inventory))
    try:
        assert "cp3: etcd: one member would be left" in refusal_of(lab, plan, "cp2,cp3")
    finally:
        project.inventory.write_text(original)


def test_a_node_at_a_wrong_address_is_neither_wiped_nor_taken_for_dead(lab, project):
    try:
        project.set("w1", ansible_host=lab.address("w2"))
        project.set("w2", ansible_host=lab.address("spare1"))
        assert "is w2, not w1" in refusal_of(lab, remove, "w1")
        assert "but its Node w2 is Ready" in refusal_of(lab, remove, "w2", talos_wait_timeout=1)
    finally:
        for host in ("w1", "w2"):
            project.set(host, ansible_host=lab.address(host))


def test_a_worker_is_evacuated_and_wiped_but_keeps_its_data_disk(lab, project):
    lab.volume("data", "w1", "w2")
    with pytest.raises(Refusal, match="data"):
        remove(lab, "w1")

    project.run("remove", talos_nodes="w1", talos_confirm="w1")

    assert_removed(lab, "w1")
    assert sorted(replica["spec"]["nodeID"] for replica in longhorn(lab, "replicas")) == ["w2", "w3"]
    assert {"u-longhorn", "EFI"} <= partitions(lab, "w1")
    assert plan(lab, "w1")["waves"] == []


def test_a_replica_with_nowhere_to_go_stops_the_removal_before_the_cordon(lab):
    assert "data" in refusal_of(lab, plan, "w2")


def test_a_dead_control_plane_is_replaced(lab, project):
    lab.fault("down", "cp3")
    assert project.run("remove", "--check", talos_nodes="cp3,w1", talos_confirm="cp3").changed == {"cp3"}
    assert "cp3" in members(lab)
    project.run("remove", talos_nodes="cp3", talos_confirm="cp3").says("may still hold the cluster's keys")
    assert_removed(lab, "cp3")

    project.set("cp3", ansible_host=lab.address("spare1"))
    project.run("site", talos_confirm="cp3").says("w1", "removed from the cluster")

    assert members(lab) == ["cp1", "cp2", "cp3"]
    assert entry(lab, "cp3")["uuid"] == lab.machines()["spare1"]["uuid"]
    assert (entry(lab, "cp3")["state"], entry(lab, "w1")["state"]) == ("in-service", "removed")


def test_the_live_leader_is_removed_by_runs_that_are_cut_off_at_each_step(lab, monkeypatch):
    before = lab.command("writes")
    forecast = remove(lab, "cp1", check_mode=True)
    assert forecast == {"changed": True, "left_etcd": True, "wiped": ["STATE", "EPHEMERAL"], "lost": []}
    assert lab.command("writes") == before

    def cut_off(*_):
        raise TalosError("cut off")

    steps = {
        (removal, "confirm_identity"): "it has left etcd",
        (removal, "await_maintenance"): "it has left etcd|it is wiped",
        (removal, "_forget"): "it is wiped",
        (LonghornGuard, "forget"): "its Node is deleted",
    }
    session = open_context(lab.directory).session
    for step, loss in steps.items():
        if loss == "it is wiped":
            wait_until(lambda: probe(session, session.cluster.bootstrap_node).access is Access.MAINTENANCE, "the wipe")
        with monkeypatch.context() as patched:
            patched.setattr(*step, cut_off)
            with pytest.raises(TalosError, match="cut off"):
                remove(lab, "cp1")
        with pytest.raises(Refusal, match=rf"({loss}), so its removal has gone too far.*talos\.remove"):
            run_module(lab.directory, "node_drain", "cp1", options={"state": "uncordoned"}, talos_wait_timeout=30)
    assert remove(lab, "cp1")["changed"]

    assert_removed(lab, "cp1")
    calls = [call["rpc"] for call in lab.writes() if call["host"] == "cp1"]
    assert calls[-3:] == ["EtcdForfeitLeadership", "EtcdLeaveCluster", "Reset"]
    assert not remove(lab, "cp1")["changed"]


def test_a_control_plane_that_was_wiped_by_hand_is_removed_and_joins_again(lab):
    def join():
        assert run_module(lab.directory, "talos_patch", "cp1", talos_confirm="cp1")["changed"]
        assert members(lab) == ["cp1", "cp2", "cp3"]

    join()
    lab.fault("wipe", "cp1")
    assert remove(lab, "cp1") == {"changed": True, "left_etcd": True, "wiped": [], "lost": []}
    assert_removed(lab, "cp1")
    join()


def test_data_disks_are_wiped_on_request_also_of_a_node_that_the_record_missed(lab):
    run_module(lab.directory, "talos_patch", "w1", talos_confirm="w1")
    wait_until(lambda: lab.get("node", "w1"), "w1 to register")
    lab.kubectl(
        "patch", "configmap/bronze-talos", "-n", "kube-system", "--type=merge", "-p", '{"data":{"node.w1":null}}'
    )
    assert plan(lab, "w1")["recorded"] == []

    assert remove(lab, "w1", talos_allow="wipe_data_disks")["wiped"] == ["STATE", "EPHEMERAL", "/dev/nvme0n1"]

    assert "u-longhorn" not in partitions(lab, "w1")
    assert_removed(lab, "w1")
