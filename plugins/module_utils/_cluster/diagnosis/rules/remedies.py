"""Advice that several findings share. Each names a playbook only in a state in which that playbook would run."""

from ...._base.commands import HOST, command
from ...._base.workloads import is_ready
from ..readings import NodeReading, Readings

DIAGNOSE_AGAIN = f"Then run {command('diagnose')}."
TAKE_BACK = f"If a patch caused this, take it back and run {command('site')}."
WAIT = f"If it has just booted, wait a minute and run {command('diagnose')}."


def takes_writes(readings: Readings) -> bool:
    """Whether an operation could take the Lease. Credentials that may not read the record still see etcd's alarms."""
    return readings.has_api and not (readings.etcd and readings.etcd.alarms)


def reboot(readings: Readings, reading: NodeReading) -> str:
    """Return a clause, to follow a condition or to be capitalised."""
    others = [each for each in readings.controlplanes if each is not reading]
    is_needed_for_quorum = reading.node.is_controlplane and not all(each.etcd_status for each in others)
    if is_needed_for_quorum and reading.etcd_status and readings.has_quorum:
        return "reboot it once etcd's other members are healthy"
    is_unrecorded = readings.record is not None and reading.entry is None
    if not takes_writes(readings) or is_needed_for_quorum or is_unrecorded:
        return "restart the machine from its console or BMC"
    if reading.node.is_controlplane and len(others) < 2:
        return f"run {command('reboot', HOST, allow='downtime')}, during which the API is down"
    if not is_ready(reading.registered):
        return f"run {command('reboot', HOST, allow='downtime')}, which cannot drain a Node that is not Ready"
    return f"run {command('reboot', HOST)}"


def reinstall(readings: Readings, reading: NodeReading) -> str:
    """Return a clause, as `reboot` does."""
    if reading.node.is_controlplane and (len(readings.controlplanes) == 1 or not readings.has_quorum):
        return restore(readings)
    if not takes_writes(readings):
        return f"repair the control plane, and then run {command('reinstall', HOST, confirm=HOST)}"
    return f"run {command('reinstall', HOST, confirm=HOST)}"


def restore(readings: Readings) -> str:
    return f"restore a snapshot of etcd with {command('restore', snapshot='latest', confirm=readings.cluster)}"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
