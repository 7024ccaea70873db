"""From a talosconfig and one address to a running cluster's secrets and machines. It only reads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ..._base import clock
from ..._base.errors import Problem, Refusal, Unreachable, certain, refuse_if_any
from ..._base.parallel import CPU_WORKERS, in_parallel
from ..._base.text import decode
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._clients.handshake import read_listener
from ..._clients.kubernetes import NODE
from ..._clients.program import Piped
from ..._clients.talos_api import RpcError, TalosApi
from ..._clients.talosctl import ConfigRejected, Talosctl
from ..._clients.talosctl_choice import NodeClients, Talosctls
from ..._cluster.context import Context
from ..._cluster.machines.observe import CONFIG, VERSION, observe_all, probe_all
from ..._cluster.programs import talosctls_of
from ..._cluster.record.format import Record
from ..._cluster.session import Session
from ..._config.compare import reencoded
from ..._inventory.cluster import Cluster, Node
from ..._inventory.settings import NodeSettings
from ..._talos.bundle import Bundle
from ..._talos.client_configs import talosconfig_identity
from ..._talos.etcd import LEARNER_REFUSAL, EtcdMember
from ..._talos.machine import Access, Machine, Probe
from ..._talos.machine_config import MachineConfig, Role
from ..._talos.talosctl_fit import to_read_configs
from .drafts.running import cluster_identity
from .drafts.sources import with_one_key

T = TypeVar("T")

ENDPOINT = "talos_adopt_endpoint"
CONTROLPLANE_LABEL = "node-role.kubernetes.io/control-plane"


@dataclass(frozen=True, eq=False)
class Member:
    # Its name in Kubernetes.
    name: str
    machine: Machine
    # In talosctl's own encoding.
    config: MachineConfig

    @property
    def role(self) -> Role:
        return "controlplane" if self.config.is_controlplane else "worker"


@dataclass(frozen=True)
class Discovery:
    # It can reach the machines and the API, and knows no other setting.
    session: Session
    bundle: str = field(repr=False)
    # Control planes first.
    members: list[Member]
    kubernetes_nodes: Mapping[str, Document]
    record: Record | None
    leftovers: list[Problem]


def discover(context: Context, talosconfig: Path, address: str) -> Discovery:
    talosctls = talosctls_of(context)
    config, version = _read_first(context, talosctls, talosconfig, address)
    bundle = _with_fitting_client(talosctls, version, address, lambda talosctl: _recover_bundle(talosctl, config))
    Bundle.parse(bundle, f"the secrets of {address}")
    bundle = with_one_key(bundle)
    name, endpoint = cluster_identity(config)
    settings = context.presets.schema.cluster.model_construct(
        cluster_name=name, endpoint=endpoint, secrets=bundle, proxy=context.host_proxy, **dict(talosctls.settings)
    )
    first = Node(address, "controlplane", address, (), NodeSettings.model_construct(version=version))  # type: ignore[call-arg]
    cluster = Cluster(settings, (first,))
    session = context.open(cluster, check_mode=True)
    try:
        listed = {node["metadata"]["name"]: node for node in session.kubernetes.find(NODE)}
    except Unreachable as error:
        remedy = "Only Kubernetes knows all the nodes, so bring it up first."
        raise Refusal(Problem("the Kubernetes API", str(error), remedy)) from None
    leftovers: list[Problem] = []
    machines = _find_machines(session, address, listed, leftovers)
    configs = in_parallel(lambda name: _readable(talosctls, name, machines[name]), machines, CPU_WORKERS)
    members = sorted(
        (Member(name, machine, configs[name]) for name, machine in machines.items()),
        key=lambda member: (member.role, member.name),
    )
    refuse_if_any(missing_controlplanes(_etcd_members(session, address), members))
    return Discovery(session, bundle, members, listed, session.records.as_stored(), leftovers)


def _etcd_members(session: Session, address: str) -> list[EtcdMember]:
    try:
        return session.talos.etcd_members(address)
    except RpcError as error:
        if LEARNER_REFUSAL not in str(error):
            raise
        remedy = "Run again once it has been promoted, or give the address of another control plane."
        raise Refusal(Problem(address, "its etcd member is still a learner", remedy)) from None


def _read_first(context: Context, talosctls: Talosctls, path: Path, address: str) -> tuple[MachineConfig, Version]:
    identity = talosconfig_identity(decode(context.controller.read(path), str(path)), str(path))
    try:
        expires, is_ours = identity.expires, read_listener(context.host_transport, address).is_signed_by(identity.ca)
    except ValueError:
        raise Refusal(Problem(str(path), "the certificates of its current context are damaged")) from None
    except Unreachable as error:
        raise Refusal(Problem(ENDPOINT, str(error), "Give a control plane's address, without a port.")) from None
    if expires < clock.now():
        raise Refusal(Problem(str(path), f"its certificate expired on {expires:%Y-%m-%d}", "Issue a new one."))
    if not is_ours:
        cause = f"the machine at {address} is not of the cluster of this talosconfig's current context"
        raise Refusal(Problem(str(path), cause, "Check the address, and `talosctl config contexts`."))
    try:
        talos = TalosApi(context.host_transport, NodeClients(talosctls), identity, None)
        config = MachineConfig(talos.spec(address, *CONFIG) or "")
    except RpcError as error:
        if error.code != "PermissionDenied":
            raise
        raise Refusal(Problem(str(path), "it may not read machine configs", "It needs the role os:admin.")) from None
    context.redactor.learn(list(config.documents.values()))
    if not config.is_controlplane:
        raise Refusal(Problem(ENDPOINT, f"{address} is a worker, which lacks the keys", "Name a control plane."))
    return config, Version.parse(talos.spec(address, *VERSION)["version"])


def _recover_bundle(talosctl: Talosctl, config: MachineConfig) -> str:
    arguments: list[str | Piped] = ["gen", "secrets", "--from-controlplane-config", Piped(config.text)]
    output = talosctl.program.run([*arguments, "--output-file", "-"])
    if output.code:
        raise ConfigRejected(output.stderr)
    return output.stdout


def _readable(talosctls: Talosctls, name: str, machine: Machine) -> MachineConfig:
    config = certain(machine.config)
    return _with_fitting_client(talosctls, machine.version, name, lambda talosctl: reencoded(talosctl, config))


def _with_fitting_client(talosctls: Talosctls, talos: Version, host: str, read: Callable[[Talosctl], T]) -> T:
    """Read a node's config with a client at hand, or else with that of the node's own release."""
    with suppress(ConfigRejected):
        return read(talosctls.choose(to_read_configs(talos)))
    own = talosctls.own_release(talos)
    try:
        return read(own)
    except ConfigRejected:
        # Without talosctl's words, which quote the config.
        cause = f"talosctl {own.version} cannot read it"
        raise Refusal(Problem("its config", cause, "Check it with `talosctl validate`.", (host,))) from None


def _node(name: str, role: Role, address: str) -> Node:
    return Node(name, role, address, (), NodeSettings.model_construct())  # type: ignore[call-arg]


def _find_machines(
    session: Session, via: str, listed: Mapping[str, Document], leftovers: list[Problem]
) -> dict[str, Machine]:
    candidates: dict[str, dict[str, Node]] = {}
    for node in _sightings(session.talos, via, listed):
        candidates.setdefault(node.name, {}).setdefault(node.address, node)
    found: dict[str, tuple[Node, Probe]] = {}
    # Most answer at their first address, and the others may each take a timeout.
    for choice in (slice(1), slice(1, None)):
        asked = [node for name, nodes in candidates.items() if name not in found for node in [*nodes.values()][choice]]
        for node, probe in probe_all(session, asked).items():
            if probe.access is Access.MEMBER:
                found.setdefault(node.name, (node, probe))
    # Whoever answers counts under the name that it gives itself, so that none is taken twice or for another.
    machines: dict[str, Machine] = {}
    for node, machine in observe_all(session, dict(found.values())).items():
        machines.setdefault(machine.node_name or node.name, machine)

    problems = []
    for name in sorted({*listed, *(name for name in candidates if name not in found)} - set(machines)):
        lost_reply = f"it does not answer at {', '.join(candidates.get(name, ())) or 'any address'}"
        if name not in listed:
            leftovers.append(Problem(name, f"only Talos's discovery lists it, and {lost_reply}, so it is left out"))
        elif "talos" not in dig(listed[name], "status", "nodeInfo", "osImage", default="").lower():
            leftovers.append(Problem(name, "it does not run Talos, so it is left out"))
        else:
            problems.append(Problem(f"Node {name}", lost_reply, "Bring it back, or delete the Node if it is gone."))
    refuse_if_any(problems)
    return machines


def _sightings(talos: TalosApi, via: str, listed: Mapping[str, Document]) -> Iterator[Node]:
    """Kubernetes comes first: Talos's discovery may be off, and lists a VIP among a machine's addresses."""
    for name, node in listed.items():
        is_controlplane = CONTROLPLANE_LABEL in dig(node, "metadata", "labels", default={})
        for kind in ("InternalIP", "ExternalIP"):
            for entry in dig(node, "status", "addresses", default=[]):
                if entry["type"] == kind:
                    yield _node(name, "controlplane" if is_controlplane else "worker", entry["address"])
    for member in talos.get(via, "members"):
        for address in member.spec.get("addresses") or ():
            yield _node(member.id, "worker" if member.spec.get("machineType") == "worker" else "controlplane", address)


def missing_controlplanes(etcd: list[EtcdMember], members: list[Member]) -> Iterator[Problem]:
    """A member that neither Kubernetes nor discovery lists would be missing from every count of quorum."""
    found = [member.name for member in members if member.role == "controlplane"]
    if len(etcd) > len(found):
        names = ", ".join(map(str, etcd))
        cause = f"its members are {names}, but the control planes that answer are {', '.join(found) or 'none'}"
        yield Problem("etcd", cause, "Bring the others back, or remove them with `talosctl etcd remove-member`.")
