"""Inspecting a host that is to be removed, and finding the problems that forbid its removal."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Refusal
from ..._base.waiting import blocker_of
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, Kubernetes
from ..._cluster.disruption import guards
from ..._cluster.endpoint.vip import leads_only_to
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.reading import member_of, own_statuses, read_etcd
from ..._cluster.machines.hardware import read_macs
from ..._cluster.machines.local_data import local_data_confirmations, read_contents, read_workloads
from ..._cluster.machines.losses import Loss, LossKind, losses
from ..._cluster.machines.observe import observe_all, probe, probe_problem
from ..._cluster.machines.wipe import Wipe, retirement_wipe
from ..._cluster.machines.zeroing import awaiting_zeroing
from ..._cluster.record.format import Record
from ..._cluster.record.identity import identity_problems
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._contracts.plan import Confirmation, Plan
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, EtcdMember, short_name, without
from ..._talos.machine import Access, Machine, Probe

# Kubernetes takes about a minute to notice that a node has died.
NOTICE_TIMEOUT = 120
REASON = "remove"
REPOINT = (
    f"Point it elsewhere, keeping the tokens' issuer, and run {command('site')} first. Or add -e talos_allow=downtime."
)
WHOLE_DISKS = (LossKind.DISK, LossKind.OPERATING_SYSTEM)


@dataclass(frozen=True)
class Removal:
    node: Node
    record: Record
    probe: Probe
    # None unless it answers with this cluster's config.
    machine: Machine | None
    node_name: str | None
    registered: Document | None
    member: EtcdMember | None

    @property
    def state(self) -> str:
        entry = self.record.node(self.node.name)
        return entry.state if entry else "in-service"

    @property
    def is_recorded(self) -> bool:
        """A host whose first run was cut off can be a Node that the record has not heard of."""
        entry = self.record.node(self.node.name)
        return entry is not None and entry.node_name == self.node_name

    @property
    def addresses(self) -> set[str]:
        """The inventory may know the machine by a name where others use a number, or the reverse."""
        reported = dig(self.registered, "status", "addresses", default=[])
        own = (each["address"] for each in reported if each["type"] in ("InternalIP", "Hostname"))
        return {each.lower() for each in (*self.node.reached_as, *own)}

    @property
    def signs_of_life(self) -> list[str]:
        """Signs that a machine which cannot be wiped is running, and only out of this controller's reach."""
        return [f"its Node {self.node_name} is Ready"] if not self.machine and is_ready(self.registered) else []


def in_removal_order(session: Session, nodes: Sequence[Node]) -> tuple[list[Removal], Plan]:
    """Return the hosts with work left, in a safe order, and a plan with their problems and confirmations."""
    record = require_record(session)
    etcd = read_etcd(session)
    found = [inspect(session, record, etcd, node) for node in nodes]

    def urgency(each: Removal) -> tuple[bool, ...]:
        # What is broken goes first, since it holds the others up.
        is_sick = bool(each.member and etcd.problem_with(each.member))
        return not is_sick, each.machine is not None, each.state == "in-service", each.node.is_controlplane

    removals = sorted((each for each in found if not is_complete(session, each)), key=urgency)
    problems: list[Problem] = []
    for each in removals:
        problems += (problem.on(each.node.name) for problem in removal_problems(session, each, etcd))
        if each.member:
            etcd = without(etcd, each.member)
    problems += guards.problems_with(session, disruption_of(removals))
    confirmations = [each for removal in removals for each in removal_confirmations(session, removal)]
    return removals, Plan(problems=problems, confirmations=confirmations)


def is_complete(session: Session, removal: Removal) -> bool:
    has_left = removal.state == "removed" and not (removal.machine or removal.registered or removal.member)
    return has_left and not awaiting_zeroing(session, removal.node)


def disruption_of(removals: Sequence[Removal]) -> Disruption:
    names = {each.node: each.node_name or "" for each in removals}
    return Disruption(names, REASON, names)


def require_record(session: Session) -> Record:
    if blocker := blocker_of(lambda: api_blocker(session.kubernetes)):
        remedy = f"No node can be removed without it. If etcd has lost quorum, see {command('restore')}."
        raise Refusal(Problem(f"cluster {session.cluster.name}", blocker, remedy))
    if record := session.records.read():
        return record
    raise Refusal(Problem(f"cluster {session.cluster.name}", "it has no record", f"Run {command('site')} first."))


def inspect(session: Session, record: Record, etcd: Etcd, node: Node) -> Removal:
    def unsettled(removal: Removal) -> list[str]:
        is_resetting = removal.machine is not None and removal.machine.stage == "resetting"
        return ["it is being reset"] if is_resetting else removal.signs_of_life

    look, patience = partial(_look, session, record, etcd, node), min(NOTICE_TIMEOUT, session.settings.wait_timeout)
    with suppress(DeadlineExpired):
        return session.wait(f"{node.name} to be either up or down", look, unsettled, timeout=patience)
    return look()


def _look(session: Session, record: Record, etcd: Etcd, node: Node) -> Removal:
    found = probe(session, node)
    is_ours = found.access is Access.MEMBER
    machine = observe_all(session, {node: found})[node] if is_ours else None
    entry = record.node(node.name)
    # An address or a name may have passed to another host since.
    taken = record.others_nodes(node.name)
    short_hostname = node.hostname and node.hostname.partition(".")[0]
    names = (machine and machine.node_name, entry and entry.node_name, short_hostname)
    name = next((each for each in names if each), None) or _name_at(session.kubernetes, node.address)
    name = None if name in taken else name
    # A worker is looked up in etcd too: the inventory may have moved a control plane to the other group.
    member = member_of(session.talos, etcd, node, name, taken, answers=machine is not None)
    return Removal(node, record, found, machine, name, session.kubernetes.get(NODE, name) if name else None, member)


def _name_at(kubernetes: Kubernetes, address: str) -> str | None:
    for each in kubernetes.find(NODE):
        if {"type": "InternalIP", "address": address} in dig(each, "status", "addresses", default=[]):
            return str(each["metadata"]["name"])
    return None


def removal_confirmations(session: Session, removal: Removal) -> Iterator[Confirmation]:
    node = removal.node
    remedy = "Add -e talos_confirm=HOST."
    cause = "removal wipes the machine, so it must name the host"
    yield Confirmation(Problem("talos_confirm", cause, remedy, (node.name,)), name=node.name)
    if removal.machine:
        _, lost = plan_wipe(session, removal, removal.machine)
        # A data disk is wiped only with wipe_data_disks, which is the consent to lose it.
        yield from local_data_confirmations(node, (loss for loss in lost if loss.kind not in WHOLE_DISKS))


def removal_problems(session: Session, removal: Removal, etcd: Etcd) -> Iterator[Problem]:
    yield from _machine_problems(session, removal, etcd)
    if removal.member:
        yield from api_problems(session, removal, without(etcd, removal.member))


def _machine_problems(session: Session, removal: Removal, etcd: Etcd) -> Iterator[Problem]:
    if machine := removal.machine:
        remedy = "Correct the address. If the host is dead, switch this machine off or move it meanwhile."
        macs = read_macs(session.talos, machine.probe)
        for problem in identity_problems(removal.record, removal.node, machine, macs):
            yield replace(problem, remedy=remedy)
        yield from _unknown_part_problems(session, removal, machine, etcd)
        return
    if removal.probe.access is Access.UNREACHABLE and removal.probe.is_on:
        yield probe_problem(session, removal.node, removal.probe)
        return
    signs = removal.signs_of_life
    if removal.member and not etcd.problem_with(removal.member):
        signs = [*signs, "its etcd member is healthy"]
    if signs:
        cause = f"{removal.probe.address} is {removal.probe.access.value}, but {' and '.join(signs)}"
        yield Problem("ansible_host", cause, "Correct the address, or switch the machine off to remove it as dead.")


def plan_wipe(session: Session, removal: Removal, machine: Machine) -> tuple[Wipe, list[Loss]]:
    """Return the wipe, and what it destroys once the guards have moved the replicas away."""
    wipe = retirement_wipe(session.talos, machine.address, with_data=session.cluster.allows("wipe_data_disks"))
    contents, workloads = read_contents(session, machine, removal.node_name), read_workloads(session.kubernetes)
    lost = losses(wipe, contents, workloads, session.presets.storages.values())
    return wipe, [loss for loss in lost if loss.kind is not LossKind.REPLICAS]


def _unknown_part_problems(session: Session, removal: Removal, machine: Machine, etcd: Etcd) -> Iterator[Problem]:
    """Under a wrong name, or with none, a machine would seem to hold no replica and no vote."""
    node, remedy = removal.node, f"Correct the address or talos_hostname, and run {command('site')}."
    wanted, entry = node.hostname, removal.record.node(node.name)
    is_unrecorded = entry is None or not (entry.uuid or entry.macs)
    is_misnamed = short_name(wanted or "") != short_name(removal.node_name or "")
    if removal.node_name is None:
        cause = f"it runs, and its Node {machine.node_name or 'has no name yet, or'} is on record for another host"
        yield Problem("the machine", cause, remedy)
    elif wanted and is_misnamed and (is_unrecorded or _is_a_node(session.kubernetes, wanted)):
        yield Problem("ansible_host", f"the machine at {machine.address} is {removal.node_name}, not {wanted}", remedy)
    elif removal.member is None and machine.config and dig(machine.config.main, "machine", "type") != "worker":
        own = own_statuses(session.talos, [node]).get(node)
        if own and any(each.id == own.member_id for each in etcd.members):
            yield Problem("the machine", f"its etcd member {own.member_id} has the name of another host", remedy)


def _is_a_node(kubernetes: Kubernetes, hostname: str) -> bool:
    return any(short_name(each["metadata"]["name"]) == short_name(hostname) for each in kubernetes.find(NODE))


def api_problems(session: Session, removal: Removal, remaining: Etcd) -> Iterator[Problem]:
    """Yield the reasons why the Kubernetes API needs this control plane. It never needs a dead one."""
    node = removal.node
    if not remaining.members or not removal.machine:
        return
    # This holds even if its API server is restarting, since every kubelet would be left without one.
    if is_the_endpoint(session, removal) and not session.cluster.allows("downtime"):
        yield Problem("talos_endpoint", "it is this control plane's own address", REPOINT)
    peers = [peer for peer in session.cluster.controlplanes if peer is not node]
    if not session.api_server_blocker(node) and all(map(session.api_server_blocker, peers)):
        yield Problem("the Kubernetes API", "no other control plane serves it", "Repair one first.")


def is_the_endpoint(session: Session, removal: Removal) -> bool:
    return leads_only_to(session.settings.endpoint, removal.addresses)
