"""Moving a snapshot between memory and a node. talosctl cannot use a pipe for this, since it seeks in the file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.errors import NothingArrived, TalosError, Unreachable
from .private_folders import private_folder
from .talos_api import TalosApi

TIMEOUT = 3600


def download(talos: TalosApi, address: str) -> bytes:
    # talosctl writes PATH.part, and renames it.
    with _temporary_path("snapshot.part") as part:
        path = part.with_suffix("")
        talos.call(address, "etcd", "snapshot", str(path), timeout=TIMEOUT)
        return path.read_bytes()


def bootstrap_from(talos: TalosApi, address: str, snapshot: bytes) -> None:
    with _temporary_path("snapshot") as path:
        path.write_bytes(snapshot)
        try:
            talos.call(address, "bootstrap", "--recover-from", str(path), timeout=TIMEOUT)
        except Unreachable as error:
            # The bootstrap is a second call, which follows only a whole upload.
            raise (NothingArrived(str(error)) if "error uploading snapshot" in str(error) else error) from None


@contextmanager
def _temporary_path(name: str) -> Iterator[Path]:
    """Yield a path in a private folder. On Linux it links to a nameless file, which no kill leaves behind."""
    try:
        with private_folder() as folder, tempfile.TemporaryFile() as nameless:
            path, handle = folder / name, Path(f"/proc/{os.getpid()}/fd/{nameless.fileno()}")
            if handle.exists():
                path.symlink_to(handle)
            yield path
    except OSError as error:
        raise TalosError(f"{tempfile.gettempdir()} cannot hold the snapshot: {error.strerror}. Set TMPDIR.") from None
