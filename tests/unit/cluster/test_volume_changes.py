from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import Resource
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.volume_changes import (
    volume_change_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.impact import Impact, impact_of
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

USER = "kind: UserVolumeConfig\nname: data\nvolumeType: %s\nprovisioning: {diskSelector: {match: %s}}"
EXISTING = "kind: ExistingVolumeConfig\nname: data\ndiscovery: {volumeSelector: {match: %s}}"
ON_DISK = {"type": "disk", "location": "/dev/sdb"}


def problems(before, after, status=ON_DISK, allow=(), unreplicated=()):
    session = SimpleNamespace(
        presets=SimpleNamespace(storages={"some": SimpleNamespace(unreplicated_volumes=unreplicated)}),
        cluster=SimpleNamespace(allows=lambda name: name in allow),
        talos=SimpleNamespace(get=lambda *_: [Resource("u-data", status), Resource("e-data", status)]),
    )
    differences = compare(MachineConfig(before), MachineConfig(after))
    return list(volume_change_problems(session, SimpleNamespace(address=""), differences))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (USER % ("disk", "a"), USER % ("disk", "b")),
        (USER % ("disk", "a"), USER % ("partition", "a")),
        (EXISTING % "a", EXISTING % "b"),
    ],
)
def test_a_change_that_leaves_a_volumes_data_behind_needs_consent_and_a_reboot(before, after):
    (problem,) = problems(before, after)
    assert all(part in problem.cause for part in ("next boot", "/var/mnt/data", "/dev/sdb", "stays behind"))
    assert problems(before, after, allow=["local_data"]) == []
    (difference,) = compare(MachineConfig(before), MachineConfig(after))
    assert impact_of(difference, Minor(1, 13)) is Impact.REBOOT


def test_a_partition_keeps_its_place_under_a_new_selector_or_its_default_type():
    before = USER % ("partition", "a")
    assert problems(before, USER % ("partition", "b")) == []
    assert problems(before.replace("volumeType: partition\n", ""), before) == []


def test_a_selector_that_never_matched_can_be_corrected():
    assert problems(USER % ("disk", "a"), USER % ("disk", "b"), status={"type": "disk", "phase": "failed"}) == []


def test_a_volume_that_its_storage_preset_does_not_replicate_leaves_the_config_only_with_consent():
    before, after = USER % ("partition", "a"), "machine: {}"
    (problem,) = problems(before, after, unreplicated=["data"])
    assert all(part in problem.cause for part in ("/var/mnt/data", "/dev/sdb"))
    assert problems(before, after, unreplicated=["data"], allow=["local_data"]) == []
    assert problems(before, after, unreplicated=["other"]) == []
