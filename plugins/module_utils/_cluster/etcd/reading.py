"""Reading etcd through the control planes."""

from collections.abc import Collection, Sequence

from ..._base.errors import Unreachable
from ..._base.parallel import read_each
from ..._clients.talos_api import RpcError, TalosApi
from ..._inventory.cluster import Node
from ..._talos.etcd import LEARNER_REFUSAL, UNREADABLE, Etcd, EtcdMember, EtcdStatus, short_name
from ..machines.boot_state import installed_blocker, mount_blocker
from ..session import Session

DATA_FOLDER = "/var/lib/etcd"


def gate_timeout(session: Session) -> float:
    """The gate outlasts a leader election or a restart, but does not hang on a dead member."""
    return min(60, session.settings.wait_timeout)


def read_etcd(session: Session, through: Sequence[Node] | None = None) -> Etcd:
    """Read the live member list, and every member's own status."""
    return _with_statuses(session.talos, *list_members(session, through))


def list_members(session: Session, through: Sequence[Node] | None = None) -> tuple[str, list[EtcdMember]]:
    """Return the address of the first control plane that lists the members, and its list."""
    causes = []
    for address in session.api_servers.addresses(through or session.cluster.controlplanes):
        try:
            members = session.talos.etcd_members(address)
        except (Unreachable, RpcError) as error:
            causes.append(str(error))
            continue
        if members:
            return address, members
    raise Unreachable(f"no control plane lists the etcd members ({'; '.join(causes)})")


def _with_statuses(talos: TalosApi, via: str, members: Sequence[EtcdMember]) -> Etcd:
    def status(member: EtcdMember) -> EtcdStatus | None:
        # Through a control plane, since etcd may use a network that only the nodes are on.
        answer = talos.etcd_status(member.addresses[0], via)
        return answer if answer.member_id == member.id else None

    statuses = {member.id: answer for member, answer in read_each(status, members).items()}
    try:
        alarms = talos.etcd_alarms(via)
    except (Unreachable, RpcError) as error:
        alarms = [f"{UNREADABLE} ({error})"]
    return Etcd(tuple(members), statuses, tuple(alarms), via)


def member_blocker(session: Session, node: Node, node_name: str | None) -> str | None:
    """Say what keeps this control plane from being a healthy voting member."""
    try:
        etcd = read_etcd(session, [node])
    except Unreachable as error:
        if LEARNER_REFUSAL in str(error):
            return f"the etcd member of {node.name} is still a learner"
        raise
    member = etcd.member(node_name, node.address)
    return etcd.problem_with(member) if member else f"{node.name} is not an etcd member yet"


def has_etcd_data(session: Session, address: str) -> bool:
    """Raise Unreachable if the answer cannot be known, since an unmounted partition looks empty too."""
    if session.talos.list_folder(address, DATA_FOLDER):
        return True
    if blocker := installed_blocker(session, address):
        raise Unreachable(blocker)
    has_partition = (session.talos.spec(address, "volumestatus", "ETCD") or {}).get("type") == "partition"
    if has_partition and (blocker := mount_blocker(session.talos, address, "ETCD")):
        raise Unreachable(blocker)
    return bool(session.talos.list_folder(address, DATA_FOLDER))


def own_statuses(talos: TalosApi, nodes: Sequence[Node]) -> dict[Node, EtcdStatus]:
    """Return the status of each node whose etcd answers, which it also does without quorum."""

    return read_each(lambda node: talos.etcd_status(node.address, node.address), nodes)


def member_of(
    talos: TalosApi, etcd: Etcd, node: Node, name: str | None, taken: Collection[str], *, answers: bool
) -> EtcdMember | None:
    """A member that is missed here would be wiped with no count of quorum. `taken` has the other hosts' Nodes."""
    others = set(map(short_name, taken))
    unclaimed = [each for each in etcd.members if short_name(each.hostname) not in others]
    by_name = (each for each in unclaimed if name and short_name(each.hostname) == short_name(name))
    by_address = (each for each in unclaimed if node.address in each.addresses)
    member = next(by_name, None) or next(by_address, None)
    if member is None and unclaimed and answers and (own := own_statuses(talos, [node]).get(node)):
        return next((each for each in unclaimed if each.id == own.member_id), None)
    return member
