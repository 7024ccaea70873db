"""The members as a defragmentation sees them, and the gate that it passes before and after each one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Refusal, Unreachable, refuse_if_any
from ..._base.parallel import read_each
from ..._cluster.etcd.reading import gate_timeout, own_statuses, read_etcd
from ..._cluster.etcd.space import read_space
from ..._cluster.machines.boot_state import GOING_DOWN
from ..._cluster.machines.observe import STATUS
from ..._cluster.session import Session
from ..._contracts.plan import Confirmation
from ..._inventory.cluster import Node
from ..._talos.etcd import NOSPACE, UNREADABLE, Etcd, EtcdMember, alarm_problem
from ..._talos.etcd_space import Space


@dataclass(frozen=True)
class Members:
    etcd: Etcd
    spaces: Mapping[EtcdMember, Space]
    # The control plane of each member that has answered at an address of the inventory.
    nodes: Mapping[EtcdMember, Node]

    @property
    def healthy(self) -> list[EtcdMember]:
        """Return the healthy voters, with the leader last."""
        healthy = [member for member in self.etcd.members if not self.etcd.problem_with(member)]
        return sorted(healthy, key=lambda member: (member == self.etcd.leader, self.name(member)))

    def name(self, member: EtcdMember) -> str:
        return self.nodes[member].name if member in self.nodes else str(member)

    def quorum_confirmations(self) -> list[Confirmation]:
        """Ask for consent if etcd has no quorum while one of its healthy members is away."""
        etcd, left = self.etcd, len(self.healthy) - 1
        if left >= etcd.quorum:
            return []
        cause = (
            f"a member serves nothing while it is defragmented, which leaves {left} of the {etcd.quorum} that a quorum "
            "needs, so the Kubernetes API is away for that time"
        )
        remedy = "Add -e talos_allow=downtime to accept that."
        if unwell := list(filter(None, map(etcd.problem_with, etcd.voters))):
            cause = f"{', and '.join(unwell)}. Also, {cause}"
            remedy = f"Bring it back first, with the help of {command('diagnose')}, or add -e talos_allow=downtime."
        return [Confirmation.allowing("downtime", Problem("etcd", cause, remedy))]


def read_members(session: Session) -> Members:
    etcd = read_etcd(session)
    hosts = {own.member_id: node for node, own in own_statuses(session.talos, session.cluster.controlplanes).items()}
    nodes = {member: hosts[member.id] for member in etcd.members if member.id in hosts}
    return Members(etcd, read_space(session.talos, etcd), nodes)


def read_steady_members(session: Session) -> Members:
    """Give a member that is restarting a moment to return. Refuse if etcd has no leader, or any alarm but NOSPACE."""

    def blockers(etcd: Etcd) -> Iterator[str]:
        refuse_other_alarms(etcd.alarms, tolerated=UNREADABLE)
        yield from _health_blockers(etcd, etcd.voters)
        yield from _going_down(session, session.cluster.controlplanes)

    # A killed run may have left a control plane in its reboot. If that one passed for dead, `downtime` would let this
    # run reboot a second one beside it.
    timeout = session.settings.wait_timeout if session.cluster.allows("no_drain") else gate_timeout(session)
    with suppress(DeadlineExpired):
        session.wait("etcd to be healthy", partial(read_etcd, session), blockers, timeout=timeout)
    remedy = f"{command('diagnose')} tells why."
    try:
        members = read_members(session)
    except Unreachable as error:
        raise Refusal(Problem("etcd", str(error), remedy)) from None
    refuse_other_alarms(members.etcd.alarms)
    if members.etcd.leader is None:
        raise Refusal(Problem("etcd", "its members do not agree on a leader", remedy))
    return members


def is_full_now(session: Session, left: str = "") -> bool:
    """Wait until the alarms can be read, since only then is one absent. Refuse any alarm but NOSPACE."""
    etcd = session.wait("etcd's alarms", partial(read_etcd, session), _alarm_blockers, left=left)
    refuse_other_alarms(etcd.alarms)
    return etcd.is_full


def refuse_other_alarms(alarms: Sequence[str], tolerated: str = NOSPACE) -> None:
    refuse_if_any(alarm_problem(alarm) for alarm in alarms if not alarm.startswith((NOSPACE, tolerated)))


def wait_until_steady(session: Session, planned: Members, through: Node, what: str, left: str) -> Etcd:
    """Wait until etcd is as healthy as the plan found it, and no control plane is on its way down.

    A request for the alarms goes through Raft, so a member that answers it has also caught up with the leader.
    """

    def blockers(etcd: Etcd) -> Iterator[str]:
        refuse_other_alarms(etcd.alarms, tolerated=UNREADABLE)
        if etcd.voters != planned.etcd.voters:
            raise Refusal(Problem("etcd", "its members have changed since the plan was made", "Run again."))
        yield from _health_blockers(etcd, planned.healthy)
        yield from _going_down(session, planned.nodes.values())

    return session.wait(what, partial(read_etcd, session, [through]), blockers, left=left)


def _going_down(session: Session, nodes: Iterable[Node]) -> Iterator[str]:
    """etcd still answers while Talos stops the pods."""
    statuses = read_each(lambda node: session.talos.spec(node.address, *STATUS), list(nodes))
    yield from (f"{node.name} is {each['stage']}" for node, each in statuses.items() if each["stage"] in GOING_DOWN)


def _health_blockers(etcd: Etcd, members: Sequence[EtcdMember]) -> Iterator[str]:
    yield from filter(None, map(etcd.problem_with, members))
    if etcd.leader is None:
        yield "the etcd members do not agree on a leader"
    yield from _alarm_blockers(etcd)


def _alarm_blockers(etcd: Etcd) -> Iterator[str]:
    yield from (f"etcd's alarm {alarm}" for alarm in etcd.alarms if alarm.startswith(UNREADABLE))
