"""Removing one host for good. Each step reads what is left to do, so a run that was cut off is simply run again."""

from dataclasses import dataclass, field

from ..._base.errors import Problem, Unreachable, collecting, refuse_if_any
from ..._clients.talos_api import RpcError, TalosApi
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import drain
from ..._cluster.endpoint.vip import hand_over_vip, vip_holders
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.machines.wipe import await_maintenance
from ..._cluster.record.identity import confirm_identity
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember, leave_problems
from ..._talos.machine import Access
from .checks import Removal, disruption_of, inspect, is_the_endpoint, plan_wipe, removal_problems, require_record

RUN_AGAIN = "Run remove.yml again to finish."


@dataclass(frozen=True)
class RemovalResult:
    changed: bool = False
    left_etcd: bool = False
    wiped: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)


def remove(session: Session, node: Node) -> RemovalResult:
    with session.exclusive("controlplane"):
        removal = _cleared_to_go(session, node)
        if removal.is_complete:
            return RemovalResult()
        machine = removal.machine
        wipe, lost = plan_wipe(session, removal, machine) if machine else (None, [])
        subjects = [loss.subject for loss in lost]
        result = RemovalResult(True, removal.member is not None, wipe.names if wipe else [], subjects)
        if session.check_mode:
            return result
        if removal.node_name:
            _require_empty(session, disruption_of([removal]))
        if removal.member:
            _leave_etcd(session, removal, removal.member)
        if machine and wipe:
            confirm_identity(session.talos, removal.record, node, machine)
            boot = session.talos.boot_id(machine.address)
            session.say(f"wiping {', '.join(wipe.names)} on {node.name}")
            wipe.send(session, machine.address)
            await_maintenance(session, node, machine, boot, RUN_AGAIN)
            if subjects:
                session.say(f"{node.name}: lost with the wipe: {'; '.join(subjects)}.")
        elif removal.probe.access is Access.UNREACHABLE:
            cause = "it does not answer, so it was not wiped, and its disk may still hold the cluster's keys"
            remedy = "Erase the disk. If the machine comes back, run remove.yml for it again."
            session.warn(Problem("the machine", cause, remedy, (node.name,)))
        elif removal.probe.access is Access.UNTRUSTED:
            cause = "it has another certificate authority than this bundle's, so it was not wiped"
            session.warn(Problem("the machine", cause, "Check that it is another cluster's.", (node.name,)))
        _forget(session, removal)
        return result


def _cleared_to_go(session: Session, node: Node) -> Removal:
    record = require_record(session)
    etcd = read_etcd(session)
    removal = inspect(session, record, etcd, node)
    if not removal.is_complete:
        problems = [problem.on(node.name) for problem in removal_problems(session, removal, etcd)]
        with collecting(problems):
            guards.admit(session, disruption_of([removal]))
        refuse_if_any(problems)
    return removal


def _require_empty(session: Session, disruption: Disruption) -> None:
    session.records.set(disruption.node.name, node_name=disruption.name)
    guards.require_no_losses(session, disruption)
    # As a rule this has been done, and then it costs nothing.
    drain(session, disruption.node, disruption.reason, allow_dead=True)
    guards.clear(session, disruption)


def _leave_etcd(session: Session, removal: Removal, member: EtcdMember) -> None:
    node = removal.node
    survivors = [peer for peer in session.cluster.controlplanes if peer is not node]

    def still_listed() -> str | None:
        # Counted afresh before each attempt: a drain can take long, and etcd refuses changes just after one.
        etcd = read_etcd(session, survivors)
        if all(each.id != member.id for each in etcd.members):
            return None
        problems = leave_problems(etcd, member, accepts_downtime=session.cluster.allows("downtime"))
        refuse_if_any(problem.on(node.name) for problem in problems)
        if removal.machine and not etcd.problem_with(member):
            _move_vip_to_a_survivor(session, node)
            if etcd.leader == member:
                session.talos.call(removal.machine.address, "etcd", "forfeit-leadership")
            session.talos.call(removal.machine.address, "etcd", "leave")
        else:
            _remove_through(session.talos, survivors, member)
        return f"etcd still lists {member}"

    session.wait(f"{node.name} to leave etcd", still_listed, left=f"It has not been wiped. {RUN_AGAIN}")
    session.wait(
        "the Kubernetes API", lambda: api_blocker(session.kubernetes), left=f"{node.name} has left etcd. {RUN_AGAIN}"
    )
    if len(read_etcd(session, survivors).members) == 2:
        cause = "it has two members now, and stops when either does"
        session.warn(Problem("etcd", cause, "Add a third control plane with site.yml soon."))


def _move_vip_to_a_survivor(session: Session, node: Node) -> None:
    """A node that has left etcd cannot resign from the VIP's election, so its key blocks the queue for a minute.

    If the run removes more control planes, the VIP leaves all of them now, before there is such a key.
    """
    named = session.settings.nodes
    later = [peer for peer in session.cluster.controlplanes if peer is not node and peer.is_among(named)]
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


def _forget(session: Session, removal: Removal) -> None:
    """The Node goes only now, since a running kubelet would register it again. The record goes last."""
    if name := removal.node_name:
        guards.delete_node(session, name)
    session.records.set(removal.node.name, state="removed", reason="", restore={})


def describe(session: Session, removal: Removal) -> str:
    """All that the removal will do to it."""
    node, machine, name = removal.node, removal.machine, removal.node_name
    wipe, lost = plan_wipe(session, removal, machine) if machine else (None, [])
    steps = [
        *(step for guard in session.guards if name for step in guard.removal_steps(name)),
        removal.member and machine and vip_holders(session.talos, [node]) and "it hands over the VIP",
        removal.member and "it leaves etcd",
        f"{', '.join(wipe.names)} are wiped" if wipe else f"it is {removal.probe.access.value}, so nothing is wiped",
        lost and f"{', '.join(loss.subject for loss in lost)} will be lost",
        removal.registered and f"the Node {name} is deleted",
    ]
    text = f"{node.name}: {'; '.join(step for step in steps if isinstance(step, str))}."
    if removal.member and is_the_endpoint(session, removal):
        return f"{text} The API endpoint will be down until talos_endpoint leads to another control plane."
    return text
