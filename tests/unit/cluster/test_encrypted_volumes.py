from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.encrypted_volumes import (
    leftover_partition_problems,
    tpm_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.image_choice import unsigned_image_problems
from ansible_collections.bronze.talos.plugins.module_utils._config.safety import changes_system_encryption
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import Disk, Partition
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

PLAIN, SIGNED = (f"factory.example/metal-installer{kind}/{'a' * 64}:v1.12.6" for kind in ("", "-secureboot"))
TPM, NODE_ID = "{slot: 0, tpm: {}}", "{slot: 1, nodeID: {}}"


def volume(kind, name, *keys):
    encryption = f"\nencryption: {{provider: luks2, keys: [{', '.join(keys)}]}}" if keys else ""
    return f"---\nkind: {kind}\nname: {name}{encryption}"


@pytest.mark.parametrize(
    ("keys", "installer", "secure_boot", "kept_disk", "is_refused"),
    [
        ([TPM], PLAIN, False, None, True),
        ([TPM], SIGNED, False, "/dev/sda", True),
        ([TPM], SIGNED, False, None, False),
        ([TPM], SIGNED, True, "/dev/sda", False),
        ([TPM], "own.example/installer:v1.12.6", False, None, False),
        ([TPM, NODE_ID], PLAIN, False, None, False),
    ],
)
def test_a_volume_with_only_tpm_keys_needs_a_secure_boot_image(keys, installer, secure_boot, kept_disk, is_refused):
    machine = SimpleNamespace(booted=BootedImage(secure_boot=secure_boot), is_new=True, kept_disk=kept_disk)
    main = f"machine:\n  install: {{image: '{installer}'}}\n"
    section = f"  systemDiskEncryption: {{state: {{keys: [{', '.join(keys)}]}}}}"
    for text in (main + volume("VolumeConfig", "STATE", *keys), main + section):
        subjects = [problem.subject for problem in tpm_problems(machine, MachineConfig(text))]
        assert subjects == (["the encryption of STATE"] if is_refused else [])


@pytest.mark.parametrize(
    ("key", "is_refused"), [(TPM, False), ("{slot: 0, tpm: {checkSecurebootStatusOnEnroll: true}}", True)]
)
def test_a_secure_boot_image_makes_tpm_keys_although_the_firmware_checks_no_signature(key, is_refused):
    machine = SimpleNamespace(booted=BootedImage(has_pcr_signing_key=True), is_new=False, kept_disk=None)
    config = MachineConfig(f"machine: {{install: {{image: '{SIGNED}'}}}}\n{volume('VolumeConfig', 'STATE', key)}")
    assert any(tpm_problems(machine, config)) is is_refused


@pytest.mark.parametrize(
    ("installer", "is_refused"),
    [(PLAIN, True), (f"mirror.example/{PLAIN}", True), (SIGNED, False), (f"mirror.example/talos/{'a' * 64}", False)],
)
def test_only_an_installer_whose_name_shows_that_it_is_unsigned_is_refused(installer, is_refused):
    assert any(unsigned_image_problems(BootedImage(secure_boot=True), installer)) is is_refused


@pytest.mark.parametrize(
    ("document", "partition", "is_refused"),
    [
        (volume("UserVolumeConfig", "data", NODE_ID), Partition("u-data", "xfs"), True),
        (volume("UserVolumeConfig", "data"), Partition("u-data", "luks"), True),
        (volume("RawVolumeConfig", "osd", NODE_ID), Partition("r-osd", "bluestore"), True),
        (volume("UserVolumeConfig", "data", NODE_ID), Partition("u-data", "luks"), False),
        (volume("UserVolumeConfig", "data", NODE_ID), Partition("u-data", ""), False),
        (volume("UserVolumeConfig", "data", NODE_ID), Partition("u-other", "xfs"), False),
        (volume("RawVolumeConfig", "osd"), Partition("r-osd", "luks"), False),
    ],
)
def test_a_partition_that_stays_must_be_encrypted_as_the_config_says(document, partition, is_refused):
    disk = Disk("/dev/sdb", partitions=[partition])
    assert any(leftover_partition_problems(MachineConfig(document), [disk], "192.0.2.21")) is is_refused


@pytest.mark.parametrize(
    ("kind", "name", "is_wiped"),
    [("VolumeConfig", "STATE", True), ("VolumeConfig", "IMAGECACHE", False), ("UserVolumeConfig", "data", False)],
)
def test_a_reset_can_encrypt_only_the_volumes_that_it_wipes(kind, name, is_wiped):
    differences = compare(MachineConfig(volume(kind, name)), MachineConfig(volume(kind, name, NODE_ID)))
    assert {changes_system_encryption(each) for each in differences} == {is_wiped}
