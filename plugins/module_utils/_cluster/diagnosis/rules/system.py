"""What Talos's services depend on: the machine's clock, network, disks and volumes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...._base.commands import HOST, command
from ...._base.workloads import condition
from ...._base.yaml_text import Document
from ...._contracts.finding import Finding, Layer, layers
from ..readings import MOUNTS, NodeReading, Readings
from . import remedies
from .evidence import kernel_line, said_by
from .remedies import DIAGNOSE_AGAIN, TAKE_BACK

# The kubelet evicts pods once less than a tenth of /var is free.
NEARLY_FULL, FULL = 90, 98
# Of Talos's own volumes, the image cache and META may be missing on a healthy machine.
SYSTEM_VOLUMES = ("STATE", "EPHEMERAL", "ETCD", "CRI", "KUBELET", "LOG")
# User, raw, existing and swap volumes. The first and the third are mounted.
OWN_VOLUMES, MOUNTED = ("u-", "r-", "e-", "s-"), ("u-", "e-")
EVERYTHING = layers(Layer.SYSTEM)


def system_findings(readings: Readings) -> Iterator[Finding]:
    for reading in readings.members:
        for name, volume in reading.resources.get("volumestatus", {}).items():
            is_watched = name in SYSTEM_VOLUMES or name.startswith(OWN_VOLUMES)
            if is_watched and volume.get("type") in ("partition", "disk"):
                yield from _volume_findings(readings, reading, name, volume)
        yield from _full_disks(reading)
        yield from _network_and_clock(reading)


def _finding(
    code: str, reading: NodeReading, cause: str, evidence: Sequence[str], remedy: str, breaks: frozenset[Layer]
) -> Finding:
    return Finding(code, Layer.SYSTEM, (reading.host,), cause, tuple(evidence), remedy, breaks=breaks)


def _network_and_clock(reading: NodeReading) -> Iterator[Finding]:
    unmet = reading.unmet_conditions
    if "network" in unmet:
        evidence = said_by(reading, f"its network is {unmet['network']}")
        remedy = f"Check its links, its default route and its DHCP server. {TAKE_BACK}"
        finding = _finding("network-not-ready", reading, "its network is not ready", evidence, remedy, EVERYTHING)
        if unmet["network"] == "waiting on: connectivity":
            # No service waits for this, so it is no cause of other findings.
            cause = "it has no default route, or fails its network probes"
            finding = replace(finding, layer=Layer.NODE, cause=cause, breaks=frozenset(), stands_alone=True)
        yield finding
    if "time" in unmet or reading.spec("timestatus").get("synced") is False:
        evidence = said_by(reading, unmet.get("time", "time is not synced"))
        evidence += kernel_line(reading, "time query error|failed looking up")
        cause = "its clock is not synchronised, which etcd and the kubelet wait for"
        remedy = f"Let it reach its time server on UDP port 123, or name another in a patch and run {command('site')}."
        yield _finding("time-not-synced", reading, cause, evidence, remedy, layers(Layer.TALOS))


def _volume_findings(readings: Readings, reading: NodeReading, name: str, volume: Document) -> Iterator[Finding]:
    is_system = name in SYSTEM_VOLUMES
    breaks = EVERYTHING if is_system else layers(Layer.STORAGE)
    phase, location = volume.get("phase"), volume.get("location", "")
    if phase == "ready" and (errors := _disk_errors(reading, volume)):
        if is_system:
            remedy = f"Replace the disk, and boot the Talos ISO. {DIAGNOSE_AGAIN}"
            yield _finding("system-disk-failed", reading, "its system disk has failed", errors, remedy, breaks)
        else:
            cause = f"the disk of its volume {name} has failed or is gone"
            remedy = f"Check the disk and its cable. To replace it, run {command('replace_disk', HOST, confirm=HOST)}."
            yield _finding("data-disk-failed", reading, cause, errors, remedy, breaks)
    elif phase == "failed" or (phase == "missing" and reading.stage == "running"):
        evidence = said_by(reading, f"volume {name} is {phase}: {volume.get('errorMessage') or 'no disk has it'}")
        remedy = f"Check that the machine has the disk, and that the volume's selector matches it. {TAKE_BACK}"
        if is_system:
            remedy = f"Check its system disk. For a new system, {remedies.reinstall(readings, reading)}."
        yield _finding("volume-failed", reading, f"Talos cannot set up its volume {name}", evidence, remedy, breaks)
    elif phase != "ready" and (is_system or reading.stage == "running") and phase != "closed":
        evidence = said_by(reading, f"volume {name} is in the phase {phase}", volume.get("errorMessage"))
        yield _finding("volume-not-ready", reading, f"its volume {name} is not ready", evidence, remedies.WAIT, breaks)
    elif _is_unmounted(reading, name):
        evidence = said_by(reading, f"volume {name} is on {location}, and has no mount")
        evidence += kernel_line(reading, rf"\({re.escape(location.removeprefix('/dev/'))}\)")
        remedy = f"{remedies.WAIT} Otherwise {remedies.reboot(readings, reading)}."
        yield _finding("volume-not-ready", reading, f"its volume {name} is not mounted", evidence, remedy, breaks)


def _is_unmounted(reading: NodeReading, name: str) -> bool:
    is_due = (name == "EPHEMERAL" and reading.stage == "booting") or (
        name.startswith(MOUNTED) and reading.stage == "running"
    )
    return is_due and MOUNTS in reading.resources and name not in reading.resources[MOUNTS]


def _disk_errors(reading: NodeReading, volume: Document) -> list[str]:
    """Talos keeps calling a volume ready when its disk goes. Errors of other devices, such as iSCSI's, do not count."""
    if not (location := volume.get("location")):
        return []
    paths = filter(None, (location, volume.get("mountLocation"), volume.get("parentLocation")))
    devices = "|".join(re.escape(path.removeprefix("/dev/")) for path in paths)
    # A filesystem stays shut down, but a disk may have recovered from an error long ago.
    errors = kernel_line(reading, rf"XFS \((?:{devices})\): .*[Ss]hut\w* down")
    errors = errors or kernel_line(reading, rf"I/O error, dev (?:{devices}),", only_recent=True)
    present = reading.resources.get("discoveredvolumes", {}).values()
    names = {each.get(key) for each in present for key in ("dev_path", "partition_uuid")} - {None, ""}
    if names and names.isdisjoint((location, volume.get("partitionUUID"))):
        return [*said_by(reading, f"the volume was on {location}, and is no longer there"), *errors]
    return errors


def _full_disks(reading: NodeReading) -> Iterator[Finding]:
    """Only Talos's writable volumes count. The root filesystem and the extensions are always full."""
    mounts = reading.resources.get(MOUNTS, {}).items()
    volumes = {each.get("target"): name for name, each in mounts if not each.get("readOnly")}
    paths = {"/var": "EPHEMERAL"} | {path: name for path, name in volumes.items() if name.startswith(MOUNTED)}
    paths |= {path: name for path, name in volumes.items() if name in SYSTEM_VOLUMES}
    has_pressure = condition(reading.registered, "DiskPressure").get("status") == "True"
    for filesystem in {each.path: each for each in reading.mounts if each.path in paths}.values():
        is_system = paths[filesystem.path] in SYSTEM_VOLUMES
        if filesystem.percent_used < NEARLY_FULL:
            continue
        is_full = filesystem.percent_used >= FULL or (is_system and has_pressure)
        remedy = "Delete data from it, or move some to another node."
        if is_system:
            remedy = (
                f"Delete what fills it, such as pods' logs and emptyDir volumes. "
                f"`talosctl --nodes {reading.probe.address} usage --humanize --depth 2 {filesystem.path}` shows that."
            )
        yield Finding(
            "disk-full" if is_full else "disk-nearly-full",
            Layer.SYSTEM,
            (reading.host,),
            f"{filesystem.path} is {'full' if is_full else 'nearly full'}",
            tuple(said_by(reading, filesystem)),
            remedy,
            is_warning=not is_full,
            breaks=layers(Layer.TALOS if is_system else Layer.STORAGE),
        )
