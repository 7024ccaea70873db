"""Finding the machines for which startup runs talos_power_on_tasks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..._base.errors import DeadlineExpired, Problem, Unreadable, refuse_if_any
from ..._base.waiting import blocker_of, wait_for
from ..._cluster.enrolment import api_blocker
from ..._cluster.hook_files import hook_file_problems
from ..._cluster.machines.machine_list import ListedMachine, machines_in, read_machine_list
from ..._cluster.machines.observe import probe_all
from ..._cluster.record.format import Record, node_key
from ..._cluster.record.service import is_dead
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .reachability import still_running

# A Node stays Ready for 50 seconds after its kubelet's last report, and a controller manager that has just started
# first has to be elected.
NODE_GRACE = 120


def machines_to_switch_on(session: Session, nodes: Sequence[Node]) -> dict[Node, list[str]]:
    """Return the MAC addresses of each machine that has the hook and is off."""
    with_hook = [node for node in nodes if node.settings.power_on_tasks]
    off = _machines_off(session, with_hook) if with_hook else {}
    refuse_if_any(_file_problems(session, list(off)))
    # A file that no machine needs must not keep the cluster out of service.
    session.warn_all(_file_problems(session, [node for node in with_hook if node not in off]))
    return off


def _machines_off(session: Session, nodes: Sequence[Node]) -> dict[Node, list[str]]:
    if not (unanswered := _without_answer(session, nodes)):
        return {}
    if record := _record_if_readable(session):
        machines, off = machines_in(record), _without_ready_node(session, record, unanswered)
    else:
        machines, off = read_machine_list(session), unanswered
    listed = {node: machines.get(node_key(node.name), ListedMachine()) for node in off}
    # A machine that was dead when it was removed still has its config, and a control plane also its old etcd.
    if removed := tuple(node.name for node, machine in listed.items() if machine.removed):
        cause = "it was removed from the cluster, so it is left off"
        remedy = "Delete the host from the inventory. If it has joined again, switch it on yourself."
        session.warn(Problem("the machine", cause, remedy, removed))
    return {node: _macs(node, machine) for node, machine in listed.items() if not machine.removed}


def _file_problems(session: Session, nodes: Sequence[Node]) -> Iterator[Problem]:
    for path in dict.fromkeys(node.settings.power_on_tasks for node in nodes):
        hosts = [node.name for node in nodes if node.settings.power_on_tasks == path]
        for problem in hook_file_problems(session.controller, "talos_power_on_tasks", path):
            yield problem.on(*hosts)


def _without_answer(session: Session, nodes: Sequence[Node]) -> list[Node]:
    probes = probe_all(session, nodes)
    running = still_running(session, probes)
    return [node for node, found in probes.items() if not found.is_on and node not in running]


def _record_if_readable(session: Session) -> Record | None:
    with suppress(Unreadable):
        if not blocker_of(lambda: api_blocker(session.kubernetes)):
            return session.records.read()
    return None


def _without_ready_node(session: Session, record: Record, nodes: Sequence[Node]) -> list[Node]:
    """A machine whose Node stays Ready is on, and only out of this controller's reach."""
    names = {node: entry.node_name for node in nodes if (entry := record.node(node.name)) and entry.node_name}
    unanswered, ready = list(nodes), list(names)

    def blockers() -> list[str]:
        ready[:] = [node for node in ready if not is_dead(session.kubernetes, names[node])]
        # One that was booting may answer by now.
        answering = set(ready) - set(_without_answer(session, ready))
        unanswered[:] = [node for node in unanswered if node not in answering]
        ready[:] = [node for node in ready if node not in answering]
        return [f"{node.name} does not answer, but its Node is Ready" for node in ready]

    try:
        wait_for("Kubernetes to notice the machines that are off", blockers, NODE_GRACE, session.say)
    except DeadlineExpired:
        cause = "it does not answer, but its Node is Ready, so it is taken to be on"
        session.warn(Problem("the machine", cause, "Check its address.", tuple(node.name for node in ready)))
    return [node for node in unanswered if node not in ready]


def _macs(node: Node, machine: ListedMachine) -> list[str]:
    """An address in the inventory that the record lacks is that of a new board."""
    own = node.settings.machine_mac
    return [own] if own and own not in machine.macs else machine.macs
