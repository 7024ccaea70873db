import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.losses import (
    Contents,
    LossKind,
    Workloads,
    losses,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.wipe import Wipe
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import Disk, Partition
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

REMOVAL, RESTORE = Wipe(["STATE", "EPHEMERAL"]), Wipe(["EPHEMERAL"])
WITH_DATA_DISK = Wipe(["STATE", "EPHEMERAL"], ["/dev/sdb"])
HOSTNAME = "kubernetes.io/hostname"
NODES = [{"metadata": {"name": name, "labels": {HOSTNAME: name, "zone": "a"}}} for name in ("w1", "w2")]
DISKS = [Disk("/dev/sdb", partitions=[Partition("u-data", "xfs"), Partition("backup", "extfs")], content="gpt")]


def mounted(disk, target, parent):
    return {"type": "partition", "parentLocation": disk, "mountSpec": {"targetPath": target, "parentId": parent}}


VOLUMES = {
    "STATE": mounted("/dev/sda", "/system/state", None),
    "EPHEMERAL": mounted("/dev/sda", "/var", None),
    "u-data": mounted("/dev/sdb", "data", "/var/mnt"),
    "r-raw": {"type": "partition", "parentLocation": "/dev/sdb"},
    "u-folder": {"type": "directory", "mountSpec": {"targetPath": "folder", "parentId": "/var/mnt"}},
    "u-absent": {"type": "partition"},
    # From machine.disks.
    "/dev/sdc-1": mounted("/dev/sdc", "lib/extra", "EPHEMERAL"),
    "x-shared": {"type": "external", "mountSpec": {"targetPath": "shared", "parentId": "/var/mnt"}},
}


def judge(wipe=REMOVAL, *, files=(), volumes=(), pods=(), config=(), nodes=NODES, **options):
    def list_folder(folder):
        below = (file.removeprefix(f"{folder}/") for file in files if file.startswith(f"{folder}/"))
        return sorted({rest.partition("/")[0] for rest in below})

    contents = Contents("w1", MachineConfig(yaml.safe_dump_all(config)), DISKS, VOLUMES, list_folder)
    found = losses(wipe, contents, Workloads(nodes, volumes, pods), PRESETS.storages.values(), **options)
    return {loss.subject: loss.kind for loss in found}


def volume(key=HOSTNAME, values=("w1",), **source):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if values else {}
    return {"metadata": {"name": "pv"}, "spec": {**source, **affinity}}


def pod(*paths, owner="ReplicaSet", node="w1", source=None, annotations=None, **mount):
    metadata = {"name": "app", "namespace": "ns", "annotations": annotations}
    metadata["ownerReferences"] = [{"kind": owner, "controller": True}]
    volumes = [{"name": path, "hostPath": {"path": path, **(source or {})}} for path in paths]
    container = {"volumeMounts": [{"name": path, **mount} for path in paths]}
    return {"metadata": metadata, "spec": {"nodeName": node, "volumes": volumes, "containers": [container]}}


def encrypted(*locks, kind="UserVolumeConfig", name="data"):
    keys = [{"slot": slot, "nodeID": {}, "lockToState": lock} for slot, lock in enumerate(locks)]
    return {"kind": kind, "name": name, "encryption": {"provider": "luks2", "keys": keys}}


@pytest.mark.parametrize("wipe", [REMOVAL, RESTORE])
def test_a_plain_node_with_cilium_and_longhorn_loses_nothing(wipe):
    longhorn = [f"/var/lib/longhorn/{name}/" for name in ("engine-binaries", "metadata", "unix-domain-socket", "logs")]
    pods = [
        pod("/var/run/cilium", "/var/run/netns", "/opt/cni/bin", "/etc/cni/net.d", owner="DaemonSet"),
        pod("/var/lib/longhorn/", "/dev", owner="DaemonSet"),
        pod("/", *longhorn, owner="InstanceManager"),
        pod("/var/lib/kubelet/plugins/driver.longhorn.io"),
        pod("/var/mnt/data", owner="BackingImageManager"),
        pod("/var/lib/longhorn/engine-binaries/", owner="Job"),
        pod("/dev", "/sys", "/proc", "/lib/modules", owner="ShareManager"),
    ]
    folders = ("lib/cni", "lib/containerd", "lib/etcd", "lib/kubelet", "lib/iscsi", "log", "run", "system", "mnt/data")
    files = [*(f"/var/{folder}/file" for folder in folders), *(f"{path}file" for path in longhorn), "/opt/cni/bin/x"]
    assert judge(wipe, files=files, pods=pods, volumes=[volume(csi={"driver": "driver.longhorn.io"})]) == {}


def test_rooks_pods_add_nothing_to_its_folder():
    pods = [
        pod("/var/lib/rook/rook-ceph/log", "/var/lib/rook/rook-ceph/crash", "/run/udev"),
        pod("/var/lib/rook/exporter"),
        pod("/var/lib/rook/rook-ceph.rbd.csi.ceph.com/log", "/var/lib/kubelet/pods", owner="DaemonSet"),
    ]
    volumes = [volume(csi={"driver": "rook-ceph.rbd.csi.ceph.com"})]
    assert judge(pods=pods, volumes=volumes) == {}
    assert judge(pods=pods, files=["/var/lib/rook/mon-a/store.db"]) == {"the folder /var/lib/rook": LossKind.FOLDER}


@pytest.mark.parametrize("options", [{}, {"wipe": Wipe(()), "renames": True}])
@pytest.mark.parametrize("driver", ["org.democratic-csi.local-hostpath", "linstor.csi.linbit.com"])
def test_a_volume_that_only_this_node_can_serve_is_lost_whatever_its_driver(driver, options):
    assert judge(volumes=[volume(csi={"driver": driver})], **options) == {
        f"PersistentVolume pv ({driver})": LossKind.VOLUME
    }


@pytest.mark.parametrize("affinity", [{"values": []}, {"values": ["w2"]}, {"key": "zone", "values": ["a"]}])
def test_a_volume_that_another_node_can_serve_is_not_lost(affinity):
    assert judge(volumes=[volume(**affinity, csi={"driver": "nfs.csi.k8s.io"})]) == {}


def test_a_volume_is_lost_when_all_its_nodes_are_wiped_together():
    mirrored = [volume(values=["w1", "w2"], csi={"driver": "linstor.csi.linbit.com"})]
    assert judge(RESTORE, volumes=mirrored) == {}
    assert len(judge(RESTORE, volumes=mirrored, wiped_too=["w2"])) == 1


@pytest.mark.parametrize(
    ("path", "wipe", "is_lost"),
    [
        ("/var/db", RESTORE, True),
        ("/opt/local-path-provisioner/pv", REMOVAL, True),
        ("/var/mnt/folder/db", REMOVAL, True),
        ("/var/mnt/data/../db", REMOVAL, True),
        ("/var/mnt/data/db", REMOVAL, False),
        ("/var/mnt/data/db", WITH_DATA_DISK, True),
        ("/var/lib/extra/db", WITH_DATA_DISK, False),
        ("/var/mnt/shared/db", REMOVAL, False),
        ("/dev/sdd", REMOVAL, False),
    ],
)
def test_a_local_volume_goes_with_the_partition_or_disk_under_it(path, wipe, is_lost):
    assert (LossKind.VOLUME in judge(wipe, volumes=[volume(local={"path": path})]).values()) == is_lost


def test_a_rename_strands_a_local_volume_on_any_disk():
    assert len(judge(Wipe(()), volumes=[volume(local={"path": "/var/mnt/data/db"})], renames=True)) == 1


def test_a_volume_without_affinity_is_lost_where_it_has_files():
    volumes = [volume(values=[], hostPath={"path": "/var/db"})]
    assert judge(volumes=volumes) == {}
    assert list(judge(volumes=volumes, files=["/var/db/table"])) == ["PersistentVolume pv (/var/db)"]


@pytest.mark.parametrize(
    ("writer", "path"),
    [
        (pod("/var/lib/app/"), "/var/lib/app"),
        (pod("/var/mnt/folder/app", owner="Job"), "/var/mnt/folder/app"),
        (pod("/var/lib", subPath="app"), "/var/lib/app"),
        (pod("/var/lib/kubelet/app"), "/var/lib/kubelet/app"),
        (pod("/var/logbook"), "/var/logbook"),
    ],
)
def test_a_pods_own_host_path_is_named(writer, path):
    assert judge(pods=[writer]) == {f"the hostPath {path} of pod ns/app": LossKind.VOLUME}


@pytest.mark.parametrize(
    "harmless",
    [
        pod("/var/lib/app", owner="DaemonSet"),
        pod("/var/lib/app", owner="Node", annotations={"kubernetes.io/config.mirror": "1"}),
        pod("/var/lib/app", readOnly=True),
        pod("/var/lib/app", node="w2"),
        pod("/var/lib/app.sock", source={"type": "Socket"}),
        pod("/var/log/app", "/var", "/var/lib", "/var/lib/kubelet", "/tmp/app"),
    ],
)
def test_other_host_paths_do_not_count(harmless):
    assert judge(pods=[harmless]) == {}


def test_files_that_nothing_accounts_for_count_as_data():
    """As those of a pod that an earlier run has drained."""
    files = ["/var/lib/app/db", "/var/local/agent/state", "/var/local/db/table", "/opt/db/table", "/var/mnt/folder/x"]
    agents = [pod("/var/local/agent", "/var/lib", "/", "/var/mnt/folder", owner="DaemonSet")]
    folders = ["/opt/db", "/var/lib/app", "/var/local/db", "/var/mnt/folder"]
    assert judge(files=files, pods=agents) == {f"the folder {each}": LossKind.FOLDER for each in folders}


def test_a_daemon_sets_folder_counts_while_an_unknown_driver_may_keep_volumes_in_it():
    pool = {"files": ["/var/lib/pools/pv.img"], "pods": [pod("/var/lib/pools", owner="DaemonSet")]}
    assert judge(**pool, volumes=[volume(values=[], csi={"driver": "driver.longhorn.io"})]) == {}
    linstor = volume(values=[], csi={"driver": "linstor.csi.linbit.com"})
    assert list(judge(**pool, volumes=[linstor])) == ["the folder /var/lib/pools"]


def test_another_nodes_daemon_set_accounts_for_a_folder_only_once_this_node_is_deleted():
    elsewhere = {"files": ["/var/data/app"], "pods": [pod("/var/data", owner="DaemonSet", node="w2")]}
    assert list(judge(**elsewhere)) == ["the folder /var/data"]
    assert judge(**elsewhere, nodes=NODES[1:]) == {}


def test_a_longhorn_disk_inside_longhorns_own_folder_is_found():
    files = ["/var/lib/longhorn/longhorn-disk.cfg", "/var/lib/longhorn/disk2/longhorn-disk.cfg"]
    manager = pod("/var/lib/longhorn/", owner="DaemonSet")
    assert list(judge(RESTORE, files=files, pods=[manager])) == ["the folder /var/lib/longhorn/disk2"]


def test_other_disks_and_the_configs_own_files_are_not_searched():
    config = [{"machine": {"files": [{"path": "/var/etc/app/config"}, {"path": "/etc/nfsmount.conf"}]}}]
    files = ["/var/etc/app/config", "/var/etc/nfsmount.conf", "/var/lib/extra/db", "/var/mnt/shared/db"]
    assert judge(files=files, config=config) == {}


def test_longhorns_replicas_on_ephemeral_are_told_from_other_data_while_it_runs():
    files = ["/var/lib/longhorn/replicas/pvc/head.img", "/var/storage/longhorn-disk.cfg"]
    assert set(judge(files=files).values()) == {LossKind.FOLDER}
    manager = {"metadata": {"labels": {"app": "longhorn-manager"}}}
    assert judge(files=files, pods=[manager, pod("/var/storage", owner="BackingImageManager")]) == {
        "the folder /var/lib/longhorn/replicas": LossKind.REPLICAS,
        "the folder /var/storage": LossKind.REPLICAS,
    }


def test_a_volume_whose_keys_are_all_locked_to_state_is_lost_with_what_is_on_it():
    config = [encrypted(True, True), encrypted(True, kind="RawVolumeConfig", name="raw")]
    assert judge(config=config, volumes=[volume(local={"path": "/var/mnt/data/db"})]) == {
        "the encrypted volume u-data on /dev/sdb": LossKind.LOCKED,
        "the encrypted volume r-raw on /dev/sdb": LossKind.LOCKED,
        "PersistentVolume pv (/var/mnt/data/db)": LossKind.VOLUME,
    }


def test_a_locked_volume_is_lost_also_while_its_disk_is_missing():
    assert list(judge(config=[encrypted(True, name="absent")])) == ["the encrypted volume u-absent on a missing disk"]


@pytest.mark.parametrize(("wipe", "document"), [(REMOVAL, encrypted(True, False)), (RESTORE, encrypted(True))])
def test_an_encrypted_volume_is_not_lost_while_a_key_opens_it(wipe, document):
    assert judge(wipe, config=[document]) == {}


def test_a_disk_that_is_wiped_whole_is_named_once_with_all_that_it_holds():
    assert judge(WITH_DATA_DISK, config=[encrypted(True)]) == {
        "the content of /dev/sdb (the user volume u-data, the partition backup (extfs))": LossKind.DISK
    }
