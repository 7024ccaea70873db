"""etcd's say in stopping a node."""

from collections.abc import Iterable, Iterator
from functools import partial

from ..._base.commands import NAME, command
from ..._base.errors import DeadlineExpired, Problem, name_some, refuse_if_any
from ..._clients.kubernetes import EtcdIsFull
from ..._contracts.guard import Disruption, Guard
from ..._contracts.plan import Step
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, leave_problems, without
from ..record.format import Record
from ..record.service import read_record
from ..session import Session
from .reading import gate_timeout, member_blocker, member_of, read_etcd

DEAD_MEMBER = (
    f"Bring a wiped member back with {command('reinstall', NAME)}, or retire a dead one with {command('remove', NAME)}."
)


class EtcdGuard(Guard):
    def __init__(self, session: Session) -> None:
        self._session = session

    def problems_with(self, disruption: Disruption) -> Iterable[Problem]:
        session = self._session
        if disruption.is_rolling:
            return _rollout_problems(session, disruption)
        if disruption.reason == "shutdown":
            return _power_problems(session, disruption)
        if not disruption.is_together:
            return _leave_problems(session, disruption)
        if not any(node.is_controlplane for node in disruption.nodes):
            return ()
        return _quorum_problems(session, read_record(session), read_etcd(session), disruption.nodes)

    def admit(self, disruption: Disruption) -> None:
        if disruption.reason == "remove":
            refuse_if_any(self.problems_with(disruption))
        else:
            self.clear(disruption)

    def prepare(self, disruption: Disruption) -> list[Step]:
        """Someone may switch an evacuated node off. So its loss must not cost quorum, and a leader hands over first."""
        session, node = self._session, disruption.node
        if not node.is_controlplane or not disruption.is_together:
            return []
        etcd = _read_beside(session, node)
        refuse_if_any(_quorum_problems(session, read_record(session), etcd, [node]))
        member = etcd.member(disruption.name, node.address)
        if member is None or member != etcd.leader or not etcd.can_spare(member):
            return []
        return [Step("", partial(session.talos.call, node.address, "etcd", "forfeit-leadership"))]

    def clear(self, disruption: Disruption) -> None:
        """A removal is not checked here, since it counts the quorum again with each attempt to remove the member."""
        session, node = self._session, disruption.node

        def blockers(etcd: Etcd) -> Iterator[str]:
            refuse_if_any(_downtime_problems(session, etcd, node, disruption.name))
            return etcd.disruption_blockers(etcd.member(disruption.name, node.address))

        if disruption.reason == "shutdown":
            refuse_if_any(_power_problems(session, disruption))
        elif node.is_controlplane and disruption.reason in ("upgrade", "reboot"):
            look, left = partial(_read_beside, session, node), f"{node.name} stays up."
            session.wait(f"etcd to do without {node.name}", look, blockers, timeout=gate_timeout(session), left=left)

    def health_blockers(self, disruption: Disruption) -> Iterator[str]:
        node = disruption.node
        if node.is_controlplane and (blocker := member_blocker(self._session, node, disruption.name)):
            yield blocker

    def unrecovered(self) -> Iterator[str]:
        return _read_unless_full(self._session).health_problems()


def costs_quorum(session: Session, disruption: Disruption) -> bool:
    """Whether stopping the node costs etcd its quorum. The guards allow that only with `downtime`."""
    if not disruption.node.is_controlplane or not session.cluster.allows("downtime"):
        return False
    etcd = session.read_with_retries("etcd's members", partial(_read_beside, session, disruption.node))
    return not etcd.can_spare(etcd.member(disruption.name, disruption.node.address))


def _read_unless_full(session: Session) -> Etcd:
    """No wait outlasts NOSPACE."""
    etcd = read_etcd(session)
    if etcd.is_full:
        raise EtcdIsFull
    return etcd


def _read_beside(session: Session, node: Node) -> Etcd:
    """Read etcd through the other control planes, and through this one only if none of them answers."""
    return read_etcd(session, sorted(session.cluster.controlplanes, key=lambda each: each is node))


def _rollout_problems(session: Session, disruption: Disruption) -> Iterator[Problem]:
    """A reboot may cure an unhealthy member, so for reboots the gate before each node decides."""
    judge = (lambda _: None) if disruption.reason == "reboot" else Etcd.health_problems
    try:
        look = partial(_read_unless_full, session)
        etcd = session.wait("etcd to be healthy", look, judge, timeout=gate_timeout(session))
    except DeadlineExpired as error:
        yield Problem("etcd", str(error), f"Repair it first. {DEAD_MEMBER}")
        return
    for node, name in disruption.nodes.items():
        if node.is_controlplane:
            yield from _downtime_problems(session, etcd, node, name)


def _downtime_problems(session: Session, etcd: Etcd, node: Node, name: str) -> Iterator[Problem]:
    if not etcd.can_spare(etcd.member(name, node.address)) and not session.cluster.allows("downtime"):
        cause = f"with {len(etcd.voters)} of them, the Kubernetes API is away while this node is down"
        yield Problem("etcd members", cause, "Add -e talos_allow=downtime to accept that.", (node.name,))


def _leave_problems(session: Session, disruption: Disruption) -> Iterator[Problem]:
    """The nodes leave one after another. Workers are looked up too, since the inventory may have changed a role."""
    record, etcd = read_record(session), read_etcd(session)
    for node, name in disruption.nodes.items():
        if member := member_of(session.talos, etcd, node, name, record.others_nodes(node.name), answers=True):
            problems = leave_problems(etcd, member, accepts_downtime=session.cluster.allows("downtime"))
            yield from (problem.on(node.name) for problem in problems)
            etcd = without(etcd, member)


def _power_problems(session: Session, disruption: Disruption) -> Iterator[Problem]:
    """Unlike an evacuation, this is certain to take the members away, whatever was counted when they went out."""
    if session.cluster.allows("downtime") or not any(node.is_controlplane for node in disruption.nodes):
        return
    record, etcd = read_record(session), read_etcd(session)
    entries = {node: record.entry(node.name) for node in session.cluster.controlplanes}
    leaving = [node for node in entries if node in disruption.nodes or entries[node].state == "out-of-service"]
    away = {etcd.member(entries[node].node_name, node.address) for node in leaving}
    if (left := sum(each not in away and not etcd.problem_with(each) for each in etcd.voters)) < etcd.quorum:
        cause = f"{left} of its {len(etcd.voters)} members would be left, which is no quorum"
        yield Problem("etcd", cause, "Name fewer, shut the whole cluster down, or add -e talos_allow=downtime.")


def _quorum_problems(session: Session, record: Record, etcd: Etcd, nodes: Iterable[Node]) -> Iterator[Problem]:
    """A cluster that cannot spare even one member must still be able to evacuate one."""
    leaving = {node: record.entry(node.name) for node in session.cluster.controlplanes}
    members = {node: etcd.member(entry.node_name, node.address) for node, entry in leaving.items()}
    sick = {member for member in etcd.voters if etcd.problem_with(member)}
    away = sick | {members[node] for node, entry in leaving.items() if entry.state == "out-of-service"}
    named = [node for node in nodes if members.get(node) and members[node] not in away]
    gone = [member for member in etcd.voters if member in away or member in map(members.get, named)]
    loses_quorum = len(gone) > 1 and len(etcd.voters) - len(gone) < etcd.quorum
    if named and loses_quorum and not session.cluster.allows("downtime"):
        cause = f"without {name_some(sorted(map(str, gone)))} it would have no quorum"
        remedy = "Take one out at a time, or add -e talos_allow=downtime."
        yield Problem("etcd", cause, remedy, tuple(node.name for node in named))
