"""Remembers on disk what a real program printed, so that each distinct offline call runs once for all processes.

Nothing is remembered until the environment variable LAB_MEMO names a folder. That folder will hold the labs' keys.
"""

from __future__ import annotations

import functools
import hashlib
import marshal
import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

VARIABLE = "LAB_MEMO"
# The exit code, standard output and standard error.
Outcome = tuple[int, bytes, bytes]


def run(
    argv: Sequence[str | Path], stdin: bytes = b"", cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a program whose output depends only on its arguments, its input, and the files that its arguments name."""

    def outcome() -> Outcome:
        done = subprocess.run(argv, input=stdin, capture_output=True, cwd=cwd, env=env, check=False)
        return done.returncode, done.stdout, done.stderr

    key: list[str | bytes] = [program_key(argv[0]), stdin, *(argument_key(str(each)) for each in argv[1:])]
    return subprocess.CompletedProcess(argv, *remembered(key, outcome))


def remembered(key: Iterable[str | bytes], compute: Callable[[], Outcome], *, may_vary: bool = False) -> Outcome:
    """With `may_vary`, an outcome is kept only if it comes out the same twice, unlike a chart that makes up keys."""
    if not (folder := os.environ.get(VARIABLE)):
        return compute()
    path = Path(folder, hashlib.sha256(repr(list(key)).encode()).hexdigest())
    if path.exists():
        stored = marshal.loads(path.read_bytes())
        return compute() if stored is None else stored
    outcome = compute()
    # A program that a signal ended has given no verdict.
    if outcome[0] < 0:
        return outcome
    varies = may_vary and compute() != outcome
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(marshal.dumps(None if varies else outcome))
    # If two processes have each made a secrets bundle, both go on with the first, and so share what follows from it.
    with suppress(FileExistsError):
        path.hardlink_to(partial)
    partial.unlink()
    return marshal.loads(path.read_bytes()) or outcome


def program_key(program: str | Path) -> str:
    status = Path(program).stat()
    return f"{_real_name(program)} {status.st_size} {status.st_mtime_ns}"


@functools.cache
def _real_name(program: str | Path) -> str:
    return Path(program).resolve().name


def argument_key(argument: str) -> str:
    """An absolute path counts by what it holds, since each test has a folder of its own."""
    flag, _, value = argument.rpartition("=")
    if not value.startswith("/") or value.startswith("/dev/") or not Path(value).exists():
        return argument
    path, digest = Path(value), hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            digest.update(f"\0{file.relative_to(path)}\0".encode() + file.read_bytes())
    return f"{flag}={digest.hexdigest()}"
