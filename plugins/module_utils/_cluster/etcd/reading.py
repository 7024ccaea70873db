"""Reading etcd through the control planes."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem, Refusal, Unreachable
from ..._base.parallel import in_parallel
from ..._clients.talos_api import RpcError
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ..machines.boot_state import installed_blocker, mount_blocker
from ..session import Session

DATA_FOLDER = "/var/lib/etcd"
# Long enough to sit out a leader election or a restart, and short enough not to hang on a dead member.
GATE_TIMEOUT = 60


def read_etcd(session: Session, through: Sequence[Node] | None = None) -> Etcd:
    """The live member list, and every member's own status."""
    return _with_statuses(session, *list_members(session, through))


def list_members(session: Session, through: Sequence[Node] | None = None) -> tuple[str, list[EtcdMember]]:
    """From the first control plane that gives the list, with its address."""
    causes = []
    for node in through or session.cluster.controlplanes:
        try:
            members = session.talos.etcd_members(node.address)
        except (Unreachable, RpcError) as error:
            causes.append(str(error))
            continue
        if members:
            return node.address, members
    raise Unreachable(f"no control plane lists the etcd members ({'; '.join(causes)})")


def _with_statuses(session: Session, via: str, members: Sequence[EtcdMember]) -> Etcd:
    def status(member: EtcdMember) -> EtcdStatus | None:
        # Through a control plane, since etcd may use a network that only the nodes are on.
        try:
            answer = session.talos.etcd_status(member.addresses[0], via)
        except (Unreachable, RpcError):
            return None
        return answer if answer.member_id == member.id else None

    statuses = {member.id: answer for member, answer in in_parallel(status, members).items() if answer}
    try:
        alarms = session.talos.etcd_alarms(via)
    except (Unreachable, RpcError) as error:
        alarms = [f"list unreadable ({error})"]
    return Etcd(tuple(members), statuses, tuple(alarms))


def member_blocker(session: Session, node: Node, node_name: str | None) -> str | None:
    """What keeps this control plane from being a healthy voting member."""
    etcd = read_etcd(session, [node])
    member = etcd.member(node_name, node.address)
    return etcd.complaint_about(member) if member else f"{node.name} is not an etcd member yet"


def downtime_problem(session: Session, etcd: Etcd, node: Node, node_name: str | None) -> Problem | None:
    if etcd.can_spare(etcd.member(node_name, node.address)) or session.cluster.allows("downtime"):
        return None
    cause = f"with {len(etcd.voters)} of them, the Kubernetes API is away while this node is down"
    return Problem("etcd members", cause, "Add downtime to talos_allow to accept that.", (node.name,))


def require_quorum_without(session: Session, node: Node, node_name: str | None) -> bool:
    """Wait until this control plane may go down. False if that costs quorum, and the operator has accepted it."""
    keeps_quorum = False

    def blockers() -> Iterator[str]:
        nonlocal keeps_quorum
        etcd = read_etcd(session, sorted(session.cluster.controlplanes, key=lambda each: each is node))
        if problem := downtime_problem(session, etcd, node, node_name):
            raise Refusal(problem)
        member = etcd.member(node_name, node.address)
        keeps_quorum = etcd.can_spare(member)
        return etcd.outage_blockers(member)

    timeout = min(GATE_TIMEOUT, session.settings.wait_timeout)
    session.wait(f"etcd to do without {node.name}", blockers, timeout=timeout, left=f"{node.name} stays up.")
    return keeps_quorum


def has_etcd_data(session: Session, address: str) -> bool:
    """Raises Unreachable when that cannot be known: an unmounted partition looks empty too."""
    if session.talos.list_folder(address, DATA_FOLDER):
        return True
    if blocker := installed_blocker(session, address):
        raise Unreachable(blocker)
    has_partition = (session.talos.spec(address, "volumestatus", "ETCD") or {}).get("type") == "partition"
    if has_partition and (blocker := mount_blocker(session, address, "ETCD")):
        raise Unreachable(blocker)
    return bool(session.talos.list_folder(address, DATA_FOLDER))
