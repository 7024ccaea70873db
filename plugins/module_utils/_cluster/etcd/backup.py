"""Taking a snapshot of etcd, and keeping the newest ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base import clock
from ..._base.errors import Problem, Refusal, TalosError, Unreachable
from ..._clients import snapshot_transfer
from ..._clients.age import Recipients
from ..._clients.files import SNAPSHOT_FILES, ignore_pattern, prepare_private, write_if_changed
from ..._clients.talos_api import RpcError, TalosApi
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..durability import require_durable
from ..hook_files import hook_file_problems
from ..machines.observe import probe_all, probe_problem
from ..session import Session
from . import snapshot
from .after_backup import HOOK, note_new_snapshot
from .reading import own_statuses, read_etcd


class NoSnapshot(TalosError):
    """No member gave a sound one. A failure to keep it on the controller is another matter."""


@dataclass(frozen=True)
class Backup:
    path: Path
    source: Node
    deleted: Sequence[Path]


class Store:
    """The cluster's snapshot folder. Making one checks that snapshots can be kept there."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.folder = session.cluster.backup_dir
        self._recipients = Recipients(session.settings.backup_recipients)
        require_durable(session, self.folder, "the snapshot", "Set talos_backup_dir to a mounted volume.")
        # A bad hook file fails the run later. As a refusal, it would cost the snapshot.
        session.warn_all(hook_file_problems(session.controller, HOOK, session.settings.after_backup_tasks))

    def new_path(self, label: str = "") -> Path:
        cluster, now = self._session.cluster.name, clock.now()
        return self.folder / snapshot.file_name(cluster, now, encrypted=bool(self._recipients), label=label)

    def save(self, path: Path, sources: Sequence[Node]) -> Node:
        """Save the snapshot of the first of these control planes that gives a sound one."""
        source, content = first_sound_snapshot(self._session.talos, sources)
        self.keep(path, content)
        self._session.say(f"saved {path} from {source.name}")
        return source

    def keep(self, path: Path, content: bytes) -> None:
        """Write a file to this folder. Git ignores it, and it is encrypted if there are recipients."""
        prepare_backup_dir(self._session)
        stored = self._recipients.encrypt(content) if self._recipients else content
        write_if_changed(path, stored)
        note_new_snapshot(self._session, path, stored)

    def prune(self, newest: Path) -> list[Path]:
        session = self._session
        names = snapshot.expired(names_in(self.folder), session.cluster.name, newest.name, session.settings.backup_keep)
        return [path for path in (self.folder / name for name in names) if session.check_mode or self._delete(path)]

    def _delete(self, path: Path) -> bool:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            self._session.warn(Problem(str(path), f"this old snapshot cannot be deleted: {error.strerror}"))
            return False
        return True


def prepare_backup_dir(session: Session) -> None:
    cluster = session.cluster
    if cluster.backup_dir.is_relative_to(cluster.folder.out):
        prepare_private(cluster.folder.out)
    else:
        ignore_pattern(cluster.backup_dir, SNAPSHOT_FILES)


def back_up(session: Session, label: str = "") -> Backup:
    """Save a snapshot, which needs no Lease. A snapshot with a label is put aside, and replaces no older one."""
    store, sources = Store(session), _healthy_members(session)
    path = store.new_path(label)
    source = sources[0] if session.check_mode else store.save(path, sources)
    return Backup(path, source, [] if label else store.prune(path))


def names_in(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("*") if path.is_file()]


def _healthy_members(session: Session) -> list[Node]:
    """Return followers first, to spare the leader. A member that is cut off would give a stale snapshot."""
    statuses = own_statuses(session.talos, session.cluster.controlplanes)
    try:
        etcd = read_etcd(session, list(statuses))
    except Unreachable as error:
        _refuse_foreign_bundle(session)
        causes = [str(error)]
    else:
        healthy = {member.id for member in etcd.members if not etcd.problem_with(member)}
        if nodes := [node for node, status in statuses.items() if status.member_id in healthy]:
            return sorted(nodes, key=lambda node: statuses[node].member_id == statuses[node].leader_id)
        causes = list(etcd.health_problems())
    cause = f"no member is healthy enough to give a current snapshot: {'; '.join(causes)}"
    raise Refusal(Problem("etcd", cause, "Earlier snapshots are untouched."))


def _refuse_foreign_bundle(session: Session) -> None:
    """etcd is not to blame if no control plane trusts this run."""
    probes = probe_all(session, session.cluster.controlplanes)
    if all(found.access is Access.UNTRUSTED for found in probes.values()):
        raise Refusal(*(probe_problem(session, node, found) for node, found in probes.items()))


def first_sound_snapshot(talos: TalosApi, sources: Sequence[Node]) -> tuple[Node, bytes]:
    causes = []
    for node in sources:
        try:
            content = snapshot_transfer.download(talos, node.address)
        except (Unreachable, RpcError) as error:
            causes.append(f"{node.name}: {error}")
            continue
        if not (damage := snapshot.damage(content)):
            return node, content
        causes.append(f"{node.name}: {damage}")
    raise NoSnapshot(f"No sound snapshot could be taken ({'; '.join(causes) or 'no etcd member answers'}).")
