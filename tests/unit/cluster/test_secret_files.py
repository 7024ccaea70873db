"""Secret files in a Git checkout, whether this run writes them or finds them."""

import os

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._clients.files import ignore_file
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.backup import Store
from ansible_collections.bronze.talos.plugins.module_utils._cluster.repository.secret_files import protect_secret_files
from ansible_collections.bronze.talos.plugins.module_utils._config.user_files import UserFile
from support.in_process import run_module
from support.offline import PaperCluster
from support.repository.git import committable, git

VAULTED = "$ANSIBLE_VAULT;1.1;AES256\n6162\n"
PASSWORD = "machine:\n  registries: {config: {a.example: {auth: {password: hunter22}}}}\n"


@pytest.fixture
def paper(tmp_path):
    git(tmp_path, "init")
    return PaperCluster(tmp_path)


def a_run(paper, tasks=1, **variables):
    """Its warnings."""
    context = paper.context(**variables)
    context.controller.environment["PATH"] = os.environ["PATH"]
    for _ in range(tasks):
        protect_secret_files(context.session)
    return context.controller.warnings


def test_a_new_bundle_is_ignored(paper):
    (paper.cluster_dir / "secrets.yaml").unlink()
    assert run_module(paper.directory, "talos_secrets", options={"offline": True})["changed"]
    assert committable(paper.cluster_dir) == set()


def test_plain_files_of_an_earlier_release_are_ignored_by_any_run(paper):
    paper.write("linkerd-trust-anchor.pem", "key")
    paper.write("group_patches/all/registries.secret.yaml", PASSWORD)
    paper.write("group_patches/all/imported.yaml", PASSWORD).chmod(0o600)
    paper.write("group_patches/all/tuning.yaml", "machine: {sysctls: {a: b}}\n").chmod(0o600)
    paper.write("group_patches/all/.gitignore", "local.yaml\n")
    paper.write("group_patches/all/local.contract-v1.14.yaml", PASSWORD)
    paper.write("backups/etcd-lab-20260101T000000Z.snapshot", "data")
    paper.write("backups/notes.md", "")
    assert a_run(paper, talos_backup_dir=str(paper.cluster_dir / "backups")) == []
    assert committable(paper.cluster_dir) == {"group_patches/all/tuning.yaml", "backups/notes.md"}


def test_a_file_that_was_encrypted_by_hand_can_be_committed_after_the_next_run(paper):
    patch = paper.write("group_patches/all/imported.yaml", PASSWORD)
    patch.chmod(0o600)
    a_run(paper)
    for path in (patch, paper.cluster_dir / "secrets.yaml"):
        path.write_text(VAULTED)
    assert a_run(paper) == []
    assert committable(paper.cluster_dir) == {"secrets.yaml", "group_patches/all/imported.yaml"}


def test_a_tracked_file_gets_one_warning_in_each_run(paper):
    git(paper.cluster_dir, "add", "secrets.yaml")
    for _ in range(2):
        (warning,) = a_run(paper, tasks=2)
        assert "secrets.yaml: it holds secrets in plain text, and Git tracks it" in warning
    paper.write(".gitattributes", "secrets.yaml filter=git-crypt\n")
    assert a_run(paper) == []


def test_a_rule_of_the_repository_is_enough(paper):
    (paper.directory / ".gitignore").write_bytes(b"secrets.yaml\r\n")
    assert a_run(paper) == []
    assert not (paper.cluster_dir / ".gitignore").exists()


def test_check_mode_only_warns(paper):
    (warning,) = a_run(paper, check_mode=True)
    assert "Git does not ignore it" in warning
    assert not (paper.cluster_dir / ".gitignore").exists()


def test_a_folder_is_protected_before_it_becomes_a_repository(tmp_path):
    paper = PaperCluster(tmp_path)
    assert a_run(paper) == []
    git(tmp_path, "init")
    assert committable(paper.cluster_dir) == set()


def test_a_snapshot_is_ignored_in_any_folder(paper):
    store = Store(paper.context(talos_backup_dir=str(paper.cluster_dir / "backups" / "etcd")).session)
    for label in ("", "before-restore"):
        store.keep(store.new_path(label), b"data")
    assert len(list(store.folder.glob("etcd-*"))) == 2
    assert committable(store.folder) == set()


@pytest.mark.parametrize(
    "place", ["s3://bucket/etcd", " GS://b", "/srv/s3://b", "nas:/export", "me@nas:etcd", "remote:bucket", "D:\\etcd"]
)
def test_a_remote_location_is_no_snapshot_folder(paper, place):
    with pytest.raises(Refusal, match="talos_backup_dir: it is a URL or a remote location"):
        run_module(paper.directory, "talos_backup", talos_backup_dir=place)


@pytest.mark.parametrize("place", ["./a:b", "etcd-2026-01-01T10:30", "/srv/a:b"])
def test_a_local_name_may_have_a_colon(paper, place):
    assert paper.context(talos_backup_dir=place).session.cluster.backup_dir.is_absolute()


def test_a_checkout_that_lacks_an_ignored_patch_renders_nothing_but_is_still_valid(paper):
    patch = paper.write("host_patches/w1/registries.secret.yaml", PASSWORD)
    a_run(paper)
    patch.unlink()
    with pytest.raises(Refusal, match=r"w1/registries\.secret\.yaml: this checkout lacks it"):
        paper.render("w1")
    assert paper.render("w2").hostname == "w2"
    assert "3 nodes are valid" in run_module(paper.directory, "talos_validate")["markdown"]


def test_only_the_form_of_an_ignored_patch_that_the_contract_selects_must_be_there(paper):
    old = paper.write("host_patches/w1/a.secret.yaml", PASSWORD)
    new = old.with_name("a.contract-v1.12.secret.yaml")
    ignore_file(old)
    ignore_file(new)

    def absent(contract, drafts=()):
        session = paper.context(talos_config_contract=contract).session
        session.patch_files.pretend(dict.fromkeys(drafts, UserFile(PASSWORD)))
        return [problem.subject for problem in session.patch_files.absent_files(session.cluster.node("w1"))]

    assert absent("v1.11") == []
    assert absent("v1.12") == [f"host_patches/w1/{new.name}"]
    assert absent("v1.12", drafts=[new]) == []
    old.rename(new)
    assert absent("v1.12") == []
