"""Whether each machine is there, is the right one, and boots the right image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...._base.commands import HOST, command
from ...._base.errors import Problem, certain
from ...._base.workloads import condition, is_ready
from ...._clients.talos_api import Resource
from ...._config.image_choice import describe_image, running_image
from ...._contracts.finding import Finding, Layer, layers
from ...._talos.machine import Access
from ...machines.boot_default import BootDefault
from ...machines.hardware import LINKS, macs_among
from ...machines.observe import HALTING_ISO
from ...record.identity import identity_problems
from ...record.maintenance import maintenance_of
from ..folding import as_one
from ..readings import NodeReading, Readings
from . import remedies
from .access import is_shut_out
from .evidence import said_by
from .remedies import DIAGNOSE_AGAIN

STATIC_ADDRESSES = "A static address or a DHCP reservation keeps this from happening again."
# These have one cause however many hosts show them: addresses are traded in pairs, and `site` installs all machines.
ONE_CAUSE = ("machine-mixed-up", "machine-not-installed")


def machine_findings(readings: Readings) -> Iterator[Finding]:
    nodes = [each for each in readings.nodes.values() if not each.is_removed and not is_shut_out(readings, each)]
    findings = [finding for reading in nodes for finding in _findings_of(readings, reading)]
    for code in ONE_CAUSE:
        if alike := [each for each in findings if each.code == code]:
            yield as_one(alike)
    yield from (each for each in findings if each.code not in ONE_CAUSE)


def _findings_of(readings: Readings, reading: NodeReading) -> Iterator[Finding]:
    if problems := _identity_problems(readings, reading):
        yield _other_machine(readings, reading, said_by(reading, *(each.cause for each in problems)))
    elif reading.is_member:
        yield from _boot_findings(reading)
        yield from _missing_extensions(reading)
    elif reading.probe.access is Access.MAINTENANCE:
        yield _in_maintenance(readings, reading)
    elif reading.probe.access is Access.UNTRUSTED:
        yield _foreign(reading)
    else:
        yield _unreachable(readings, reading)


def _absent(
    code: str,
    reading: NodeReading,
    cause: str,
    evidence: Sequence[str],
    remedy: str,
    layer: Layer = Layer.MACHINE,
) -> Finding:
    return Finding(code, layer, (reading.host,), cause, tuple(evidence), remedy, breaks=layers(Layer.SYSTEM))


def _identity_problems(readings: Readings, reading: NodeReading) -> list[Problem]:
    if not (readings.record and reading.machine):
        return []
    return list(identity_problems(readings.record, reading.node, reading.machine, _macs(reading)))


def _macs(reading: NodeReading) -> list[str] | None:
    links = reading.resources.get(LINKS[0])
    return None if links is None else macs_among(Resource(*each) for each in links.items())


def _other_machine(readings: Readings, reading: NodeReading, evidence: Sequence[str]) -> Finding:
    if reading.machine and reading.entry and reading.machine.node_name == reading.entry.node_name:
        cause = "its system runs on other hardware than the record has"
        return _absent("machine-replaced", reading, cause, evidence, _new_board_remedy(readings, reading))
    remedy = f"Correct ansible_host. {DIAGNOSE_AGAIN} {STATIC_ADDRESSES}"
    return _absent("machine-mixed-up", reading, "another machine answers at its address", evidence, remedy)


def _new_board_remedy(readings: Readings, reading: NodeReading) -> str:
    macs = " or ".join(_macs(reading) or ["its MAC address"])
    named = f"set talos_machine_uuid to {certain(reading.machine).uuid or 'nothing'} and talos_machine_mac to {macs}"
    steps = f"{named} for this host, and {remedies.reinstall(readings, reading)}"
    return f"If you have moved its disks to another board, {steps}. Otherwise correct ansible_host."


def _foreign(reading: NodeReading) -> Finding:
    cause = "the machine at its address belongs to another cluster"
    evidence = said_by(reading, f"the certificate at {reading.probe.address} is not from this cluster's Talos CA")
    return _absent("machine-foreign", reading, cause, evidence, f"Correct ansible_host. {DIAGNOSE_AGAIN}")


def _unreachable(readings: Readings, reading: NodeReading) -> Finding:
    evidence = said_by(reading, reading.probe.detail)
    if reading.moved_to:
        remedy = f"Set its ansible_host to {reading.moved_to}, and run {command('diagnose')}. {STATIC_ADDRESSES}"
        return _absent("machine-moved", reading, f"the machine has moved to {reading.moved_to}", evidence, remedy)
    if reading.probe.is_on:
        cause = "its Talos API accepts connections, and answers no call"
        return _absent("machine-hangs", reading, cause, evidence, _hanging_remedy(readings))
    # A worker gets the certificate for its API from a control plane, which it finds through the endpoint.
    may_wait = not reading.node.is_controlplane and bool(readings.endpoint_blocker and readings.members)
    if reading.kubelet_listens or (may_wait and readings.lacks_etcd_data):
        cause = "its Talos API has not started, or is blocked"
        evidence += said_by(reading, reading.kubelet_listens and "its kubelet's port is open, so the machine is on")
        remedy = f"Read its console, and check the firewalls before its port 50000. {DIAGNOSE_AGAIN}"
        layer = Layer.KUBELET if may_wait else Layer.MACHINE
        return _absent("talos-api-closed", reading, cause, evidence, remedy, layer)
    if is_ready(reading.registered):
        evidence += said_by(reading, "its Node is still Ready, so it has only just gone down or port 50000 is blocked")
    elif since := condition(reading.registered, "Ready").get("lastTransitionTime"):
        evidence += said_by(reading, f"its Node has not been Ready since {since}")
    remedy = _unreachable_remedy(readings, reading)
    return _absent("machine-unreachable", reading, "the machine does not answer", evidence, remedy)


def _hanging_remedy(readings: Readings) -> str:
    """A connection that is slow, or that drops large packets, looks the same from here."""
    if not readings.members:
        return "No machine answers a call, so check this machine's own connection and its MTU, and then their consoles."
    return (
        f"Run {command('diagnose')} once more, since a slow connection looks the same. If it still hangs, read its "
        "console, which may show a failing disk, and power-cycle it, one machine at a time."
    )


def _unreachable_remedy(readings: Readings, reading: NodeReading) -> str:
    steps = ["Check its power, its network and its console."]
    if not any(each.probe.is_on for each in readings.nodes.values()):
        steps.insert(0, "No machine answers, so check this machine's own route to them first.")
    maintenance, entry = maintenance_of(reading.entry), reading.entry
    if maintenance and maintenance.purpose == "upgrade" and maintenance.step == "changing":
        steps.append("If its new image does not boot, pick the old one in the boot menu.")
    elif entry:
        steps.append("If its system disk has died, replace that and boot the Talos ISO.")
    elif readings.record:
        steps.append(HALTING_ISO)
    steps.append(DIAGNOSE_AGAIN)
    if entry and remedies.takes_writes(readings) and not is_ready(reading.registered):
        steps.append(f"If it is gone for good, run {command('remove', HOST, confirm=HOST)}.")
    elif reading.node.is_controlplane and _is_quorum_seen_lost(readings):
        steps.append(f"If most control planes are gone for good, {remedies.restore(readings)}.")
    return " ".join(steps)


def _is_quorum_seen_lost(readings: Readings) -> bool:
    """If no control plane answers, only this run's way to them may be broken."""
    is_seen = any(each.is_member for each in readings.controlplanes)
    return is_seen and not readings.has_quorum and not readings.lacks_etcd_data


def _in_maintenance(readings: Readings, reading: NodeReading) -> Finding:
    evidence = said_by(reading, reading.probe.detail or f"{reading.probe.address} is in maintenance mode")
    entry, machine = reading.entry, reading.machine
    if machine and machine.kept_disk:
        evidence += said_by(reading, f"{machine.kept_disk} has Talos, and no config")
    if entry or reading.registered:
        evidence += said_by(reading, f"the cluster still has it as {reading.node_name}")
    if entry and machine and entry.uuid not in ("", machine.uuid):
        evidence += said_by(reading, f"its UUID is {machine.uuid}, and the record has {entry.uuid}")
        remedy = _new_board_remedy(readings, reading)
        return _absent("machine-replaced", reading, "another, blank machine answers at its address", evidence, remedy)
    if readings.lacks_etcd_data and readings.earlier_cluster:
        remedy = remedies.sentence(remedies.recover_etcd(readings))
    elif entry or reading.registered or _is_missed_by_etcd(readings, reading):
        remedy = remedies.sentence(remedies.reinstall(readings, reading))
    elif readings.registered is None and not readings.lacks_etcd_data:
        remedy = f"Only the cluster knows whether it is new or was wiped, so repair the API first. {DIAGNOSE_AGAIN}"
        finding = _absent("machine-in-maintenance", reading, "the machine has no config", evidence, remedy)
        # A worker is not why the API is down, so it comes after that cause.
        return finding if reading.node.is_controlplane else replace(finding, layer=Layer.KUBELET, stands_alone=True)
    else:
        remedy = f"{reading.probe.remedy} Install it with {command('site')}.".strip()
        return _absent("machine-not-installed", reading, "Talos is not installed on it yet", evidence, remedy)
    return _absent("machine-wiped", reading, "the machine has lost its system, and has no config", evidence, remedy)


def _is_missed_by_etcd(readings: Readings, reading: NodeReading) -> bool:
    has_data = any(each.has_etcd_data for each in readings.controlplanes)
    return reading.node.is_controlplane and has_data and not readings.has_quorum


def _missing_extensions(reading: NodeReading) -> Iterator[Finding]:
    """Until storage fails on the node, this is only an upgrade that is still to come."""
    if not (machine := reading.machine):
        return
    if missing := [
        name for name in reading.needed_extensions if name.rpartition("/")[2] not in machine.booted.extensions
    ]:
        yield Finding(
            "image-lacks-extensions",
            Layer.MACHINE,
            (reading.host,),
            "it runs an image without the extensions that its storage needs",
            tuple(said_by(reading, f"it runs {running_image(machine)}, which lacks {', '.join(missing)}")),
            f"If it boots from the network or an ISO, correct that. Otherwise run {command('upgrade', HOST)}.",
            breaks=layers(Layer.STORAGE),
            needs_symptoms=True,
        )


def _boot_findings(reading: NodeReading) -> Iterator[Finding]:
    hosts, machine, entry = (reading.host,), reading.machine, reading.entry
    if not (machine and entry and (slots := entry.slots) and slots.before):
        return
    if not slots.before.runs_on(machine) or slots.after.runs_on(machine):
        return
    installed = describe_image(slots.after.version, slots.after.schematic)
    evidence = tuple(said_by(reading, f"it runs {running_image(machine)}, and its last upgrade was to {installed}"))
    # Until the node has rebooted, it has not tried the new image.
    has_rebooted = reading.boot_id not in ("", slots.boot) and not entry.armed_in(reading.boot_id)
    if reading.boot_default in (BootDefault.OTHER, BootDefault.UNKNOWN):
        problem = reading.boot_default.problem
        yield Finding("boot-default", Layer.MACHINE, hosts, problem.cause, evidence, problem.remedy)
    elif has_rebooted and not slots.rolled_back and str(reading.node.settings.version) == slots.after.version:
        cause = "it has fallen back to the image from before its upgrade"
        remedy = (
            f"Watch its console while {command('upgrade', HOST)} tries again. "
            "To stay on the old image, name that in the inventory again."
        )
        # The upgrade has left it drained, so its replicas are stopped.
        breaks = layers(Layer.WORKLOADS) if maintenance_of(entry) else frozenset()
        yield Finding("boot-fell-back", Layer.MACHINE, hosts, cause, evidence, remedy, breaks=breaks)
