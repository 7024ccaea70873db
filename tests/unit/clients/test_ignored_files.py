import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients import files
from support.repository.git import committable, git

VAULTED = "$ANSIBLE_VAULT;1.1;AES256\n6162\n"
SEALED = "key: ENC[AES256_GCM,data:abc]\nsops:\n  version: 3.9.0\n"


def staged(root):
    git(root, "init")
    return committable(root)


@pytest.mark.parametrize("name", ["secrets.yaml", "#1 [a]*.secret.yaml", "!geheim ü.yaml"])
@pytest.mark.parametrize(
    "rules", [b"", b"*.log", b"*.log\r\n", b"\xef\xbb\xbf*.log\n", "*.log\r\n".encode("utf-16"), b"!*.yaml\n"]
)
def test_a_plain_secret_is_ignored_whatever_the_folder_has_for_rules(tmp_path, name, rules):
    (tmp_path / ".gitignore").write_bytes(rules)
    (tmp_path / "patch.yaml").touch()
    assert files.write_secret(tmp_path / name, "key: plain")
    assert staged(tmp_path) == {"patch.yaml"}
    assert (tmp_path / ".gitignore").read_bytes().startswith(rules)


def test_the_rule_comes_first_and_covers_the_temporary_file(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(files.os, "link", lambda *_: seen.append(staged(tmp_path)))
    files.write_secret(tmp_path / "prod" / "secrets.yaml", "key: plain")
    assert seen == [set()]


def test_a_rule_is_added_once_and_again_after_an_exception(tmp_path):
    path, rules = tmp_path / "secrets.yaml", tmp_path / ".gitignore"
    files.write_secret(path, "key: plain")
    saved_on_windows = rules.read_bytes().replace(b"\n", b"\r\n")
    rules.write_bytes(saved_on_windows)
    files.ignore_file(path)
    assert rules.read_bytes() == saved_on_windows
    rules.write_bytes(saved_on_windows + b"!*.yaml\n")
    files.ignore_file(path)
    assert staged(tmp_path) == set()


@pytest.mark.parametrize("content", [VAULTED, SEALED])
def test_an_encrypted_secret_can_be_committed_even_where_a_plain_one_was(tmp_path, content):
    files.write_secret(tmp_path / "new.yaml", content)
    assert not (tmp_path / ".gitignore").exists()
    (tmp_path / ".gitignore").write_text("*.log\n")
    files.write_secret(tmp_path / "secrets.yaml", "key: plain")
    assert not files.write_secret(tmp_path / "secrets.yaml", content)
    assert files.write_secret(tmp_path / "secrets.yaml", content, overwrite=True)
    assert staged(tmp_path) == {"new.yaml", "secrets.yaml"}
    assert (tmp_path / ".gitignore").read_text() == "*.log\n"
