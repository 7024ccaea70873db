"""Reinstalling workers with Longhorn or a plain filesystem, alive or wiped."""

import json
import re
from dataclasses import replace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from lab.inventory import DATA_DISK
from support.interruptions.clusters import PAIR, STORAGE, STORAGE_WITH_A_SPARE
from support.lab import EACH_TALOS, wait_until
from support.memory.forks import Checkpoint
from support.reinstalling import (
    EVERY_OVERRIDE,
    in_a_fork,
    kill_reinstall,
    longhorn_data,
    node_id,
    order,
    refusal,
    reinstall,
    talos_spec,
)

extended = pytest.mark.extended


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The volume db is on w1 and w2, and the volume only is on w1."""
    with STORAGE_WITH_A_SPARE.built(tmp_path_factory.mktemp("reinstall")) as cluster:
        cluster.lab.kube("longhorn-volume", "only", "w1", "strict-local")
        cluster.wait_for_volumes()
        cluster.lab.expect("volume-faulted")
        cluster.new_writes()
        yield cluster, Checkpoint(cluster.lab)


def assert_back(cluster, host, data):
    cluster.wait_for_volumes()
    assert longhorn_data(cluster, host) == data
    assert (cluster.out_of_service(), cluster.cordoned(), cluster.lab.audit()) == (set(), set(), [])
    assert not cluster.module("talos_plan")["differs"]


def encrypt_a_second_disk(cluster, host, *keys):
    volume = {"apiVersion": "v1alpha1", "kind": "UserVolumeConfig", "name": "vault"}
    volume["provisioning"] = {"diskSelector": {"match": "disk.dev_path == '/dev/sdc'"}, "minSize": "1GiB"}
    volume["encryption"] = {"provider": "luks2", "keys": [{"slot": slot, **key} for slot, key in enumerate(keys)]}
    cluster.lab.fault("second-disk", host)
    cluster.project.write(f"host_patches/{host}/vault.yaml", yaml.safe_dump(volume))
    cluster.module("talos_patch", host)
    return yaml.safe_dump(volume)


def add_local_volume(lab, name, path):
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w1"]}]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": path}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
    body = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}
    lab.kubectl("create", "--filename=-", stdin=json.dumps(body))


def name_the_board(cluster, host):
    machine = cluster.lab.machines()[host]
    cluster.project.set(host, talos_machine_uuid=machine["uuid"], talos_machine_mac=machine["mac"])


@in_a_fork
def test_a_wiped_node_at_a_new_address_gets_back_the_only_replica_of_a_volume(cluster):
    lab, data = cluster.lab, longhorn_data(cluster, "w1")
    lab.fault("wipe", "w1")
    wait_until(lambda: cluster.robustness()["only"] == "faulted", "the volume to fault")
    with pytest.raises(Refusal, match=r"still has the Node w1\. Run `\S+ bronze\.talos\.reinstall -e talos_nodes=w1 "):
        cluster.module("talos_plan purpose=apply")
    address = lab.fault("dhcp", "w1")
    assert "If DHCP has given it another address" in refusal(cluster, "w1")
    cluster.project.set("w1", ansible_host=address)

    (steps,) = reinstall(cluster, "w1", check_mode=True)["steps"].values()
    assert "erases /dev/sda" in steps[0]
    assert steps[1:] == [
        "it keeps u-longhorn",
        "Longhorn gets back its replicas of volume db (default/db), volume only (default/only)",
    ]
    assert cluster.new_writes() == []
    reinstall(cluster, "w1")

    assert cluster.new_rpcs() == ["ApplyConfiguration"]
    assert_back(cluster, "w1", data)


@in_a_fork
def test_no_override_installs_on_a_data_disk_that_has_taken_the_name_of_the_system_disk(cluster):
    lab, data = cluster.lab, longhorn_data(cluster, "w1")
    lab.fault("pull-system-disk", "w1")

    text = refusal(cluster, "w1", talos_allow=EVERY_OVERRIDE)

    assert "/dev/sda selects /dev/sda (1.0 TB" in text
    assert "which holds the user volume u-longhorn. The machine has no disk without data" in text
    assert "talos_allow" not in text
    lab.kubectl("delete", "node", "w1")
    with pytest.raises(Refusal, match="which holds the user volume u-longhorn"):
        cluster.module("talos_patch", "w1", talos_allow=EVERY_OVERRIDE)
    assert data["replicas"].keys() <= {each["metadata"]["uid"] for each in lab.get("replicas.longhorn.io")}


@in_a_fork
def test_a_machine_without_its_data_disk_or_on_another_board_is_refused(cluster):
    lab = cluster.lab
    lab.fault("wipe", "w2")
    lab.fault("pull-disk", "w2")
    text = refusal(cluster, "w2")
    assert "w2: the volume u-longhorn: no disk of the machine has it" in text
    assert "Longhorn's disk /var/mnt/longhorn: the new system will not have it" in text
    lab.fault("new-board", "w2")
    assert f"set talos_machine_uuid to {lab.machines()['w2']['uuid']}" in refusal(
        cluster, "w2", talos_allow=EVERY_OVERRIDE
    )


@in_a_fork
def test_it_needs_the_hosts_name_a_record_and_the_same_node_name(cluster):
    with pytest.raises(Refusal, match="w2: talos_confirm: a reinstall erases"):
        cluster.module("talos_operation name=reinstall", talos_nodes="w2", talos_confirm="lab")
    last = refusal(cluster, "cp1", talos_allow=EVERY_OVERRIDE)
    assert "the last control plane" in last
    assert "restore -e talos_snapshot=latest -e talos_confirm=lab -e talos_allow=downtime" in last
    cluster.project.set("w2", talos_hostname="other")
    assert "its Node is w2, and its config would name it other" in refusal(cluster, "w2", talos_allow="rename")
    cluster.project.add_host("talos_worker", "w9", ansible_host=cluster.lab.address("w3").rpartition(".")[0] + ".250")
    assert "w9: the cluster record: it is not a member" in refusal(cluster, "w9")


@extended
@in_a_fork
def test_a_live_node_keeps_its_only_replica_its_labels_and_runs_the_hooks(cluster):
    lab, project, data, old_id = cluster.lab, cluster.project, longhorn_data(cluster, "w1"), node_id(cluster, "w1")
    lab.kubectl("label", "node", "w1", "rack=a")
    for name in ("before", "after"):
        (hook := lab.directory / f"{name}.yml").write_text(f"- debug: {{msg: '{name} {{{{ inventory_hostname }}}}'}}")
        project.set(**{f"talos_{name}_node_tasks": str(hook)})
    assert "volume only (default/only): its last healthy replica" in refusal(cluster, "w1")
    request = {**order("w1"), "talos_allow": "downtime"}
    project.run("reinstall", "--check", **request).says("STATE, EPHEMERAL are wiped")
    assert cluster.new_writes() == []

    project.run("reinstall", **request).says("before w1", "after w1")

    assert cluster.new_rpcs() == ["Reset", "ApplyConfiguration"]
    assert node_id(cluster, "w1") != old_id
    assert lab.get("node", "w1")["metadata"]["labels"]["rack"] == "a"
    assert_back(cluster, "w1", data)
    assert project.run("reinstall", **request).says("it has just been reinstalled").changed == set()
    assert cluster.new_writes() == []


@extended
@in_a_fork
def test_the_data_disk_is_used_again_under_its_new_name(cluster):
    lab, data = cluster.lab, longhorn_data(cluster, "w1")
    lab.fault("second-disk", "w1")
    lab.fault("pull-system-disk", "w1")
    assert "Without data are: /dev/sdc" in refusal(cluster, "w1")
    assert "which holds the user volume" in refusal(cluster, "w1", talos_install_disk={"size": "> 100GB"})
    cluster.project.set("w1", talos_install_disk={"serial": "SC*"})
    cluster.project.run("reinstall", "--check", **order("w1")).says("and erases /dev/sdc")

    cluster.project.run("reinstall", **order("w1"))

    assert talos_spec(cluster, "w1", "volumestatus", "u-longhorn")["parentLocation"] == "/dev/sda"
    assert_back(cluster, "w1", data)


@extended
@in_a_fork
def test_no_other_playbook_undoes_or_trips_over_an_unfinished_reinstall(cluster):
    project, data = cluster.project, longhorn_data(cluster, "w2")
    finish = "-e talos_nodes=w2 -e talos_confirm=w2"
    for rpc in ("Reset", "ApplyConfiguration"):
        kill_reinstall(cluster, "w2", rpc)
        assert cluster.new_rpcs() == [rpc]
        project.run("site").says("bronze.talos.reinstall", finish)
        project.fail("resume", talos_nodes="w2").says("has gone too far to be undone", finish)
        project.fail("reboot", talos_nodes="w2,w3").says("in the middle of its reinstall", finish)
        assert (cluster.new_writes(), cluster.cordoned()) == ([], {"w2"})
    reinstall(cluster, "w2")
    assert cluster.new_writes() == []
    assert_back(cluster, "w2", data)


@in_a_fork
def test_a_reboot_is_not_taken_for_the_wipe(cluster):
    lab, old_id = cluster.lab, node_id(cluster, "w3")
    lab.fault("slow-stop", "w3", "100")
    kill_reinstall(cluster, "w3", "Reset")
    for fault in ("down", "clear", "up"):
        lab.fault(fault, "w3")
    lab.sleep(30)
    assert node_id(cluster, "w3") == old_id
    reinstall(cluster, "w3")
    assert node_id(cluster, "w3") != old_id


@extended
@in_a_fork
def test_of_several_hosts_the_one_that_died_last_goes_first_and_a_live_one_last(cluster):
    cluster.add_volume("late", "w2", "w1")
    lab, data = cluster.lab, {host: longhorn_data(cluster, host) for host in ("w1", "w2")}
    lab.fault("wipe", "w1")
    lab.sleep(120)
    assert cluster.robustness()["late"] == "degraded"
    lab.fault("wipe", "w2")
    lab.sleep(10)
    assert "volume late (default/late): w2 has its newest replica" in refusal(cluster, "w1")

    reinstall(cluster, "w1", "w2", "w3")

    assert [call["host"] for call in cluster.new_writes()] == ["w2", "w1", "w3", "w3"]
    for host in data:
        assert_back(cluster, host, data[host])


@extended
@in_a_fork
def test_what_is_on_the_system_disk_needs_consent(cluster):
    cluster.lab.fault("file", "w3", "/var/builds/cache")
    assert "w3: the folder /var/builds: its data is only on this machine" in refusal(cluster, "w3")
    assert "it loses the folder /var/builds" in reinstall(cluster, "w3", talos_allow="local_data")["steps"]["w3"]


@extended
def test_a_plain_filesystem_survives_and_a_local_volume_on_the_dead_disk_needs_consent(tmp_path):
    preset = {"talos_storage_preset": "filesystem", "talos_storage_disk_selector": DATA_DISK}
    with PAIR.but(**preset, talos_extensions=["siderolabs/intel-ucode"]).built(tmp_path) as cluster:
        lab, volume = cluster.lab, "u-local-path-provisioner"
        partition = talos_spec(cluster, "w1", "volumestatus", volume)["partitionUUID"]
        add_local_volume(lab, "kept", "/var/mnt/local-path-provisioner/kept")
        reinstall(cluster, "w1")
        add_local_volume(lab, "gone", "/var/local/gone")
        lab.fault("wipe", "w1")

        text = refusal(cluster, "w1", talos_extensions=[])
        assert "PersistentVolume gone" in text
        assert "PersistentVolume kept" not in text
        assert "the new image lacks intel-ucode, which the node ran" in text
        reinstall(cluster, "w1", talos_allow="local_data")

        assert talos_spec(cluster, "w1", "volumestatus", volume)["partitionUUID"] == partition


@extended
@in_a_fork
def test_a_volume_that_is_locked_to_state_needs_consent_and_another_key_saves_it(cluster):
    encrypt_a_second_disk(cluster, "w3", {"nodeID": {}, "lockToState": True})
    assert "u-vault on /dev/sdc: all its keys have lockToState" in refusal(cluster, "w3")
    encrypt_a_second_disk(cluster, "w3", {"nodeID": {}, "lockToState": True}, {"nodeID": {}})
    assert "Give it a key without lockToState" in refusal(cluster, "w3")
    cluster.module("talos_upgrade", "w3")
    reinstall(cluster, "w3")
    assert talos_spec(cluster, "w3", "volumestatus", "u-vault")["phase"] == "ready"


@extended
@in_a_fork
def test_a_new_board_keeps_the_replicas_but_not_a_volume_that_is_locked_to_the_old_one(cluster):
    lab, data = cluster.lab, longhorn_data(cluster, "w2")
    encrypt_a_second_disk(cluster, "w2", {"nodeID": {}})
    lab.fault("wipe", "w2")
    lab.fault("new-board", "w2")
    name_the_board(cluster, "w2")
    assert "u-vault on /dev/sdc: its keys come from the old board" in refusal(cluster, "w2")

    reinstall(cluster, "w2", talos_allow="local_data")

    assert talos_spec(cluster, "w2", "volumestatus", "u-vault")["phase"] == "failed"
    assert cluster.entries()["w2"]["uuid"] == lab.machines()["w2"]["uuid"]
    assert_back(cluster, "w2", data)


@extended
@in_a_fork
def test_a_new_board_that_boots_the_old_system_disk_is_recorded(cluster):
    data = longhorn_data(cluster, "w2")
    cluster.lab.fault("new-board", "w2")
    name_the_board(cluster, "w2")
    cluster.lab.sleep(30)
    with pytest.raises(Refusal, match=r"is not the one recorded.*bronze\.talos\.reinstall"):
        cluster.module("talos_plan purpose=apply")
    reinstall(cluster, "w2")
    assert_back(cluster, "w2", data)


@extended
@in_a_fork
def test_the_machine_of_another_host_is_refused(cluster):
    for host in ("w2", "w3"):
        cluster.lab.fault("wipe", host)
    cluster.lab.fault("swap-address", "w2", "w3")
    assert "is w3, not w2" in refusal(cluster, "w2", talos_allow=EVERY_OVERRIDE)


@extended
@in_a_fork
def test_a_node_whose_volume_does_not_come_back_stays_cordoned(cluster):
    data = longhorn_data(cluster, "w2")
    cluster.lab.fault("wipe", "w2")
    with cluster.fault("unmounted", "w2"), pytest.raises(TalosError, match=r"u-longhorn is not ready \(input/output"):
        reinstall(cluster, "w2", talos_wait_timeout=60)
    assert cluster.cordoned() == {"w2"}
    reinstall(cluster, "w2")
    assert_back(cluster, "w2", data)


@extended
@in_a_fork
def test_a_rerun_gives_the_new_system_a_corrected_config(cluster):
    cluster.lab.fault("wipe", "w3")
    kill_reinstall(cluster, "w3", "ApplyConfiguration")
    cluster.project.write("host_patches/w3/kubelet.yaml", "machine: {kubelet: {extraArgs: {max-pods: 150}}}")
    assert cluster.module("talos_patch", "w3")["action"] == "skip"
    reinstall(cluster, "w3")
    assert cluster.new_rpcs() == ["ApplyConfiguration"] * 2
    assert not cluster.module("talos_plan")["differs"]


@extended
@in_a_fork
def test_a_new_system_with_the_wrong_passphrase_is_finished_by_the_remedy_that_is_named(cluster):
    patch = encrypt_a_second_disk(cluster, "w3", {"static": {"passphrase": "the right one"}})
    cluster.lab.fault("wipe", "w3")
    cluster.project.write("host_patches/w3/vault.yaml", patch.replace("right", "wrong"))
    with pytest.raises(TalosError, match="u-vault is not ready"):
        reinstall(cluster, "w3", talos_wait_timeout=30)
    cluster.project.write("host_patches/w3/vault.yaml", patch)
    with pytest.raises(Refusal) as refused:
        reinstall(cluster, "w3")
    address, *reset = re.search(r"`talosctl --nodes (.*?)`", str(refused.value))[1].split()
    cluster.project.talosctl(address, *reset)
    cluster.lab.sleep(30)
    reinstall(cluster, "w3")
    assert (talos_spec(cluster, "w3", "volumestatus", "u-vault")["phase"], cluster.cordoned()) == ("ready", set())


@extended
@in_a_fork
def test_a_node_that_lost_both_disks_comes_back_by_the_remedies_that_are_named(cluster):
    cluster.lab.fault("wipe", "w2")
    cluster.lab.fault("swap-disk", "w2")
    assert "bronze.talos.replace_disk" in refusal(cluster, "w2")
    reinstall(cluster, "w2", talos_allow="local_data,dead_disks")
    cluster.project.run("replace_disk", **order("w2"))
    cluster.wait_for_volumes()
    assert cluster.out_of_service() == set()


@extended
@in_a_fork
def test_a_node_that_was_shut_down_for_its_new_disk_stays_out_until_its_startup(cluster):
    data = longhorn_data(cluster, "w2")
    cluster.project.run("shutdown", talos_nodes="w2")
    cluster.lab.fault("wipe", "w2")
    cluster.project.run("reinstall", **order("w2")).says("stays so until", "bronze.talos.startup")
    assert cluster.cordoned() == {"w2"}
    cluster.project.run("startup", talos_nodes="w2")
    assert_back(cluster, "w2", data)


@extended
@in_a_fork
def test_a_disk_that_dies_in_an_upgrade_ends_that_maintenance_too(cluster):
    data = longhorn_data(cluster, "w2")
    cluster.project.set("w2", talos_version="v1.12.7")
    cluster.lab.fault("broken-image", "w2")
    with pytest.raises(TalosError):
        cluster.module("talos_upgrade", "w2", talos_wait_timeout=30)
    cluster.lab.fault("wipe", "w2")
    with pytest.raises(Refusal, match=r"bronze\.talos\.reinstall"):
        cluster.module("talos_upgrade", "w2")
    assert "it ran Talos v1.12.6 before" in reinstall(cluster, "w2")["steps"]["w2"]
    assert (cluster.rows()["w2"]["talos"], cluster.entries()["w2"]["slots"]) == ("v1.12.7", None)
    assert_back(cluster, "w2", data)


@extended
@in_a_fork
def test_a_deleted_node_registers_again_with_its_replicas(cluster):
    data = longhorn_data(cluster, "w1")
    cluster.lab.fault("wipe", "w1")
    cluster.lab.kubectl("delete", "node", "w1")
    cluster.project.run("reinstall", **order("w1")).says("The Node of w1 was deleted")
    cluster.wait_for_volumes()
    assert longhorn_data(cluster, "w1")["replicas"] == data["replicas"]


@in_a_fork
def test_after_the_window_no_reinstall_begins_and_a_begun_one_is_finished(cluster):
    closed = {"talos_window_end": "2020-01-01T00:00:00Z"}
    reinstall(cluster, "w3", **closed)
    assert (cluster.new_writes(), cluster.out_of_service()) == ([], set())
    kill_reinstall(cluster, "w3", "Reset")
    reinstall(cluster, "w3", **closed)
    assert (cluster.new_rpcs(), cluster.out_of_service()) == (["Reset", "ApplyConfiguration"], set())


@extended
@in_a_fork
def test_a_live_node_keeps_its_image_and_leaves_another_version_to_the_upgrade(cluster):
    cluster.project.set("w3", talos_version="v1.12.7")
    cluster.project.run("reinstall", **order("w3")).says("bronze.talos.upgrade", "installs this image")
    assert cluster.rows()["w3"]["talos"] == "v1.12.6"


@extended
@in_a_fork
def test_a_node_with_a_static_address_is_finished_from_its_dhcp_address(cluster):
    lab, static = cluster.lab, cluster.lab.address("w3")
    link = {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": f"{static}/16"}]}
    cluster.project.write("host_patches/w3/static.yaml", yaml.safe_dump(link))
    assert "its network: the inventory changes it" in refusal(cluster, "w3")
    cluster.module("talos_patch", "w3")
    lease = lab.fault("dhcp", "w3")
    cluster.new_writes()
    cluster.project.fail("reinstall", talos_wait_timeout=30, **order("w3")).says(
        "w3 returns from its reset on DHCP", "w3 was reset, and does not answer"
    )
    cluster.project.set("w3", talos_maintenance_address=lease)
    reinstall(cluster, "w3")
    assert (cluster.new_rpcs(), cluster.out_of_service()) == (["Reset", "ApplyConfiguration"], set())


@extended
@pytest.mark.parametrize("version", EACH_TALOS[1:])
def test_newer_talos_versions_are_reinstalled_alive_and_wiped(version, tmp_path):
    with replace(STORAGE, talos_version=version).built(tmp_path) as cluster:
        data = {host: longhorn_data(cluster, host) for host in ("w1", "w2")}
        cluster.lab.fault("wipe", "w2")
        kill_reinstall(cluster, "w2", "ApplyConfiguration", pause=0.2)
        reinstall(cluster, "w1", "w2")
        for host in data:
            assert_back(cluster, host, data[host])
