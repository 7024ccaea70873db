"""What an install, a removal, a rename and a destruction say that they destroy, and what they refuse."""

import json
import shutil
from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import Lab, wait_until
from support.rolling import BARE, Rolling, running_cluster

NVME, TWIN = "disk.transport == 'nvme'", "disk.dev_path == '/dev/sdc'"
LOCKED = {"provider": "luks2", "keys": [{"slot": 0, "nodeID": {}, "lockToState": True}]}
CSI_DRIVER = "org.democratic-csi.local-hostpath"


def user_volume(selector, **more):
    provisioning = {"diskSelector": {"match": selector}, **({} if "volumeType" in more else {"minSize": "1GiB"})}
    return {"apiVersion": "v1alpha1", "kind": "UserVolumeConfig", "name": "data", "provisioning": provisioning, **more}


def volume_status(cluster, host):
    output = cluster.project.talosctl(cluster.lab.address(host), "get", "volumestatus", "u-data", "--output", "json")
    return json.loads(output)["spec"]


def removing(host):
    return {"talos_nodes": host, "talos_confirm": host}


@contextmanager
def existing(cluster, kind, spec):
    body = json.dumps({"apiVersion": "v1", "kind": kind, "metadata": {"name": "db"}, "spec": spec})
    cluster.lab.kubectl("create", "--filename=-", stdin=body)
    try:
        yield
    finally:
        cluster.lab.kubectl("delete", "--filename=-", "--force", "--ignore-not-found", stdin=body)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("wipes"), controlplanes=1, workers=2, spare=1, no_storage=True) as lab:
        cluster = Rolling(lab)
        lab.fault("second-disk", "w1")
        cluster.project.set(**BARE, talos_wait_timeout=60)
        cluster.project.set("w1", talos_patches=[user_volume(NVME, volumeType="disk")])
        cluster.project.set("w2", talos_patches=[user_volume(NVME, encryption=LOCKED)])
        cluster.project.run("site")
        cluster.new_writes()
        yield cluster


@pytest.fixture
def spare(cluster):
    cluster.project.add_host("talos_worker", "new", ansible_host=cluster.lab.address("spare1"))
    yield cluster.lab.address("spare1")
    cluster.project.drop_host("new")


@pytest.mark.parametrize(
    ("content", "said"),
    [("bluestore", "one bluestore volume"), ("zfs", r"the partition zfs-pool \(zfs\)"), ("mbr", "a partition")],
)
def test_a_disk_with_foreign_data_is_neither_installed_on_nor_drafted(cluster, spare, content, said):
    cluster.lab.fault("foreign-disk", "spare1", content)
    with pytest.raises(
        Refusal, match=f"new: talos_install_disk: /dev/sda holds {said}.*add -e talos_allow=install_disk"
    ):
        cluster.module("talos_plan")
    draft = cluster.module("talos_discover", check_mode=True, talos_addresses=spare)["draft"]
    assert 'talos_install_disk: {"serial": "NV' in draft


def test_the_plan_names_the_disk_that_an_install_erases(cluster, spare):
    cluster.lab.fault("foreign-disk", "spare1", "linux")
    cluster.project.run("site", "--check", "--limit=new").says(
        "new erases /dev/sda (240 GB, sata, model LAB SSD 240GB, serial SA",
        "which holds an operating system: the partition EFI (vfat)",
    )


def test_a_csi_volume_that_is_tied_to_the_node_stops_its_removal_and_its_rename(cluster):
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["w1"]}]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
    spec["csi"] = {"driver": CSI_DRIVER, "volumeHandle": "db"}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
    with existing(cluster, "PersistentVolume", spec):
        with pytest.raises(Refusal, match=rf"PersistentVolume db \({CSI_DRIVER}\): no other Node can serve it"):
            cluster.module("talos_operation name=remove defer_rollouts=true", **removing("w1"))
        cluster.project.set("w1", talos_hostname="renamed")
        try:
            cluster.project.fail("upgrade", "--check", talos_allow="rename").says("it is tied to the Node w1")
        finally:
            cluster.project.set("w1", talos_hostname="w1")


def test_a_pods_host_path_stops_a_removal_also_once_the_pod_is_gone(cluster):
    container = {"name": "db", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    spec = {"nodeName": "w1", "containers": [container], "volumes": [{"name": "data", "hostPath": {"path": "/var/db"}}]}
    assert cluster.module("talos_operation name=remove defer_rollouts=true", **removing("w1"))["waves"] == [["w1"]]
    cluster.lab.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
    cluster.lab.fault("file", "w1", "/var/db/table")
    with existing(cluster, "Pod", spec), pytest.raises(Refusal, match="the hostPath /var/db of pod default/db"):
        cluster.module("talos_operation name=remove defer_rollouts=true", **removing("w1"))
    with pytest.raises(Refusal, match="the folder /var/db: its data is only on this machine"):
        cluster.module("talos_remove", "w1", **removing("w1"))
    assert cluster.new_writes() == []


def test_a_new_selector_for_a_whole_disk_needs_consent_and_takes_the_other_disk_at_the_next_boot(cluster):
    cluster.project.set("w1", talos_patches=[user_volume(TWIN, volumeType="disk")])
    with pytest.raises(Refusal, match=r"only by its selector.*Unless that is /dev/nvme0n1, its data stays behind"):
        cluster.module("talos_plan")
    assert cluster.plan(talos_allow="local_data")["w1"]["action"] == "wait"
    assert volume_status(cluster, "w1")["location"] == "/dev/nvme0n1"
    cluster.project.run("upgrade", talos_allow="local_data", talos_nodes="w1")
    assert volume_status(cluster, "w1")["location"] == "/dev/sdc"


def test_a_volume_that_is_locked_to_state_is_named_as_lost_and_is_so(cluster):
    lost = "the encrypted volume u-data on /dev/nvme0n1"
    with pytest.raises(Refusal, match=f"w2: {lost}: all its keys have lockToState"):
        cluster.module("talos_operation name=destroy", check_mode=True, talos_confirm="lab")
    with pytest.raises(Refusal, match=f"w2: {lost}: all its keys have lockToState"):
        cluster.module("talos_operation name=remove defer_rollouts=true", **removing("w2"))
    rehearsal = cluster.project.run("destroy", "--check", talos_confirm="lab", talos_allow="local_data")
    rehearsal.says(f"w2: {lost} will be lost", "w1: the folder /var/db will be lost")
    assert not [line for line in rehearsal.output.splitlines() if "w2:" in line and "keeps its data" in line]

    run = cluster.project.run("remove", talos_allow="local_data", **removing("w2"))

    run.says(f"{lost} will be lost", f"w2: lost with the wipe: {lost}")
    cluster.project.run("site", talos_confirm="w2")
    assert volume_status(cluster, "w2")["phase"] == "failed"


@pytest.mark.also_real
def test_the_journal_of_a_destroyed_cluster_does_not_count_for_its_successor(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True) as cluster:
        lab, journal = cluster.lab, cluster.lab.cluster_dir / "out" / "journal.json"
        lab.expect("quorum-lost", "reboot-without-a-drain")
        cluster.module("talos_operation name=destroy", talos_confirm="lab")
        # The rebuild ends the journal's entry, but only in the checkout that makes it.
        stale = shutil.copy2(journal, tmp_path / "stale")
        cluster.project.run("site")
        shutil.copy2(stale, journal)
        lab.fault("down", "w1")
        with pytest.raises(Refusal, match="w1: ansible_host: it cannot be wiped"):
            cluster.module("talos_operation name=destroy", talos_confirm="lab", talos_wait_timeout=3)
        lab.fault("up", "w1")
        wait_until(lambda: cluster.rows()["w1"]["stage"] == "running", "w1")

        cluster.module("talos_operation name=destroy", talos_confirm="lab")

        assert len(list(lab.cluster_dir.glob("out/snapshots/*.before-destroy.snapshot"))) == 2
        shutil.copy2(stale, journal)
        with pytest.raises(Refusal, match=r"the cluster has existed: .* holds snapshots"):
            cluster.module("talos_plan")
