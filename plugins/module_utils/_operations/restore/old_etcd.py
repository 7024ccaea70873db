"""Saving what etcd holds just before a restore wipes it. That may be newer than any backup."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.commands import again
from ..._base.errors import Problem, Refusal, TalosError, Unreadable
from ..._cluster.etcd.backup import NoSnapshot, Store, first_sound_snapshot, names_in
from ..._cluster.etcd.reading import DATA_FOLDER
from ..._cluster.etcd.snapshot import BEFORE_RESTORE
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .etcd_database import last_revision
from .snapshot_file import Snapshot, read_snapshot_file

DATABASE = f"{DATA_FOLDER}/member/snap/db"
TIMEOUT = 3600


@dataclass(frozen=True)
class OldEtcd:
    # The control planes that hold its data.
    members: Sequence[Node]
    # Those of them that see a leader. If there are any, the restore interrupts a cluster that works.
    in_quorum: Sequence[Node]
    # With an alarm etcd takes no writes, so no run can hold the Lease.
    has_alarm: bool = False


@dataclass(frozen=True)
class Copy:
    source: Node
    data: bytes = field(repr=False)
    is_database_file: bool = False


@dataclass(frozen=True)
class Saved:
    snapshot: Path | None = None
    databases: Sequence[Path] = ()
    # The most recent state that is known.
    newest: bytes | None = field(default=None, repr=False)


def save_old_etcd(session: Session, old: OldEtcd, snapshot: Snapshot, store: Store | None) -> Saved:
    """Copy etcd's data into the store. Without a store, only read it."""
    path = store.new_path(BEFORE_RESTORE) if store else None
    saved_snapshot, databases, newest = None, [], None
    for copy in _copies(session, old):
        newest = _newer(newest, copy.data)
        if store is None or path is None:
            continue
        target = _database_path(path, copy.source) if copy.is_database_file else path
        try:
            store.keep(target, copy.data)
        except TalosError as error:
            raise TalosError(f"What etcd holds could not be saved, so nothing was wiped. {error}") from None
        session.say(f"saved {target} from {copy.source.name}")
        if copy.is_database_file:
            databases.append(target)
        else:
            saved_snapshot = target
    if newest is None:
        newest = _newest_on_file(session, snapshot)
    return Saved(saved_snapshot, databases, newest)


def _copies(session: Session, old: OldEtcd) -> Iterator[Copy]:
    """Without quorum it is not known which member is ahead, so each one's database file is copied."""
    if old.in_quorum:
        try:
            yield Copy(*first_sound_snapshot(session.talos, old.in_quorum))
        except NoSnapshot as error:
            raise TalosError(f"What etcd holds could not be saved, so nothing was wiped. {error}") from None
        return
    with suppress(NoSnapshot):
        yield Copy(*first_sound_snapshot(session.talos, old.members))
    for node in old.members:
        if data := _read_database(session, node):
            yield Copy(node, data, is_database_file=True)


def _read_database(session: Session, node: Node) -> bytes | None:
    try:
        return session.talos.call(node.address, "read", DATABASE, timeout=TIMEOUT).raw
    except Unreadable as error:
        if "no such file or directory" in str(error):
            return None
        cause = f"it may hold the newest data, and it cannot be copied before the wipe: {error}"
        if not session.cluster.allows("local_data"):
            remedy = f"Run {again('restore')}. If the disk cannot be read any more, add -e talos_allow=local_data."
            raise Refusal(Problem(DATABASE, cause, remedy, (node.name,))) from None
        session.warn(Problem(DATABASE, cause, hosts=(node.name,)))
        return None


def _database_path(snapshot_path: Path, node: Node) -> Path:
    """Return a name like etcd-prod-20260301T020000Z.before-restore.cp1.db, which retention leaves alone."""
    stem, _, encryption = snapshot_path.name.rpartition(".snapshot")
    return snapshot_path.with_name(f"{stem}.{node.name}.db{encryption}")


def _newer(newest: bytes | None, candidate: bytes) -> bytes | None:
    try:
        revision = last_revision(candidate)
    except ValueError:
        # A damaged file is kept for whoever may repair it, but it tells us nothing.
        return newest
    return newest if newest and last_revision(newest) >= revision else candidate


def _newest_on_file(session: Session, snapshot: Snapshot) -> bytes | None:
    """Return the last backup, or what an interrupted restore saved, if that is newer than the snapshot."""
    folder = session.cluster.backup_dir
    pattern = re.compile(rf"etcd-{re.escape(session.cluster.name)}-(\d{{8}}T\d{{6}}Z)\..*")
    times = {match[0]: match[1] for match in map(pattern.fullmatch, names_in(folder)) if match}
    last, newest = max(times.values(), default=""), None
    if last <= f"{snapshot.time:%Y%m%dT%H%M%SZ}":
        return None
    for name in sorted(name for name, time in times.items() if time == last):
        try:
            newest = _newer(newest, read_snapshot_file(session, folder / name))
        except Refusal as refusal:
            session.say(f"the snapshot is not compared with a later one: {refusal}")
    return newest
