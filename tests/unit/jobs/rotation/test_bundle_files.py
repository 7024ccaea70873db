import shutil
import subprocess
from functools import partial
from types import SimpleNamespace

import pyrage
import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret, is_encrypted

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster import durability
from ansible_collections.bronze.talos.plugins.module_utils._engine.runner import run
from ansible_collections.bronze.talos.plugins.module_utils._jobs.identity.credentials import issue_credentials
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import bundle_files
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.rotate import Rotate
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.plugin_utils._controller import AnsibleController
from support.lab import BIN
from support.offline import PaperCluster, bundle_text
from support.repository.sops import SopsKey, files_with

VAULT = VaultLib([("default", VaultSecret(b"sesame"))])
OLD = yaml.safe_load(bundle_text())
FRESH = Bundle({"cluster": {"id": "another-id", "secret": "another-secret"}}, "fresh")


def rotate_files(session):
    """The new bundle, and the old one's file."""
    bundles = Bundles.replacing(session.bundle, FRESH, ["discovery"])
    files = bundle_files.BundleFiles(session, bundles)
    files.keep(is_switched=False)
    assert session.stored_bundles.own().data == OLD
    with pytest.raises(Refusal, match="a rotation of its secrets is unfinished"):
        _ = session.renderer
    with pytest.raises(Refusal, match="might not outlast it"):
        issue_credentials(session)
    files.keep(is_switched=True)
    assert session.stored_bundles.own().data == bundles.new.data != OLD
    return bundles.new.data, files.retire()


def test_a_plain_bundle_behind_a_link_is_replaced_where_it_is_and_kept_out_of_git(tmp_path):
    cluster = PaperCluster(tmp_path)
    link = cluster.cluster_dir / "secrets.yaml"
    link.symlink_to(link.rename(tmp_path / "elsewhere.yaml"))
    new, retired = rotate_files(cluster.context().session)
    assert yaml.safe_load((tmp_path / "elsewhere.yaml").read_text()) == new
    assert (retired.read_text(), retired.stat().st_mode & 0o077) == (bundle_text(), 0)
    assert (cluster.cluster_dir / "bundles" / ".gitignore").read_text() == "*\n"


def test_a_bundle_in_the_vault_stays_there(tmp_path):
    cluster = PaperCluster(tmp_path)
    path = cluster.write("secrets.yaml", VAULT.encrypt(bundle_text()))
    session = cluster.context().session
    # The run has another cluster's password too, and first.
    loader = SimpleNamespace(_vault=VaultLib([("dev", VaultSecret(b"another")), *VAULT.secrets]))
    session.controller.encrypt = partial(AnsibleController.encrypt, SimpleNamespace(_loader=loader))
    session.controller.read = lambda file: VAULT.decrypt(data) if is_encrypted(data := file.read_bytes()) else data
    new, retired = rotate_files(session)
    assert [yaml.safe_load(VAULT.decrypt(each.read_bytes())) for each in (path, retired)] == [new, OLD]
    assert files_with(tmp_path, "another-secret", OLD["cluster"]["secret"]) == []
    assert not (cluster.cluster_dir / ".gitignore").exists()


@pytest.mark.parametrize("has_plain_copy", [False, True])
def test_a_bundle_under_sops_is_encrypted_by_its_own_rule(tmp_path, monkeypatch, has_plain_copy):
    cluster, key = PaperCluster(tmp_path), SopsKey(tmp_path, "path_regex: lab/secrets.sops.yaml")
    path = key.encrypt("clusters/lab/secrets.sops.yaml", bundle_text())
    if not has_plain_copy:
        (cluster.cluster_dir / "secrets.yaml").unlink()
    monkeypatch.setenv("SOPS_AGE_KEY", key.environment["SOPS_AGE_KEY"])
    new, retired = rotate_files(cluster.context().session)
    assert [yaml.safe_load(key.decrypt(each)) for each in (path, retired.with_name(path.name))] == [new, OLD]
    assert files_with(tmp_path, "another-secret") == ["secrets.yaml"] * 2 * has_plain_copy


@pytest.fixture
def switched(tmp_path, monkeypatch):
    """A rotation under SOPS, just after the switch."""
    cluster, key = PaperCluster(tmp_path), SopsKey(tmp_path)
    (cluster.cluster_dir / "secrets.yaml").unlink()
    path = key.encrypt("clusters/lab/secrets.sops.yaml", bundle_text())
    monkeypatch.setenv("SOPS_AGE_KEY", key.environment["SOPS_AGE_KEY"])
    session, committed = cluster.context().session, path.read_text()
    bundles = Bundles.replacing(session.bundle, FRESH, ["discovery"])
    files = bundle_files.BundleFiles(session, bundles)
    files.keep(is_switched=True)
    return SimpleNamespace(
        cluster=cluster, key=key, path=path, committed=committed, session=session, bundles=bundles, files=files
    )


def test_a_bundle_that_git_has_reverted_is_put_back_and_keeps_a_copy(switched):
    switched.path.write_text(switched.committed)
    switched.files.retire()
    (copy,) = switched.cluster.cluster_dir.glob("bundles/since-*/secrets.sops.yaml")
    for path in (switched.path, copy):
        assert yaml.safe_load(switched.key.decrypt(path)) == switched.bundles.new.data


def test_files_that_vanish_during_the_run_are_written_again_from_memory(switched):
    shutil.rmtree(switched.cluster.cluster_dir / "bundles")
    switched.path.unlink()
    switched.files.keep(is_switched=True)
    assert bundle_files.read_bundles(switched.session).fingerprint == switched.bundles.fingerprint
    assert switched.session.stored_bundles.own().data == switched.bundles.new.data


def test_a_file_with_conflict_markers_is_kept_and_replaced_by_an_encrypted_one(switched, tmp_path):
    switched.path.write_text(conflict := "<<<<<<< Updated upstream\n=======\n>>>>>>> Stashed changes\n")
    bundle_files.BundleFiles(switched.session, switched.bundles).keep(is_switched=True)
    assert yaml.safe_load(switched.key.decrypt(switched.path)) == switched.bundles.new.data
    assert [each.read_text() for each in tmp_path.rglob("leftover-*/secrets.sops.yaml")] == [conflict]
    assert files_with(tmp_path, "another-secret") == []


@pytest.mark.parametrize("is_reverted", [False, True])
def test_no_bundle_is_overwritten_without_a_copy(switched, is_reverted):
    if is_reverted:
        switched.path.write_text(switched.committed)
    third = Bundles.replacing(switched.bundles.old, Bundle({"cluster": {"id": "3", "secret": "3"}}, ""), ["discovery"])
    bundle_files.BundleFiles(switched.session, third).keep(is_switched=True)
    kept = {each.fingerprint for each in switched.session.stored_bundles.copies()}
    assert kept == {each.fingerprint for each in (third.old, third.new, switched.bundles.new)}


@pytest.mark.parametrize("in_groups", [False, True])
def test_a_recipient_that_the_creation_rule_lacks_does_not_lose_access(tmp_path, monkeypatch, in_groups):
    cluster, key = PaperCluster(tmp_path), SopsKey(tmp_path)
    (cluster.cluster_dir / "secrets.yaml").unlink()
    path = key.encrypt("clusters/lab/secrets.sops.yaml", bundle_text())
    monkeypatch.setenv("SOPS_AGE_KEY", key.environment["SOPS_AGE_KEY"])
    teammate = str(pyrage.x25519.Identity.generate().to_public())
    subprocess.run([BIN / "sops", "rotate", "--in-place", "--add-age", teammate, path], check=True)
    if in_groups:
        data = yaml.safe_load(path.read_text())
        data["sops"]["key_groups"] = [{"age": data["sops"].pop("age")}]
        path.write_text(yaml.safe_dump(data, sort_keys=False))
    session = cluster.context().session
    with pytest.raises(Refusal, match=f"lacks {teammate}, who would lose access"):
        bundle_files.BundleFiles(session, Bundles.replacing(session.bundle, FRESH, ["discovery"]))


def test_secrets_that_could_not_be_kept_are_never_made(tmp_path, monkeypatch):
    cluster, request = PaperCluster(tmp_path), {"talos_rotate": "all", "talos_confirm": "lab"}
    monkeypatch.chdir(tmp_path)
    given, job = (cluster.context(**request, **more).session for more in ({"talos_secrets": bundle_text()}, {}))
    job.controller.under_awx = True
    for session, words in ((given, "comes from a variable"), (job, "would vanish with this job")):
        # The example addresses are never dialled, whatever the guard does.
        session.records = None
        with pytest.raises(Refusal, match=words):
            run(Rotate(session, session.cluster.nodes))


def test_a_volume_for_the_old_bundles_does_not_keep_the_new_one(tmp_path, monkeypatch):
    cluster = PaperCluster(tmp_path)
    monkeypatch.setattr(durability, "_vanishes", lambda _, path: path.name != "bundles")
    session = cluster.context().session
    session.controller.under_awx = True
    assert [each.subject for each in bundle_files.storage_problems(session)] == [
        str(cluster.cluster_dir / "secrets.yaml")
    ]
