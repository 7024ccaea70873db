"""Opening a snapshot file, and checking that it is intact and belongs to this secrets bundle."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path

from ..._base import clock
from ..._base.commands import command
from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._base.limits import SNAPSHOT
from ..._base.text import read_file
from ..._clients import age
from ..._cluster.etcd import snapshot as snapshots
from ..._cluster.etcd.backup import names_in
from ..._cluster.session import Session
from ..._talos.bundle import Bundle
from .etcd_database import last_revision, repaired, stored_alarms
from .snapshot_contents import SnapshotContents, mismatches
from .snapshot_objects import SnapshotObjects

GO_BACK = "erase every node, make {} the cluster's bundle, restore, and rotate again."
# Another machine may take the backups.
CLOCK_TOLERANCE = timedelta(minutes=5)


@dataclass(frozen=True)
class Snapshot:
    """`data` is what etcd gets: it has no alarm, and it ends in a valid checksum even if the file does not."""

    path: Path
    data: bytes = field(repr=False)
    contents: SnapshotContents
    cleared_alarms: Sequence[str] = ()

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def objects(self) -> SnapshotObjects:
        return SnapshotObjects(self.data[: -snapshots.DIGEST_SIZE])

    @property
    def time(self) -> datetime:
        return snapshots.taken_at(self.path)

    def __str__(self) -> str:
        when = f"{'taken' if snapshots.time_of(self.path.name) else 'last written'} {self.time:%Y-%m-%d %H:%M:%S} UTC"
        return f"{self.path} ({when}, revision {last_revision(self.data)})"


def load_snapshot(session: Session) -> Snapshot:
    wanted = session.settings.snapshot
    if wanted is None:
        raise Refusal(Problem("talos_snapshot", "it must name the file to restore, or be latest", _newest(session)))
    path = wanted if isinstance(wanted, Path) else _require_latest(session)
    snapshot = open_snapshot(session, path)
    contents = snapshot.contents
    _require_its_bundle(session, contents)
    refuse_if_any(mismatches(contents, session.settings, session.bundle.kubernetes_ca.pem))
    if contents.hides_config_maps:
        session.warn(Problem(str(path), "its ConfigMaps are encrypted, so it cannot be told whose snapshot it is"))
    return snapshot


def open_snapshot(session: Session, path: Path) -> Snapshot:
    data = read_snapshot_file(session, path)
    # A member's database file fills whole sectors, and a snapshot has a checksum after them.
    is_database_file = bool(data) and len(data) % snapshots.SECTOR == 0
    if not is_database_file and (damage := snapshots.damage(data)):
        raise Refusal(Problem(str(path), damage, "Choose another snapshot."))
    try:
        contents, alarms = SnapshotContents.read(data), stored_alarms(data)
        if alarms:
            # etcd would start with them and take no writes. After a disarm it would raise NOSPACE again.
            data = repaired(data)
    except ValueError as error:
        cause = str(error)
        if is_database_file:
            cause = f"{snapshots.damage(data)}. Nor is it a member's database file: {error}"
        raise Refusal(Problem(str(path), cause, "Choose another snapshot.")) from None
    if is_database_file and not session.cluster.allows("unverified_snapshot"):
        cause = "it has no checksum, like a copy of an etcd member's database file, so damage may go unnoticed"
        raise Refusal(Problem(str(path), cause, "To use it all the same, add -e talos_allow=unverified_snapshot."))
    if alarms or is_database_file:
        data += hashlib.sha256(data).digest()
    return Snapshot(path, data, contents, alarms)


def read_snapshot_file(session: Session, path: Path) -> bytes:
    """Return its content, decrypted."""
    identity = session.settings.backup_identity
    session.redactor.learn_values((identity or "").splitlines())
    try:
        data = read_file(path, SNAPSHOT)
    except OSError as error:
        raise Refusal(Problem(str(path), f"it cannot be read: {error.strerror}", _newest(session))) from None
    except MemoryError:
        raise Refusal(Problem(str(path), "it does not fit into this machine's memory", SNAPSHOT.remedy)) from None
    if age.is_encrypted(data):
        if identity is None:
            raise Refusal(Problem(str(path), "it is encrypted", "Give its private key as talos_backup_identity."))
        data = age.decrypt(data, identity, str(path))
    return data


def _require_its_bundle(session: Session, contents: SnapshotContents) -> None:
    """Refuse during a rotation, and refuse a snapshot that needs another secrets bundle."""
    folder, bundle = session.cluster.folder, session.bundle
    if folder.is_rotating:
        cause = "a rotation of its secrets is unfinished, so the nodes may trust either bundle"
        remedy = f"Finish it with {command('rotate')}. If etcd is lost, {GO_BACK.format(folder.outgoing.secrets)}"
        raise Refusal(Problem(f"cluster {session.cluster.name}", cause, f"{remedy} Move {folder.outgoing.root} away."))
    if not contents.belongs_to(bundle):
        if needed := older_bundle_for(session, contents):
            cause = f"it was taken before a rotation, and needs the bundle {needed.source}"
            raise Refusal(Problem("talos_snapshot", cause, f"Choose a later one, or {GO_BACK.format('that file')}"))
        if contents.hides_config_maps or contents.trusts(bundle.kubernetes_ca.pem):
            cause = f"it has Secrets that are encrypted with another key than that of {bundle.source}"
            remedy = f"No bundle in {folder.bundles} reads them all either. Choose another snapshot."
            raise Refusal(Problem("talos_snapshot", cause, remedy))


def older_bundle_for(session: Session, contents: SnapshotContents) -> Bundle | None:
    # Those that share the CA and the key are told apart by the token.
    fitting = [each for each in retired_bundles(session) if contents.belongs_to(each)]
    return max(fitting, key=contents.has_bootstrap_token_of, default=None)


def retired_bundles(session: Session) -> Iterator[Bundle]:
    for folder in session.cluster.folder.retired:
        try:
            yield session.read_bundle(folder.secrets)
        except Refusal as refusal:
            session.warn(Problem("an older bundle", str(refusal)))


def newest_backup(session: Session) -> Path | None:
    folder = session.cluster.backup_dir
    names = snapshots.backups(names_in(folder), session.cluster.name)
    return folder / names[-1] if names else None


def _latest(session: Session) -> Path | None:
    folder = session.cluster.backup_dir
    name = snapshots.latest(names_in(folder), session.cluster.name)
    return folder / name if name else None


def _require_latest(session: Session) -> Path:
    path = _latest(session)
    if path is None:
        cause = f"{session.cluster.backup_dir} holds no backup of cluster {session.cluster.name}"
        raise Refusal(Problem("talos_snapshot", cause, "Check talos_backup_dir, or name the file."))
    if snapshots.taken_at(path) > clock.now() + CLOCK_TOLERANCE:
        cause = f"{path} is dated in the future, so it cannot be told which snapshot is the latest"
        raise Refusal(Problem("talos_snapshot", cause, "Check this machine's clock, or name the file."))
    return path


def _newest(session: Session) -> str:
    return f"The newest is {path}." if (path := _latest(session)) else ""
