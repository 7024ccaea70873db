"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from .._base.errors import TalosError
from .._inventory.cluster import ClusterFolder

PRIVATE, PUBLIC = 0o600, 0o644


def write_if_changed(path: Path, content: str | bytes, mode: int = PRIVATE, *, check_mode: bool = False) -> bool:
    data = content.encode() if isinstance(content, str) else content
    with _explained(path):
        if path.is_file() and path.read_bytes() == data and (mode != PRIVATE or not path.stat().st_mode & 0o077):
            return False
        if not check_mode:
            with _draft(path, data, mode) as draft:
                draft.replace(path)
    return True


def write_new(path: Path, content: str | bytes, mode: int = PRIVATE) -> bool:
    """Never overwrites, even in a race. False if the file was already there."""
    with _explained(path), _draft(path, content.encode() if isinstance(content, str) else content, mode) as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    return True


def prepare_out(folder: ClusterFolder) -> Path:
    """The folder for generated files: private, and ignored by Git whatever the repository says."""
    with _explained(folder.out):
        folder.out.mkdir(mode=0o700, exist_ok=True)
        folder.out.chmod(0o700)
    write_if_changed(folder.out / ".gitignore", "*\n", PUBLIC)
    return folder.out


@contextmanager
def _draft(path: Path, data: bytes, mode: int) -> Iterator[Path]:
    path.parent.mkdir(mode=0o700 if mode == PRIVATE else 0o755, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            os.fchmod(descriptor, mode)
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
    # The new name is safe from a power cut only once its folder is on disk too.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TalosError(f"{path} cannot be written: {error.strerror}") from None


def cache_folder(environment: Mapping[str, str]) -> Path:
    home = Path(environment.get("HOME") or Path.home())
    return Path(environment.get("XDG_CACHE_HOME") or home / ".cache") / "bronze-talos"
