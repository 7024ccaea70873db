"""The archive as a file: a zip file or a gzipped tar file, which replaces only an earlier one."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ..._base import clock
from ..._base.errors import Problem, Refusal
from ..._clients.files import PRIVATE, write_if_changed

FOLDER = "talos-support"
INDEX = "README.md"
# An archive is ours if its first file is the index, and that begins like this.
TITLE = "# Support archive of bronze.talos\n"


def require_replaceable(path: Path) -> None:
    """An empty file, as mktemp leaves one, has nothing to lose."""
    try:
        if not path.exists() or (path.is_file() and (path.stat().st_size == 0 or _is_ours(path))):
            return
    except OSError as error:
        raise Refusal(Problem("talos_support_file", f"{path} cannot be read: {error.strerror}")) from None
    if path.is_dir():
        raise Refusal(Problem("talos_support_file", f"{path} is a folder", f"Name a file, as in {path}/support.zip."))
    cause = f"{path} exists, and is no support archive"
    raise Refusal(Problem("talos_support_file", cause, "Name another file, or move that one away."))


def _is_ours(path: Path) -> bool:
    name, title = f"{FOLDER}/{INDEX}", TITLE.encode()
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(path) as zipped:
        return zipped.namelist()[:1] == [name] and zipped.read(name).startswith(title)
    with suppress(tarfile.TarError, zlib.error, EOFError), tarfile.open(path, "r:gz") as tarred:
        first = tarred.next()
        if first and first.name == name and first.isfile() and (stream := tarred.extractfile(first)):
            return stream.read(len(title)) == title
    return False


def write_archive(path: Path, index: str, files: Mapping[str, str]) -> None:
    contents = {f"{FOLDER}/{name}": text.encode(errors="replace") for name, text in {INDEX: index, **files}.items()}
    data = _as_zip(contents) if path.suffix.lower() == ".zip" else _as_tar(contents)
    require_replaceable(path)
    write_if_changed(path, data, PRIVATE)


def _as_zip(contents: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return stream.getvalue()


def _as_tar(contents: Mapping[str, bytes]) -> bytes:
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(clock.now().timestamp())
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()
