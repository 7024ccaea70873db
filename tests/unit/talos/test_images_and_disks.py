import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.install_disk import install_disk_problems
from ansible_collections.bronze.talos.plugins.module_utils._config.image_choice import choose_image
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.node import ImageVariables
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import Disk, DiskSelector, Partition
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK, Schematic

LONGHORN = ["siderolabs/iscsi-tools", "siderolabs/util-linux-tools"]
FIRMWARE = STOCK.with_extensions(["siderolabs/bnx2-bnx2x"])


def extensions(*names):
    return {"systemExtensions": {"officialExtensions": [f"siderolabs/{name}" for name in names]}}


# The IDs are those that the Image Factory's tests and Talos's documentation give.
@pytest.mark.parametrize(
    ("schematic", "expected"),
    [
        ({}, "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"),
        ({"customization": extensions()}, "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba"),
        (
            {"customization": extensions("iscsi-tools", "util-linux-tools")},
            "613e1592b2da41ae5e265e8789429f22e121aab91cb4deb6bc3c0b6262961245",
        ),
        (
            {"customization": {**extensions("gvisor", "intel-ucode"), "extraKernelArgs": ["net.ifnames=0"]}},
            "b8e8fbbe1b520989e6c52c8dc8303070cb42095997e76e812fa8892393e1d176",
        ),
        (
            {"overlay": {"name": "rpi_generic", "image": "siderolabs/sbc-raspberrypi"}},
            "ee21ef4a5ef808a9b7484cc0dda0f25075021691c8c09a276591eedb638ea1f9",
        ),
        (
            {"customization": {"meta": [{"key": 10, "value": "foo"}]}},
            "d308a2a5ee2277bed5fbaa104fcbc8d59122abfa737df987a95b4ca763459a7f",
        ),
    ],
)
def test_schematic_ids_are_the_factorys(schematic, expected):
    assert Schematic.model_validate(schematic).id == expected


def choose(booted, required=(), **variables):
    settings = ImageVariables.model_validate({"talos_version": "v1.12.6", **variables})
    return choose_image(settings, "https://factory.example", booted, required)


def test_a_node_keeps_the_schematic_and_secure_boot_that_it_booted():
    image = choose(BootedImage(FIRMWARE.id, FIRMWARE, secure_boot=True))
    assert image.reference == f"factory.example/metal-installer-secureboot/{FIRMWARE.id}:v1.12.6"


def test_a_node_keeps_its_platform():
    assert "/nocloud-installer/" in choose(BootedImage(platform="nocloud")).reference
    assert "/nocloud-installer/" in choose(BootedImage(), talos_platform="NoCloud").reference


def test_extensions_are_added_once_and_then_the_id_stays():
    first = choose(BootedImage(FIRMWARE.id, FIRMWARE), LONGHORN)
    assert first.to_register.extensions == ("siderolabs/bnx2-bnx2x", *LONGHORN)
    assert choose(BootedImage(first.schematic_id, first.to_register), LONGHORN[::-1]).reference == first.reference


def test_a_schematic_given_by_id_can_only_be_checked():
    assert choose(BootedImage(), LONGHORN, talos_schematic=FIRMWARE.id).unchecked == tuple(LONGHORN)
    with pytest.raises(Refusal, match="lacks siderolabs/iscsi-tools"):
        choose(BootedImage(FIRMWARE.id, FIRMWARE), LONGHORN, talos_schematic=FIRMWARE.id)


def test_an_image_of_ones_own_gets_the_version_unless_it_has_a_tag():
    assert choose(BootedImage(), talos_installer_image="r.example:5000/i").reference == "r.example:5000/i:v1.12.6"
    assert choose(BootedImage(), talos_installer_image="r.example/i:mine").reference == "r.example/i:mine"


def test_a_prerelease_comes_before_its_release():
    ordered = ["v1.13.9", "v1.14.0-beta.2", "v1.14.0-rc.2", "v1.14.0-rc.10", "v1.14.0"]
    assert [str(each) for each in sorted(map(Version.parse, reversed(ordered)))] == ordered


DISKS = [
    Disk("/dev/sda", 500 * 10**9, model="Boot SSD", serial="A1", transport="sata", symlinks=["/dev/disk/by-id/a1"]),
    Disk("/dev/sdb", 16 * 10**9, model="Stick", serial="B2", transport="usb"),
    Disk("/dev/nvme0n1", 2**41, model="Data SSD", serial="C3", transport="nvme", partitions=[Partition("u-longhorn")]),
    Disk("/dev/sdc", 10**12, model="Whole", transport="sata", content="xfs"),
    Disk("/dev/loop0", 10**8, readonly=True),
]


@pytest.mark.parametrize("wanted", ["/dev/sda", "/dev/disk/by-id/a1", {"model": "Boot*"}, {"size": "500GB"}])
def test_an_install_disk_that_matches_one_plain_disk_passes(wanted):
    selector = wanted if isinstance(wanted, str) else DiskSelector(**wanted)
    assert not list(install_disk_problems(selector, DISKS, overridden=False))


@pytest.mark.parametrize(
    ("wanted", "cause", "can_be_overridden"),
    [
        ("/dev/sdz", "matches no disk", False),
        ("/dev/loop0", "matches no disk", False),
        ({"model": "*SSD"}, "matches 2 disks", True),
        ("/dev/sdc", "holds one xfs volume", True),
        ("/dev/sdb", "is a USB disk", True),
        ({"size": ">= 2TiB"}, "holds the user volume u-longhorn", True),
    ],
)
def test_a_doubtful_install_disk_is_refused_with_a_list_of_disks(wanted, cause, can_be_overridden):
    selector = wanted if isinstance(wanted, str) else DiskSelector(**wanted)
    problem = next(install_disk_problems(selector, DISKS, overridden=False))
    assert cause in problem.cause
    assert "model Boot SSD, serial A1" in problem.remedy
    assert bool(list(install_disk_problems(selector, DISKS, overridden=True))) != can_be_overridden


BOOT = Partition("", "vfat", "C12A7328-F81F-11D2-BA4B-00A0C93EC93B")


@pytest.mark.parametrize(
    ("content", "partitions", "is_refused"),
    [
        *((signature, [], True) for signature in ("bluestore", "lvm2-pv", "zfs", "not-known-yet")),
        ("gpt", [Partition("Basic data partition")], True),
        ("", [Partition()], True),
        ("gpt", [BOOT, Partition("osd", "bluestore")], True),
        ("gpt", [BOOT, Partition("u-data", "xfs")], True),
        ("gpt", [BOOT, Partition("root", "lvm2-pv")], False),
        ("gpt", [], False),
    ],
)
def test_an_install_erases_only_a_blank_disk_or_an_operating_system_unasked(content, partitions, is_refused):
    disks = [Disk("/dev/sda", content=content, partitions=partitions)]
    assert any(install_disk_problems("/dev/sda", disks, overridden=False)) == is_refused
    assert not any(install_disk_problems("/dev/sda", disks, overridden=True))
