"""Switching nodes off: some, which the others stand in for, or all, once everything has come to rest."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._base import clock
from ..._base.errors import Problem, Refusal, TalosError, Unreachable, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.references import Reference
from ..._base.waiting import blocker_of
from ..._base.yaml_text import dig
from ..._clients.files import prepare_out
from ..._clients.kubernetes import NODE
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import CORDON, drain, pod_problems
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import Store, back_up
from ..._cluster.etcd.reading import own_statuses
from ..._cluster.machines.boot_state import drop_staged
from ..._cluster.machines.hardware import read_macs
from ..._cluster.machines.observe import observe_all, probe_all
from ..._cluster.record.format import Record
from ..._cluster.record.identity import identity_problems
from ..._cluster.record.journal import NOTE, Errand, read_errand
from ..._cluster.record.maintenance import open_turns
from ..._cluster.record.service import POWER, claim, is_dead, read_record, set_cordon
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import warn_of_unknown_nodes
from ..._contracts.guard import Disruption
from ..._inventory.checks import consent_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine, Probe
from . import clients
from .reachability import still_running

REASON = "shutdown"
LEFT = "Run shutdown.yml again, or startup.yml to undo it."
# In out/, from the moment that the control planes are told to go off. A cluster that is off can confirm nothing.
MARKER = "shut-down"
# After this many seconds, someone may well have started the cluster from another folder.
MARKER_LIFETIME = 3600


@dataclass(frozen=True)
class Shutdown:
    # Those that were, or in check mode would be, switched off.
    stopped: Sequence[Node]
    # Why some of the machines that were asked for are still on.
    still_on: Sequence[Problem]


def shut_down(session: Session, nodes: Sequence[Node]) -> Shutdown:
    """A machine that takes no orders and serves no Node does not keep the others on."""
    is_whole = not session.settings.nodes or len(nodes) == len(session.cluster.nodes)
    if is_whole:
        refuse_if_any(consent_problems(session.cluster, nodes, "shut down"))
    probes = probe_all(session, nodes)
    running = {node: found for node, found in probes.items() if found.access is Access.MEMBER}
    out_of_reach = still_running(session, probes)
    if blocker := blocker_of(lambda: api_blocker(session.kubernetes)):
        # They may be what is left of the cluster, with secrets that this run does not have.
        refuse_if_any(each for node, each in out_of_reach.items() if probes[node].access is not Access.MAINTENANCE)
        _finish_without_api(session, probes, blocker)
        return Shutdown(list(running), list(out_of_reach.values()))
    forget_shutdown(session)
    # The first write would check this too, but check mode makes none.
    session.require_current_bundle(ask_api=True)
    record, machines = read_record(session), observe_all(session, running)
    errand = read_errand(session.records)
    session.is_on_errand = is_whole and errand is not None and errand.job == REASON
    session.refuse_during_errand()
    warn_of_unknown_nodes(session)
    problems = list(_machine_problems(session, record, machines))
    problems += _absence_problems(session, record, [node for node in nodes if node not in machines], out_of_reach)
    if is_whole:
        _bring_all_to_rest(session, machines, errand, problems)
    else:
        _take_out(session, record, machines, problems)
    if not session.check_mode:
        in_parallel(lambda node: drop_staged(session.talos, machines[node]), machines)
        _switch_off(session, [node for node in machines if not node.is_controlplane])
        # It could not be given back afterwards. The record keeps other runs away from these nodes.
        session.lease.close()
        if is_whole:
            _note_shutdown(session)
        with session.without_lease():
            _switch_off(session, [node for node in machines if node.is_controlplane])
    return Shutdown(list(machines), list(out_of_reach.values()))


def forget_shutdown(session: Session) -> None:
    """The cluster answers, so silence is no longer explained by an earlier shutdown."""
    if not session.check_mode:
        (session.cluster.folder.out / MARKER).unlink(missing_ok=True)


def _note_shutdown(session: Session) -> None:
    # A folder that cannot be written must not keep the control planes on.
    with suppress(OSError, TalosError):
        (prepare_out(session.cluster.folder) / MARKER).touch()


def _was_just_shut_down(session: Session) -> bool:
    marker = session.cluster.folder.out / MARKER
    return marker.exists() and clock.now().timestamp() - marker.stat().st_mtime < MARKER_LIFETIME


def _finish_without_api(session: Session, probes: Mapping[Node, Probe], blocker: str) -> None:
    """A run that was cut off among the control planes has left no worker, no quorum, and nothing to bring to rest."""
    subject = f"cluster {session.cluster.name}"
    running = [node for node, found in probes.items() if found.access is Access.MEMBER]
    is_partial = len(probes) < len(session.cluster.nodes)
    has_workers = not all(node.is_controlplane for node in running)
    lacks_none = running == session.cluster.controlplanes
    has_quorum = any(each.leader_id.strip("0") for each in own_statuses(session.talos, running).values())
    if is_partial or has_workers or lacks_none or has_quorum:
        remedy = "Nothing can be brought to rest without it. Repair it, or use `talosctl shutdown --force`."
        raise Refusal(Problem(subject, blocker, remedy))
    if not running and not _was_just_shut_down(session):
        cause = (
            "no node answers, and no run from this folder has shut it down within the last hour, "
            "so it may still be running but unreachable"
        )
        raise Refusal(Problem(subject, cause, "Check this machine's network, or the machines' power."))
    if unreachable := tuple(node.name for node, found in probes.items() if not found.is_on):
        session.warn(
            Problem("the machine", "neither it nor the API answers, so it is taken to be off", hosts=unreachable)
        )
    if running and not session.check_mode:
        _note_shutdown(session)
        with session.without_lease():
            _switch_off(session, running)


def _machine_problems(session: Session, record: Record, machines: Mapping[Node, Machine]) -> Iterator[Problem]:
    if unfinished := sorted(open_turns(record)):
        yield Problem(name_some(unfinished), "an earlier run stopped in the middle of this node", "Run upgrade.yml.")
    macs = in_parallel(lambda node: read_macs(session.talos, machines[node].probe), machines)
    for node, machine in machines.items():
        entry = record.node(node.name)
        if entry is None or entry.state == "removed":
            yield Problem("the cluster record", "it does not know the node", "Run site.yml.", (node.name,))
        else:
            yield from (each.on(node.name) for each in identity_problems(record, node, machine, macs[node]))


def _absence_problems(
    session: Session, record: Record, absent: Sequence[Node], out_of_reach: Mapping[Node, Problem]
) -> Iterator[Problem]:
    """For the hosts that do not answer as members."""
    for node in absent:
        entry = record.node(node.name)
        if entry is None or entry.state == "removed" or POWER in entry.restore:
            continue
        if not is_dead(session.kubernetes, entry.node_name):
            cause = "it does not answer as a member, but its Node is Ready"
            unanswered = Problem("ansible_host", cause, "Correct the address, or run again in a minute.", (node.name,))
            yield out_of_reach.get(node, unanswered)
        elif node not in out_of_reach:
            session.warn(Problem("the machine", "it does not answer, and is left as it is", hosts=(node.name,)))


def _take_out(session: Session, record: Record, machines: Mapping[Node, Machine], problems: list[Problem]) -> None:
    names = {node: record.entry(node.name).node_name for node in machines}
    refuse_if_any(
        problems or [*guards.problems_with(session, Disruption(names, REASON)), *pod_problems(session, names)]
    )
    session.say(f"to be drained and switched off: {name_some([node.name for node in names]) or 'none'}")
    for node, name in names.items():
        disruption = Disruption({node: name}, REASON)
        guards.admit(session, disruption)
        if not session.check_mode:
            claim(session, node, REASON, POWER, {"inherited": list(record.entry(node.name).restore)})
        try:
            guards.prepare(session, disruption)
            drain(session, node, REASON)
        except TalosError as error:
            if session.check_mode:
                raise
            raise TalosError(f"{error} Nothing was switched off. {LEFT}") from None
    for node in () if session.check_mode else names:
        guards.clear(session, Disruption({node: names[node]}, REASON))


def _bring_all_to_rest(
    session: Session, machines: Mapping[Node, Machine], errand: Errand | None, problems: list[Problem]
) -> None:
    pods = clients.client_pods(session)
    problems += clients.ownerless_problems(session, pods)
    refuse_if_any([*problems, *(problem for guard in session.guards for problem in guard.quiesce_problems())])
    Store(session)
    session.say(f"to be stopped: {len(pods)} pods with volumes, then {name_some([node.name for node in machines])}")
    if session.check_mode:
        return
    session.before_write()
    if errand is None:
        back_up(session)
    known = {Reference(*each) for each in errand.saved["owners"]} if errand else set()
    names = _mark(session, list(machines), sorted(known | clients.owners_of(pods)))
    for guard in session.guards:
        guard.pause()
    clients.stop_clients(session, LEFT)
    in_parallel(lambda name: set_cordon(session.kubernetes, name, True), names)
    for guard in session.guards:
        guard.rest()


def _mark(session: Session, nodes: Sequence[Node], owners: Sequence[Reference]) -> list[str]:
    """All that startup.yml is to undo, in one write before any of it is done. Gives the names of the Nodes."""
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    since = session.kubernetes.now().isoformat(timespec="seconds")

    def take_out(record: Record) -> None:
        for entry in map(record.entry, (node.name for node in nodes)):
            live = registered.get(entry.node_name)
            power = entry.restore.setdefault(POWER, {"inherited": list(entry.restore)})
            power |= {"boot": dig(live, "status", "nodeInfo", "bootID"), "since": since}
            entry.restore.setdefault(
                CORDON, {"unschedulable": bool(dig(live, "spec", "unschedulable")), "since": since}
            )
            entry.state, entry.reason = "out-of-service", entry.reason or REASON

    remedy = "Run startup.yml, or shutdown.yml to finish."
    errand = Errand(job=REASON, cause="it is shut down, or on its way", remedy=remedy, saved={"owners": owners})
    session.is_on_errand = True
    session.records.update(take_out, {NOTE: errand.model_dump_json()})
    record = read_record(session)
    return [record.entry(node.name).node_name for node in nodes]


def _switch_off(session: Session, nodes: Sequence[Node]) -> None:
    """With --force, since Talos's own drain would wait five minutes for pods that have nowhere to go."""

    def send(node: Node) -> None:
        # The reply may be lost as the machine goes down. Its silence will tell.
        with suppress(Unreachable):
            session.talos.call(node.address, "shutdown", "--force", "--wait=false")

    running = list(nodes)

    def still_on() -> list[str]:
        # A machine that is off drops packets, so dialling it again would add a whole timeout to each round.
        running[:] = [node for node, found in probe_all(session, running).items() if found.is_on]
        return [node.name for node in running]

    in_parallel(send, nodes)
    session.wait("the machines to go off", still_on, left=LEFT)
