"""The one place that reads a user's file within its limit, and turns it into text, whatever editor saved it."""

import io
import json
import os
import stat
from contextlib import suppress
from pathlib import Path
from select import select

from .errors import Problem, Refusal
from .limits import MIB, TEXT, VAULTED_TEXT, SizeLimit

VAULT_HEADER = b"$ANSIBLE_VAULT;"
# In seconds. A password manager may wait for a fingerprint before it opens its named pipe.
WRITER_TIMEOUT = 120


def read_file(path: Path, limit: SizeLimit = TEXT) -> bytes:
    """Like `read_bytes`, but refuse what is too large or would never end, before it is read."""
    status = path.stat()
    if stat.S_ISFIFO(status.st_mode):
        return _read_pipe(path, limit)
    is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
    if is_device and not path.samefile(os.devnull):
        raise Refusal(Problem(str(path), "it is a device", "Put a regular file in its place."))
    if status.st_size > limit.largest:
        _limit_for(is_vaulted(path), limit).check(status.st_size, str(path))
    return path.read_bytes()


def paths_below(folder: Path) -> list[Path]:
    """Like `rglob`, but refuse a folder that cannot be listed, whose files would seem to have been deleted."""
    paths = sorted(folder.rglob("*"))
    closed = (path for path in (folder, *paths) if path.is_dir() and not os.access(path, os.R_OK | os.X_OK))
    for path in closed:
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            raise Refusal(Problem(str(path), "this folder cannot be read", "Check its owner and mode."))
    return paths


def _read_pipe(path: Path, limit: SizeLimit) -> bytes:
    content = bytearray()
    # A blocking open would wait for a writer for ever. Once there is one, it may take its time, as for a passphrase.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        select([pipe], [], [], WRITER_TIMEOUT)
        os.set_blocking(pipe.fileno(), True)
        while part := pipe.read(MIB):
            content += part
            _limit_for(content.startswith(VAULT_HEADER), limit).check(len(content), str(path), "gives at least")
    if not content:
        remedy = "Use a regular file, or a program that writes to the pipe for every task that reads it."
        raise Refusal(Problem(str(path), "it is a pipe, and nothing writes to it", remedy))
    return bytes(content)


def _limit_for(has_vault_header: bool, limit: SizeLimit) -> SizeLimit:
    return VAULTED_TEXT if has_vault_header and limit is TEXT else limit


def is_vaulted(path: Path) -> bool:
    """A pipe cannot be read again to find out, so it counts as encrypted, and what it gave stays hidden."""
    with suppress(OSError):
        if path.is_fifo():
            return True
        with path.open("rb") as stream:
            return stream.read(len(VAULT_HEADER)) == VAULT_HEADER
    return False


def text_if_readable(path: Path) -> str:
    """Return the text of a file that we only look into, or nothing if it is no regular file within the limit."""
    with suppress(OSError, Refusal):
        if path.is_file():
            return as_text(read_file(path))
    return ""


def as_text(content: bytes, errors: str = "replace") -> str:
    """Return the text with plain newlines. YAML allows the same encodings as JSON, and marks them the same way."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()


def decode(content: bytes, source: str) -> str:
    """Like `as_text`, but refuse a file that is too large or has invalid bytes."""
    TEXT.check(len(content), source)
    try:
        return as_text(content, "strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} is not {error.encoding.upper()}"
        raise Refusal(Problem(source, cause, "Save the file as UTF-8.")) from None
