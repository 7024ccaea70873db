"""Reading the API servers, the endpoint, and what Kubernetes knows of the nodes and of its own leaders."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from ...._base import clock
from ...._base.errors import TalosError
from ...._base.parallel import in_parallel
from ...._base.yaml_text import Document
from ...._clients.kubernetes import NODE
from ...configure.leaders import ELECTED, NAMESPACE, is_long_held, lease_places, read_lease
from ...endpoint.vip import held_vips, leads_only_to
from ...machines.observe import read_config
from ...unknown_nodes import find_unknown_nodes
from ..reading_session import ReadingSession
from ..readings import NODES, Election, NodeReading, Readings

POLL_SECONDS = 2
# A leader renews its Lease every two seconds.
LATE_SECONDS = 8
# A standby looks at an expired Lease within this time.
TAKEOVER_SECONDS = 5


def read_api(session: ReadingSession, readings: Readings) -> None:
    """Ask the endpoint and every API server, also on machines whose Talos API is out of reach. Then read the Nodes."""
    try:
        kubernetes = session.kubernetes
    except TalosError as error:
        readings.kubeconfig_error = error
        return

    def ask(reading: NodeReading | None) -> tuple[str, str | None]:
        url = session.api_servers.url(reading.node) if reading else readings.endpoint
        try:
            return url, kubernetes.unready_reason(url)
        except TalosError as error:
            return url, str(error)

    answers = in_parallel(ask, [*readings.controlplanes, None])
    for reading in readings.controlplanes:
        reading.api_blocker = answers[reading][1]
    readings.endpoint_blocker = answers[None][1]
    if ready := [url for url, blocker in answers.values() if blocker is None]:
        readings.has_api = True
        session.use_api_servers(ready)
        with readings.attempt(NODES):
            readings.registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
        with readings.attempt("the cluster record"):
            readings.record = session.records.read()
    if readings.endpoint_blocker:
        behind = (each for each in readings.controlplanes if leads_only_to(readings.endpoint, each.node.reached_as))
        readings.endpoint_host = next((each.host for each in behind), None)


def match_nodes(readings: Readings) -> None:
    """Give each host its entry in the record, and its Node."""
    registered = readings.registered or {}
    for reading in readings.nodes.values():
        reading.entry = readings.record.node(reading.host) if readings.record else None
        reading.registered = next((registered[name] for name in reading.node_names if name in registered), None)


def read_vip(session: ReadingSession, readings: Readings, reading: NodeReading) -> None:
    with readings.attempt(f"the VIP on {reading.host}"):
        reading.holds_vip = bool(held_vips(session.talos, reading.node))


def read_unknown_nodes(session: ReadingSession, readings: Readings) -> None:
    if readings.record and readings.etcd and readings.registered is not None:
        with readings.attempt("the nodes that the inventory lacks"):
            readings.unknown_nodes = find_unknown_nodes(session, readings.etcd.members)


def read_elections(session: ReadingSession, readings: Readings) -> None:
    read = partial(_watch, session)
    with readings.attempt("the control plane's leaders"):
        places = {component: (str(component), NAMESPACE) for component in ELECTED}
        elections = in_parallel(read, places.values())
        if any(each.is_expired for each in elections.values()):
            # The config may turn a component or its election off, or name another Lease.
            for reading in [each for each in readings.controlplanes if each.is_member][:1]:
                with suppress(TalosError):
                    places = lease_places(read_config(session.talos, reading.probe.address))
            elections |= in_parallel(read, [place for place in places.values() if place not in elections])
        readings.elections = {component: elections[place] for component, place in places.items()}


def _watch(session: ReadingSession, place: tuple[str, str]) -> Election:
    """Some flags are fatal only to the instance that wins. So a new leader is watched until it has lasted a while."""
    first = lease = read_lease(session, place)
    while not is_long_held(lease) and session.transport.seconds_left > 2 * POLL_SECONDS:
        election = _election(session, lease)
        if election.is_expired:
            break
        if (election.age or 0) > LATE_SECONDS or lease.get("acquireTime") != first.get("acquireTime"):
            return replace(election, is_unstable=True)
        clock.sleep(POLL_SECONDS)
        lease = read_lease(session, place)
    return _election(session, lease)


def _election(session: ReadingSession, lease: Document) -> Election:
    # An identity is the host name, an underscore and a random ID.
    holder = (lease.get("holderIdentity") or "").rpartition("_")[0]
    if not lease.get("renewTime"):
        return Election(holder, None, is_expired=True)
    age = (session.kubernetes.now() - datetime.fromisoformat(lease["renewTime"])).total_seconds()
    return Election(holder, age, age > lease.get("leaseDurationSeconds", 0) + TAKEOVER_SECONDS)
