import json
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.volume_changes import (
    volume_change_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.impact import Impact, impact_of
from ansible_collections.bronze.talos.plugins.module_utils._config.safety import change_problems
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

OLD, NEW = {"slot": 0, "nodeID": {}}, {"slot": 1, "kms": {"endpoint": "https://kms.example"}}
# By the ID of the volume's status.
PLACES = {
    "STATE": "machine: {systemDiskEncryption: {state: %s}}",
    "EPHEMERAL": "kind: VolumeConfig\nname: EPHEMERAL\nencryption: %s",
    "u-data": "kind: UserVolumeConfig\nname: data\nencryption: %s",
    "r-data": "kind: RawVolumeConfig\nname: data\nencryption: %s",
}
pytestmark = pytest.mark.parametrize("volume", PLACES)


def change(volume, before, after, **settings):
    sides = ({"provider": "luks2", "keys": before}, {"provider": "luks2", "keys": after, **settings})
    return compare(*(MachineConfig(PLACES[volume] % json.dumps(side)) for side in sides))


def refusals(differences):
    return [problem.cause for problem in change_problems(differences, "a", "a", may_rename=False)]


@pytest.mark.parametrize(
    ("before", "after"), [([OLD], [OLD, NEW]), ([OLD, NEW], [NEW]), ([OLD, NEW], [OLD, {"slot": 1, "tpm": {}}])]
)
def test_keys_change_with_a_reboot_while_one_stays(volume, before, after):
    (difference,) = change(volume, before, after)
    assert refusals([difference]) == []
    assert impact_of(difference, Minor(1, 12)) is Impact.REBOOT


@pytest.mark.parametrize("after", [[NEW], [{**OLD, "slot": 1}], [{**OLD, "lockToState": True}, NEW]])
def test_a_change_that_keeps_no_key_is_refused(volume, after):
    (cause,) = refusals(change(volume, [OLD], after))
    assert "no key stays" in cause


def test_the_cipher_stays_fixed(volume):
    (cause,) = refusals(change(volume, [OLD], [OLD, NEW], cipher="xchacha12,aes-adiantum-plain64"))
    assert "encrypted when it is created" in cause


def may_drop_the_old_key(volume, **status):
    talos = SimpleNamespace(spec=lambda address, kind, identity: {volume: status}[identity])
    session, machine = SimpleNamespace(talos=talos, presets=PRESETS), SimpleNamespace(address="192.0.2.21")
    return not any(volume_change_problems(session, machine, change(volume, [OLD, NEW], [NEW])))


@pytest.mark.parametrize(("failed_slot", "is_refused"), [(1, True), (0, False), (11, False)])
def test_the_old_key_stays_until_talos_has_enrolled_the_new(volume, failed_slot, is_refused):
    failure = f"error adding key slot {failed_slot} *keys.KMSKeyHandler: EOF"
    assert may_drop_the_old_key(volume, encryptionFailedSyncs=[failure]) is not is_refused


def test_the_old_key_stays_until_talos_has_opened_the_volume_with_both(volume):
    assert not may_drop_the_old_key(volume, configuredEncryptionKeys=["nodeID"])
    assert may_drop_the_old_key(volume, configuredEncryptionKeys=["kms", "nodeID"])
