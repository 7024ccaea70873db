from functools import partial
from types import SimpleNamespace

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret, is_encrypted

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster import durability
from ansible_collections.bronze.talos.plugins.module_utils._jobs.identity.credentials import issue_credentials
from ansible_collections.bronze.talos.plugins.module_utils._jobs.roll.rotation import bundle_files
from ansible_collections.bronze.talos.plugins.module_utils._jobs.roll.rotation.rotate import rotate
from ansible_collections.bronze.talos.plugins.module_utils._jobs.roll.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.plugin_utils._controller import AnsibleController
from support.offline import PaperCluster, bundle_text
from support.sops import SopsKey, files_with

VAULT = VaultLib([("default", VaultSecret(b"sesame"))])
OLD = yaml.safe_load(bundle_text())
FRESH = Bundle({"cluster": {"id": "another-id", "secret": "another-secret"}}, "fresh")


def rotate_files(session):
    """The new bundle, and the old one's file."""
    bundles = Bundles.replacing(session.bundle, FRESH, ["discovery"])
    bundle_files.store(session, bundles)
    assert session.bundle.data == OLD
    with pytest.raises(Refusal, match="a rotation of its secrets is unfinished"):
        _ = session.renderer
    with pytest.raises(Refusal, match="might not outlast it"):
        issue_credentials(session)
    bundle_files.switch(session, bundles)
    assert session.bundle.data == bundles.new.data != OLD
    return bundles.new.data, bundle_files.retire(session)


def test_a_plain_bundle_behind_a_link_is_replaced_where_it_is_and_kept_out_of_git(tmp_path):
    cluster = PaperCluster(tmp_path)
    link = cluster.cluster_dir / "secrets.yaml"
    link.symlink_to(link.rename(tmp_path / "elsewhere.yaml"))
    new, retired = rotate_files(cluster.context().session)
    assert yaml.safe_load((tmp_path / "elsewhere.yaml").read_text()) == new
    assert (retired.read_text(), retired.stat().st_mode & 0o077) == (bundle_text(), 0)
    assert (cluster.cluster_dir / "bundles" / ".gitignore").read_text() == "secrets.yaml\n"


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
    assert not (cluster.cluster_dir / "bundles" / ".gitignore").exists()


@pytest.mark.parametrize("has_plain_copy", [False, True])
def test_a_bundle_under_sops_is_encrypted_by_its_own_rule(tmp_path, monkeypatch, has_plain_copy):
    cluster, key = PaperCluster(tmp_path), SopsKey(tmp_path, "path_regex: lab/secrets.sops.yaml")
    path = key.encrypt("clusters/lab/secrets.sops.yaml", bundle_text())
    if not has_plain_copy:
        (cluster.cluster_dir / "secrets.yaml").unlink()
    monkeypatch.setenv("SOPS_AGE_KEY", key.environment["SOPS_AGE_KEY"])
    new, retired = rotate_files(cluster.context().session)
    assert [yaml.safe_load(key.decrypt(each)) for each in (path, retired.with_name(path.name))] == [new, OLD]
    assert files_with(tmp_path, "another-secret") == ["secrets.yaml"] * has_plain_copy


def test_secrets_that_could_not_be_kept_are_never_made(tmp_path, monkeypatch):
    cluster, request = PaperCluster(tmp_path), {"talos_rotate": "all", "talos_confirm": "lab"}
    monkeypatch.chdir(tmp_path)
    given, job = (cluster.context(**request, **more).session for more in ({"talos_secrets": bundle_text()}, {}))
    job.controller.under_awx = True
    for session, words in ((given, "comes from a variable"), (job, "would vanish with this job")):
        # The example addresses are never dialled, whatever the guard does.
        session.records = None
        with pytest.raises(Refusal, match=words):
            rotate(session, session.cluster.nodes)


def test_a_volume_for_the_old_bundles_does_not_keep_the_new_one(tmp_path, monkeypatch):
    cluster = PaperCluster(tmp_path)
    monkeypatch.setattr(durability, "_vanishes", lambda _, path: path.name != "bundles")
    session = cluster.context().session
    session.controller.under_awx = True
    assert [each.subject for each in bundle_files.storage_problems(session)] == [
        str(cluster.cluster_dir / "secrets.yaml")
    ]
