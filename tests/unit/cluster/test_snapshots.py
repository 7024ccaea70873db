import hashlib
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pyrage
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._clients import age, snapshot_transfer
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd import snapshot
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.backup import Store
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.bootstrap import new_cluster_problems
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_file import load_snapshot
from support.offline import PaperCluster

KEY = pyrage.x25519.Identity.generate()
SEALED = bytes(4096) + hashlib.sha256(bytes(4096)).digest()
ENCRYPTED = age.Recipients([str(KEY.to_public())]).encrypt(SEALED)


def name(day, cluster="lab", **keywords):
    return snapshot.file_name(cluster, datetime(2026, 1, day, tzinfo=UTC), **{"encrypted": False, **keywords})


def test_retention_counts_only_the_clusters_regular_snapshots():
    ours = [name(1, encrypted=True), name(2), name(3, encrypted=True), name(4)]
    others = [name(1, "lab-2"), name(1, label="before-restore"), f"{name(1)}.keep", "notes"]
    assert snapshot.expired([*others, *reversed(ours)], "lab", name(4), keep=2) == ours[:2]
    assert snapshot.expired(ours, "lab", name(4), keep=0) == []
    assert snapshot.expired(ours, "lab", name(4), keep=6) == []


def test_the_new_snapshot_stays_when_the_clock_has_gone_back():
    assert snapshot.expired([name(1), name(9)], "lab", name(1), keep=1) == [name(9)]


@pytest.mark.parametrize(("file", "blocks"), [(name(1), True), ("by-hand.db", True), (name(1, "other"), False)])
def test_another_clusters_snapshots_do_not_stop_a_first_bootstrap(tmp_path, file, blocks):
    cluster = PaperCluster(tmp_path)
    cluster.write(f"out/snapshots/{file}", "")
    assert bool(list(new_cluster_problems(cluster.context().session, {}))) == blocks


@pytest.mark.parametrize(
    ("content", "identity", "reason"),
    [
        (b"", None, "cut short"),
        (SEALED[:-1], None, "cut short"),
        (SEALED[:-32], None, "cut short"),
        (b"?" + SEALED[1:], None, "does not match its checksum"),
        (SEALED, None, "does not begin like an etcd database"),
        (ENCRYPTED, str(KEY), "does not begin like an etcd database"),
        (ENCRYPTED, None, "it is encrypted"),
        (ENCRYPTED[:-100], str(KEY), "cannot be decrypted"),
        (ENCRYPTED, str(pyrage.x25519.Identity.generate()), "cannot be decrypted"),
        (ENCRYPTED, "keys/backup.txt", "not its path"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " in value else "",
)
def test_a_file_that_cannot_be_restored_is_refused_with_the_cause(tmp_path, content, identity, reason):
    cluster = PaperCluster(tmp_path)
    context = cluster.context(talos_snapshot=str(cluster.write("file", content)), talos_backup_identity=identity)
    with pytest.raises(Refusal, match=reason):
        load_snapshot(context.session)


@pytest.mark.parametrize("given", [None, "missing"])
def test_without_a_snapshot_the_newest_is_suggested(tmp_path, given):
    cluster = PaperCluster(tmp_path)
    for day in (1, 2):
        cluster.write(f"out/snapshots/{name(day)}", "")
    with pytest.raises(Refusal, match=name(2)):
        load_snapshot(cluster.context(talos_snapshot=given).session)


def latest_among(tmp_path, *names):
    """Return the refusal, which names the chosen file because every file is empty."""
    cluster = PaperCluster(tmp_path)
    for each in names:
        cluster.write(f"out/snapshots/{each}", "")
    with pytest.raises(Refusal) as refused:
        load_snapshot(cluster.context(talos_snapshot="latest").session)
    return refused.value.problems[0]


@pytest.mark.parametrize(
    ("later", "is_chosen"),
    [
        ("etcd-lab-20260309T000000Z.snapshot.age", True),
        ("etcd-lab-20260309T000000Z.before-destroy.snapshot", True),
        ("etcd-lab-20260309T000000Z.before-restore.snapshot", False),
        ("etcd-lab-20260309T000000Z.before-restore.cp1.db", False),
        ("etcd-lab-2-20260309T000000Z.snapshot", False),
    ],
)
def test_latest_is_this_clusters_newest_snapshot_but_never_what_a_restore_replaced(tmp_path, later, is_chosen):
    problem = latest_among(tmp_path, name(1), name(2), later)
    assert problem.subject.endswith(later if is_chosen else name(2))


def test_latest_needs_a_backup(tmp_path):
    assert "holds no backup" in latest_among(tmp_path, "etcd-lab-20260309T000000Z.before-restore.snapshot").cause


def test_latest_is_refused_if_a_wrong_clock_has_dated_a_snapshot(tmp_path):
    assert "in the future" in latest_among(tmp_path, name(1), "etcd-lab-20990101T000000Z.snapshot").cause


def test_ssh_keys_encrypt_and_decrypt(tmp_path):
    key = Ed25519PrivateKey.generate()
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    recipients = f"{KEY.to_public()}, {public.decode()} backup key\n"
    context = PaperCluster(tmp_path).context(talos_backup_recipients=recipients, talos_backup_identity=private.decode())
    settings = context.session.settings
    encrypted = age.Recipients(settings.backup_recipients).encrypt(SEALED)
    assert age.decrypt(encrypted, settings.backup_identity, "") == age.decrypt(encrypted, str(KEY), "") == SEALED


def test_a_private_key_given_as_a_recipient_is_refused_and_not_shown():
    with pytest.raises(Refusal, match="entry 2 is not a public key") as refused:
        age.Recipients([str(KEY.to_public()), str(KEY)])
    assert str(KEY) not in str(refused.value)


def test_under_awx_a_folder_of_the_job_is_refused(tmp_path):
    context = PaperCluster(tmp_path).context()
    context.controller.under_awx = True
    context.controller.environment["AWX_PRIVATE_DATA_DIR"] = str(tmp_path)
    with pytest.raises(Refusal, match="would vanish with this job"):
        Store(context.session)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reopen a file that has no name")
def test_talosctl_gets_the_snapshot_in_a_private_file_that_no_folder_lists():
    seen = []

    def call(*arguments, timeout):
        path = Path(arguments[-1])
        seen.append((path.read_bytes(), path.stat().st_nlink, path.parent.stat().st_mode & 0o777))

    snapshot_transfer.bootstrap_from(SimpleNamespace(call=call), "", SEALED)
    assert seen == [(SEALED, 0, 0o700)]
