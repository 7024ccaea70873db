"""Where a cluster stands: not yet bootstrapped, running, or running without its API."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property

from .._base.commands import command
from .._base.errors import Problem, Refusal, Unreachable, Unreadable, refuse_if_any
from .._base.parallel import in_parallel
from .._base.versions import Version
from .._clients.kubernetes import ApiError
from .._config.firewall_clients import AddressReader
from .._config.render import ClusterInputs, NodeInputs
from .._inventory.cluster import Node
from .._talos.machine import Access, Machine, Probe
from .._talos.machine_config import COMPONENTS, Component, MachineConfig
from .etcd.reading import has_etcd_data
from .machines.hardware import global_addresses
from .machines.observe import HALTING_ISO, observe_all, probe_all, probe_problem
from .readiness import live_agent
from .record.contract import contract_problems
from .record.format import Record
from .record.from_live_state import record_from_inventory, record_from_live_state, running_cni
from .record.installation import read_installation
from .releases import other_owner
from .session import SEEN_NEW, Session


class Phase(Enum):
    NEW = "not bootstrapped"
    RUNNING = "running"
    API_DOWN = "bootstrapped, but its API does not answer"


@dataclass(frozen=True)
class ClusterState:
    phase: Phase
    probes: Mapping[Node, Probe]
    # The nodes that were asked for and, once bootstrapped, the control planes; as far as they answer.
    machines: Mapping[Node, Machine]
    # When none is stored, what stands in for it.
    record: Record
    record_is_stored: bool
    inputs: ClusterInputs

    @cached_property
    def controlplane_members(self) -> list[Node]:
        """Return the control planes that answer with a config of this cluster."""
        return [node for node, machine in self.machines.items() if node.is_controlplane and machine.config]

    def inputs_of(self, node: Node) -> NodeInputs:
        machine = self.machines[node]
        if self.phase is Phase.NEW:
            return NodeInputs(machine.booted, talos=machine.version)
        own = machine.config.kubernetes_versions if machine.config else {}
        entry = None if machine.is_new else self.record.node(node.name)
        booted = replace(machine.booted, added=tuple(entry.extensions)) if entry else machine.booted
        return NodeInputs(booted, {**self._controlplane_versions, **own}, machine.version)

    @cached_property
    def _controlplane_versions(self) -> dict[Component, Version]:
        return oldest_versions(controlplane_configs(self.machines))


def observe_cluster(
    session: Session, nodes: Sequence[Node], given_up: Mapping[Node, Probe] | None = None, *, with_stage: bool = True
) -> ClusterState:
    """Refuse if the phase cannot be known. Judging the inventory is left to `disagreements`.

    The nodes in `given_up` have failed a read, and are not asked again. A plan of configs needs no `Machine.stage`.
    """
    seen_new = session.run_file(SEEN_NEW)
    known_to_be_new = seen_new.exists()
    controlplanes = [] if known_to_be_new else session.cluster.controlplanes
    asked, given_up = dict.fromkeys([*controlplanes, *nodes]), given_up or {}
    answers = {**given_up, **probe_all(session, [node for node in asked if node not in given_up])}
    probes = {node: answers[node] for node in asked}
    phase, stored = (Phase.NEW, None) if known_to_be_new else _phase(session, probes)
    settings = session.settings
    if phase is Phase.NEW:
        seen_new.touch()
        machines = observe_all(session, {node: probes[node] for node in nodes}, with_stage=with_stage)
        inputs = ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version)
        return ClusterState(phase, probes, machines, record_from_inventory(settings), False, inputs)

    targets = set(nodes)
    wanted = {node: found for node, found in probes.items() if node in targets or found.access is Access.MEMBER}
    machines = observe_all(session, wanted, with_stage=with_stage)
    configs = controlplane_configs(machines)
    api_is_up = phase is Phase.RUNNING
    # This comes before any comparison with a render, whose differences would bury the cause.
    by_node = {node: each.config for node, each in machines.items() if node.is_controlplane and each.config}
    if problem := session.bundle_problem(ask_api=api_is_up, configs=by_node):
        raise Refusal(problem)
    record = stored or record_from_live_state(session, configs, api_is_up)
    session.charts.recall(record.charts)
    is_taken_over = record.is_taken_over_by(settings)
    running = running_cni(session, configs, api_is_up)
    inputs = ClusterInputs(
        kube_proxy=record.kube_proxy if session.network.is_managed and not is_taken_over else settings.kube_proxy_mode,
        kubernetes=oldest_versions(configs).get("kube-apiserver", settings.kubernetes_version),
        inline_cni=not record.gitops_owns_cni and not (is_taken_over and (not api_is_up or cni_owner(session))),
        running_cni=running,
        proven_cni=record.proven_cni,
        cni_installation=read_installation(session, record, running, configs, api_is_up),
        addresses_of=_address_reader(session, machines),
    )
    return ClusterState(phase, probes, machines, record, stored is not None, inputs)


def _address_reader(session: Session, machines: Mapping[Node, Machine]) -> AddressReader:
    @cache
    def addresses_of(node: Node) -> list[str] | None:
        # A blank machine may get more addresses once it is installed.
        if node not in machines or machines[node].is_new:
            return None
        try:
            return [each["address"] for each in global_addresses(session.talos, machines[node].address)]
        except Unreadable:
            return None

    return addresses_of


def cni_owner(session: Session) -> str | None:
    """Say who manages the CNI's agents, if that is neither Talos nor the collection."""
    agent = session.network.agent
    return other_owner(session.gitops, live_agent(session.kubernetes, agent)) if agent else None


def _phase(session: Session, probes: Mapping[Node, Probe]) -> tuple[Phase, Record | None]:
    members = [each.address for node, each in probes.items() if node.is_controlplane and each.access is Access.MEMBER]
    if members:
        try:
            return Phase.RUNNING, session.records.read()
        except Unreachable:
            pass
        except ApiError as error:
            if error.status < 500:
                raise
        if any(in_parallel(lambda address: has_etcd_data(session, address), members).values()):
            return Phase.API_DOWN, None
    # A control plane that cannot be asked may hold the cluster's data.
    unknown = [node for node, found in probes.items() if found.access in (Access.UNREACHABLE, Access.UNTRUSTED)]
    if any(node.is_controlplane for node in unknown):
        refuse_if_any(_unknown_problem(session, node, probes[node]) for node in unknown)
    return Phase.NEW, None


def _unknown_problem(session: Session, node: Node, found: Probe) -> Problem:
    if found.access is Access.UNTRUSTED or found.remedy or not node.is_controlplane:
        return probe_problem(session, node, found)
    remedy = "A control plane that is unreachable may hold etcd's data, so nothing is done until it answers."
    return Problem("ansible_host", found.detail, f"{remedy} {HALTING_ISO}", (node.name,))


def controlplane_configs(machines: Mapping[Node, Machine]) -> list[MachineConfig]:
    return [machine.config for node, machine in machines.items() if node.is_controlplane and machine.config]


def oldest_versions(configs: Sequence[MachineConfig]) -> dict[Component, Version]:
    running = [config.kubernetes_versions for config in configs]
    found = {name: [versions[name] for versions in running if name in versions] for name in COMPONENTS}
    return {name: min(versions) for name, versions in found.items() if versions}


def disagreements(session: Session, state: ClusterState, *, moves_contract: bool = False) -> Iterator[Problem]:
    """Yield what the inventory asks of a running cluster that cannot be changed, or needs consent."""
    if state.phase is Phase.NEW:
        return
    record, settings = state.record, session.settings
    if not moves_contract:
        yield from contract_problems(record, settings)
    actual, wanted = record.cni, settings.cni
    if actual == "unmanaged" and wanted != "unmanaged" and session.network.agent:
        if not record.is_taken_over_by(settings):
            remedy = f"Set it back, or take the running one over with -e talos_confirm_cni={wanted}."
            yield Problem("talos_cni", f"the cluster's CNI is unmanaged, and the inventory says {wanted}", remedy)
    elif actual != wanted:
        cause = f"the cluster has {actual} and the inventory says {wanted}, but it is fixed once the cluster runs"
        yield Problem("talos_cni", cause, f"Set it to {actual}.")
    mode = settings.kube_proxy_mode
    has_consent = settings.confirm_kube_proxy == mode and state.record_is_stored
    if record.cni == settings.cni and session.network.is_managed and mode != record.kube_proxy and not has_consent:
        cause = f"the cluster runs with kube-proxy {record.kube_proxy}, and the inventory says {mode}"
        yield Problem("talos_kube_proxy", cause, f"Set it back, or consent with -e talos_confirm_kube_proxy={mode}.")
    for node, machine in state.machines.items():
        newest = max(machine.config.kubernetes_versions.values(), default=None) if machine.config else None
        if newest and newest > settings.kubernetes_version:
            cause = f"the node runs Kubernetes {newest} and the inventory says {settings.kubernetes_version}"
            remedy = f"It is never downgraded: set it to {newest}."
            yield Problem("talos_kubernetes_version", cause, remedy, (node.name,))


def observe_running(session: Session, nodes: Sequence[Node] = ()) -> ClusterState:
    state = observe_cluster(session, nodes)
    if state.phase is not Phase.RUNNING:
        raise Refusal(
            Problem(f"cluster {session.cluster.name}", f"it is {state.phase.value}", f"Run {command('site')} first.")
        )
    return state
