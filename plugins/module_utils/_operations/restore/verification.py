"""Finding out whether a snapshot would restore, before the day when it has to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ..._base import clock
from ..._base.commands import command
from ..._base.errors import Problem, Refusal, name_some
from ..._base.waiting import duration
from ..._cluster.session import Session
from . import stored_secrets
from .etcd_database import last_revision, read_keys
from .scratch_etcd import NotRestored, ScratchEtcd, Served
from .snapshot_file import Snapshot, newest_backup, older_bundle_for, open_snapshot

# Weekly backups pass.
STALE_AFTER = timedelta(days=8)


@dataclass(frozen=True)
class Verification:
    path: str
    age: int
    revision: int
    restored: bool
    secrets: int
    # By namespace and name.
    unreadable: Sequence[str]
    unchecked: Sequence[str]

    def __str__(self) -> str:
        readable = self.secrets - len(self.unreadable) - len(self.unchecked)
        parts = [
            f"{self.path} is {duration(self.age)} old, at revision {self.revision}.",
            "It restores into a scratch etcd." if self.restored else "No etcd is installed, so it was only read.",
            f"This bundle reads {readable} of its {self.secrets} Secrets.",
        ]
        if self.unchecked:
            parts.append(f"{len(self.unchecked)} are under a provider of your own, and were not tried.")
        return " ".join(parts)


def verify(session: Session, wanted: Path | str | None) -> tuple[Verification, list[Problem]]:
    """Verify the snapshot. This asks no node, so it also works for a cluster that is gone."""
    if (path := wanted if isinstance(wanted, Path) else newest_backup(session)) is None:
        cause = f"{session.cluster.backup_dir} holds no snapshot of cluster {session.cluster.name}"
        raise Refusal(Problem("talos_verify", cause, f"Take one with {command('backup')}, or check talos_backup_dir."))
    snapshot, bundle, etcd = open_snapshot(session, path), session.bundle, ScratchEtcd(session.controller.environment)
    served = _restored(session, etcd, snapshot) if etcd.is_installed else _read(snapshot)
    opened = {
        key.removeprefix(stored_secrets.SECRETS): stored_secrets.opens(bundle, value)
        for key, value in served.values.items()
    }
    found = Verification(
        path=str(path),
        age=max(round((clock.now() - snapshot.time).total_seconds()), 0),
        revision=served.revision,
        restored=etcd.is_installed,
        secrets=len(opened),
        unreadable=[name for name, verdict in opened.items() if verdict is False],
        unchecked=[name for name, verdict in opened.items() if verdict is None],
    )
    problems = list(_problems(session, snapshot, found))
    if not isinstance(wanted, Path) and found.age > STALE_AFTER.total_seconds():
        remedy = "See why backups have stopped: none is taken while talos_verify is set. To check this one, name it."
        problems.append(Problem(found.path, f"it is the newest, and over {STALE_AFTER.days} days old", remedy))
    return found, problems


def _restored(session: Session, etcd: ScratchEtcd, snapshot: Snapshot) -> Served:
    try:
        return etcd.read(snapshot.data, stored_secrets.SECRETS, session.controller.scratch)
    except NotRestored as error:
        remedy = "Check that this machine's etcd is as new as the cluster's, and that ~/.ansible/tmp has room."
        raise Refusal(Problem(str(snapshot.path), f"it did not restore, and {error}", remedy)) from None


def _read(snapshot: Snapshot) -> Served:
    entries = read_keys(snapshot.data, (stored_secrets.SECRETS,))
    return Served(last_revision(snapshot.data), {key: entry.value for key, entry in entries.items()})


def _problems(session: Session, snapshot: Snapshot, found: Verification) -> Iterator[Problem]:
    contents, bundle = snapshot.contents, session.bundle
    if contents.belongs_to(bundle) and not found.unreadable:
        return
    if older := older_bundle_for(session, contents):
        yield Problem(found.path, f"it was taken before a rotation, and needs the bundle {older.source}")
    elif not contents.hides_config_maps and not contents.trusts(bundle.kubernetes_ca.pem):
        yield Problem(found.path, f"it comes from a cluster with another certificate authority than {bundle.source}")
    else:
        yield Problem(found.path, f"{bundle.source} has no key for the Secrets {name_some(found.unreadable)}")
