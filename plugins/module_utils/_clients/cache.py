"""Where downloads are kept: the user's cache, or the run's own folder if that cache cannot be written."""

import fcntl
import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .._base.errors import TalosError
from .files import cache_folder


class Cache:
    def __init__(self, environment: Mapping[str, str], scratch: Path | None = None) -> None:
        self.folder = cache_folder(environment)
        self._roots = [self.folder, scratch / "cache"] if scratch else [self.folder]

    def find(self, pattern: str) -> list[Path]:
        """Return the files that match, those in the user's cache first."""
        found: list[Path] = []
        for root in self._roots:
            # The cache may be another user's.
            with suppress(PermissionError):
                found += sorted(path for path in root.glob(pattern) if path.is_file())
        return found

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield the path to write this entry to. Other threads, forks and runs that want to write it wait."""
        path, lock = self._open_lock(name)
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # A run that was killed as it wrote has left its temporary file.
            for leftover in path.parent.glob(f".{glob.escape(path.name)}.*"):
                leftover.unlink()
            yield path

    def _open_lock(self, name: str) -> tuple[Path, IO[str]]:
        causes = []
        for root in self._roots:
            path = root / name
            try:
                path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
                return path, path.with_name(f".lock-{path.name}").open("w")
            except OSError as error:
                causes.append(f"{path} cannot be written: {error.strerror}")
        raise TalosError(f"{'; '.join(causes)}. Set XDG_CACHE_HOME to a folder that can be written.")
