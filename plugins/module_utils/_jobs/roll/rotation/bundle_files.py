"""The bundles of a rotation on disk, each in the forms that the cluster's own has."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ...._base.errors import Problem, TalosError, collecting
from ...._clients import sops
from ...._clients.files import PUBLIC, write_if_changed
from ...._cluster.durability import require_durable
from ...._cluster.session import Session
from ...._talos.bundle import Bundle
from .secrets import Bundles

VAULT = b"$ANSIBLE_VAULT"
ELSEWHERE = "Rotate on a machine that keeps the bundle as a file in the cluster folder, and hand the new one on."


def storage_problems(session: Session) -> Iterator[Problem]:
    if session.settings.secrets is not None:
        yield Problem("talos_secrets", "the bundle comes from a variable, where a new one cannot be stored", ELSEWHERE)
        return
    problems: list[Problem] = []
    for path in (session.cluster.folder.bundles, *_own_files(session)):
        with collecting(problems):
            require_durable(session, path, "the new secrets", ELSEWHERE)
    yield from problems


def read_bundles(session: Session) -> Bundles | None:
    folder = session.cluster.folder
    if not folder.is_rotating:
        return None
    return Bundles(session.read_bundle(folder.outgoing.secrets), session.read_bundle(folder.incoming.secrets))


def sealed(session: Session, bundle: Bundle) -> dict[Path, bytes]:
    """What each of the cluster's bundle files would hold. People keep a decrypted copy beside an encrypted one."""
    contents = {}
    for path in _own_files(session):
        present = session.controller.read(path).decode(errors="replace")
        content = (session.files.seal(bundle.text, path) if sops.is_encrypted(present) else bundle.text).encode()
        contents[path] = session.controller.encrypt(content, path) if path.read_bytes().startswith(VAULT) else content
    return contents


def store(session: Session, bundles: Bundles) -> None:
    """The new one last, since it marks the rotation as begun. Both are read back before a node gets anything."""
    folder, contents = session.cluster.folder, sealed(session, bundles.new)
    if any(not each.startswith(VAULT) and not sops.is_encrypted(each.decode()) for each in contents.values()):
        # The repository's own rule for the plain bundle may not reach in here.
        write_if_changed(folder.bundles / ".gitignore", "secrets.yaml\n", PUBLIC)
    for path in contents:
        write_if_changed(folder.outgoing.root / path.name, path.read_bytes())
    for path, content in contents.items():
        write_if_changed(folder.incoming.root / path.name, content)
    if not (stored := read_bundles(session)) or stored.fingerprint != bundles.fingerprint:
        raise TalosError(f"{folder.outgoing.root} does not read back as it was written. No node was touched.")
    session.say(f"stored the new bundle in {folder.incoming.root}. Back up {folder.bundles} now")
    session.reload_bundle()


def switch(session: Session, bundles: Bundles) -> None:
    if any(session.read_bundle(path).data != bundles.new.data for path in _own_files(session)):
        for path, content in sealed(session, bundles.new).items():
            write_if_changed(path.resolve(), content)
        session.reload_bundle()


def retire(session: Session) -> Path:
    """The old bundle's file. One rename ends the rotation."""
    folder = session.cluster.folder
    name, kept = folder.outgoing.secrets.name, folder.bundles / f"until-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    try:
        folder.outgoing.root.rename(kept)
        shutil.rmtree(kept / folder.incoming.root.name)
    except OSError as error:
        raise TalosError(f"{folder.outgoing.root} cannot be moved to {kept}: {error.strerror}") from None
    session.reload_bundle()
    return kept / name


def _own_files(session: Session) -> list[Path]:
    folder = session.cluster.folder
    return [path for path in dict.fromkeys([folder.secrets, folder.sops_secrets]) if path.exists()]
