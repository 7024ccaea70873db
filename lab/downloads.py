"""Stand-ins for Talos's releases and for Helm's download site. They serve the programs that the lab has."""

from __future__ import annotations

import hashlib
import io
import platform
import re
import tarfile
from functools import cache
from pathlib import Path

from aiohttp import web

from lab import programs
from lab.factory import RELEASE, minor

TALOS_PATH = "/talos/releases/download"
HELM_PATH = "/helm"
PLATFORM = f"linux-{platform.machine().replace('x86_64', 'amd64').replace('aarch64', 'arm64')}"
HELM_ARCHIVE = re.compile(rf"helm-v\d+\.\d+\.\d+-{PLATFORM}\.tar\.gz")


def variables(authority: str) -> dict[str, str]:
    """Return the inventory's variables that point the downloads at a lab's web server."""
    return {
        "talos_talosctl_repo": f"http://{authority}{TALOS_PATH}",
        "talos_helm_repo": f"http://{authority}{HELM_PATH}",
    }


def routes() -> list[web.RouteDef]:
    return [web.get(f"{TALOS_PATH}/{{version}}/{{name}}", _talos_asset), web.get(f"{HELM_PATH}/{{name}}", _helm_file)]


async def _talos_asset(request: web.Request) -> web.Response:
    """Every release of a minor version has the lab's one client of that minor version."""
    version, name = request.match_info["version"], request.match_info["name"]
    is_served = RELEASE.fullmatch(version) and minor(version) >= programs.DEFAULT_TALOSCTL
    client = programs.own_talosctl(minor(version)) if is_served else None
    if client and name == f"talosctl-{PLATFORM}":
        return web.Response(body=client.read_bytes())
    if client and name == "sha256sum.txt":
        # A release lists all its assets, and other names begin as the client's does.
        other = hashlib.sha256(b"").hexdigest()
        return web.Response(text=f"{other}  talosctl-cni-bundle-amd64.tar.gz\n{_digest(client)}  talosctl-{PLATFORM}\n")
    raise web.HTTPNotFound(text="Not Found")


async def _helm_file(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    archive = name.removesuffix(".sha256sum")
    if not HELM_ARCHIVE.fullmatch(archive):
        raise web.HTTPNotFound(text="Not Found")
    if name == archive:
        return web.Response(body=_helm_archive())
    return web.Response(text=f"{hashlib.sha256(_helm_archive()).hexdigest()}  {archive}\n")


@cache
def _digest(program: Path) -> str:
    with program.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def _helm_archive() -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0, dereference=True) as archive:
        archive.add(programs.command("helm"), f"{PLATFORM}/helm")
    return packed.getvalue()
