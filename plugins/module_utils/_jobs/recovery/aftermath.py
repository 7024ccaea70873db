"""After a restore, etcd describes the cluster as it was. This brings it together with the machines as they are."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..._base.errors import Problem, Unreadable, certain
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, LEASE, POD, SECRET, ApiError
from ..._cluster.enrolment import ensure_record
from ..._cluster.etcd.join import await_member
from ..._cluster.machines.observe import contact_all, observe_all
from ..._cluster.readiness import agent_blockers, node_blockers
from ..._cluster.record import format as record_place
from ..._cluster.record.format import Record, node_key
from ..._cluster.record.identity import record_identities
from ..._cluster.record.store import Records
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import Bundle
from ..._talos.machine import Access, Contact, Machine
from .snapshot_file import Snapshot, retired_bundles

# On the record from the moment that the API is back until the restore is finished. It holds the snapshot's digest.
UNFINISHED = "bronze.talos/restoring"
TALOS_PODS = ("kube-system", "k8s-app in (kube-proxy,flannel,kube-dns)")
SYSTEM = "kube-system"
# The API servers add each CA that they trust to this ConfigMap, for the aggregated APIs, and never take one out.
AUTHORITIES = "extension-apiserver-authentication"
PUBLISHED = {"client-ca-file": "k8s", "requestheader-client-ca-file": "k8saggregator"}
LEFT = "etcd runs from the snapshot. Run restore.yml again, which only finishes this restore."


def is_unfinished(records: Records, snapshot: Snapshot) -> bool:
    return records.notes().get(UNFINISHED) == snapshot.digest


def take_over(session: Session, snapshot: Snapshot) -> None:
    """The run that held the Lease when the snapshot was taken is history. A run that has claimed it since is not."""
    if version := snapshot.contents.lease_version:
        try:
            session.kubernetes.delete(LEASE, record_place.NAME, record_place.NAMESPACE, version=version)
        except ApiError as error:
            if error.status != 409:
                raise
    ensure_record(session)
    session.records.note(UNFINISHED, snapshot.digest)


def replaced_tokens(session: Session, snapshot: Snapshot) -> list[str]:
    """The Secrets of the snapshot that hold a bootstrap token which a rotation has replaced."""
    names = {
        old.bootstrap_secret_name for old in retired_bundles(session) if snapshot.contents.has_bootstrap_token_of(old)
    }
    return sorted(names - {session.bundle.bootstrap_secret_name})


def revoke_replaced_secrets(session: Session, snapshot: Snapshot) -> None:
    """A snapshot from before a rotation would make the cluster accept the old credentials again."""
    for name in replaced_tokens(session, snapshot):
        if session.kubernetes.delete(SECRET, name, SYSTEM):
            session.say(f"deleted the Secret {SYSTEM}/{name}, whose bootstrap token a rotation had replaced")
    if retired := list(retired_bundles(session)):
        edit = partial(without_replaced_authorities, session.bundle, retired)
        if session.kubernetes.update(CONFIG_MAP, AUTHORITIES, SYSTEM, edit)[1]:
            session.say(f"took the certificate authorities that a rotation had replaced out of {SYSTEM}/{AUTHORITIES}")


def without_replaced_authorities(bundle: Bundle, retired: Sequence[Bundle], live: Document | None) -> Document | None:
    if live is None:
        return None
    data = dict(live["data"])
    for key, name in PUBLISHED.items():
        for pem in {old.authority(name).pem for old in retired} - {bundle.authority(name).pem}:
            if key in data:
                data[key] = data[key].replace(pem.decode(), "")
    return None if data == live["data"] else {**live, "data": data}


def settle(session: Session, in_play: Sequence[Node]) -> list[Problem]:
    """Return what the operator has to see to, which is also given as warnings."""
    record = certain(session.records.read())
    contacts = contact_all(session, in_play)
    answering = {node: found for node, found in contacts.items() if found.access is Access.MEMBER}
    observed = observe_all(session, answering)
    # Hardware may have been replaced since the snapshot, so the name in its config decides.
    machines = {node: each for node, each in observed.items() if each.node_name not in record.others_nodes(node.name)}
    controlplanes = {node: machine.node_name for node, machine in machines.items() if node.is_controlplane}
    for node in controlplanes:
        await_member(session, node, machines[node], LEFT)
    record_identities(session, machines)
    session.before_write()
    # A moment without the API must not pass for a kubelet that cannot be restarted.
    with session.without_lease():
        in_parallel(partial(_restart_kubelet, session), [node for node in machines if not node.is_controlplane])
    _replace_stale_pods(session, {machine.node_name for machine in machines.values()})
    names = [name for name in controlplanes.values() if name]
    session.wait("the control planes' Nodes", lambda: _network_blockers(session, names), left=LEFT)
    problems = [problem for guard in session.guards for problem in guard.after_restore()]
    problems += _leftovers(session, record, contacts, machines)
    for problem in problems:
        session.warn(problem)
    session.records.note(UNFINISHED, None)
    return problems


def _restart_kubelet(session: Session, node: Node) -> None:
    """Before its pods are deleted: a kubelet with a stale watch would leave them terminating."""
    try:
        session.talos.call(node.address, "service", "kubelet", "restart", timeout=120)
    except Unreadable as error:
        session.warn(Problem("the kubelet", f"it was not restarted: {error}", "Reboot the node.", (node.name,)))


def _replace_stale_pods(session: Session, node_names: set[str | None]) -> None:
    """Their watches began at a revision that etcd has not reached again, so they would miss every change until then."""
    agents = ((each.namespace, pods) for each in session.presets.agents for pods in (each.pods, each.operator_pods))
    for namespace, selector in (TALOS_PODS, *agents):
        for pod in session.kubernetes.find(POD, namespace, labels=selector):
            if dig(pod, "spec", "nodeName") in node_names:
                session.kubernetes.delete(POD, pod["metadata"]["name"], namespace)


def _network_blockers(session: Session, names: Sequence[str]) -> Iterator[str]:
    yield from node_blockers(session.kubernetes, names, need_ready=session.network.comes_with_the_cluster)
    if agent := session.network.agent:
        yield from agent_blockers(session.kubernetes, agent, names)


def _leftovers(
    session: Session, record: Record, contacts: Mapping[Node, Contact], machines: Mapping[Node, Machine]
) -> Iterator[Problem]:
    for node, found in contacts.items():
        entry = record.node(node.name)
        if node in machines or not entry or entry.state == "removed":
            continue
        if found.access is Access.MEMBER:
            yield Problem("ansible_host", f"another node answers at {found.address}", "Correct it.", (node.name,))
        else:
            cause = f"the snapshot lists it, but it is {found.access.value}"
            yield Problem("the machine", cause, "If it is gone for good, run remove.yml for it.", (node.name,))
    in_inventory = {node_key(node.name) for node in session.cluster.nodes}
    if gone := [key for key, entry in record.nodes.items() if key not in in_inventory and entry.state != "removed"]:
        remedy = "Put it back in the inventory, and run remove.yml for it."
        yield Problem("the host", "the snapshot lists it, and the inventory does not", remedy, tuple(gone))
