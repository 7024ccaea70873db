"""Finding the machine that a recorded host stands for, and how far its reinstall has come."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from ..._base.commands import HOST, again, command
from ..._base.errors import Problem, Refusal, Unreachable, refuse_if_any
from ..._base.waiting import blocker_of
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document
from ..._clients.kubernetes import NODE
from ..._cluster.enrolment import api_blocker
from ..._cluster.machines.boot_state import GOING_DOWN, installed_blocker
from ..._cluster.machines.hardware import read_macs
from ..._cluster.machines.observe import HALTING_ISO, observe, probe_problem
from ..._cluster.record.format import NodeEntry, Record
from ..._cluster.record.identity import identity_problems
from ..._cluster.record.maintenance import Maintenance, maintenance_of
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_running
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine

RUN_AGAIN = f"Run {again('reinstall')} to finish."
NEW_ADDRESS = (
    "If DHCP has given it another address, put that in ansible_host, "
    "or in talos_maintenance_address if its config has a static one."
)


class Stage(Enum):
    RUNNING = auto()  # It runs its old system.
    WIPED = auto()  # It is in maintenance mode.
    INSTALLED = auto()  # It has its new system, and is not back in service yet.
    DONE = auto()  # It is still in the boot in which a reinstall ended.


@dataclass(frozen=True)
class Target:
    node: Node
    stage: Stage
    # Its record has the machine's present hardware.
    state: ClusterState
    # Its Node, unless someone has deleted that.
    registered: Document | None
    has_new_board: bool

    @property
    def machine(self) -> Machine:
        return self.state.machines[self.node]

    @property
    def entry(self) -> NodeEntry:
        return self.state.record.entry(self.node.name)

    @property
    def name(self) -> str:
        return self.entry.node_name

    @property
    def begun(self) -> Maintenance | None:
        """Return the maintenance of an earlier run that had passed all checks, and may have wiped the machine."""
        maintenance = maintenance_of(self.entry)
        return maintenance if maintenance and maintenance.is_reinstalling else None


def require_record(session: Session) -> Record:
    if blocker := blocker_of(lambda: api_blocker(session.kubernetes)):
        remedy = (
            "No node can be reinstalled without it. If etcd has lost its quorum, or the only control plane is wiped, "
            f"run {command('restore', snapshot='latest')}."
        )
        raise Refusal(Problem("the Kubernetes API", blocker, remedy))
    return read_record(session)


def find_target(session: Session, node: Node) -> Target:
    """Refuse unless the host is recorded, and its own machine answers."""
    entry = require_record(session).node(node.name)
    if entry is None or not entry.is_member:
        install = command("site", confirm=HOST) if entry and entry.state == "removed" else command("site")
        cause = "it is not a member of the cluster, so it has no name and no data to keep"
        raise Refusal(Problem("the cluster record", cause, f"Install it with {install}.", (node.name,)))
    maintenance = maintenance_of(entry)
    if maintenance and maintenance.is_reinstalling:
        left = f"Its console tells why. {NEW_ADDRESS} {RUN_AGAIN}"
        session.wait(f"{node.name} to answer", lambda: _transition(session, node, maintenance), left=left)
    state = observe_running(session, [node])
    if node not in state.machines:
        raise Refusal(_absence_problem(session, node, state))
    machine, registered = state.machines[node], session.kubernetes.get(NODE, entry.node_name)
    macs = read_macs(session.talos, machine.probe)
    has_new_board = entry.uuid not in ("", machine.uuid)
    has_new_hardware = has_new_board or (bool(entry.macs) and set(entry.macs).isdisjoint(macs))
    if has_new_hardware:
        problems = _new_hardware_problems(state.record, node, machine, macs, registered)
        refuse_if_any(problem.on(node.name) for problem in problems)
    record = state.record.model_copy(deep=True)
    record.entry(node.name).uuid, record.entry(node.name).macs = machine.uuid, macs
    stage = _stage(session, machine, entry)
    return Target(node, stage, replace(state, record=record), registered, has_new_board)


def read_node_id(session: Session, machine: Machine) -> str:
    """Talos keeps this ID on STATE. Unlike a boot ID, it tells a wipe from a reboot."""
    identity = session.talos.spec(machine.address, "identities")
    if identity is None:
        raise Unreachable(f"{machine.address} does not report its node ID yet")
    return str(identity["nodeId"])


def _transition(session: Session, node: Node, maintenance: Maintenance) -> str | None:
    """Block while the machine is in the reset or the install that an earlier run has started."""
    machine = observe(session, node, with_config=False)
    if machine.stage in ("resetting", "installing", *GOING_DOWN):
        return f"it is {machine.stage}"
    if machine.is_new or read_node_id(session, machine) == maintenance.old_node_id:
        return None
    # From 1.13 on, Talos answers during the install, and then reboots.
    return installed_blocker(session, machine.address)


def _stage(session: Session, machine: Machine, entry: NodeEntry) -> Stage:
    if machine.is_new:
        return Stage.WIPED
    maintenance = maintenance_of(entry)
    if maintenance is None or maintenance.purpose != "reinstall":
        is_done = entry.reinstalled_in == session.talos.boot_id(machine.address)
        return Stage.DONE if is_done else Stage.RUNNING
    if maintenance.step == "begun" or maintenance.old_node_id == read_node_id(session, machine):
        return Stage.RUNNING
    return Stage.INSTALLED


def _absence_problem(session: Session, node: Node, state: ClusterState) -> Problem:
    found = state.probes[node]
    if found.access is not Access.UNREACHABLE or found.remedy:
        return probe_problem(session, node, found)
    remedy = f"Switch it on. If it has a new system disk, boot it from a Talos image. {NEW_ADDRESS} {HALTING_ISO}"
    return Problem("ansible_host", found.detail, remedy, (node.name,))


def _new_hardware_problems(
    record: Record, node: Node, machine: Machine, macs: list[str], registered: Document | None
) -> list[Problem]:
    """Any blank machine may get the host's address from DHCP, so the inventory has to name a new board."""
    name, without_host = record.entry(node.name).node_name, record.model_copy(deep=True)
    without_host.entry(node.name).state = "removed"
    if of_another_host := list(identity_problems(without_host, node, machine, macs)):
        return [replace(problem, remedy="Correct the address.") for problem in of_another_host]
    seen = f"the machine at {machine.address} is not the one recorded"
    if machine.is_new and is_ready(registered):
        remedy = "Correct the address. If the old machine has only just been switched off, run again in a minute."
        return [Problem("ansible_host", f"{seen}, and the Node {name} is Ready", remedy)]
    if node.settings.machine_uuid or node.settings.machine_mac:
        return []
    remedy = (
        f"Correct the address. If you have moved its disks to another board, set talos_machine_uuid to "
        f"{machine.uuid or 'nothing'} and talos_machine_mac to {' or '.join(macs)} for this host."
    )
    return [Problem("ansible_host", seen, remedy)]
