"""Longhorn's replicas in a snapshot, against the folders that the nodes have now."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import PendingRestore
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.restoring.corrections import corrections
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.restoring.release import (
    release_patch,
    remaining_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.restoring.replicas import (
    DISCARDED,
    HELD,
    NO_FOLDER,
    OUTDATED,
    UNREADABLE,
    Folder,
    Folders,
)
from support.objects.longhorn import REPLICA_STATES, STAMP

DISK, NOW = "/var/mnt/longhorn", "2026-02-02T00:00:00Z"
VOLUME = {"metadata": {"name": "db"}, "spec": {}}


def replicas(places, **spec):
    """`places` is like `w1 w2:failed`. Each replica is named for its node."""
    found = []
    for node, state in (each.partition(":")[::2] for each in places.split()):
        own = {"volumeName": "db", "nodeID": node, "diskPath": f"{DISK}/", "dataDirectoryName": f"db-{node}"}
        found.append(
            {"metadata": {"name": node, "uid": "old"}, "spec": own | REPLICA_STATES[state or "healthy"] | spec}
        )
    return found


def correct(snapshot, present, *, later="", unread="", gone=(), wiped="", **others):
    nodes = {"w1", "w2", "w3"} - set(unread.split())
    folders = Folders({(node, DISK): frozenset({f"db-{node}"} if node in present.split() else ()) for node in nodes})
    objects = {"replicas": snapshot, "volumes": [VOLUME], "engines": [], "settings": [], **others}
    newer = (lambda _: replicas(later)) if later else None
    pending = PendingRestore(lambda kind: objects[kind.plural], newer, lambda node, _: node in wiped.split())
    return corrections(pending, folders, gone, NOW)


def outcome(snapshot, present, **facts):
    changed = correct(replicas(snapshot), present, **facts).objects
    return {each["metadata"]["name"]: each["metadata"]["annotations"].get(DISCARDED, HELD) for each in changed}


@pytest.mark.parametrize(
    ("snapshot", "present", "facts", "expected"),
    [
        pytest.param("w1 w2", "w1 w2", {"later": "w1 w2"}, {}, id="nothing moved"),
        pytest.param("w1 w2:failed w3:rebuilding", "w1 w2", {}, {}, id="a repair was under way"),
        pytest.param("w1:rebuilding w2:rebuilding", "", {}, {}, id="never attached"),
        pytest.param("w1 w2", "w2 w3", {}, {"w1": NO_FOLDER}, id="one moved"),
        pytest.param("w1 w2", "w3", {}, {"w1": NO_FOLDER, "w2": NO_FOLDER}, id="all moved"),
        pytest.param("w1:rebuilding", "w3", {}, {"w1": NO_FOLDER}, id="first attached since, and moved"),
        pytest.param("w1 w2:failed", "w1", {}, {"w2": NO_FOLDER}, id="a salvage would create it"),
        pytest.param("w1 w2:failed", "w2", {}, {"w1": NO_FOLDER, "w2": OUTDATED}, id="only a failed one is left"),
        pytest.param("w1 w2:rebuilding", "w2", {}, {"w1": NO_FOLDER, "w2": OUTDATED}, id="only a part is left"),
        pytest.param("w1 w2:failed", "w2", {"later": "w2"}, {"w1": NO_FOLDER}, id="the failed one was rebuilt"),
        pytest.param("w1 w2", "w1 w2 w3", {"later": "w2 w3"}, {"w1": OUTDATED}, id="replaced while its node was down"),
        pytest.param("w1 w2", "w1 w2", {"later": "w1:failed w2"}, {"w1": OUTDATED}, id="failed since"),
        pytest.param("w1 w2", "w1 w2", {"later": "w1:failed w2:failed"}, {}, id="faulted since"),
        pytest.param("w1 w2", "w1 w2", {"wiped": "w1"}, {"w1": NO_FOLDER}, id="one is about to be wiped"),
        pytest.param("w1 w2", "w2", {"unread": "w1"}, {"w1": UNREADABLE}, id="one node is away"),
        pytest.param("w1 w2", "", {"unread": "w1"}, {"w1": HELD, "w2": NO_FOLDER}, id="the last hope is away"),
        pytest.param("w1", "", {"unread": "w1", "gone": ["w1"]}, {"w1": UNREADABLE}, id="its node is gone for good"),
    ],
)
def test_only_replicas_that_still_have_the_data_are_left_to_longhorn(snapshot, present, facts, expected):
    assert outcome(snapshot, present, **facts) == expected


def test_a_discarded_replica_is_neither_started_nor_salvaged_nor_revived_by_its_engine():
    engine = {
        "metadata": {"name": "db-e-0"},
        "spec": {"replicaAddressMap": {"w1": "a", "w2": "b"}},
        "status": {"replicaModeMap": {"w1": "RW", "w2": "RW"}, "currentReplicaAddressMap": None},
    }
    replica, engine = correct(replicas("w1 w2"), "w2", engines=[engine]).objects
    wanted = {
        "healthyAt": "",
        "lastHealthyAt": STAMP,
        "failedAt": NOW,
        "desireState": "stopped",
        "rebuildRetryCount": 5,
    }
    assert replica["spec"].items() >= wanted.items()
    assert replica["metadata"]["uid"] != "old"
    assert (engine["spec"]["replicaAddressMap"], engine["status"]["replicaModeMap"]) == ({"w2": "b"}, {"w2": "RW"})


def test_a_volume_with_no_replica_left_is_named_before_and_after():
    corrected = correct(replicas("w1"), "w3")
    assert corrected.notes[-1].endswith(f"has its data. Its data may be in w3:{DISK}/replicas/db-w3.")
    assert [each.subject for each in remaining_problems([VOLUME], corrected.objects, [])] == ["volume db"]
    assert list(remaining_problems([VOLUME], [*corrected.objects, *replicas("w2")], [])) == []


def test_only_a_wipe_of_the_last_replica_is_a_loss():
    both = correct(replicas("w1 w2"), "w1 w2", wiped="w1 w2")
    assert [loss.subject for loss in both.losses] == ["volume db"]
    assert both.notes[-1].endswith("none of the snapshot's replicas has its data.")
    assert correct(replicas("w1 w2"), "w1 w2", wiped="w1").losses == []
    assert correct(replicas("w1 w2"), "", wiped="w1").losses == []


def test_replicas_on_block_devices_are_left_alone_and_named():
    stored = replicas("w1", dataEngine="v2")
    assert correct(stored, "").objects == []
    assert "db have no folders" in next(remaining_problems([VOLUME], stored, [])).cause


@pytest.mark.parametrize(
    ("name", "value", "safe"),
    [
        ("orphan-resource-auto-deletion", "instance; replica-data", "instance"),
        ("orphan-auto-deletion", "true", "false"),
    ],
)
def test_longhorn_may_not_delete_the_replicas_that_the_snapshot_does_not_know(name, value, safe):
    (setting,) = correct([], "", settings=[{"metadata": {"name": name}, "value": value}]).objects
    assert setting["value"] == safe
    assert f"set it back to {value}" in next(remaining_problems([], [], [setting])).remedy
    assert correct([], "", settings=[setting]).objects == []


def test_a_disk_that_is_not_mounted_does_not_pass_for_an_empty_one():
    def list_folder(address, path):
        if address == "broken":
            raise RpcError("input/output error", "Unknown")
        return ["longhorn-disk.cfg"] if (address, path) == ("empty", DISK) else []

    nodes = ["empty", "unmounted", "broken", "silent"]
    addresses = {name: name for name in nodes[:-1]}
    folders = Folders.read(SimpleNamespace(list_folder=list_folder), addresses, [(name, DISK) for name in nodes])
    assert [folders.of(each) for each in replicas(" ".join(nodes))] == [Folder.MISSING, *[Folder.UNKNOWN] * 3]


def test_a_held_replica_gets_its_data_back_only_with_its_folder():
    (held,) = correct(replicas("w1"), "", unread="w1").objects

    def released(replica, folder, has_data=False, is_gone=False):
        return release_patch(replica, folder, volume_has_data=has_data, node_is_gone=is_gone)

    assert released(held, Folder.PRESENT)["spec"] == {"healthyAt": STAMP}
    assert released(held, Folder.MISSING)["metadata"]["annotations"] == {DISCARDED: NO_FOLDER, HELD: None}
    assert released(held, Folder.UNKNOWN) is None
    assert released(held, Folder.UNKNOWN, is_gone=True)["spec"]["healthyAt"] == ""
    assert "spec" not in released(held, Folder.UNKNOWN, has_data=True)
    rebuilding = {**held, "spec": {**held["spec"], "failedAt": ""}}
    assert "spec" not in released(rebuilding, Folder.PRESENT)
