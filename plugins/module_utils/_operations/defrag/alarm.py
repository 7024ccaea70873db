"""Disarming NOSPACE, once every member has room."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..._base.commands import again, command
from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._clients.kubernetes import EtcdIsFull
from ..._clients.talos_api import parse_table
from ..._cluster.session import Session
from ..._talos.etcd import NOSPACE
from ..._talos.etcd_space import QUOTA_FLAG, Space, size_text
from .lease import lease_if_possible, take_lease
from .members import Members, is_full_now, read_members, refuse_other_alarms

# talosctl rounds a size by up to 5%, so only one that is this far below the quota is sure to be below it.
MOST_OF_QUOTA = 0.95
NO_COMPACTION = (
    "That includes old revisions, which the API server cannot compact while the alarm stands, "
    "so deleting objects frees nothing yet."
)


def fits(size: int, quota: int | None) -> bool:
    """Return whether a database of this size takes writes. An unknown quota has room for nothing."""
    if quota is None:
        return False
    return quota < 0 or size <= quota * MOST_OF_QUOTA


def may_stay_full(space: Space) -> bool:
    """A defragmented file is a little larger than its size in use, and talosctl may round the two apart by a tenth."""
    if space.quota is None or fits(space.size, space.quota):
        return False
    return not fits(round(space.in_use * 1.1), space.quota)


def no_room_problem(host: str, space: Space) -> Problem:
    """Say why a member would raise the alarm again."""
    if space.quota is None:
        return Problem("etcd", "the quota that it runs with cannot be read", "Run again.", (host,))
    if not may_stay_full(space):
        cause = f"its database has {space}, so it would raise the alarm again"
        return Problem("etcd", cause, f"Run {again('defrag')}.", (host,))
    cause = (
        f"the data itself fills the quota: {size_text(space.in_use)} of {size_text(space.quota)} are in use, "
        f"so the alarm would return at once. {NO_COMPACTION}"
    )
    remedy = (
        f'Set cluster.etcd.extraArgs.{QUOTA_FLAG} to more, such as "{2 * space.quota}", in a patch for the control '
        f"planes. Then run {command('defrag', allow='no_drain')}, which reboots them one by one."
    )
    return Problem("etcd", cause, remedy, (host,))


def disarm(session: Session) -> None:
    """Each member enforces its own quota, also on the writes that reach it from the leader. So all need room."""
    members = read_members(session)
    refuse_other_alarms(members.etcd.alarms)
    refuse_if_any(_room_problems(members))
    address = members.etcd.via
    with lease_if_possible(session, is_full=True):
        # Talos's call clears every alarm there is, so nothing else may come between this reading and the call.
        refuse_other_alarms(session.talos.etcd_alarms(address))
        cleared = parse_table(session.talos.call(address, "etcd", "alarm", "disarm").stdout)
    for row in cleared:
        if row["ALARM"] != NOSPACE:
            cause = f"member {row['MEMBER']} raised {row['ALARM']} just as NOSPACE was disarmed, and Talos cleared both"
            raise Refusal(Problem("etcd", cause, f"Treat that alarm as standing, and see {command('restore')}."))


def verify_writes(session: Session) -> None:
    """Take the Lease, which is a write. A follower without room lets a write succeed, and raises the alarm after it."""
    left = "The alarm is disarmed."
    with suppress(EtcdIsFull):
        session.wait("the Kubernetes API", partial(take_lease, session), left=left)
    if is_full_now(session, left):
        cause = "the alarm NOSPACE has returned, so something still fills the database"
        raise Refusal(Problem("etcd", cause, f"Find and stop what writes so much, and run {again('defrag')}."))


def _room_problems(members: Members) -> Iterator[Problem]:
    for member, space in members.spaces.items():
        if not fits(space.size, space.quota):
            yield no_room_problem(members.name(member), space)
