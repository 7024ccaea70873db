"""After the bootstrap: the API comes up, the cluster gets its record, and each node is entered in it."""

from collections.abc import Iterator, Sequence
from functools import partial
from http import HTTPStatus

from .._base.errors import refuse_if_any
from .._base.waiting import blocker_of
from .._clients.kubernetes import NAMESPACE, ApiError, Kubernetes
from .._inventory.cluster import Node
from .._talos.machine import Access, Machine, Probe
from .bundles.check import FINGERPRINT, read_configs
from .disruption.drain import Drain, uncordon
from .disruption.guards import disruption_of
from .etcd.reading import has_etcd_data, member_blocker
from .machines.boot_state import drop_staged, installed_blocker, warn_of_other_images
from .machines.observe import observe_all, probe_all, probe_problem
from .record import format as record_place
from .record.format import Record
from .record.identity import record_identities
from .record.service import GATE_LOCK, claim, release, saved
from .session import Session
from .state import disagreements, observe_cluster

# A control plane tries to join etcd for only 30 minutes in each boot. Its journal has this key while it is out of
# service for the reboot that lets it try again, so that a rerun finishes the work.
JOINING = "join"


def api_blocker(kubernetes: Kubernetes) -> str | None:
    try:
        kubernetes.text("/readyz")
    except ApiError as error:
        if error.status != HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        return f"the API server is not ready ({error.details.get('message') or error.status})"
    return None if kubernetes.get(NAMESPACE, record_place.NAMESPACE) else "it has no system namespace yet"


def ensure_record(session: Session) -> bool:
    """A running cluster without a record gets one from live state, and only if the inventory agrees."""
    changed = _ensure_stored(session)
    if session.has_bundle and not session.check_mode:
        _store_fingerprint(session)
    return changed


def _store_fingerprint(session: Session) -> None:
    """Store the fingerprint if the control planes confirm it. This is not reported as a change."""
    annotations, bundle = session.records.annotations(), session.bundle
    if annotations.get(FINGERPRINT) == bundle.fingerprint:
        return
    if session.bundle_check.fits_all(bundle, read_configs(session.talos, session.cluster.controlplanes)):
        session.records.annotate(FINGERPRINT, bundle.fingerprint)


def _ensure_stored(session: Session) -> bool:
    if session.records.read():
        # Any write stores the entries under the hosts' present names.
        return bool(session.records.moves) and (session.check_mode or session.records.set())
    state = observe_cluster(session, [])
    refuse_if_any(disagreements(session, state))
    return session.check_mode or session.records.create(state.record)


def enrol(session: Session, nodes: Sequence[Node]) -> bool:
    record = session.records.read()
    newcomers = [node for node in nodes if record is None or not _is_enrolled(record, node)]
    if not newcomers:
        return False
    if session.check_mode:
        # A blank machine is recorded by the task that installs it.
        return any(found.access is Access.MEMBER for found in probe_all(session, newcomers).values())
    probes: dict[Node, Probe] = {}

    def missing_nodes() -> Iterator[str]:
        awaited = [node for node in newcomers if node not in probes]
        for node, found in probe_all(session, awaited).items():
            if found.access in (Access.UNREACHABLE, Access.UNTRUSTED):
                yield f"{node.name}: {probe_problem(session, node, found).cause}"
            elif found.access is Access.MEMBER and (blocker := installed_blocker(session, found.address)):
                yield blocker
            else:
                probes[node] = found

    left = "The cluster runs. Their consoles tell what they wait for."
    session.wait("the new nodes to answer", missing_nodes, left=left)
    members = {node: probes[node] for node in newcomers if probes[node].access is Access.MEMBER}
    machines = observe_all(session, members)
    warn_of_other_images(session, machines)
    for node in (node for node in machines if node.is_controlplane):
        await_member(session, node, machines[node])
    return record_identities(session, machines) or bool(machines)


def _is_enrolled(record: Record, node: Node) -> bool:
    entry = record.node(node.name)
    return entry is not None and JOINING not in entry.journal and (bool(entry.node_name) or entry.state != "in-service")


def await_member(session: Session, node: Node, machine: Machine, left: str = "") -> None:
    not_joined = partial(member_blocker, session, node, machine.node_name)
    has_given_up = False

    def still_trying() -> str | None:
        nonlocal has_given_up
        blocker = blocker_of(not_joined)
        has_given_up = bool(blocker) and _has_given_up(session, machine.address)
        return None if has_given_up else blocker

    session.wait(f"{node.name} to join etcd", still_trying, left=left)
    if has_given_up:
        _reboot(session, node, machine, left)
        session.wait(f"{node.name} to join etcd", not_joined, left=left)
    if saved(session.records, node.name, JOINING) is not None:
        uncordon(session, node, wait=False)
        release(session.records, node.name, JOINING)


def _has_given_up(session: Session, address: str) -> bool:
    """Whether the node has stopped trying to join etcd. Only a reboot starts the service again."""
    return session.talos.service_states(address).get("etcd") == "Failed" and not has_etcd_data(session, address)


def _reboot(session: Session, node: Node, machine: Machine, left: str) -> None:
    session.say(f"{node.name} has stopped waiting for etcd, and is rebooted to try again")
    claim(session, node, JOINING, JOINING, {})
    record_identities(session, {node: machine})
    # Its kubelet runs without etcd, so it may have pods.
    drain = Drain(session, disruption_of(session.records, node, JOINING), allow_dead=True)
    with session.exclusive(GATE_LOCK):
        for step in drain.pass_gate().steps:
            step.apply()
    drain.evict()
    boot = session.talos.boot_id(machine.address)
    drop_staged(session.talos, machine)
    session.talos.call(machine.address, "reboot", "--wait=false")
    session.wait(
        f"{node.name} to boot",
        lambda: "it has not gone down yet" if session.talos.boot_id(machine.address) == boot else None,
        left=left,
    )
