"""Reading a folder of manifests from Git, with the errors of go-git, which both GitOps controllers use."""

import base64
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from lab.kube.objects import Object, dig, parse_objects
from lab.seam import KubeError

if TYPE_CHECKING:
    from lab.kube.render import Sources

_ERRORS = {401: "authentication required", 403: "authorization failed", 404: "repository not found"}


class TransportError(KubeError):
    """The host did not list its references."""


class EmptyRepository(KubeError):
    pass


class UnknownRevision(KubeError):
    pass


class MissingPath(KubeError):
    def __init__(self, commit: str) -> None:
        super().__init__("the path does not exist")
        self.commit = commit


def secret_values(secret: Object | None) -> dict[str, str]:
    return {key: base64.b64decode(value).decode() for key, value in dig(secret, "data", default={}).items()}


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


async def read_folder(
    sources: "Sources", url: str, revision: str, path: str, authorization: str
) -> tuple[str, list[Object]]:
    """Return the commit and the objects. `authorization` is the HTTP header's value, or empty."""
    if sources.git_stand_in:
        url, revision = sources.git_stand_in, "HEAD"
    status = await sources.git_status(url, authorization)
    if status != 200:
        raise TransportError(_ERRORS.get(status, f"unexpected client error: status code {status}"))
    header = ["--config", f"http.extraHeader=Authorization: {authorization}"] if authorization else []
    with tempfile.TemporaryDirectory(dir=sources.home) as folder:
        await sources.run("git", ["clone", *header, "--", sources.repository(url), folder])
        if not any(Path(folder, ".git", "refs", "heads").iterdir()):
            raise EmptyRepository("remote repository is empty")
        try:
            await sources.run("git", ["-C", folder, "checkout", revision, "--"])
        except KubeError:
            raise UnknownRevision(revision) from None
        commit = (await sources.run("git", ["-C", folder, "rev-parse", "HEAD"])).strip()
        if not Path(folder, path).is_dir():
            raise MissingPath(commit)
        files = sorted(Path(folder, path).glob("*.y*ml"))
        return commit, [obj for file in files for obj in parse_objects(file.read_text())]
