"""Taking a control plane's member out of etcd, before its machine is wiped or after it has died."""

from collections.abc import Sequence

from ..._base.errors import Unreachable, refuse_if_any
from ..._clients.talos_api import RpcError, TalosApi
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember, leave_problems
from ..endpoint.vip import hand_over_vip, vip_holders
from ..enrolment import api_blocker
from ..session import Session
from .reading import read_etcd


def leave_etcd(
    session: Session, node: Node, member: EtcdMember, address: str | None, run_again: str, later: Sequence[Node] = ()
) -> None:
    """`address` is where the machine answers with its config. Without one, another control plane removes the member.

    `later` are the control planes that the run removes after this one.
    """
    survivors = [peer for peer in session.cluster.controlplanes if peer is not node]

    def still_listed() -> str | None:
        # Each attempt checks the quorum again: a drain can take long, and etcd refuses a change soon after another.
        etcd = read_etcd(session, survivors)
        if all(each.id != member.id for each in etcd.members):
            return None
        problems = leave_problems(etcd, member, accepts_downtime=session.cluster.allows("downtime"))
        refuse_if_any(problem.on(node.name) for problem in problems)
        if address and not etcd.problem_with(member):
            _move_vip_to_a_survivor(session, node, later)
            if etcd.leader == member:
                session.talos.call(address, "etcd", "forfeit-leadership")
            session.talos.call(address, "etcd", "leave")
        else:
            _remove_through(session.talos, survivors, member)
        return f"etcd still lists {member}"

    left = f"It has not been wiped. {run_again}" if address else run_again
    session.wait(f"{node.name} to leave etcd", still_listed, left=left)
    left = f"{node.name} has left etcd. {run_again}"
    session.wait("the Kubernetes API", lambda: api_blocker(session.kubernetes), left=left)


def _move_vip_to_a_survivor(session: Session, node: Node, later: Sequence[Node]) -> None:
    """A node that has left etcd cannot resign from the VIP's election, so its key blocks the queue for a minute.

    If the run removes more control planes, the VIP leaves all of them now, before there is such a key.
    """
    for holder in (node, *vip_holders(session.talos, later)):
        hand_over_vip(session, holder, leaving=[node, *later])


def _remove_through(talos: TalosApi, survivors: list[Node], member: EtcdMember) -> None:
    causes = []
    for survivor in survivors:
        try:
            talos.call(survivor.address, "etcd", "remove-member", member.id)
            return
        except (Unreachable, RpcError) as error:
            causes.append(str(error))
    raise Unreachable("; ".join(causes))
