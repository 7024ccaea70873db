"""File descriptors that hold a secret in memory, and have no name."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from .._base.errors import TalosError

# Elsewhere there are only pipes, which are empty when talosctl opens its config a second time.
CAN_BE_REREAD = sys.platform == "linux"
CLOSE_ON_EXEC = 1


@contextmanager
def descriptor_holding(content: str | bytes) -> Iterator[int]:
    data = content.encode() if isinstance(content, str) else content
    descriptor = _memory_file(data) if CAN_BE_REREAD else _pipe(data)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _memory_file(data: bytes) -> int:
    # Through libc, since portable builds of Python lack os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"bronze-talos", CLOSE_ON_EXEC)
    if descriptor < 0:
        raise TalosError(f"no file can be made in memory: {os.strerror(ctypes.get_errno())}")
    with os.fdopen(descriptor, "wb", closefd=False) as stream:
        stream.write(data)
        stream.seek(0)
    return descriptor


def _pipe(data: bytes) -> int:
    reader, writer = os.pipe()

    def feed() -> None:
        with suppress(BrokenPipeError), os.fdopen(writer, "wb") as stream:
            stream.write(data)

    # A pipe holds only 64 KiB, so writing must go on while the other end reads.
    Thread(target=feed, daemon=True).start()
    return reader
