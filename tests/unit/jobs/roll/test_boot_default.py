"""What the record and the boot loader say of a node's next boot, and of why it is out of service."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.boot_default import (
    BootDefault,
    default_after_upgrade,
    default_entry,
    read_boot_default,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Slots
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.work import boot_default_problems

OLD, NEW, TWIN = "Talos-v1.12.6.efi", "Talos-v1.12.7.efi", "Talos-v1.12.6~1.efi"
MACHINE = SimpleNamespace(address="node", version="v1.12.6", booted=SimpleNamespace(schematic_id="old"))


class Talos:
    def __init__(self, log="", error="stat: no such file or directory", **entries):
        self.log, self.error, self.entries = log, error, entries

    def boot_id(self, _):
        return "this boot"

    def call(self, _, command, path):
        if command == "logs":
            return SimpleNamespace(stdout=self.log)
        for name, entry in self.entries.items():
            if f"LoaderEntry{name.title()}-" in path:
                return SimpleNamespace(stdout=(b"\7\0\0\0" + f"{entry}\0".encode("utf-16-le")).decode())
        raise RpcError(self.error, "Unknown")


def slots(version="v1.12.7", **stored):
    images = {"before": {"version": "v1.12.6", "schematic": "old"}, "after": {"version": version, "schematic": "new"}}
    return Slots.model_validate(images | stored)


@pytest.mark.parametrize(
    ("talos", "known", "expected"),
    [
        (Talos(default=NEW, selected=OLD), slots(), BootDefault.OTHER),
        (Talos(default=NEW, selected=OLD), slots(rolledBack=True), BootDefault.OTHER),
        (Talos(default=OLD, selected=NEW), slots(), BootDefault.RUNNING),
        (Talos(default=TWIN, selected=OLD), slots("v1.12.6", beforeEntry=OLD.lower()), BootDefault.OTHER),
        (Talos(default=OLD, selected=TWIN), slots("v1.12.6", beforeEntry=OLD.lower()), BootDefault.RUNNING),
        (Talos(default=OLD, selected=OLD.lower()), slots("v1.12.6"), BootDefault.RUNNING),
        (Talos(default=TWIN, selected=OLD), slots("v1.12.6"), BootDefault.UNKNOWN),
        (Talos(default=OLD), slots(), BootDefault.UNKNOWN),
        (Talos(log="INFO removing fallback entry"), slots(), BootDefault.OTHER),
        (Talos(log="INFO removing fallback entry"), slots(default="before"), BootDefault.RUNNING),
        (Talos(), slots(default="after"), BootDefault.OTHER),
        (Talos(), slots(), BootDefault.UNKNOWN),
        (Talos(), slots(rolledBack=True), BootDefault.UNKNOWN),
        (Talos(), slots(rolledBack=True, boot="an earlier boot"), BootDefault.RUNNING),
        (Talos(), slots(boot="this boot"), BootDefault.RUNNING),
        (Talos(), None, BootDefault.RUNNING),
    ],
)
def test_the_default_of_a_node_on_its_old_image_is_unknown_until_something_shows_it(talos, known, expected):
    assert default_after_upgrade(talos, MACHINE, known, is_armed=False) is expected


def test_a_default_that_an_earlier_install_left_in_the_firmware_does_not_count_under_grub():
    assert read_boot_default(Talos(default=NEW), MACHINE) is BootDefault.RUNNING
    assert read_boot_default(Talos(default=NEW, selected=OLD), MACHINE) is BootDefault.OTHER


def test_replace_image_overrides_only_a_default_that_no_upgrade_on_record_explains():
    reimaged = SimpleNamespace(boot_default=BootDefault.OTHER, slots=None, machine=MACHINE)
    rescued = SimpleNamespace(boot_default=BootDefault.OTHER, slots=slots(), machine=MACHINE)

    (problem,) = boot_default_problems(reimaged, may_replace_image=False)

    assert "add -e talos_allow=replace_image" in problem.remedy
    assert list(boot_default_problems(reimaged, may_replace_image=True)) == []
    assert list(boot_default_problems(rescued, may_replace_image=True)) == [BootDefault.OTHER.problem]


def test_a_stale_default_is_not_recorded_as_the_name_of_the_running_image():
    assert default_entry(Talos(default=NEW), MACHINE) == ""
    assert default_entry(Talos(default=TWIN), MACHINE) == TWIN.lower()


def test_a_variable_that_cannot_be_read_is_not_taken_to_be_absent():
    with pytest.raises(RpcError, match="input/output error"):
        read_boot_default(Talos(error="input/output error"), MACHINE)
