"""Reading the logs of what is unwell. A healthy machine's logs are full of errors that mean nothing."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ...._base import clock
from ...._base.errors import TalosError
from ...._base.workloads import is_ready
from ...machines.observe import read_config
from ..reading_session import ReadingSession
from ..readings import API_SERVER, COMPONENTS, KERNEL_LOG, NodeReading, Readings

LINES = 100
# dmesg has no option for its last lines.
KERNEL_LINES = 2000
# When many nodes are unwell, they are so for few reasons.
MOST_NODES = 8
ESCAPE_SEQUENCE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def unwell_nodes(readings: Readings) -> list[NodeReading]:
    """Return the nodes whose logs are worth reading. Those with a sick service come first."""
    unwell = [each for each in readings.members if _is_unwell(readings, each)]
    return sorted(unwell, key=lambda each: not _sick_services(readings, each))[:MOST_NODES]


def _is_unwell(readings: Readings, reading: NodeReading) -> bool:
    # Without the API, no node knows that it is Ready.
    unmet = reading.unmet_conditions.keys() - {"nodeReady"}
    has_sick_part = _sick_services(readings, reading) or _sick_pods(readings, reading)
    return bool(unmet or has_sick_part or reading.stage != "running")


def _sick_services(readings: Readings, reading: NodeReading) -> list[str]:
    names = [name for name, service in reading.services.items() if not service.is_well]
    status = reading.etcd_status
    if reading.etcd_error or (status and (status.own_errors or not status.leader_id.strip("0"))):
        names.append("etcd")
    if readings.registered is not None and not is_ready(reading.registered):
        names.append("kubelet")
    return list(dict.fromkeys(names))


def _sick_pods(readings: Readings, reading: NodeReading) -> list[str]:
    # Without a quorum they all fail, and etcd's log tells more.
    if not reading.node.is_controlplane or not readings.has_quorum:
        return []
    names = [name for name in COMPONENTS if reading.is_pod_down(name)]
    return list(dict.fromkeys([*names, API_SERVER] if reading.api_blocker else names))


def read_logs(session: ReadingSession, readings: Readings, reading: NodeReading) -> None:
    _prepare(session, reading)
    for name in _sick_services(readings, reading):
        reading.logs[name] = _read(session, reading, "logs", name, "--tail", str(LINES))
    _read_pods(session, reading, _sick_pods(readings, reading))
    reading.logs[KERNEL_LOG] = _read(session, reading, "dmesg")


def read_leaders_logs(session: ReadingSession, readings: Readings) -> None:
    """A component that exits only when it leads is Ready in between, so its pods do not look unwell."""
    if leaderless := [name for name, election in readings.elections.items() if election.has_failed]:
        for reading in (each for each in readings.controlplanes if each.is_member):
            _prepare(session, reading)
            _read_pods(session, reading, leaderless)


def _prepare(session: ReadingSession, reading: NodeReading) -> None:
    reading.logs_read_at = clock.now()
    # A log may quote a secret of the node's config.
    with suppress(TalosError):
        session.redactor.learn(list(read_config(session.talos, reading.probe.address).documents.values()))


def _read_pods(session: ReadingSession, reading: NodeReading, components: Sequence[str]) -> None:
    if not components:
        return
    with suppress(TalosError):
        listing = session.talos.call(reading.probe, "containers", "--kubernetes").stdout
        for name in components:
            logs = (("logs", "--kubernetes", each, "--tail", str(LINES)) for each in containers_of(listing, name))
            reading.logs[name] = [line for arguments in logs for line in _read(session, reading, *arguments)]


def containers_of(listing: str, component: str) -> list[str]:
    """Return the IDs of a static pod's container that has exited, which says why, and then of the one that runs."""
    rows = re.findall(rf" (kube-system/{component}-\S+:{component}:\w+) .* (CONTAINER_\w+) *$", listing, re.MULTILINE)
    return [identity for identity, _ in sorted(rows, key=lambda row: row[1] == "CONTAINER_RUNNING")][-2:]


def last_container(listing: str, component: str) -> str | None:
    return next(reversed(containers_of(listing, component)), None)


def _read(session: ReadingSession, reading: NodeReading, *arguments: str) -> list[str]:
    """A log is only evidence, and a service that has never started has none. So an error here is not reported."""
    try:
        return _cleaned(session, session.talos.call(reading.probe, *arguments).stdout.splitlines()[-KERNEL_LINES:])
    except TalosError:
        return []


def _cleaned(session: ReadingSession, lines: Sequence[str]) -> list[str]:
    """Each line begins with the node's address. They are masked before any is shortened, which could split a secret."""
    text = ESCAPE_SEQUENCE.sub("", "\n".join(line.partition(": ")[2] for line in lines))
    masked: str = session.redactor.mask(text)
    printable = ("".join(each if each.isprintable() else " " for each in line) for line in masked.split("\n"))
    return [line.strip() for line in printable if line.strip()]
