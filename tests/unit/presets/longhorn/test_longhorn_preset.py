import json
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._inventory.hosts import InventoryHost, load_clusters
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn import checks
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.preset import LonghornV1
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.plugin_utils._filters.longhorn_patches import longhorn_patches
from support.objects.applications import applications_of, values_of
from support.objects.longhorn import GIB, Objects

STORAGE = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": "!system_disk"}
EXTENSIONS = ("iscsi-tools", "util-linux-tools")


def cluster(**variables):
    required = {
        "ansible_host": "192.0.2.11",
        "talos_cluster_name": "prod",
        "talos_cluster_dir": str(Path(__file__).parent),
        "talos_endpoint": "https://192.0.2.10:6443",
        "talos_version": "v1.12.6",
        "talos_config_contract": "v1.12",
        "talos_kubernetes_version": "v1.34.3",
        "talos_install_disk": "/dev/sda",
        "talos_schedule_on_controlplanes": True,
    }
    host = InventoryHost("cp1", ("all", "talos_controlplane"), required | variables)
    return load_clusters([host], PRESETS.schema, with_all_workers=True)[0]


def mounted(size):
    return checks.DataVolume(EXTENSIONS, {"phase": "ready", "size": size * GIB}, is_mounted=True)


def test_the_kubelet_mount_is_there_only_where_the_contract_has_one():
    volume, mount = longhorn_patches("!system_disk", "v1.12")
    assert volume["provisioning"] == {"diskSelector": {"match": "!system_disk"}, "maxSize": "100%"}
    assert mount["machine"]["kubelet"]["extraMounts"][0]["source"] == "/var/mnt/longhorn"
    assert longhorn_patches("!system_disk", "v1.14") == [volume]


def test_registering_by_config_puts_label_and_annotation_into_the_patches():
    *_, labels, annotations = longhorn_patches("true", "v1.14", register="config", tags="b,a", reserved="1GiB")
    assert labels["labels"] == {"node.longhorn.io/create-default-disk": "config"}
    assert json.loads(annotations["annotations"]["node.longhorn.io/default-disks-config"]) == [
        {"path": "/var/mnt/longhorn", "allowScheduling": True, "storageReserved": GIB, "tags": ["a", "b"]}
    ]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tags": ["-x"]}, "talos_storage_tags: '-x' is not a Longhorn tag"),
        ({"node_tags": ["a/b"]}, "talos_storage_node_tags"),
        ({"reserved": "30%"}, "talos_storage_reserved"),
        ({"reserved": -1}, "talos_storage_reserved"),
        ({"reserved": True}, "talos_storage_reserved"),
    ],
    ids=str,
)
def test_what_longhorn_would_drop_silently_is_refused(options, named):
    with pytest.raises(Refusal, match=named):
        longhorn_patches("true", "v1.12", **options)


@pytest.mark.parametrize(("written", "size"), [("50Gi", 50 * GIB), ("50GiB", 50 * GIB), ("2G", 2 * 10**9), (512, 512)])
def test_reserved_space_may_be_written_as_in_kubernetes(written, size):
    assert cluster(talos_storage_reserved=written).nodes[0].settings.storage_reserved == size


def test_the_application_has_what_talos_needs_under_the_values_of_the_user():
    values = {"defaultSettings": {"defaultReplicaCount": 2}}
    (application,) = applications_of(LonghornV1(), cluster(**STORAGE, talos_longhorn_values=values))
    assert values_of(application)["defaultSettings"] == {
        "createDefaultDiskLabeledNodes": True,
        "defaultDataPath": "/var/mnt/longhorn",
        "defaultReplicaCount": 2,
    }
    labels = application["spec"]["syncPolicy"]["managedNamespaceMetadata"]["labels"]
    assert labels == {"pod-security.kubernetes.io/enforce": "privileged"}


@pytest.mark.parametrize("variables", [{}, {**STORAGE, "talos_longhorn_export": False}])
def test_no_application_is_exported_unasked(variables):
    assert list(applications_of(LonghornV1(), cluster(**variables))) == []


def test_a_disk_with_the_size_of_the_system_disk_is_a_failure():
    disk = checks.own_disk(Objects("w1").read(), "w1")
    assert "sees 100.0 GiB there, and the volume has 900.0 GiB" in checks.size_problem(disk, mounted(900)).cause
    assert checks.size_problem(disk, mounted(101)) is None


def test_reserving_the_whole_disk_is_refused():
    settings = cluster(**STORAGE, talos_storage_reserved="200GiB").nodes[0].settings
    assert [problem.subject for problem in checks.volume_problems(mounted(100), settings)] == ["talos_storage_reserved"]


def test_a_schematic_id_that_lacks_an_extension_is_not_blamed_on_a_missing_upgrade_alone():
    settings = cluster(**STORAGE, talos_schematic="a" * 64).nodes[0].settings
    problem = checks.pending_problem(checks.DataVolume(["iscsi-tools"], None, is_mounted=False), settings)
    assert problem.cause.endswith("does not run siderolabs/util-linux-tools")
    assert "image in the inventory" in problem.remedy


@pytest.mark.parametrize("flag", [True, "true"])
def test_no_export_lets_a_deleted_application_delete_every_volume(flag):
    with pytest.raises(Refusal, match="deletingConfirmationFlag: with it, deleting"):
        applications_of(
            LonghornV1(),
            cluster(**STORAGE, talos_longhorn_values={"defaultSettings": {"deletingConfirmationFlag": flag}}),
        )
    (application,) = applications_of(LonghornV1(), cluster(**STORAGE))
    assert "first strip both pre-delete finalizers" in str(application["metadata"]["annotations"])


@pytest.mark.parametrize(
    ("extensions", "values", "hosts"),
    [((), {}, [("cp1",)]), (EXTENSIONS, {}, []), ((), {"longhornManager": {"nodeSelector": {"disk": "yes"}}}, [])],
)
def test_a_node_on_which_longhorns_manager_would_crash_is_named(extensions, values, hosts):
    own = cluster(**STORAGE, talos_longhorn_values=values)
    assert [each.hosts for each in LonghornV1().warnings(own, {own.nodes[0]: extensions})] == hosts
