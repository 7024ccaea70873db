"""Programs from the cache, or else from one download that is checked against its release's checksums."""

import glob
import hashlib
import io
import json
import os
import re
import tarfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from .._base.controller import Controller
from .._base.downloads import Download
from .._base.errors import Problem, Refusal, TalosError
from .._base.limits import PROGRAM
from .._base.text import as_text, read_file
from .._base.versions import RELEASE, Version
from .cache import Cache
from .files import write_if_changed
from .web import HttpError, Web

EXECUTABLE = 0o755
CHECK_MIRROR = "Check what the repository holds."
DAMAGED_REMEDY = "Nothing was kept. Run again, and if this repeats, do not use that file: name another repository."
DAMAGED_ARCHIVE = (tarfile.TarError, KeyError, EOFError, OSError, zlib.error)
# Says why a file is not the program that it should be, or returns None if it is.
Check = Callable[[Path], str | None]


class DamagedDownload(TalosError):
    """The file is not the one that its release lists."""


class ProgramStore:
    def __init__(self, web: Web, controller: Controller) -> None:
        self._web = web
        self._controller = controller
        self._cache = Cache(controller.environment, controller.scratch)

    def versions(self, download: Download) -> list[Version]:
        """Return the releases of this program, for this platform and from this repository, that the cache has."""
        found = self._cache.find(f"{_repository_folder(download)}/v*/{glob.escape(_program_name(download))}")
        return sorted({Version.parse(path.parent.name) for path in found if RELEASE.fullmatch(path.parent.name)})

    def cached(self, download: Download, check: Check) -> Path | None:
        for path in self._find(download, _program_name(download)):
            program = self._executable(path)
            if check(program) is None:
                return program
        return None

    def get(self, download: Download, check: Check = lambda _: None) -> Path:
        """Return the program. If it cannot be had, refuse with its URL and the place to put it."""
        if program := self.cached(download, check):
            return program
        with self._cache.writing(_entry(download, _program_name(download))) as path:
            # Another fork may have downloaded it while this one waited.
            if program := self.cached(download, check):
                return program
            write_if_changed(path, self._content(download, check), EXECUTABLE)
            program = self._executable(path)
            if flaw := check(program):
                path.unlink()
                raise Refusal(Problem(download.variable, f"the program from {download.url} {flaw}", CHECK_MIRROR))
            return program

    def _find(self, download: Download, name: str) -> list[Path]:
        return self._cache.find(glob.escape(_entry(download, name)))

    def _executable(self, path: Path) -> Path:
        """A file that was put here by hand may lack its mode, and the cache may be read-only or mounted `noexec`."""
        if not os.access(path, os.X_OK):
            with suppress(OSError):
                path.chmod(EXECUTABLE)
        if os.access(path, os.X_OK):
            return path
        copy = self._controller.scratch / "programs" / _short_digest(str(path)) / path.name
        if not copy.exists():
            write_if_changed(copy, _read(path), EXECUTABLE)
        return copy

    def _content(self, download: Download, check: Check) -> bytes:
        if not download.member:
            return self._download_once(download, check)
        for archive in self._find(download, download.file_name):
            return _unpack(download, _read(archive), str(archive), "Delete it, or replace it.")
        return _unpack(download, self._download_once(download, check), download.url, CHECK_MIRROR)

    def _download_once(self, download: Download, check: Check) -> bytes:
        """A failure holds for the whole run, or each fork and each task would wait for the same timeout."""
        failure = self._controller.scratch / f"failed-download-{_short_digest(download.url)}"
        if not failure.exists():
            try:
                return self._download(download)
            except DamagedDownload as error:
                failure.write_text(json.dumps([str(error), DAMAGED_REMEDY]))
            except TalosError as error:
                failure.write_text(json.dumps([str(error), self._by_hand(download)]))
        reason, remedy = json.loads(failure.read_text())
        cause = f"{download.program} {download.version} could not be downloaded: {reason}"
        for path in self._find(download, _program_name(download)):
            cause += f". The cached {path} {check(self._executable(path))}"
        raise Refusal(Problem(download.variable, cause, remedy))

    def _by_hand(self, download: Download) -> str:
        if self._controller.under_awx:
            return f"Name a mirror, or install {download.url} as {download.program} in the execution environment."
        place = self._cache.folder / _entry(download, download.file_name)
        return f"Name a mirror, or get {download.url} elsewhere and save it as {place} (no chmod is needed)."

    def _download(self, download: Download) -> bytes:
        try:
            # Only the checksums vouch for the program.
            checksums = self._web.fetch(download.checksums_url, stay_on_https=True)
        except HttpError as error:
            if error.status == 404:
                raise TalosError(f"{error}, so either the version is wrong or the repository lacks it") from None
            raise
        digest = _listed_digest(download, as_text(checksums))
        self._controller.say(f"Downloading {download.url}")
        content = self._web.fetch(download.url)
        if (actual := hashlib.sha256(content).hexdigest()) != digest:
            raise DamagedDownload(f"{download.url} has the SHA-256 digest {actual}, but its release lists {digest}")
        return content


def _repository_folder(download: Download) -> str:
    """Each repository has its own folder, since two may serve different files under one name."""
    host = re.sub(r"[^a-z0-9.-]", "-", urlsplit(download.repository).hostname or "")
    return f"downloads/{host}-{_short_digest(download.repository)}"


def _entry(download: Download, name: str) -> str:
    return f"{_repository_folder(download)}/{download.version}/{name}"


def _program_name(download: Download) -> str:
    return download.file_name.removesuffix(".tar.gz")


def _short_digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _listed_digest(download: Download, checksums: str) -> str:
    """`sha256sum` writes a digest, a space, a space or an asterisk, and the name."""
    line = rf"^([0-9a-fA-F]{{64}})[ \t]+\*?{re.escape(download.file_name)}\s*$"
    if match := re.search(line, checksums, re.MULTILINE):
        return match[1].lower()
    raise TalosError(f"{download.checksums_url} does not list {download.file_name}")


def _read(path: Path) -> bytes:
    try:
        return read_file(path, PROGRAM)
    except OSError as error:
        raise Refusal(Problem(str(path), f"it cannot be read: {error.strerror}", "Check its owner and mode.")) from None


def _unpack(download: Download, archive: bytes, origin: str, remedy: str) -> bytes:
    with suppress(*DAMAGED_ARCHIVE), tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        if member := opened.extractfile(download.member):
            PROGRAM.check(opened.getmember(download.member).size, origin, "unpacks to")
            return member.read()
    raise Refusal(Problem(origin, f"it is not a complete archive with {download.member}", remedy))
