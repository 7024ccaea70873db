"""Reading the size of each etcd member's database, and its quota. The role os:reader may do all of it."""

from collections.abc import Iterator, Mapping

from ..._base.commands import command
from ..._base.errors import Problem, Unreadable
from ..._base.parallel import in_parallel
from ..._clients.talos_api import TalosApi
from ..._talos.etcd import Etcd, EtcdMember
from ..._talos.etcd_space import QUOTA_FLAG, Space, running_quota

# From this share of the quota on, a member is reported.
NEARLY_FULL = 0.8


def read_space(talos: TalosApi, etcd: Etcd) -> dict[EtcdMember, Space]:
    """Return the space of each member that has answered. It never raises: a quota that cannot be read is None."""

    def space(member: EtcdMember) -> Space:
        status = etcd.statuses[member.id]
        return Space(status.size, status.in_use, read_quota(talos, member.addresses[0], etcd.via))

    return in_parallel(space, [member for member in etcd.members if member.id in etcd.statuses])


def read_quota(talos: TalosApi, address: str, via: str = "") -> int | None:
    try:
        return running_quota(talos.call(address, "processes", via=via, timeout=20).stdout)
    except Unreadable:
        return None


def space_warnings(spaces: Mapping[EtcdMember, Space]) -> Iterator[Problem]:
    """Warn of members that are near their quota. Once etcd has the alarm, report `alarm_problem` instead."""
    for space in dict.fromkeys(spaces.values()):
        if not space.limit or space.size < space.limit * NEARLY_FULL:
            continue
        members = ", ".join(str(member) for member in spaces if spaces[member] == space)
        cause = f"the database of {members} has {space}, and etcd takes no writes once it is full"
        if space.in_use < space.limit * NEARLY_FULL:
            yield Problem("etcd", cause, f"Free the rest with {command('defrag')}.")
        else:
            remedy = (
                f"Delete objects that you do not need, and run {command('defrag')} ten minutes later. "
                f"Or raise cluster.etcd.extraArgs.{QUOTA_FLAG} in a patch, and run {command('upgrade')}."
            )
            yield Problem("etcd", cause, remedy)
