"""Reading the machines through the Talos API. The role os:reader may read all of it but the boot slots."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from ...._base.errors import TalosError, Unreadable
from ...._base.parallel import SOCKET_WORKERS, in_parallel
from ...._base.proxy import ProxyFailure
from ...._base.workloads import is_ready
from ...._base.yaml_text import dig
from ...._clients.handshake import listens, read_listener
from ...._clients.talos_api import Query, Resource
from ...._config.membership import KUBELET
from ...._inventory.cluster import Node
from ...._talos.etcd import short_name
from ...._talos.machine import Access, Probe
from ...._talos.tables import parse_filesystems, parse_services
from ...machines.boot_default import default_after_upgrade
from ...machines.hardware import LINKS
from ...machines.observe import (
    NODE_NAME,
    OPEN_IN_MAINTENANCE,
    STATUS,
    SYSTEM_DISK,
    classify,
    machine_from,
    probe_certificate,
    probe_problem,
)
from ...stale_status import stale_node_blocker
from ..reading_session import ReadingSession
from ..readings import MOUNTS, NodeReading, Readings

# A cluster of up to this many nodes has each of them called directly, so that all timeouts run side by side.
CALLED_AT_ONCE = 12
INSTALL: Query = ("unattendedinstallstatuses", "unattended-install")
STATIC_PODS: Query = ("staticpodstatus", None)
# The most telling come first, in case the time runs out.
QUERIES: tuple[Query, ...] = (
    *((kind, None) for kind in ("timestatus", "diagnostics", "volumestatus", MOUNTS, "discoveredvolumes")),
    *(query for query in OPEN_IN_MAINTENANCE if query != STATUS),
    NODE_NAME,
    LINKS,
)
Job = Callable[[], None]


def find_machines(session: ReadingSession, nodes: Sequence[Node]) -> dict[str, NodeReading]:
    """Find out which machines answer, and what they are."""

    def shake_hands(node: Node) -> NodeReading:
        try:
            reading = NodeReading(node, probe_certificate(session.talos, node))
        except ProxyFailure as error:
            return NodeReading(node, Probe(Access.UNREACHABLE, node.address, detail=str(error)), error)
        if "refused" in reading.probe.detail:
            # A proxy need not allow this port.
            with suppress(ProxyFailure):
                reading.kubelet_listens = listens(session.transport, node.address, KUBELET.number)
        return reading

    return {node.name: reading for node, reading in in_parallel(shake_hands, nodes, SOCKET_WORKERS).items()}


def call_machines(session: ReadingSession, readings: Readings) -> None:
    """Read each machine's status, which shows those that hang, and those that can be read in one process."""
    nodes = list(readings.nodes.values())
    first = nodes if len(nodes) <= CALLED_AT_ONCE else [each for each in nodes if each.node.is_controlplane]
    _call_directly(session, first)
    _call_in_batch(session, readings)
    members = readings.members
    _call_directly(session, [each for each in nodes if each not in first and not each.is_batched])
    if not _batch(readings) and readings.members != members:
        # One node that hangs holds up the whole batch.
        _call_in_batch(session, readings)
    untrusted = [each for each in nodes if each.probe.access is Access.UNTRUSTED]
    if untrusted and not (session.uses_given_credentials and session.settings.talosconfig):
        with suppress(TalosError):
            untrusted[0].trust_problem = probe_problem(session, untrusted[0].node, untrusted[0].probe)
    for reading in nodes:
        if reading.probe.access in (Access.UNREACHABLE, Access.UNTRUSTED):
            session.transport.given_up.add(reading.probe.address)


def _call_in_batch(session: ReadingSession, readings: Readings) -> None:
    statuses: dict[str, list[Resource]] = {}
    if via := _via(readings):
        with suppress(TalosError):
            statuses = session.talos.get_from_many(via, [each.probe.address for each in readings.members], *STATUS)
    for reading in readings.members:
        if status := statuses.get(reading.probe.address):
            reading.is_batched = True
            _keep(reading, STATUS, status)


def _batch(readings: Readings) -> list[NodeReading]:
    return [each for each in readings.members if each.is_batched]


def _call_directly(session: ReadingSession, nodes: Sequence[NodeReading]) -> None:
    def call(reading: NodeReading) -> None:
        try:
            reading.probe = classify(session.talos, reading.probe)
            if reading.is_member:
                _keep(reading, STATUS, session.talos.get(reading.probe, *STATUS))
        except TalosError as error:
            reading.probe = Probe(Access.UNREACHABLE, reading.probe.address, reading.probe.fingerprint, str(error))
            reading.failure = error

    in_parallel(call, nodes, CALLED_AT_ONCE)


def _via(readings: Readings) -> str | None:
    return next((each.probe.address for each in readings.members if each.node.is_controlplane), None)


def _keep(reading: NodeReading, query: Query, resources: Sequence[Resource]) -> None:
    reading.resources[query[0]] = {resource.id: resource.spec for resource in resources}


def machine_jobs(session: ReadingSession, readings: Readings) -> Iterator[Job]:
    """Yield the reads of all that the machines report: one for the batch, and one for each other machine."""
    groups = [_batch(readings), *([each] for each in readings.members if not each.is_batched)]
    yield partial(_read_services, session, readings)
    for group in groups:
        yield partial(_read_kind, session, readings, [each for each in group if each.node.is_controlplane], STATIC_PODS)
    for query in QUERIES:
        yield from (partial(_read_kind, session, readings, group, query) for group in groups)
    # From Talos 1.14 on, a machine is `booting` while it installs. Earlier versions lack the kind, and return nothing.
    for reading in (each for each in readings.members if each.stage == "booting"):
        yield partial(_read_kind, session, readings, [reading], INSTALL)
    for reading in readings.nodes.values():
        if reading.probe.access is Access.MAINTENANCE and reading.probe.is_readable:
            for query in (*OPEN_IN_MAINTENANCE, SYSTEM_DISK, LINKS):
                yield partial(_read_kind, session, readings, [reading], query)


def _read_kind(session: ReadingSession, readings: Readings, group: Sequence[NodeReading], query: Query) -> None:
    found: dict[str, list[Resource]] = {}
    if len(group) > 1 and (via := _via(readings)):
        with suppress(TalosError):
            found = session.talos.get_from_many(via, [each.probe.address for each in group], *query)
    for reading in group:
        with readings.attempt(f"{query[0]} on {reading.host}"):
            batched = found.get(reading.probe.address)
            _keep(reading, query, session.talos.get(reading.probe, *query) if batched is None else batched)


def _read_services(session: ReadingSession, readings: Readings) -> None:
    for reading, rows in _read_table(session, readings, "service").items():
        reading.services = parse_services(rows)


def read_filesystems(session: ReadingSession, readings: Readings) -> None:
    """This hangs on a node with a stuck mount, so nothing else may wait for it."""
    for reading, rows in _read_table(session, readings, "mounts").items():
        reading.mounts = parse_filesystems(rows)


def _read_table(session: ReadingSession, readings: Readings, command: str) -> dict[NodeReading, list[str]]:
    """Return each member's rows, without the column NODE."""
    batched: dict[str, list[str]] = {}
    if len(batch := _batch(readings)) > 1 and (via := _via(readings)):
        with suppress(TalosError):
            batched = session.talos.lines_from_many(via, [each.probe.address for each in batch], command)

    def rows(reading: NodeReading) -> list[str]:
        if reading.probe.address in batched:
            return batched[reading.probe.address]
        with readings.attempt(f"the {command.removesuffix('s')}s of {reading.host}"):
            lines = session.talos.call(reading.probe, command).stdout.splitlines()
            return [line.partition(" ")[2].strip() for line in lines]
        return []

    return in_parallel(rows, readings.members)


def describe_machines(session: ReadingSession, readings: Readings) -> None:
    """Give a `machine` to each node whose version and image have been read."""
    for reading in readings.nodes.values():
        if storage := session.presets.storage(reading.node.settings):
            reading.needed_extensions = storage.extensions
        if not all(query[0] in reading.resources for query in OPEN_IN_MAINTENANCE):
            continue
        answers = {
            query: [Resource(*each) for each in reading.resources.get(query[0], {}).items()]
            for query in (*OPEN_IN_MAINTENANCE, NODE_NAME, SYSTEM_DISK)
        }
        with readings.attempt(f"the version of {reading.host}"):
            reading.machine = machine_from(reading.probe, answers)


def read_boot(session: ReadingSession, readings: Readings, reading: NodeReading) -> None:
    """This calls only a machine that has just booted, or that runs the image from before its last upgrade."""
    machined = reading.services.get("machined")
    if is_ready(reading.registered) and machined and "h" not in machined.age:
        with readings.attempt(f"the boot ID of {reading.host}"):
            reading.has_stale_status = bool(stale_node_blocker(session, reading.node, reading.registered))
    if reading.machine and reading.entry:
        slots, is_armed = reading.entry.slots, reading.entry.armed is not None
        with readings.attempt(f"the boot slots of {reading.host}"):
            reading.boot_default = default_after_upgrade(session.talos, reading.machine, slots, is_armed=is_armed)


def find_moved_machines(session: ReadingSession, readings: Readings) -> None:
    """Look for each missing machine at the addresses that its Node and Talos's discovery have for it."""
    missing = [each for each in readings.nodes.values() if not each.probe.is_on and not each.failure]
    discovered: dict[str, list[str]] = {}
    if missing and (via := _via(readings)):
        with suppress(TalosError):
            members = session.talos.get(via, "members")
            discovered = {short_name(each.spec["hostname"]): each.spec["addresses"] for each in members}

    def search(reading: NodeReading) -> None:
        name = short_name(reading.node_name or "")
        reported = dig(reading.registered, "status", "addresses", default=[])
        # A machine that has moved no longer reports its old address. One that is off still does.
        for addresses in ([each["address"] for each in reported if each["type"] == "InternalIP"], discovered.get(name)):
            if addresses and reading.node.address not in addresses and _answers_as(session, addresses[0], name):
                reading.moved_to = addresses[0]
                return

    in_parallel(search, missing)


def _answers_as(session: ReadingSession, address: str, name: str) -> bool:
    with suppress(Unreadable, ProxyFailure):
        if read_listener(session.transport, address).is_signed_by(session.talos.ca):
            return short_name(dig(session.talos.spec(address, *NODE_NAME), "nodename", default="")) == name
    return False
