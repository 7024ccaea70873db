"""A node before and after its upgrade, reboot or rollback, as data for a module's result."""

from typing import Any

from ..._cluster.configure.config_states import config_values
from ..._cluster.machines.observe import observe
from ..._cluster.session import Session
from ..._talos.machine import Machine
from .work import Work

NodeState = dict[str, Any]


def state_before(session: Session, work: Work) -> NodeState:
    running, _ = config_values(session.redactor, work.plan)
    return {**_booted(session, work.plan.machine), "config": {} if work.only_reboot else running}


def state_after(session: Session, work: Work) -> NodeState:
    """Read the node again, once its work is done."""
    node = work.plan.node

    def read() -> NodeState:
        return _booted(session, observe(session, node, with_config=False))

    booted = session.read_with_retries(f"{node.name} to answer", read, left="Its work is done.")
    return {**booted, "config": _config_after(session, work)}


def predicted_state(session: Session, work: Work, before: NodeState) -> NodeState:
    """A value that shows only once the node has booted is None."""
    after = {**before, "config": _config_after(session, work)}
    if work.restarts or work.rolls_back:
        after["boot_id"] = None
    if work.upgrades:
        after |= {"version": str(work.target.version), "schematic": work.target.image.schematic_id}
    elif work.rollback and not work.rollback.is_back:
        other = work.rollback.slots.before
        after |= {"version": str(work.rollback.version), "schematic": other.schematic if other else None}
    return after


def _booted(session: Session, machine: Machine) -> NodeState:
    boot_id = session.talos.boot_id(machine.address)
    return {"version": str(machine.version), "schematic": machine.booted.schematic_id, "boot_id": boot_id}


def _config_after(session: Session, work: Work) -> dict[str, Any]:
    _, rendered = config_values(session.redactor, work.plan)
    return {} if work.only_reboot else rendered
