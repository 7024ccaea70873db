"""Chart and Git repositories without a network, and helm and git without the event loop."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from lab import git
from lab.kube.render import Sources, require_loopback
from lab.memory import memo
from lab.programs import command
from lab.seam import KubeError


class LocalSources(Sources):
    def __init__(self, home: Path, locate: Callable[[str], Path | None]) -> None:
        """`locate` gives the file, or the bare repository, that the lab serves under a URL."""
        super().__init__(home)
        self._locate = locate

    async def fetch(self, url: str) -> bytes:
        path = Path(self.repository(url))
        if not path.is_file():
            raise KubeError(f"the repository answered 404 for {urlsplit(url).path}")
        return path.read_bytes()

    async def git_status(self, url: str, authorization: str) -> int:
        return git.status_for(Path(self.repository(url)), authorization)

    def repository(self, url: str) -> str:
        host = require_loopback(url)
        if not (path := self._locate(url)):
            raise KubeError(f"the repository at {host} did not answer")
        return str(path)

    async def run(self, program: str, arguments: list[str]) -> str:
        argv, environment = [str(command(program)), *arguments], {"HOME": str(self.home), "PATH": os.defpath}
        if program == "helm":
            done = memo.run(argv, cwd=self.home, env=environment)
        else:
            done = subprocess.run(argv, input=b"", capture_output=True, cwd=self.home, env=environment, check=False)
        if done.returncode:
            raise KubeError(f"{program} failed: {done.stderr.decode().strip()}")
        return done.stdout.decode()
