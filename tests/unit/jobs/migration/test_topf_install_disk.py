import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, Patch
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.topf.install_disk import (
    KIND,
    NO_DISK,
    disk_of_expression,
    install_disk,
)
from ansible_collections.bronze.talos.plugins.module_utils._talos import forms
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import DiskSelector


def selecting(expression):
    return forms.document(KIND, provisioning={"diskSelector": {"match": expression}, "wipe": False})


def patches(*documents):
    return [Patch.from_data(Origin("host", "a.yaml"), each) for each in documents]


@pytest.mark.parametrize(
    "disk",
    [
        "/dev/sda",
        "/dev/disk/by-id/nvme-a",
        {"model": "WD*", "serial": "S1", "modalias": "m", "uuid": "u", "wwid": "naa.1", "busPath": "/pci0/*"},
        *({"type": kind, "size": ">= 1000"} for kind in forms.CEL_DISK_TYPES),
    ],
)
def test_the_expression_for_a_disk_gives_that_disk_back(disk):
    parsed = disk if isinstance(disk, str) else DiskSelector.model_validate(disk)
    assert disk_of_expression(forms.disk_expression(parsed)) == disk


def test_a_model_keeps_its_spaces():
    disk, _ = install_disk(patches(selecting("disk.model  == 'WDC  WDS500G2B0A'\n&& !disk.rotational\n")))
    assert disk == {"model": "WDC  WDS500G2B0A", "type": "ssd"}


def test_sizes_keep_their_unit():
    assert disk_of_expression('disk.size < 2u * TiB && disk.serial=="S1"') == {"size": "< 2TiB", "serial": "S1"}


@pytest.mark.parametrize(
    "expression",
    [
        'disk.serial == "a" || disk.serial == "b"',
        'disk.dev_path == "/dev/sda" || disk.dev_path == "/dev/sdb"',
        'disk.dev_path == "/dev/sda" && disk.rotational',
        "disk.size > 1u * GB && disk.size < 2u * TB",
        'disk.model == "WD*"',
        'disk.model != "WD"',
        'disk.transport == "sata"',
        "!disk.cdrom",
    ],
)
def test_an_expression_that_no_selector_equals_gives_a_placeholder_and_is_named(expression):
    disk, (remark,) = install_disk(patches(selecting(expression)))
    assert (disk, "only a placeholder" in remark.cause) == (NO_DISK, True)


def test_the_last_patch_counts_and_a_deleted_document_does_not():
    first, second = selecting('disk.dev_path == "/dev/sda"'), selecting('disk.dev_path  ==\n"/dev/sdb"')
    assert install_disk(patches(first, second)) == ("/dev/sdb", [])
    older = {"machine": {"install": {"disk": "/dev/sdc"}}}
    assert install_disk(patches(first, forms.document(KIND, **forms.DELETE), older)) == ("/dev/sdc", [])


def test_a_spelling_that_the_check_before_an_install_would_not_recognise_is_named():
    disk, (remark,) = install_disk(patches(selecting("disk.dev_path=='/dev/sdb'")))
    assert (disk, remark.remedy) == ("/dev/sdb", "Take the selector out of the patch.")
