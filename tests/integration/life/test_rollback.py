"""rollback.yml, the reboot mode, groups in talos_nodes, and what is set on Nodes through the API."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster

OLD, NEW = "v1.12.6", "v1.12.7"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = BARE | {"talos_wait_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("back"), variables, controlplanes=1, workers=2, no_storage=True) as up:
        yield up


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.out_of_service() == running.cordoned() == set()
    assert running.lab.audit() == []


def roll_back(cluster, host, **variables):
    return cluster.module("talos_upgrade", host, {"rollback": True}, **variables)


def upgraded(cluster, host, version=NEW, **variables):
    cluster.module("talos_upgrade", host, talos_version=version, **variables)
    cluster.new_writes()


def test_a_node_whose_other_slot_is_unknown_needs_consent_and_one_without_stays_as_it_was(cluster):
    with pytest.raises(Refusal, match=r"knows of no upgrade.*untested"):
        roll_back(cluster, "w1")
    assert cluster.new_writes() == []

    with pytest.raises(TalosError, match="no other boot entry"):
        roll_back(cluster, "w1", talos_allow="untested")
    assert (cluster.entries()["w1"]["slots"], cluster.entries()["w1"]["armed"]) == (None, None)


def test_a_group_goes_back_once_and_the_plan_then_names_the_inventory(cluster):
    for host in ("w1", "w2"):
        upgraded(cluster, host)
    cluster.project.fail("rollback").says("talos_nodes: it must name the hosts")
    writes = cluster.lab.command("writes")
    plan = cluster.module("talos_operation name=rollback defer_rollouts=true", check_mode=True, talos_nodes="w1")
    assert f"Talos {NEW} with schematic 376567988ad3 back to Talos {OLD}" in plan["steps"]["w1"][0]
    assert cluster.lab.command("writes") == writes

    request = {"talos_nodes": "talos_worker", "talos_version": NEW}
    cluster.project.run("rollback", **request).says("Set it back, or the upgrade playbook upgrades")
    assert not roll_back(cluster, "w1")["changed"]

    assert [(call["rpc"], call["host"]) for call in cluster.new_writes()] == [("Rollback", "w1"), ("Rollback", "w2")]
    assert {row["talos"] for row in cluster.rows().values()} == {OLD}
    assert "the node was rolled back from" in cluster.plan(talos_version=NEW)["w1"]["waits_for_upgrade"][0]
    for host in ("w1", "w2"):
        assert [each["path"] for each in cluster.module("talos_patch", host)["changes"]] == ["machine.install.image"]
    assert not cluster.module("talos_plan")["differs"]


def test_a_toggle_whose_reboot_was_dropped_is_not_toggled_again(cluster):
    upgraded(cluster, "w1")
    cluster.lab.fault("dropped-reboot", "w1")
    with pytest.raises(TalosError, match="is not going down"):
        roll_back(cluster, "w1", talos_wait_timeout=6)

    roll_back(cluster, "w1")

    assert cluster.new_rpcs() == ["Rollback", "Reboot"]
    assert cluster.rows()["w1"]["talos"] == OLD


def test_an_old_image_without_an_extension_needs_consent(cluster):
    upgraded(cluster, "w1", OLD, talos_extensions=["siderolabs/iscsi-tools"])
    with pytest.raises(Refusal, match=r"the old image: it lacks .*iscsi-tools"):
        roll_back(cluster, "w1")
    assert roll_back(cluster, "w1", talos_allow="drop_extensions")["changed"]


def test_a_machine_that_hangs_in_kexec_reboots_and_upgrades_through_its_firmware(cluster):
    with cluster.fault("no-kexec", "w2"):
        cluster.module("talos_upgrade", "w2", {"reboot": True}, talos_reboot_mode="powercycle")
        upgraded(cluster, "w2", talos_reboot_mode="powercycle")
    assert roll_back(cluster, "w2")["changed"]


def test_a_group_without_a_node_in_the_play_is_refused(cluster):
    with pytest.raises(Refusal, match="talos_worker has no Talos node in this play"):
        cluster.module("talos_operation name=evacuate defer_rollouts=true", limit=["cp1"], talos_nodes="talos_worker")


def marks(cluster, host):
    node = cluster.lab.get("node", host)
    taints = {f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in node["spec"].get("taints", [])}
    return {key for key in node["metadata"]["labels"] if key.startswith("node-role.") or key == "rack"} | taints


def test_nodes_get_their_roles_and_taints_and_lose_only_those(cluster):
    labels, taints = {"node-role.kubernetes.io/gpu": "", "rack": "a"}, {"gpu": "yes:NoSchedule"}
    cluster.lab.kubectl("taint", "node", "w1", "theirs:PreferNoSchedule")
    before = {host: marks(cluster, host) for host in ("cp1", "w1")}
    for host in before:
        cluster.project.set(host, talos_node_labels=labels, talos_node_taints=taints)
    assert cluster.module("talos_plan")["clusters"][0]["notes"] == [
        "The Node of w1 gets the label node-role.kubernetes.io/gpu, and gets the taint gpu:NoSchedule."
    ]

    cluster.project.run("site")

    assert all(marks(cluster, host) == {*before[host], *labels, "gpu=yes:NoSchedule"} for host in before)
    assert not cluster.module("talos_plan")["differs"]
    assert "registerWithTaints" in cluster.config("w1")

    for host in before:
        cluster.project.set(host, talos_node_labels=None, talos_node_taints=None)
        cluster.module("talos_patch", host)
    assert list(cluster.module("node_metadata")["changes"]) == ["w1"]
    assert {host: marks(cluster, host) for host in before} == before


def test_a_taint_that_would_end_pods_is_refused_before_any_write(cluster):
    for module in ("talos_plan", "node_metadata"):
        with pytest.raises(Refusal, match="gone:NoExecute would end kube-system/coredns"):
            cluster.module(module, talos_node_taints={"gone": "NoExecute"})


@needs_talosctl(13, 14)
def test_an_older_talos_must_be_able_to_read_the_config_and_etcds_data(tmp_path):
    with running_cluster(tmp_path, BARE, workers=1, no_storage=True, talos_version="v1.13.9") as cluster:
        newer_field = "{apiVersion: v1alpha1, kind: SysctlConfig, params: {vm.swappiness: '1'}}"
        for host in ("w1", "cp1"):
            upgraded(cluster, host, "v1.14.0")
        cluster.module("talos_patch", "w1", talos_patches=newer_field)
        with pytest.raises(Refusal, match="cannot read the node's config, which has SysctlConfig"):
            roll_back(cluster, "w1")
        cluster.module("talos_patch", "w1")
        for host in ("w1", "cp1"):
            assert roll_back(cluster, host)["changed"]

        for host in ("cp1", "cp2", "cp3"):
            with cluster.fault("no-kexec", host):
                upgraded(cluster, host, "v1.14.0", talos_reboot_mode="powercycle")
        with pytest.raises(Refusal, match=r"its etcd v3\.6 cannot read data of v3\.7"):
            roll_back(cluster, "cp1")
        assert cluster.lab.audit() == []


@needs_talosctl(13)
def test_an_image_that_is_installed_and_not_booted_is_taken_back(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True, talos_version="v1.13.0") as up:
        up.lab.fault("dropped-reboot", "w1")
        with pytest.raises(TalosError, match="any reboot starts it"):
            up.module("talos_upgrade", "w1", talos_version="v1.13.2", talos_wait_timeout=6)

        roll_back(up, "w1")

        assert (up.rows()["w1"]["talos"], up.lab.show("w1")["default"], up.out_of_service()) == ("v1.13.0", "A", set())
