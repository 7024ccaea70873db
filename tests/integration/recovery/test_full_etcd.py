"""A snapshot that was taken under etcd's NOSPACE alarm."""

import subprocess
from base64 import b64decode
from contextlib import contextmanager
from json import loads
from pathlib import Path
from random import Random

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import bbolt
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.etcd_database import (
    repaired,
    stored_alarms,
)
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.scratch_etcd import (
    CLIENTS,
    LISTEN,
    MEMBER,
    MEMBERS,
)
from support.in_process import run_module
from support.lab import BIN, Lab
from support.project import Project

QUOTA = 2_000_000


def back_up(lab):
    return Path(run_module(lab.directory, "talos_backup")["path"])


def restore(lab, snapshot):
    consent = {"talos_confirm": "lab", "talos_allow": ["downtime"]}
    return Project(lab.directory).run("restore", talos_snapshot=str(snapshot), **consent)


def test_a_full_cluster_is_restored_from_its_own_snapshot_and_takes_writes_again(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, no_storage=True, in_memory=True) as lab:
        Project(lab.directory).run("site", talos_gitops="none")
        lab.kubectl("create", "configmap", "treasure")
        lab.command("fault", "etcd-alarm", "cp1")
        lab.command("expect", "quorum-lost")
        snapshot = back_up(lab)
        assert stored_alarms(snapshot.read_bytes()) == ["NOSPACE"]

        assert "taken under the alarm NOSPACE" in restore(lab, snapshot).output

        lab.kubectl("create", "configmap", "afterwards")
        assert lab.get("configmap", "treasure", "default")
        assert stored_alarms(snapshot.read_bytes()) == ["NOSPACE"]

        quota = '{"cluster": {"etcd": {"extraArgs": {"quota-backend-bytes": "4096"}}}}'
        Project(lab.directory).talosctl(lab.address("cp1"), "patch", "machineconfig", "--patch", quota)
        before = lab.writes()
        with pytest.raises(Refusal, match="exceed etcd's quota of 4096"):
            run_module(lab.directory, "talos_operation name=restore", talos_snapshot=str(snapshot), talos_confirm="lab")
        assert lab.writes() == before


@contextmanager
def real_etcd(folder, snapshot=None, quota=QUOTA):
    """Yield a function that runs etcdctl against an etcd on Unix sockets."""
    folder.mkdir()

    def etcdctl(*arguments, stdin=None, check=True):
        command = [BIN / "etcdctl", f"--endpoints={CLIENTS}", "--dial-timeout=60s", "--command-timeout=60s", *arguments]
        return subprocess.run(command, cwd=folder, input=stdin, capture_output=True, text=True, check=check)

    if snapshot:
        (folder / "snapshot").write_bytes(snapshot)
        # Talos asks for the status first, which checks every page of the file.
        etcdctl("snapshot", "status", "snapshot")
        etcdctl("snapshot", "restore", "snapshot", "--skip-hash-check", *MEMBER, MEMBERS)
    command = [BIN / "etcd", *MEMBER, MEMBERS, *LISTEN, f"--quota-backend-bytes={quota}", "--unsafe-no-fsync"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            etcdctl("get", "ready")
            yield etcdctl
        finally:
            server.kill()


def filled(folder, snapshot, quota):
    """Return a snapshot from after random writes and deletes have raised the alarm, and all that etcd then held."""
    dice = Random(1)
    with real_etcd(folder, snapshot, quota) as etcdctl:
        lease = etcdctl("lease", "grant", "3600").stdout.split()[1]
        etcdctl("put", "/leased", "value", f"--lease={lease}")
        while not etcdctl(
            "put", f"/key/{dice.randrange(60)}", stdin="x" * dice.randrange(1, 30000), check=False
        ).stderr:
            if dice.random() < 0.2:
                etcdctl("del", f"/key/{dice.randrange(60)}")
        # A delete still works, so the last revision is a tombstone.
        etcdctl("del", "--prefix", "/key/1")
        etcdctl("snapshot", "save", "full")
        return (folder / "full").read_bytes(), content(etcdctl)


def content(etcdctl):
    answer = loads(etcdctl("get", "--prefix", "/", "--write-out=json").stdout)
    return answer["header"]["revision"], {b64decode(each["key"]): each for each in answer["kvs"]}


@pytest.mark.extended
@pytest.mark.parametrize(("leaf_size", "children"), [(bbolt.LEAF_SIZE, bbolt.CHILDREN_PER_BRANCH), (1, 4)])
def test_the_real_etcd_serves_the_same_keys_from_the_repaired_file(tmp_path, monkeypatch, leaf_size, children):
    monkeypatch.setattr(bbolt, "LEAF_SIZE", leaf_size)
    monkeypatch.setattr(bbolt, "CHILDREN_PER_BRANCH", children)
    snapshot, held = filled(tmp_path / "old", None, QUOTA)
    assert stored_alarms(snapshot) == ["NOSPACE"]

    with real_etcd(tmp_path / "disarmed", snapshot) as etcdctl:
        etcdctl("alarm", "disarm")
        assert "database space exceeded" in etcdctl("put", "/new", stdin="x" * 30000, check=False).stderr

    with real_etcd(tmp_path / "repaired", repaired(snapshot)) as etcdctl:
        assert content(etcdctl) == held
        assert "has been compacted" in etcdctl("get", "/leased", "--rev=3", check=False).stderr
        for key in held[1]:
            etcdctl("put", key.decode(), "changed")
        etcdctl("del", "--prefix", "/key/")
        etcdctl("compact", "--physical", str(content(etcdctl)[0]))
        etcdctl("defrag")
        assert (list(content(etcdctl)[1]), etcdctl("alarm", "list").stdout) == ([b"/leased"], "")


@pytest.mark.extended
def test_such_a_snapshot_is_verified_and_restored_on_real_servers(tmp_path):
    with Lab(tmp_path / "lab", controlplanes=1, workers=0, no_storage=True, in_memory=False) as lab:
        Project(lab.directory).run("site", talos_gitops="none")
        lab.kubectl("create", "secret", "generic", "treasure", "--from-literal=gold=bars")
        lab.command("expect", "quorum-lost")
        snapshot = back_up(lab)
        full, _ = filled(tmp_path / "full", snapshot.read_bytes(), snapshot.stat().st_size + QUOTA)
        snapshot.write_bytes(full)

        assert "restores into a scratch etcd" in Project(lab.directory).run("backup", talos_verify=str(snapshot)).output
        assert "taken under the alarm NOSPACE" in restore(lab, snapshot).output

        lab.kubectl("create", "configmap", "afterwards")
        assert lab.get("secret", "treasure", "default")["data"] == {"gold": "YmFycw=="}
