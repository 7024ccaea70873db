"""Snapshots and members' database files: opening them, correcting them, and saving them before a wipe."""

import base64
import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD, Kind
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd import snapshot as snapshots
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import checks as restore_plan
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import recovery as aftermath
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.etcd_database import read_keys
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.old_etcd import OldEtcd, save_old_etcd
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_file import open_snapshot
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_objects import SnapshotObjects
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.objects.etcd_database import PAGE_SIZE, database

CP1, CP2 = (Node(f"cp{n}", "controlplane", f"192.0.2.{n}", (), None) for n in (1, 2))
BEHIND, AHEAD = database({"/a": b"1"}), database({"/a": b"1"}, last_commit={"/b": b"2"})
SNAPSHOT = SimpleNamespace(time=datetime(2026, 3, 1, tzinfo=UTC))
WIDGET = Kind("example.org/v1", "widgets")


def session_with(folder=Path(), files=None, allow=()):
    """No member gives a snapshot. `files` has each one's database file, or the error for reading it."""

    def call(address, command, *_, **__):
        answer = files[address] if command == "read" else RpcError("connection refused", "Unknown")
        if isinstance(answer, Exception):
            raise answer
        return SimpleNamespace(raw=answer)

    warnings = []
    return SimpleNamespace(
        talos=SimpleNamespace(call=call),
        settings=SimpleNamespace(backup_identity=None),
        redactor=SimpleNamespace(learn_values=lambda _: None),
        cluster=SimpleNamespace(name="lab", backup_dir=folder, allows=lambda name: name in allow),
        say=print,
        warn=warnings.append,
        warnings=warnings,
    )


def store_in(folder, keep=Path.write_bytes):
    name = "etcd-lab-20260302T000000Z.{}.snapshot"
    return SimpleNamespace(new_path=lambda label: folder / name.format(label), keep=keep)


def save(folder, files, allow=(), in_quorum=(), **store):
    session = session_with(folder, dict(zip((CP1.address, CP2.address), files, strict=True)), allow)
    return save_old_etcd(session, OldEtcd([CP1, CP2], in_quorum), SNAPSHOT, store_in(folder, **store)), session


def opened(tmp_path, content, allow=("unverified_snapshot",)):
    (path := tmp_path / "db").write_bytes(content)
    return open_snapshot(session_with(allow=allow), path)


def test_a_snapshot_that_does_not_fit_into_memory_is_named(tmp_path, monkeypatch):
    def exhausted(_):
        raise MemoryError

    monkeypatch.setattr(Path, "read_bytes", exhausted)
    with pytest.raises(Refusal, match="db: it does not fit into this machine's memory"):
        opened(tmp_path, AHEAD)


def test_each_members_database_file_is_copied_if_none_gives_a_snapshot(tmp_path):
    saved, _ = save(tmp_path, [AHEAD, BEHIND])
    assert {path.name.split(".", 1)[1]: path.read_bytes() for path in saved.databases} == {
        "before-restore.cp1.db": AHEAD,
        "before-restore.cp2.db": BEHIND,
    }
    assert (saved.snapshot, saved.newest) == (None, AHEAD)
    assert snapshots.backups([path.name for path in saved.databases], "lab") == []


def test_a_damaged_database_file_is_copied_too_and_a_missing_one_stops_nothing(tmp_path):
    saved, _ = save(tmp_path, [b"rubble", RpcError("stat db: no such file or directory", "NotFound")])
    assert ([path.read_bytes() for path in saved.databases], saved.newest) == ([b"rubble"], None)


def test_a_database_file_that_cannot_be_copied_is_wiped_only_with_consent(tmp_path):
    files = [BEHIND, RpcError("input/output error", "Unknown")]
    with pytest.raises(Refusal, match=r"cp2: .* add -e talos_allow=local_data"):
        save(tmp_path, files)
    saved, session = save(tmp_path, files, allow=["local_data"])
    assert (len(saved.databases), len(session.warnings)) == (1, 1)


def test_a_full_disk_on_the_controller_does_not_cost_what_is_left_of_etcd(tmp_path):
    def keep(*_):
        raise TalosError("No space left on device")

    with pytest.raises(TalosError, match="nothing was wiped"):
        save(tmp_path, [AHEAD, BEHIND], keep=keep)


def test_an_etcd_with_quorum_must_give_a_snapshot(tmp_path):
    with pytest.raises(TalosError, match="nothing was wiped"):
        save(tmp_path, [AHEAD, BEHIND], in_quorum=[CP1, CP2])


def test_a_run_after_the_wipe_finds_what_the_one_before_has_saved(tmp_path):
    def newest():
        return save_old_etcd(session_with(tmp_path), OldEtcd([], []), SNAPSHOT, None).newest

    (tmp_path / "etcd-lab-20260201T000000Z.snapshot").write_bytes(BEHIND)
    (tmp_path / "etcd-lab-2-20260401T000000Z.snapshot").write_bytes(BEHIND)
    assert newest() is None
    save(tmp_path, [BEHIND, AHEAD])
    assert newest() == AHEAD


def test_a_database_file_is_opened_only_with_consent_and_gets_a_checksum(tmp_path):
    with pytest.raises(Refusal, match="add -e talos_allow=unverified_snapshot"):
        opened(tmp_path, AHEAD, allow=())
    assert opened(tmp_path, AHEAD).data == AHEAD + hashlib.sha256(AHEAD).digest()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (AHEAD[:-PAGE_SIZE], "it is cut short: it has"),
        (AHEAD + bytes(32), "does not match its checksum"),
        (bytes(PAGE_SIZE), "does not begin like an etcd database"),
        (b"", "do not end in a checksum"),
    ],
    ids=["cut", "checksum", "zeros", "empty"],
)
def test_consent_does_not_cover_damage_that_shows(tmp_path, content, reason):
    with pytest.raises(Refusal, match=reason):
        opened(tmp_path, content)


def test_the_last_whole_commit_of_a_database_file_counts():
    torn = bytearray(AHEAD)
    torn[PAGE_SIZE + 60] ^= 1
    assert (list(read_keys(AHEAD, ("/",))), list(read_keys(bytes(torn), ("/",)))) == (["/a", "/b"], ["/a"])


def widget(name, **fields):
    return {"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": name, "namespace": "x"}, **fields}


def stored(*widgets):
    values = {}
    for each in widgets:
        managed = {**each, "metadata": {**each["metadata"], "managedFields": [{"manager": "m" * 50}]}}
        values[f"/registry/example.org/widgets/x/{each['metadata']['name']}"] = json.dumps(managed).encode()
    objects = SnapshotObjects(database(values))
    return objects, objects.find(WIDGET)


def test_an_object_is_replaced_in_a_snapshot_that_stays_sound():
    objects, (_, untouched) = stored(widget("a", size=1), widget("b", size=2))
    corrected = objects.snapshot_with([widget("a", size=1, note="größer")])
    assert snapshots.damage(corrected) is None
    assert SnapshotObjects(corrected).find(WIDGET) == [widget("a", size=1, note="größer"), untouched]


def test_an_object_that_outgrows_its_place_is_an_error():
    objects, _ = stored(widget("a"))
    with pytest.raises(TalosError, match="no room to correct Widget a"):
        objects.snapshot_with([widget("a", note="long" * 100)])


def test_encrypted_objects_do_not_pass_for_none():
    objects = SnapshotObjects(database({"/registry/pods/x/a": b"k8s:enc:kms:v2:..."}))
    assert objects.find(POD) == []
    (confirmation,) = restore_plan._loss_confirmations(session_with(), SimpleNamespace(objects=objects), {})
    assert confirmation.override == "local_data"
    assert "its pods are encrypted" in confirmation.problem.cause


def pem(name):
    return f"-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


BUNDLE = SimpleNamespace(bootstrap_token="ours.x", authority=lambda name: SimpleNamespace(pem=pem(name).encode()))


def test_only_the_authorities_that_no_control_plane_trusts_are_taken_out():
    main = {"cluster": {"acceptedCAs": [{"crt": encoded(pem("own"))}]}}
    config = MachineConfig(yaml.safe_dump_all([main, {"kind": "KubeAggregatorCAConfig", "acceptedCAs": [pem("too")]}]))
    trusted = {
        "client-ca-file": pem("k8s") + pem("own"),
        "requestheader-client-ca-file": pem("k8saggregator") + pem("too"),
    }
    live = {"data": {key: pem("old") + text for key, text in trusted.items()}}
    assert aftermath.without_replaced_authorities(BUNDLE, [config], live) == {"data": trusted}
    assert aftermath.without_replaced_authorities(BUNDLE, [config], {"data": trusted}) is None


def test_only_former_tokens_of_talos_are_revoked():
    talos = {"auth-extra-groups": encoded("system:bootstrappers:nodes")}
    tokens = {"ours": talos, "config": talos, "former": talos, "own": {}, "brief": {**talos, "expiration": "eA=="}}
    secrets = [{"metadata": {"name": f"bootstrap-token-{name}"}, "data": data} for name, data in tokens.items()]
    configs = [MachineConfig("cluster: {token: config.x}")]
    assert aftermath.replaced_tokens(BUNDLE, configs, secrets) == ["bootstrap-token-former"]


def test_a_path_is_wiped_unless_it_is_on_a_disk_of_its_own_or_on_another_node():
    on_disk = {"type": "partition", "parentLocation": "/dev/sdb"}
    specs = {"/var": on_disk, "disk": on_disk, "folder": {"type": "directory"}}
    volumes = [SimpleNamespace(spec={**spec, "mountSpec": {"targetPath": path}}) for path, spec in specs.items()]
    kept = {"cp1": restore_plan._kept_mounts(SimpleNamespace(talos=SimpleNamespace(get=lambda *_: volumes)), CP1)}
    paths = ["/var/lib/longhorn", "/var/mnt/folder", "/var/mnt/disk/longhorn"]
    assert [restore_plan._is_wiped(kept, "cp1", path) for path in paths] == [True, True, False]
    assert not restore_plan._is_wiped(kept, "w1", paths[0])
