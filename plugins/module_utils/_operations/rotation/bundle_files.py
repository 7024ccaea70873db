"""A rotation's secrets bundles on disk, each encrypted like the cluster's own. None is ever deleted."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from ..._base import clock
from ..._base.errors import Problem, Refusal, TalosError, collecting
from ..._base.text import VAULT_HEADER, read_file
from ..._clients import sops
from ..._clients.files import prepare_private, write_if_changed, write_secret
from ..._cluster.durability import require_durable
from ..._cluster.session import Session
from ..._inventory.cluster import ClusterFolder
from ..._talos.bundle import Bundle
from .secrets import Bundles

ELSEWHERE = "Rotate on a machine that keeps the bundle as a file in the cluster folder, and hand the new one on."
# This file joins the stored bundles once the nodes are done. It holds talos_rotate, since the record no longer does.
ENDING = "ending"


def storage_problems(session: Session) -> Iterator[Problem]:
    if session.settings.secrets is not None:
        yield Problem("talos_secrets", "the bundle comes from a variable, where a new one cannot be stored", ELSEWHERE)
        return
    problems: list[Problem] = []
    for path in (session.cluster.folder.bundles, *session.cluster.folder.secrets_files):
        with collecting(problems):
            require_durable(session, path, "the new secrets", ELSEWHERE)
    yield from problems


def read_bundles(session: Session) -> Bundles | None:
    folder = session.cluster.folder
    if not (folder.is_rotating and folder.outgoing.secrets_files):
        return None
    return Bundles(session.read_bundle(folder.outgoing.secrets), session.read_bundle(folder.incoming.secrets))


class BundleFiles:
    """It keeps the files' content in memory, so that it can put back whatever Git reverts or deletes during the run."""

    def __init__(self, session: Session, bundles: Bundles) -> None:
        self._session, self._folder, self._bundles = session, session.cluster.folder, bundles
        self._old = {} if bundles.old.is_partial else _file_contents(session, bundles.old)
        self._new = _file_contents(session, bundles.new)

    def keep(self, *, is_switched: bool) -> None:
        """Make the folder hold both bundles, with the one in use as the cluster's own."""
        self._store()
        if is_switched:
            _put_in_place(self._session, self._bundles.new, self._new)
        else:
            _put_in_place(self._session, self._bundles.old, self._old)

    def save_request(self, request: Sequence[str]) -> None:
        if self._old:
            write_if_changed(self._folder.outgoing.root / ENDING, " ".join(request))

    def retire(self) -> Path | None:
        """End the rotation, and return the old bundle's file. A copy of the new one stays out of Git's reach."""
        self.keep(is_switched=True)
        _write(ClusterFolder(_new_folder(self._folder, "since")), self._new)
        if not self._old:
            return None
        kept = ClusterFolder(_move(self._folder.outgoing.root, _new_folder(self._folder, "until")))
        # These hold the new bundle, which was just copied.
        for path in ClusterFolder(duplicate := kept.root / self._folder.incoming.root.name).secrets_files:
            path.unlink()
        (kept.root / ENDING).unlink(missing_ok=True)
        if not any(duplicate.iterdir()):
            duplicate.rmdir()
        return kept.secrets

    def _store(self) -> None:
        """Store both bundles and read them back. The new one comes last, since it shows that a rotation has begun."""
        prepare_private(self._folder.bundles)
        if self._old and self._is_stored():
            return
        set_aside(self._session)
        if not self._old:
            _keep_a_copy(self._session, self._bundles.new, self._new)
            return
        _write(self._folder.outgoing, self._old)
        _write(self._folder.incoming, self._new)
        if not self._is_stored():
            raise TalosError(f"{self._folder.outgoing.root} does not read back as it was written.")
        self._session.say(f"stored the new bundle in {self._folder.incoming.root}. Back up {self._folder.bundles} now")

    def _is_stored(self) -> bool:
        try:
            stored = read_bundles(self._session)
        except Refusal:
            return False
        return stored is not None and _fingerprints(stored) == _fingerprints(self._bundles)


def ending_request(session: Session) -> list[str] | None:
    """Return the value of talos_rotate, if the rotation reached its last step in this folder."""
    path = session.cluster.folder.outgoing.root / ENDING
    return path.read_text().split() if path.is_file() else None


def set_aside(session: Session) -> None:
    """Move away the files that another rotation has left in the folder."""
    folder = session.cluster.folder
    if folder.outgoing.root.exists():
        prepare_private(folder.bundles)
        kept = _move(folder.outgoing.root, _new_folder(folder, "leftover"))
        session.say(f"moved what an earlier rotation left in {folder.outgoing.root} to {kept}")


def replace_own_files(session: Session, bundle: Bundle) -> None:
    _put_in_place(session, bundle, _file_contents(session, bundle))


def _file_contents(session: Session, bundle: Bundle) -> dict[str, bytes]:
    """Return this bundle's content for each of the cluster's files. Some users keep a decrypted copy too."""
    contents = {}
    for name, example in _encryption_examples(session).items():
        path, raw = Path(example.source), read_file(Path(example.source))
        if example.fingerprint == bundle.fingerprint:
            contents[name] = raw
            continue
        has_sops = sops.is_encrypted(session.controller.read(path).decode(errors="replace"))
        own = session.cluster.folder.root / name
        content = (session.files.seal(bundle.text, own) if has_sops else bundle.text).encode()
        contents[name] = session.controller.encrypt(content, path) if raw.startswith(VAULT_HEADER) else content
    return contents


def _encryption_examples(session: Session) -> dict[str, Bundle]:
    """Return, for each of the cluster's bundle files, a file that shows how it is encrypted.

    A file that is gone, or that Git has left with conflict markers, shows nothing, so a stored copy stands in for it.
    """
    folder, stored = session.cluster.folder, session.stored_bundles
    copies = folder.incoming.secrets_files
    examples = {}
    for name in (path.name for path in folder.secrets_files or copies):
        problems: list[Problem] = []
        paths = [path for path in (*folder.secrets_files, *copies) if path.name == name]
        if not (example := next(stored.readable(paths, problems), None)):
            raise Refusal(*problems)
        examples[name] = example
    return examples


def _put_in_place(session: Session, bundle: Bundle, contents: dict[str, bytes]) -> None:
    folder = session.cluster.folder
    for name, content in contents.items():
        path = folder.root / name
        if path.exists():
            present = next(session.stored_bundles.readable([path]), None)
            if present and present.fingerprint == bundle.fingerprint:
                continue
            _keep_a_copy(session, present, {name: read_file(path)})
        write_secret(path.resolve(), content, overwrite=True)


def _keep_a_copy(session: Session, bundle: Bundle | None, contents: dict[str, bytes]) -> None:
    """`bundle` is None for a file that cannot be read."""
    folder = session.cluster.folder
    if not (bundle and any(each.fingerprint == bundle.fingerprint for each in session.stored_bundles.copies())):
        prepare_private(folder.bundles)
        _write(ClusterFolder(_new_folder(folder, "leftover")), contents)


def _write(folder: ClusterFolder, contents: dict[str, bytes]) -> None:
    for name, content in contents.items():
        write_if_changed(folder.root / name, content)


def _new_folder(folder: ClusterFolder, prefix: str) -> Path:
    name = f"{prefix}-{clock.now():%Y%m%dT%H%M%SZ}"
    paths = (folder.bundles / (f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(path for path in paths if not path.exists())


def _move(source: Path, target: Path) -> Path:
    try:
        return source.rename(target)
    except OSError as error:
        raise TalosError(f"{source} cannot be moved to {target}: {error.strerror}") from None


def _fingerprints(bundles: Bundles) -> tuple[str, str]:
    return bundles.old.fingerprint, bundles.new.fingerprint
