"""Writing files so that a crash leaves the old content or the new, and Git never picks up a plain secret."""

import fcntl
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .._base.errors import TalosError
from .._base.text import VAULT_HEADER, as_text, read_file
from . import sops

PRIVATE, PUBLIC = 0o600, 0o644
ENCRYPTED_HEADERS = (VAULT_HEADER, b"age-encryption.org/")
# A snapshot folder may be the user's own, so Git is told to ignore only the names that we give.
SNAPSHOT_FILES = "etcd-*-*T*Z.*"
IGNORE_NOTE = b"# bronze.talos: a plain secret. Once it is encrypted, the next run deletes these lines."


def write_if_changed(path: Path, content: str | bytes, mode: int = PRIVATE, *, check_mode: bool = False) -> bool:
    data = content.encode() if isinstance(content, str) else content
    with _explained(path):
        if _holds(path, data) and (mode != PRIVATE or not path.stat().st_mode & 0o077):
            return False
        if not check_mode:
            with _draft(path, data, mode) as draft:
                draft.replace(path)
    return True


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


def write_new(path: Path, content: str | bytes, mode: int = PRIVATE) -> bool:
    """Create a file, and return False if it exists. This never overwrites, even in a race."""
    with _explained(path), _draft(path, content.encode() if isinstance(content, str) else content, mode) as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    return True


def write_secret(path: Path, content: str | bytes, *, overwrite: bool = False) -> bool:
    """Write a private file. Unless the content is encrypted, Git ignores the file before it exists."""
    data = content.encode() if isinstance(content, str) else content
    if not overwrite and os.path.lexists(path):
        return False
    if not is_encrypted(data):
        ignore_file(path)
    written = write_if_changed(path, data) if overwrite else write_new(path, data)
    if written and is_encrypted(data):
        stop_ignoring(path)
    return written


def is_encrypted(content: bytes) -> bool:
    return content.startswith(ENCRYPTED_HEADERS) or sops.is_encrypted(as_text(content))


def ignore_file(path: Path) -> None:
    """Add a rule to the `.gitignore` beside the file, which outranks other rules and moves with the folder."""
    ignore_pattern(path.parent, _literal(path.name))


def ignore_pattern(folder: Path, pattern: str) -> None:
    path, block = folder / ".gitignore", _ignore_block(pattern)
    with _explained(path):
        present = read_file(path) if path.exists() else b""
    _, found, later = present.replace(b"\r\n", b"\n").rpartition(block)
    # The last rule that matches wins, so ours must follow any exception.
    if found and not re.search(rb"^!", later, re.MULTILINE):
        return
    if present and not present.endswith(b"\n"):
        present += b"\n"
    with _explained(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_if_changed(path, present + block, PUBLIC)


def stop_ignoring(path: Path) -> None:
    """Remove the rule that `ignore_file` added, for a file that is encrypted now. The user's own rules stay."""
    rules = path.parent / ".gitignore"
    block = b"\r?\n".join(map(re.escape, _ignore_block(_literal(path.name)).split(b"\n")))
    with _explained(rules):
        rest, count = re.subn(block, b"", read_file(rules) if rules.exists() else b"")
        if count and rest:
            write_if_changed(rules, rest, PUBLIC)
        elif count:
            rules.unlink(missing_ok=True)


def ignored_files(folder: Path) -> list[Path]:
    """Return the files for which `ignore_file` has added a rule in this folder."""
    rules = folder / ".gitignore"
    found = re.findall(re.escape(IGNORE_NOTE) + rb"\r?\n/([^\r\n]+)", read_file(rules) if rules.is_file() else b"")
    return [folder / re.sub(r"\\(.)", r"\1", os.fsdecode(rule)) for rule in found]


def _ignore_block(pattern: str) -> bytes:
    # The second rule is for the temporary file that a killed run may leave behind.
    return IGNORE_NOTE + os.fsencode(f"\n/{pattern}\n/.{pattern}.*\n")


def _literal(name: str) -> str:
    return re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)


def prepare_private(folder: Path) -> Path:
    """Create a private folder that Git ignores as a whole, whatever the repository's rules are."""
    with _explained(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)
    write_if_changed(folder / ".gitignore", "*\n", PUBLIC)
    return folder


@contextmanager
def _draft(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    path.parent.mkdir(mode=0o700 if mode == PRIVATE else 0o755, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            os.fchmod(descriptor, mode)
            stream.write(data)
            stream.flush()
            _sync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    # The new name is safe from a power cut only once its folder is on disk too.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS, fsync leaves the data in the drive's cache. Not every file system there can do more.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TalosError(f"{path} cannot be written: {error.strerror}") from None


def cache_folder(environment: Mapping[str, str]) -> Path:
    home = Path(environment.get("HOME") or Path.home())
    return Path(environment.get("XDG_CACHE_HOME") or home / ".cache") / "bronze-talos"
