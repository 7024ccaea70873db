"""Keeping a cluster's plain secret files out of Git, including those that were there before this run."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shlex import quote

from ..._base.errors import Problem, TalosError
from ..._base.text import read_file, text_if_readable
from ..._clients import files
from ..._config.kubernetes.secrets import holds_plain_secret
from ..._config.patches import variants
from ..._config.redaction import secrets_in
from ..._config.secret_values import embedded_documents
from ..._inventory.cluster import Cluster
from ..bootstrap_folder import folder_of
from ..session import Session
from .git import Git

CHECKED = "secret-files-checked"


def protect_secret_files(session: Session) -> None:
    """This happens once in a run. It never fails the run, which may be an emergency in a read-only checkout."""
    try:
        session.run_file(CHECKED).touch(exist_ok=False)
    except FileExistsError:
        return
    git = Git(session.controller.environment)
    with suppress(OSError, TalosError):
        for path in sorted(set(_secret_files(session.cluster, git))):
            with suppress(OSError, TalosError):
                _protect(session, git, path)
    with suppress(OSError, TalosError):
        _protect_snapshots(session, git)


def _secret_files(cluster: Cluster, git: Git) -> Iterator[Path]:
    """Yield the files that hold secrets, plain or encrypted. Some may not exist."""
    folder = cluster.folder
    yield from (folder.root / "secrets.yaml", folder.sops_secrets, *folder.root.glob("*-trust-anchor.pem"))
    for path in (*folder.group_patches.rglob("*"), *folder.host_patches.rglob("*")):
        if path.name == ".gitignore":
            yield from files.ignored_files(path.parent)
        elif path.is_file() and not path.name.startswith(".") and _is_secret_patch(path, git):
            yield path
    for path in folder_of(cluster).rglob("*"):
        if path.name == ".gitignore":
            yield from files.ignored_files(path.parent)
        elif path.is_file() and _is_secret_manifest(path):
            yield path
    # Where an import has written an inventory with credentials.
    yield from files.ignored_files(Path.cwd())


def _is_secret_patch(path: Path, git: Git) -> bool:
    original = variants.original_of(path)
    if path.name.endswith(".secret.yaml") or (original != path and git.is_ignored(original)):
        return True
    # As an import leaves a patch with credentials: private, in a folder that is not.
    is_private = not path.stat().st_mode & 0o077 and bool(path.parent.stat().st_mode & 0o077)
    return is_private and bool(secrets_in(embedded_documents(text_if_readable(path))))


def _is_secret_manifest(path: Path) -> bool:
    """An editor's backup or a decrypted copy counts too. A README only has examples."""
    if path.suffix.lower() == ".md":
        return False
    return holds_plain_secret(text_if_readable(path), is_template=".j2" in path.name)


def _protect(session: Session, git: Git, path: Path) -> None:
    if not path.is_file():
        return
    is_link, path = path.is_symlink(), path.resolve()
    if is_link and not git.is_in_repository(path):
        return
    if files.is_encrypted(read_file(path)) or git.is_encrypted_on_commit(path):
        if not session.check_mode:
            files.stop_ignoring(path)
        return
    if not session.check_mode and not git.is_ignored(path):
        with suppress(TalosError):
            files.ignore_file(path)
            if git.is_in_repository(path):
                session.say(f"added {path} to the .gitignore in its folder, since it holds secrets in plain text")
    _warn_if_exposed(session, git, path)


def _protect_snapshots(session: Session, git: Git) -> None:
    folder = session.cluster.backup_dir
    plain = sorted(path for path in folder.glob(files.SNAPSHOT_FILES) if path.suffix != ".age")
    if not plain or folder.is_relative_to(session.cluster.folder.out):
        return
    if not session.check_mode and not git.is_ignored(plain[-1]):
        with suppress(TalosError):
            files.ignore_pattern(folder, files.SNAPSHOT_FILES)
    tracked = git.tracked_in(folder)
    for path in [path for path in plain if path.name in tracked] or plain[-1:]:
        _warn_if_exposed(session, git, path)


def _warn_if_exposed(session: Session, git: Git, path: Path) -> None:
    if not git.is_in_repository(path):
        return
    if path.name in git.tracked_in(path.parent):
        remedy = f"Encrypt it, or run git rm --cached {quote(str(path))}. If it was pushed, replace those secrets."
        session.warn(Problem(str(path), "it holds secrets in plain text, and Git tracks it", remedy))
    elif not git.is_ignored(path):
        cause = "it holds secrets in plain text, and Git does not ignore it"
        session.warn(Problem(str(path), cause, "Add it to .gitignore, or encrypt it."))
