"""Paths from which a program can read a secret as often as it likes, while the secret stays in memory.

talosctl opens its config twice for a pull or an upgrade. A plain pipe would be empty the second time, and so would a
deleted file on macOS, where opening /dev/fd/N shares the descriptor's offset.
"""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread

from .._base.errors import TalosError
from .private_folders import private_folder

# Only through Linux's /proc does each open of /dev/fd/N begin at the start.
CAN_REOPEN_DESCRIPTORS = Path("/proc/self/fd").is_dir()
CLOSE_ON_EXEC = 1


@dataclass(frozen=True)
class SecretPath:
    path: str
    # What a child process must inherit in order to open the path.
    descriptors: tuple[int, ...] = ()


def path_holding(content: str | bytes) -> AbstractContextManager[SecretPath]:
    data = content.encode() if isinstance(content, str) else content
    return _memory_file(data) if CAN_REOPEN_DESCRIPTORS else _named_pipe(data)


@contextmanager
def _memory_file(data: bytes) -> Iterator[SecretPath]:
    # Through libc, since portable builds of Python lack os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"bronze-talos", CLOSE_ON_EXEC)
    if descriptor < 0:
        raise TalosError(f"no file can be made in memory: {os.strerror(ctypes.get_errno())}")
    with os.fdopen(descriptor, "wb") as stream:
        stream.write(data)
        stream.flush()
        yield SecretPath(f"/dev/fd/{descriptor}", (descriptor,))


@contextmanager
def _named_pipe(data: bytes) -> Iterator[SecretPath]:
    with ExitStack() as held:
        try:
            pipe = _RefillingPipe(held.enter_context(private_folder()) / "secret", data)
        except OSError as error:
            raise _pipe_failure(error) from None
        held.callback(pipe.close)
        yield SecretPath(str(pipe.path))


def _pipe_failure(error: OSError) -> TalosError:
    return TalosError(f"{tempfile.gettempdir()} cannot hold a named pipe: {error.strerror}. Set TMPDIR.")


class _RefillingPipe:
    """A named pipe that gives the data to one reader after another. The file system stores only its name."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.path = path
        self._data = data
        self._changing = Lock()
        self._is_closed = False
        self._error: OSError | None = None
        os.mkfifo(path, 0o600)
        self._feeder = Thread(target=self._feed, daemon=True)
        self._feeder.start()

    def _feed(self) -> None:
        try:
            self._feed_until_closed()
        except OSError as error:
            self._error = error

    def _feed_until_closed(self) -> None:
        while True:
            # Opening waits for a reader, which may leave before it has read all.
            with suppress(BrokenPipeError), self.path.open("wb") as stream:
                with self._changing:
                    if self._is_closed:
                        return
                    self._replace()
                stream.write(self._data)

    def _replace(self) -> None:
        """Give the next reader a pipe of its own. On a shared one, the present reader would get the data twice."""
        fresh = self.path.with_suffix(".next")
        os.mkfifo(fresh, 0o600)
        fresh.replace(self.path)

    def close(self) -> None:
        with self._changing:
            self._is_closed = True
        # This reader ends the feeder's wait.
        reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self._feeder.join()
        finally:
            os.close(reader)
        # The program has then read nothing, which it may have taken for an empty patch or empty values.
        if self._error:
            raise _pipe_failure(self._error)
