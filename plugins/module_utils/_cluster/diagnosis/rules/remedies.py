"""Advice that several findings share. Each names a playbook only in a state in which that playbook would run."""

import re

from ...._base.commands import HOST, command
from ...._base.errors import name_some
from ...._base.workloads import is_ready
from ...._talos.machine import Access
from ..readings import NodeReading, Readings

DIAGNOSE_AGAIN = f"Then run {command('diagnose')}."
TAKE_BACK = f"If a patch caused this, take it back and run {command('site')}."
WAIT = f"If it has just booted, wait a minute and run {command('diagnose')}."
UNDER_TEN_MINUTES = re.compile(r"(?:\dm)?[\d.]+s")


def takes_writes(readings: Readings) -> bool:
    """Whether an operation could take the Lease. Credentials that may not read the record still see etcd's alarms."""
    return readings.has_api and not (readings.etcd and readings.etcd.alarms)


def take_back_or_reboot(readings: Readings, reading: NodeReading) -> str:
    """Return whole sentences. Services and pods fail for a while in every boot, and a reboot starts that again."""
    machined = reading.services.get("machined")
    has_just_booted = reading.stage == "booting" or (machined and UNDER_TEN_MINUTES.fullmatch(machined.age))
    advice = f"{TAKE_BACK} Otherwise {reboot(readings, reading)}."
    return f"{WAIT} {advice}" if has_just_booted else advice


def reboot(readings: Readings, reading: NodeReading) -> str:
    """Return a clause, to follow a condition or to be capitalised."""
    others = [each for each in readings.controlplanes if each is not reading]
    is_needed_for_quorum = reading.node.is_controlplane and not all(each.etcd_status for each in others)
    if is_needed_for_quorum and reading.etcd_status and readings.has_quorum:
        return "reboot it once etcd's other members are healthy"
    if not reading.node.is_controlplane and not takes_writes(readings):
        # Its pods keep running without the control plane, but none would start again.
        return "reboot it once the Kubernetes API takes writes again"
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
        return recover_etcd(readings, without=reading)
    if not takes_writes(readings):
        return f"repair the control plane, and then run {command('reinstall', HOST, confirm=HOST)}"
    return f"run {command('reinstall', HOST, confirm=HOST)}"


def recover_etcd(readings: Readings, without: NodeReading | None = None) -> str:
    """Return a clause. A restore loses all that was written since the snapshot, so it is the last resort."""
    controlplanes = readings.controlplanes
    holders = [each for each in controlplanes if each is not without and _may_have_etcd_data(each)]
    missing = [each.host for each in holders if not each.etcd_status]
    if len(holders) > len(controlplanes) // 2:
        names = name_some(missing or [each.host for each in holders])
        return f"repair {names} first, so that etcd regains its quorum. Only if that is impossible, {restore(readings)}"
    if silent := [each.host for each in holders if not each.is_member]:
        return f"bring up {name_some(silent)}, which may have etcd's data, and then {restore(readings)}"
    return restore(readings)


def _may_have_etcd_data(reading: NodeReading) -> bool:
    return reading.probe.access is not Access.MAINTENANCE and reading.has_etcd_data is not False


def restore(readings: Readings) -> str:
    return f"restore a snapshot of etcd with {command('restore', snapshot='latest', confirm=readings.cluster)}"


def sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
