"""Reconciling a restored etcd, which describes the cluster as it was, with the machines as they are."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from ..._base.commands import HOST, again, command
from ..._base.errors import DeadlineExpired, Problem, Unreadable, certain
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CONFIG_MAP, LEASE, POD, SECRET, ApiError
from ..._cluster.enrolment import await_member
from ..._cluster.machines.observe import observe_all, probe_all
from ..._cluster.readiness import agent_blockers, node_blockers, system_pod_blockers, system_pods
from ..._cluster.record import format as record_place
from ..._cluster.record.format import Record, node_key
from ..._cluster.record.identity import record_identities
from ..._cluster.session import Session
from ..._cluster.stale_status import StalePods, heartbeats, stale_node_blockers
from ..._inventory.cluster import Node
from ..._talos.bundle import Bundle
from ..._talos.machine import Access, Machine, Probe
from ..._talos.machine_config import MachineConfig
from .snapshot_file import Snapshot

SYSTEM = "kube-system"
# The API servers add each CA that they trust to this ConfigMap, for the aggregated APIs, and never take one out.
AUTHORITIES = "extension-apiserver-authentication"
# For each of its keys, the CA's name in the secrets bundle and its config document.
PUBLISHED = {
    "client-ca-file": ("k8s", "KubeAPIServerCAConfig"),
    "requestheader-client-ca-file": ("k8saggregator", "KubeAggregatorCAConfig"),
}
CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n?")
BOOTSTRAP_TOKENS = "type=bootstrap.kubernetes.io/token"
TALOS_TOKEN_GROUP = b"system:bootstrappers:nodes"
# Kubelets first report within a minute of the API's start. A broken worker must not hold a restore up for long.
WORKER_TIMEOUT = 180
LEFT = f"etcd runs from the snapshot. Run {again('restore')}, which only finishes this restore."


def delete_old_lease(session: Session, snapshot: Snapshot) -> None:
    """Delete the Lease that came back with the snapshot, unless a run has claimed it since."""
    if version := snapshot.contents.lease_version:
        try:
            session.kubernetes.delete(LEASE, record_place.NAME, record_place.NAMESPACE, version=version)
        except ApiError as error:
            if error.status != 409:
                raise


def other_tokens(session: Session, snapshot: Snapshot) -> list[str]:
    """Return the names of the snapshot's bootstrap tokens, apart from the one in the secrets bundle."""
    return sorted(set(snapshot.contents.bootstrap_secrets) - {session.bundle.bootstrap_secret_name})


def revoke_replaced_secrets(session: Session) -> list[str]:
    """A snapshot from before a rotation brings the old credentials back. Return the Secrets that were deleted."""
    probes = probe_all(session, session.cluster.controlplanes)
    machines = observe_all(session, {node: each for node, each in probes.items() if each.access is Access.MEMBER})
    configs = [machine.config for machine in machines.values() if machine.config]
    names = replaced_tokens(session.bundle, configs, session.kubernetes.find(SECRET, SYSTEM, fields=BOOTSTRAP_TOKENS))
    for name in names:
        session.kubernetes.delete(SECRET, name, SYSTEM)
        session.say(f"deleted the Secret {SYSTEM}/{name}, whose bootstrap token no control plane has any more")
    edit = partial(without_replaced_authorities, session.bundle, configs)
    if session.kubernetes.update(CONFIG_MAP, AUTHORITIES, SYSTEM, edit)[1]:
        session.say(f"took the certificate authorities that no control plane trusts out of {SYSTEM}/{AUTHORITIES}")
    return names


def replaced_tokens(bundle: Bundle, configs: Sequence[MachineConfig], secrets: Sequence[Document]) -> list[str]:
    """Talos's own tokens never expire, and have its group for nodes. Any other token is the user's."""
    tokens = [bundle.bootstrap_token, *(dig(config.main, "cluster", "token", default="") for config in configs)]
    current = {f"bootstrap-token-{token.partition('.')[0]}" for token in tokens}
    names = []
    for secret in secrets:
        data = secret.get("data", {})
        if b64decode(data.get("auth-extra-groups", "")) == TALOS_TOKEN_GROUP and "expiration" not in data:
            names.append(secret["metadata"]["name"])
    return sorted(set(names) - current)


def without_replaced_authorities(
    bundle: Bundle, configs: Sequence[MachineConfig], live: Document | None
) -> Document | None:
    """Drop the CAs that no config trusts. An API server that trusts one through a user's flag publishes it again."""
    if live is None:
        return None
    data = dict(live["data"])
    for key, (name, document) in PUBLISHED.items():
        trusted = [bundle.authority(name).pem.decode()]
        for config in configs:
            trusted += dig(config.documents, document, "acceptedCAs", default=[])
            if name == "k8s":
                accepted = dig(config.main, "cluster", "acceptedCAs", default=[])
                trusted += (b64decode(each["crt"]).decode() for each in accepted)
        trusted_text = "".join("".join(trusted).split())
        for certificate in CERTIFICATE.findall(data.get(key, "")):
            if "".join(certificate.split()) not in trusted_text:
                data[key] = data[key].replace(certificate, "")
    return None if data == live["data"] else {**live, "data": data}


def settle(session: Session, in_play: Sequence[Node]) -> list[Problem]:
    """Restart the kubelets and system pods, and wait for them. Return, and warn of, what the operator has to fix."""
    record = certain(session.records.read())
    probes = probe_all(session, in_play)
    answering = {node: found for node, found in probes.items() if found.access is Access.MEMBER}
    observed = observe_all(session, answering)
    # Hardware may have been replaced since the snapshot, so the name in its config decides.
    machines = {node: each for node, each in observed.items() if each.node_name not in record.others_nodes(node.name)}
    for node, machine in machines.items():
        if node.is_controlplane:
            await_member(session, node, machine, LEFT)
    record_identities(session, machines)
    session.before_write()
    names = {node: machine.node_name for node, machine in machines.items() if machine.node_name}
    controlplanes = {node: name for node, name in names.items() if node.is_controlplane}
    earlier_heartbeats = heartbeats(session.kubernetes)
    # A moment without the API must not pass for a kubelet that cannot be restarted.
    with session.without_lease():
        is_restarted = in_parallel(partial(_restart_kubelet, session), [n for n in machines if not n.is_controlplane])
    _replace_stale_pods(session, set(names.values()))
    session.wait("the control planes' Nodes", lambda: _network_blockers(session, controlplanes), left=LEFT)
    workers = {node: name for node, name in names.items() if is_restarted.get(node)}
    problems = _await_workers_and_pods(session, controlplanes, workers, earlier_heartbeats)
    problems += (problem for guard in session.guards for problem in guard.after_restore())
    problems += _missing_node_problems(session, record, probes, machines)
    for problem in problems:
        session.warn(problem)
    return problems


def _restart_kubelet(session: Session, node: Node) -> bool:
    """Return whether it was restarted. A kubelet with a stale watch would leave deleted pods terminating."""
    try:
        session.talos.call(node.address, "service", "kubelet", "restart", timeout=120)
    except Unreadable as error:
        session.warn(Problem("the kubelet", f"it was not restarted: {error}", "Reboot the node.", (node.name,)))
        return False
    return True


def _replace_stale_pods(session: Session, node_names: set[str]) -> None:
    """Delete the system pods, whose watches are ahead of the restored revision and would miss changes."""
    for pod in system_pods(session, node_names):
        session.kubernetes.delete(POD, pod["metadata"]["name"], pod["metadata"]["namespace"])


def _network_blockers(session: Session, controlplanes: Mapping[Node, str]) -> Iterator[str]:
    """The control planes have booted since the snapshot, whose Nodes are Ready under the earlier boot IDs."""
    if stale := stale_node_blockers(session, controlplanes):
        yield from stale
        return
    names = list(controlplanes.values())
    yield from node_blockers(session.kubernetes, names, need_ready=session.network.comes_with_the_cluster)
    if agent := session.network.agent:
        yield from agent_blockers(session.kubernetes, agent, names)


def _await_workers_and_pods(
    session: Session,
    controlplanes: Mapping[Node, str],
    workers: Mapping[Node, str],
    earlier_heartbeats: Mapping[str, str | None],
) -> list[Problem]:
    """Return what has not recovered in time, which does not undo the restore.

    A worker may still be in the boot that the snapshot knows, so only a new heartbeat shows that its status is current.
    """
    names = {**controlplanes, **workers}
    stale_pods = StalePods(session, names)

    def blockers() -> list[str]:
        latest = heartbeats(session.kubernetes)
        if unreachable := [node for node, name in workers.items() if latest.get(name) == earlier_heartbeats.get(name)]:
            return [f"the kubelet of {node.name} has not reported since the restore" for node in unreachable]
        if stale := stale_pods.blockers():
            return stale
        if not session.network.comes_with_the_cluster:
            return []
        unready = list(node_blockers(session.kubernetes, list(workers.values())))
        return unready or list(system_pod_blockers(session, names.values()))

    try:
        timeout = min(WORKER_TIMEOUT, session.settings.wait_timeout)
        session.wait("the kubelets and the system pods", blockers, timeout=timeout)
    except DeadlineExpired as error:
        return [Problem(f"cluster {session.cluster.name}", str(error), f"See {command('status')}.")]
    return []


def _missing_node_problems(
    session: Session, record: Record, probes: Mapping[Node, Probe], machines: Mapping[Node, Machine]
) -> Iterator[Problem]:
    for node, found in probes.items():
        entry = record.node(node.name)
        if node in machines or not entry or entry.state == "removed":
            continue
        if found.access is Access.MEMBER:
            yield Problem("ansible_host", f"another node answers at {found.address}", "Correct it.", (node.name,))
        else:
            cause = f"the snapshot lists it, but it is {found.access.value}"
            remedy = f"If it is gone for good, run {command('remove', HOST)}."
            if found.access is Access.MAINTENANCE:
                remedy = f"To bring it back with its data disks, run {command('reinstall', HOST)}. {remedy}"
            yield Problem("the machine", cause, remedy, (node.name,))
    in_inventory = {node_key(node.name) for node in session.cluster.nodes}
    if gone := [key for key, entry in record.nodes.items() if key not in in_inventory and entry.state != "removed"]:
        remedy = f"Put it back in the inventory, and run {command('remove', HOST)}."
        yield Problem("the host", "the snapshot lists it, and the inventory does not", remedy, tuple(gone))
