"""The lab's Git host: one repository, read over HTTP, whose work tree is the lab's directory."""

from __future__ import annotations

import asyncio
import base64
import os
import secrets
import subprocess
from pathlib import Path

from aiohttp import web

from lab.layout import LabError, Layout
from lab.programs import command

PATH = "/git/cluster.git"
_SERVICE = "git-upload-pack"
USER = "lab"


def password_file(repository: Path) -> Path:
    """While this file exists, the repository is private. It is read at each request."""
    return repository.with_name("git-password")


def status_for(repository: Path, authorization: str) -> int:
    """Return the HTTP status for a request with this header."""
    if password_file(repository).exists():
        login = f"{USER}:{password_file(repository).read_text().strip()}"
        if authorization != f"Basic {base64.b64encode(login.encode()).decode()}":
            return 401
    return 200 if repository.exists() else 404


class Repository:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def routes(self) -> list[web.RouteDef]:
        return [web.get(f"{PATH}/info/refs", self._references), web.post(f"{PATH}/{_SERVICE}", self._pack)]

    def create(self, *, private: bool) -> None:
        """Begin with an empty repository, as a Git host does."""
        self._run_git([str(command("git")), "init", "--bare", "--initial-branch=main", str(self._layout.git)], b"")
        if private:
            password_file(self._layout.git).write_text(f"{secrets.token_hex(16)}\n")

    async def commit(self) -> str:
        """Every cluster's `gitops/` as it is now, and nothing else: the rest of its folder holds keys."""
        folders = [str(path) for path in self._layout.root.glob("clusters/*/gitops")]
        if not folders:
            raise LabError("there is no clusters/*/gitops to commit; run site.yml first")
        in_tree = (f"--git-dir={self._layout.git}", f"--work-tree={self._layout.root}")
        await self._git("init", "--bare", "--initial-branch=main", str(self._layout.git))
        await self._git(*in_tree, "--literal-pathspecs", "add", "--all", "--force", "--", *folders)
        author = ("-c", "user.name=lab", "-c", "user.email=")
        await self._git(*in_tree, *author, "commit", "--allow-empty", "--message=Commit the export")
        return (await self._git(*in_tree, "rev-parse", "HEAD")).decode().strip()

    async def _references(self, request: web.Request) -> web.Response:
        self._admit(request)
        greeting = f"# service={_SERVICE}\n".encode()
        references = await self._git("upload-pack", "--stateless-rpc", "--advertise-refs", str(self._layout.git))
        body = b"%04x%b0000%b" % (len(greeting) + 4, greeting, references)
        return web.Response(body=body, content_type=f"application/x-{_SERVICE}-advertisement")

    async def _pack(self, request: web.Request) -> web.Response:
        self._admit(request)
        body = await self._git("upload-pack", "--stateless-rpc", str(self._layout.git), stdin=await request.read())
        return web.Response(body=body, content_type=f"application/x-{_SERVICE}-result")

    def _admit(self, request: web.Request) -> None:
        status = status_for(self._layout.git, request.headers.get("Authorization", ""))
        if status == 401:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="lab"'})
        if status == 404:
            raise web.HTTPNotFound

    async def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return await asyncio.to_thread(self._run_git, [str(command("git")), *arguments], stdin)

    def _run_git(self, argv: list[str], stdin: bytes) -> bytes:
        environment = {"PATH": os.defpath}
        done = subprocess.run(argv, cwd=self._layout.root, env=environment, input=stdin, capture_output=True)
        if done.returncode:
            raise LabError(f"git failed: {done.stderr.decode().strip()}")
        return done.stdout
