"""A worker with the preset `filesystem` and one volume on it. Each operation is asked in check mode."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.rolling import BARE, running_cluster

MOUNT_POINT = "/var/mnt/local-path-provisioner"
REMOVE = {"talos_nodes": "w1", "talos_confirm": "w1"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("filesystem")
    with running_cluster(directory, BARE, controlplanes=1, workers=2, no_storage=True) as up:
        up.project.set("w1", talos_storage_preset="filesystem", talos_storage_disk_selector="disk.transport == 'nvme'")
        assert up.module("talos_patch", "w1")["changed"]
        up.module("talos_backup", talos_backup_dir=str(directory / "before"))
        here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w1"]}]}
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": f"{MOUNT_POINT}/pvc-1_shop_orders", "type": "DirectoryOrCreate"},
            "claimRef": {"namespace": "shop", "name": "orders"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}},
        }
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pvc-1"}, "spec": spec}
        up.lab.kubectl("create", "--filename=-", stdin=json.dumps(volume))
        with up.fault("file", "w1", value=f"{MOUNT_POINT}/pvc-1_shop_orders/rows"):
            yield up


def test_the_disk_is_mounted_and_a_second_run_changes_nothing(cluster):
    mounts = cluster.project.talosctl(cluster.lab.address("w1"), "get", "mountstatus", "u-local-path-provisioner")
    assert MOUNT_POINT in mounts
    assert not cluster.module("talos_patch", "w1")["changed"]


def test_remove_needs_consent_to_orphan_a_volume_and_its_plan_names_it(cluster):
    cluster.project.fail("remove", "--check", **REMOVE).says("PersistentVolume pvc-1", "shop/orders", "local_data")
    plan = cluster.project.run("remove", "--check", talos_allow="local_data", **REMOVE)
    plan.says("PersistentVolume pvc-1", "is left without a Node")


def test_restore_needs_consent_to_orphan_a_folder_that_is_newer_than_the_snapshot(cluster):
    snapshot = max((cluster.lab.directory / "before").iterdir(), key=lambda path: path.stat().st_size)
    order = {"talos_snapshot": str(snapshot), "talos_confirm": "lab"}
    cluster.project.fail("restore", "--check", talos_allow="downtime", **order).says("pvc-1_shop_orders", "local_data")
    cluster.project.run("restore", "--check", talos_allow="downtime,local_data", **order).says("pvc-1_shop_orders")


def test_destroy_keeps_the_disk_unless_it_may_wipe_it_and_then_names_the_volume(cluster):
    kept = cluster.project.run("destroy", "--check", talos_confirm="lab")
    kept.says("/dev/nvme0n1", "keeps its data")
    assert "will be lost" not in kept.output
    wiped = cluster.project.run("destroy", "--check", talos_confirm="lab", talos_allow="wipe_data_disks")
    wiped.says("PersistentVolume pvc-1", "will be lost")


def test_a_rename_needs_consent_to_strand_a_volume(cluster):
    name = {"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": "other"}
    with pytest.raises(Refusal, match=r"PersistentVolume pvc-1.*local_data"):
        cluster.module("talos_upgrade", "w1", check_mode=True, talos_allow="rename", talos_patches=[name])


def test_a_new_selector_leaves_the_volume_on_its_disk_and_the_plan_says_so(cluster):
    warnings = []
    cluster.module("talos_plan", talos_storage_disk_selector="disk.transport == 'sata'", warnings=warnings)
    assert any("local-path-provisioner" in each and "stays on its disk" in each for each in warnings)


def test_dropping_the_preset_needs_consent(cluster):
    with pytest.raises(Refusal, match=rf"nothing is mounted at {MOUNT_POINT}.*/dev/nvme0n1.*local_data"):
        cluster.module("talos_patch", "w1", check_mode=True, talos_storage_preset=None)
    cluster.module("talos_patch", "w1", check_mode=True, talos_storage_preset=None, talos_allow="local_data")
