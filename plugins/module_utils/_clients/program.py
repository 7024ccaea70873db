"""The one runner for external programs. Secrets travel in memory: never in argv, the environment or a file."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import TalosError, Unreachable
from .secret_paths import path_holding


@dataclass(frozen=True)
class Piped:
    """An argument that becomes a path from which the program reads this content."""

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
    def __init__(self, name: str, install_hint: str, environment: Mapping[str, str], file: str | None = None) -> None:
        """Without `file`, it is the first of that name on PATH."""
        self.name = name
        self._file = file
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
        return self._file or shutil.which(self.name, path=os.pathsep.join(search_path(self._environment)))

    def with_environment(self, more: Mapping[str, str]) -> "Program":
        return Program(self.name, self._install_hint, {**self._environment, **more}, self.path)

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
            argv = [self.path]
            descriptors: list[int] = []
            for argument in arguments:
                if isinstance(argument, Piped):
                    secret = held.enter_context(path_holding(argument.content))
                    descriptors.extend(secret.descriptors)
                    argv.append(argument.prefix + secret.path)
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


def search_path(environment: Mapping[str, str]) -> list[str]:
    # Beside Python too, for a virtual environment that was not activated.
    return [*environment.get("PATH", os.defpath).split(os.pathsep), str(Path(sys.executable).parent)]
