from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Disruption, PendingRestore
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._presets.filesystem.guard import FilesystemGuard
from support.offline import PaperCluster

MOUNT_POINT = "/var/mnt/local-path-provisioner"
W1 = Node("w1", "worker", "192.0.2.21", (), SimpleNamespace(storage_preset="filesystem"))
REMOVAL = Disruption({W1: "w1"}, "remove", [W1])


def volume(path=f"{MOUNT_POINT}/pvc-1", node="w1", source="hostPath"):
    terms = [{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}]
    spec = {source: {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    return {"metadata": {"name": "pvc-1"}, "spec": spec}


def guard(volumes=(), list_folder=None):
    session = SimpleNamespace(
        cluster=SimpleNamespace(allows=lambda name: False, nodes=[W1]),
        kubernetes=SimpleNamespace(get=lambda kind, name: None, find=lambda kind: volumes),
        talos=SimpleNamespace(list_folder=list_folder),
    )
    return FilesystemGuard(session)


@pytest.mark.parametrize(
    ("version", "size"),
    [("v1.10.6", {"minSize": "1GiB"}), ("v1.11.5", {"minSize": "1GiB"}), ("v1.12.6", {"maxSize": "100%"})],
)
def test_the_node_gets_one_partition_and_no_kubelet_mount(tmp_path, version, size):
    versions = {"talos_version": version, "talos_config_contract": version, "talos_kubernetes_version": "v1.33.3"}
    paper = PaperCluster(tmp_path, **versions)
    config = paper.render(talos_storage_preset="filesystem", talos_storage_disk_selector="!system_disk")
    (document,) = config.of_kind("UserVolumeConfig")
    assert document["name"] == "local-path-provisioner"
    assert document["provisioning"] == {"diskSelector": {"match": "!system_disk"}, **size}
    assert "extraMounts" not in config.text


def test_the_preset_needs_a_disk_selector(tmp_path):
    with pytest.raises(Refusal) as caught:
        PaperCluster(tmp_path).render(talos_storage_preset="filesystem")
    assert [problem.subject for problem in caught.value.problems] == ["talos_storage_disk_selector"]


@pytest.mark.parametrize("source", ["hostPath", "local"])
@pytest.mark.parametrize("path", [MOUNT_POINT, f"{MOUNT_POINT}/pvc-1"])
def test_a_removal_that_orphans_a_volume_is_refused_even_if_its_node_is_deleted_already(source, path):
    own = guard([volume(path, source=source)])
    assert [problem.subject for problem in own.problems_with(REMOVAL)] == ["PersistentVolume pvc-1"]
    assert [problem.subject for problem in own.losses(REMOVAL)] == ["PersistentVolume pvc-1"]


def test_other_nodes_and_folders_and_a_reboot_are_not_held_back():
    assert not list(guard([volume(node="w2"), volume(f"{MOUNT_POINT}-2/pvc-1")]).problems_with(REMOVAL))
    assert not list(guard([volume()]).problems_with(Disruption({W1: "w1"}, "reboot")))


def test_a_restore_names_only_the_folders_that_the_snapshot_lacks():
    pending = PendingRestore(lambda kind: [volume(f"{MOUNT_POINT}/old/data")], None)
    assert not guard(list_folder=lambda *_: ["old"]).correct_snapshot(pending).losses
    found = guard(list_folder=lambda *_: ["old", "newer"]).correct_snapshot(pending)
    (problem,) = found.losses
    assert "for newer," in problem.cause
    assert "for newer," in found.notes[0]


def test_a_restore_needs_consent_for_a_disk_that_cannot_be_read():
    def unreachable(address, path):
        raise Unreachable("no answer")

    (problem,) = guard(list_folder=unreachable).correct_snapshot(PendingRestore(lambda kind: [], None)).losses
    assert (problem.subject, problem.hosts) == (MOUNT_POINT, ("w1",))
