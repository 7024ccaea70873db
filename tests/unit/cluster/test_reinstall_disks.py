"""What the disks of a wiped member allow: where Talos may be installed, and which volumes it finds again."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.install_disk import (
    data_disk_problems,
    names_by_id,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.losses import Contents, is_lost
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.wipe import Wipe
from ansible_collections.bronze.talos.plugins.module_utils._contracts.storage import NewSystem
from ansible_collections.bronze.talos.plugins.module_utils._operations.reinstall.volumes import (
    declared_volumes,
    duplicate_problems,
    found_volumes,
    old_etcd_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.observed import StorageDisk
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.reinstall import block_disk_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import Disk, DiskSelector, Partition
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

BLANK = Disk("/dev/sdb", serial="NEW", transport="sata", symlinks=["/dev/disk/by-id/ata-NEW"])
STICK = Disk("/dev/sdc", transport="usb", content="iso9660")
LONGHORN = Disk("/dev/sda", transport="sata", content="gpt", partitions=[Partition("u-longhorn", "xfs")])
WHOLE = Disk("/dev/sdd", transport="sata", content="xfs")
DECLARED = {"u-longhorn": {"name": "longhorn"}, "u-bulk": {"name": "bulk", "volumeType": "disk"}}


@pytest.mark.parametrize("content", ["xfs", "bluestore", "luks", "lvm2-pv", "zfs"])
def test_a_whole_disk_with_any_signature_is_never_installed_on(content):
    disks = [Disk("/dev/sda", transport="sata", content=content), BLANK]
    (problem,) = data_disk_problems(DiskSelector(type="ssd"), disks)
    assert f"holds one {content} volume" in problem.cause
    assert "serial NEW" in problem.remedy
    assert list(data_disk_problems("/dev/sdb", disks)) == []


def test_a_selector_that_cannot_be_evaluated_is_refused_only_beside_data():
    assert list(data_disk_problems(None, [BLANK, STICK])) == []
    (problem,) = data_disk_problems(None, [BLANK, STICK, LONGHORN])
    assert "may select /dev/sda" in problem.cause


def test_a_partition_is_found_by_its_label_and_a_whole_disk_by_having_a_filesystem():
    assert found_volumes(DECLARED, [BLANK, STICK]) == {}
    found = found_volumes(DECLARED, [BLANK, LONGHORN, WHOLE])
    assert {name: status["location"] for name, status in found.items()} == {
        "u-longhorn": "/dev/sda",
        "u-bulk": "/dev/sdd",
    }


def test_one_filesystem_does_not_stand_for_two_whole_disk_volumes():
    assert found_volumes(DECLARED | {"u-more": {"name": "more", "volumeType": "disk"}}, [WHOLE]) == {}


def loses(config, disks, path):
    found = found_volumes(declared_volumes(MachineConfig(config)), disks)
    return is_lost(Wipe(["STATE", "EPHEMERAL"]), Contents(volumes=found), path)


@pytest.mark.parametrize(("device", "is_kept"), [("/dev/sda", True), ("/dev/sdb", False), ("/dev/sdx", False)])
def test_a_partition_of_machine_disks_is_kept_if_its_device_still_has_it(device, is_kept):
    disk = f"{{device: {device}, partitions: [{{mountpoint: /var/lib/longhorn}}]}}"
    data = Disk("/dev/sda", content="gpt", partitions=[Partition("", "xfs")])
    assert loses(f"{{version: v1alpha1, machine: {{disks: [{disk}]}}}}", [data, BLANK], "/var/lib/longhorn") != is_kept


def test_an_existing_volume_is_kept_if_any_disk_has_data():
    config = "{version: v1alpha1, machine: {}}\n---\n{apiVersion: v1alpha1, kind: ExistingVolumeConfig, name: old}"
    assert not loses(config, [BLANK, WHOLE], "/var/mnt/old")
    assert loses(config, [BLANK], "/var/mnt/old")


@pytest.mark.parametrize("label", ["EPHEMERAL", "ETCD"])
def test_etcds_old_data_is_refused_on_a_disk_of_its_own(label):
    (problem,) = old_etcd_problems([BLANK, Disk("/dev/sde", partitions=[Partition(label, "xfs")])], "192.0.2.1")
    assert problem.subject == f"{label} on /dev/sde"
    assert list(old_etcd_problems([LONGHORN, Disk("/dev/sde", partitions=[Partition(label)])], "192.0.2.1")) == []


def test_a_volume_on_two_disks_is_refused():
    assert list(duplicate_problems(DECLARED, [LONGHORN, BLANK])) == []
    (problem,) = duplicate_problems(DECLARED, [LONGHORN, Disk("/dev/sde", partitions=LONGHORN.partitions)])
    assert problem.subject == "the volume u-longhorn"


@pytest.mark.parametrize(
    ("wanted", "block_device", "is_refused"),
    [
        ("/dev/sdb", "/dev/sdc", True),
        (DiskSelector(serial="N*"), "/dev/sdc", True),
        (DiskSelector(serial="NEW"), "/dev/disk/by-id/ata-NEW", True),
        (DiskSelector(serial="NEW"), "/dev/sdb", False),
        ("/dev/disk/by-id/ata-NEW", "/dev/disk/by-id/ata-OLD", False),
    ],
)
def test_beside_a_block_device_of_longhorn_the_install_disk_needs_its_id(wanted, block_device, is_refused):
    disk = StorageDisk.of("v2", {"path": block_device, "diskType": "block"}, {})
    new = NewSystem("w1", True, lambda _: False, erased=[BLANK], names_disk_by_id=names_by_id(wanted))
    assert any(block_disk_problems([disk], new)) == is_refused
