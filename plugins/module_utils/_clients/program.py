"""The one runner for external programs. Secrets travel in memory: never in argv, the environment or a file."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

from .._base.errors import TalosError, Unreachable

# Elsewhere there are only pipes, which are empty when talosctl opens its config a second time.
CAN_BE_REREAD = sys.platform == "linux"
CLOSE_ON_EXEC = 1


@dataclass(frozen=True)
class Piped:
    """An argument that becomes the path of a descriptor which holds this content."""

    content: str | bytes = field(repr=False)
    prefix: str = ""


@dataclass(frozen=True)
class Output:
    code: int
    stdout: str = field(repr=False)
    stderr: str = field(repr=False)
    # Standard output before it was decoded.
    raw: bytes = field(default=b"", repr=False)


class Program:
    def __init__(self, name: str, install_hint: str, environment: Mapping[str, str]) -> None:
        self.name = name
        self._install_hint = install_hint
        self._environment = environment

    @property
    def is_installed(self) -> bool:
        return bool(self._find())

    @property
    def path(self) -> str:
        if found := self._find():
            return found
        raise TalosError(f"{self.name} was not found on PATH. {self._install_hint}")

    def _find(self) -> str | None:
        # Beside Python too, for a virtual environment that was not activated.
        folders = os.pathsep.join([self._environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        return shutil.which(self.name, path=folders)

    @contextmanager
    def serving(self, arguments: Sequence[str], folder: Path, log: Path) -> Iterator["subprocess.Popen[bytes]"]:
        with (
            log.open("wb") as stream,
            subprocess.Popen(
                [self.path, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                env=self._environment,
                cwd=folder,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def run(self, arguments: Sequence[str | Piped], timeout: float = 60, folder: Path | None = None) -> Output:
        with ExitStack() as held:
            argv, descriptors = [self.path], []
            for argument in arguments:
                if isinstance(argument, Piped):
                    descriptors.append(held.enter_context(descriptor_holding(argument.content)))
                    argv.append(f"{argument.prefix}/dev/fd/{descriptors[-1]}")
                else:
                    argv.append(argument)
            try:
                done = subprocess.run(
                    argv,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    pass_fds=descriptors,
                    env=self._environment,
                    cwd=folder,
                    timeout=timeout,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise Unreachable(f"{self.name} {argv[1]} did not finish within {timeout:.0f} s") from None
            except OSError as error:
                raise TalosError(f"{argv[0]} cannot be run: {error.strerror}. {self._install_hint}") from None
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        return Output(done.returncode, stdout, stderr, done.stdout)


@contextmanager
def descriptor_holding(content: str | bytes) -> Iterator[int]:
    """Yield a file descriptor that holds the content in memory, and has no name."""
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
