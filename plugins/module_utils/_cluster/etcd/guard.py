"""Taking nodes out of service for someone who may then pull their plugs."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem, name_some, refuse_if_any
from ..._inventory.cluster import Node
from ..._presets.longhorn.evacuate import joint_evacuation_problems
from ..._talos.etcd import Etcd
from ..outage.drain import pod_problems
from ..record.format import Record
from ..record.service import node_names
from ..session import Session
from .reading import read_etcd

# These stop the node themselves, behind gates of their own.
GUARDED_REASONS = ("upgrade", "reboot", "kubelet", "remove")


def stand_down_problems(session: Session, nodes: Sequence[Node]) -> list[Problem]:
    """For all of them together."""
    names = node_names(session, nodes)
    problems = [
        *joint_evacuation_problems(session, nodes),
        *pod_problems(session, dict(zip(nodes, names, strict=True))),
    ]
    if any(node.is_controlplane for node in nodes) and (record := session.records.read()):
        problems += _quorum_problems(session, record, read_etcd(session), nodes)
    return problems


def stand_down_member(session: Session, node: Node, reason: str) -> bool:
    """Refuses what would cost quorum, and has a leader hand over. Whether it did, or would."""
    if not node.is_controlplane or reason in GUARDED_REASONS or not (record := session.records.read()):
        return False
    etcd = read_etcd(session, sorted(session.cluster.controlplanes, key=lambda each: each is node))
    refuse_if_any(_quorum_problems(session, record, etcd, [node]))
    member = etcd.member(record.entry(node.name).node_name, node.address)
    if member is None or member != etcd.leader or not etcd.can_spare(member):
        return False
    if not session.check_mode:
        session.before_write()
        session.talos.call(node.address, "etcd", "forfeit-leadership")
    return True


def _quorum_problems(session: Session, record: Record, etcd: Etcd, nodes: Sequence[Node]) -> Iterator[Problem]:
    """A cluster that cannot spare even one member has to be able to empty it all the same."""
    leaving = {node: record.entry(node.name) for node in session.cluster.controlplanes}
    members = {node: etcd.member(entry.node_name, node.address) for node, entry in leaving.items()}
    sick = {member for member in etcd.voters if etcd.complaint_about(member)}
    away = sick | {members[node] for node, entry in leaving.items() if entry.state == "out-of-service"}
    named = [node for node in nodes if members.get(node) and members[node] not in away]
    gone = [member for member in etcd.voters if member in away or member in map(members.get, named)]
    if (
        named
        and len(gone) > 1
        and len(etcd.voters) - len(gone) < etcd.quorum
        and not session.cluster.allows("downtime")
    ):
        cause = f"without {name_some(sorted(map(str, gone)))} it would have no quorum"
        remedy = "Take one out at a time, or add downtime to talos_allow."
        yield Problem("etcd", cause, remedy, tuple(node.name for node in named))
