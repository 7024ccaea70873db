"""Temporary folders that only this user can enter, and that do not outlast a killed run for long."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PREFIX = "bronze-talos-private-"


@contextmanager
def private_folder() -> Iterator[Path]:
    """Yield a new folder, and remove it afterwards. Its lock tells other runs that it is in use."""
    _remove_abandoned(Path(tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder, _opened(Path(folder)) as descriptor:
        # On a file system without locks, no other run can lock it and remove it either.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield Path(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _remove_abandoned(parent: Path) -> None:
    """Remove what killed runs have left. The system releases a lock when its process dies."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError), _opened(folder) as descriptor:
            # An empty one may be new, and about to be locked.
            if os.fstat(descriptor).st_uid == os.geteuid() and any(folder.iterdir()):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
