"""Reasons not to install a machine that is in maintenance mode."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ..._base.commands import HOST, command
from ..._base.errors import Problem, certain
from ..._base.parallel import in_parallel
from ..._base.version_steps import pairing_problems
from ..._base.versions import CHECKS_KUBERNETES
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE
from ..._config.contract.api_server import ENCRYPTION
from ..._config.contract.meaning import meaning
from ..._config.image_choice import signer_problems, unsigned_image_problems
from ..._config.membership import Membership
from ..._config.safety import KEPT_DEFAULTS_HINT
from ..._inventory.cluster import Node
from ..._talos.forms import install_disk_of
from ..._talos.links import uplinks
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from ..etcd.reading import read_etcd
from ..machines.encrypted_volumes import leftover_partition_problems, tpm_problems
from ..machines.hardware import LINKS
from ..machines.install_disk import data_disk_problems, install_candidates, install_disk_problems, kept_disk_problems
from ..machines.observe import read_disks
from ..record.format import NodeEntry
from ..record.maintenance import maintenance_of
from ..risks.consent import risk_problems
from ..risks.judge import KUBERNETES, TALOS, Exposure, VersionStep, release_risks
from ..session import Session
from ..state import ClusterState, Phase, controlplane_configs
from .address_families import family_problems
from .expected_machine import unexpected_machine_problems
from .joining_versions import joining_version_problems
from .link_checks import link_problems


def new_node_problems(
    session: Session, state: ClusterState, configs: Mapping[Node, MachineConfig], *, reinstalls: bool = False
) -> Iterator[Problem]:
    """A reinstall expects the cluster to list its hosts, and also asks before it wipes a machine that runs."""

    def check(node: Node) -> list[Problem]:
        found = [
            *_machine_problems(session, node, state.machines[node], configs[node], _member_entry(state, node)),
            *family_problems(session, state, node, configs[node]),
        ]
        return [each.on(node.name) for each in found]

    for problems in in_parallel(check, configs).values():
        yield from problems
    yield from risk_problems(session, _version_risks(session, state, configs))
    if configs and state.phase is Phase.RUNNING:
        if not reinstalls:
            yield from _leftover_problems(session, state, configs)
        yield from joining_version_problems(state, configs)
        yield from _encryption_problems(state, configs)
        yield from _membership_problems(session, state)
    elif configs and state.phase is Phase.API_DOWN:
        cause = "it does not answer, so there is no telling whether the cluster still lists this host"
        remedy = f"Bring the API back first. If etcd has lost quorum, see {command('restore')}."
        yield Problem("the Kubernetes API", cause, remedy, tuple(node.name for node in configs))


def _version_risks(session: Session, state: ClusterState, nodes: Collection[Node]) -> Iterator[Exposure]:
    """A node may join at a version that the control planes run, whatever is known of it."""
    running = {state.machines[node].version for node in state.controlplane_members}
    for node in nodes:
        wanted = node.settings.version
        alike = max((each for each in running if each.series == wanted.series), default=None)
        yield from release_risks(VersionStep(TALOS, wanted if wanted in running else alike, wanted, (node.name,)))
    if nodes and not running:
        yield from release_risks(VersionStep(KUBERNETES, None, session.settings.kubernetes_version))


def _member_entry(state: ClusterState, node: Node) -> NodeEntry | None:
    entry = state.record.node(node.name)
    return entry if entry and entry.is_member else None


def _encryption_problems(state: ClusterState, configs: Mapping[Node, MachineConfig]) -> Iterator[Problem]:
    for node in (node for node in configs if node.is_controlplane):
        running = [meaning(config).get(ENCRYPTION) for config in controlplane_configs(state.machines)]
        if running and meaning(configs[node]).get(ENCRYPTION) not in running:
            cause = "they are not those of the running control planes, which might then not read each other's Secrets"
            remedy = f"Give it their patches. {KEPT_DEFAULTS_HINT}"
            yield Problem("its encryption providers", cause, remedy, (node.name,))


def _membership_problems(session: Session, state: ClusterState) -> list[Problem]:
    """With --limit, the control planes are not rendered, although it is their config that must let a new node in."""

    def may_shut_out(node: Node) -> bool:
        running = certain(state.machines[node].config)
        membership = Membership(session.cluster, node, running, session.network, running, state.inputs.addresses_of)
        return any(membership.problems()) or any(membership.warnings())

    closed = {node: state.inputs_of(node) for node in state.controlplane_members if may_shut_out(node)}
    # Their patches may already make room for it.
    problems: list[Problem] = []
    if closed:
        session.renderer.render(state.inputs, closed, problems)
    return problems


def _machine_problems(
    session: Session, node: Node, machine: Machine, config: MachineConfig, entry: NodeEntry | None
) -> Iterator[Problem]:
    """`entry` is set if the record has the host as a member."""
    if unexpected := list(unexpected_machine_problems(session, node, machine)):
        # The links and disks of another machine would only add confusing problems.
        yield from unexpected
        return
    contract = session.settings.config_contract
    if contract > machine.version.series:
        cause = f"the machine booted Talos {machine.version}, which cannot read a config of contract {contract}"
        yield Problem("talos_config_contract", cause, f"Boot it from an image of {contract} or later.")
    if machine.is_new and machine.version.series >= CHECKS_KUBERNETES:
        yield from _boot_image_problems(node, machine, config)
    if uplinks(config, {}):
        links = {link.id: link.spec for link in session.talos.get(machine.probe, *LINKS)}
        for problem in link_problems(node, config, links, session.warn):
            if session.cluster.allows("untested"):
                session.warn(replace(problem, remedy="").on(node.name))
            else:
                yield problem
    if not session.cluster.allows("untested"):
        yield from tpm_problems(machine, config)
    maintenance = maintenance_of(entry)
    was_reset = bool(machine.kept_disk and maintenance and maintenance.old_node_id)
    # A machine that a reinstall resets goes on with the system disk that it has.
    if machine.is_new and not was_reset:
        yield from _install_problems(session, node, machine, config, may_hold_data=entry is not None)


def _boot_image_problems(node: Node, machine: Machine, config: MachineConfig) -> Iterator[Problem]:
    """The Talos that the machine has booted judges the config, and not the one that it is going to install."""
    for kubernetes in sorted(set(config.kubernetes_versions.values())):
        for problem in pairing_problems(machine.version, kubernetes):
            remedy = f"Boot it from an image of Talos {node.settings.version}."
            yield Problem("the image that the machine booted", f"{problem.cause}, and would reject the config", remedy)


def _install_problems(
    session: Session, node: Node, machine: Machine, config: MachineConfig, *, may_hold_data: bool
) -> Iterator[Problem]:
    disks = list(read_disks(session.talos, machine.probe))
    overridden = session.cluster.allows("install_disk")
    wanted = install_disk_of(config, node.settings.install_disk)
    erased = install_candidates(wanted, disks) if wanted and not machine.kept_disk else []
    yield from leftover_partition_problems(config, [disk for disk in disks if disk not in erased], machine.address)
    if machine.kept_disk:
        if wanted and not overridden:
            yield from kept_disk_problems(wanted, disks, machine.kept_disk)
        return
    yield from unsigned_image_problems(machine.booted, config.installer)
    # An install that does not start loses nothing, so a factory that does not name itself passes.
    if machine.booted.factory != "" and not session.cluster.allows("replace_image"):
        yield from signer_problems(node.settings, session.settings.image_factory, machine.booted)
    if may_hold_data and (problems := list(data_disk_problems(wanted, disks))):
        yield from problems
    elif wanted:
        yield from install_disk_problems(wanted, disks, overridden)
    elif not overridden:
        cause = "a patch picks the install disk in a way that cannot be checked beforehand"
        yield Problem("talos_install_disk", cause, "Use this variable alone, or add -e talos_allow=install_disk.")


def _leftover_problems(
    session: Session, state: ClusterState, configs: Mapping[Node, MachineConfig]
) -> Iterator[Problem]:
    registered = session.kubernetes.find(NODE)
    node_names = {each["metadata"]["name"] for each in registered}
    names_by_address = _names_by_address(registered)
    etcd = read_etcd(session) if any(node.is_controlplane for node in configs) else None
    for node, config in configs.items():
        entry = state.record.node(node.name)
        names = {name.partition(".")[0] for name in (config.hostname, entry and entry.node_name) if name}
        its_nodes = (names & node_names) | names_by_address.get(node.address, set())
        leftovers = [f"the Node {name}" for name in sorted(its_nodes)]
        if etcd and (member := etcd.member(min(names, default=None), node.address)):
            leftovers.append(f"the etcd member {member}")
        if leftovers:
            cause = f"it is in maintenance mode, but the cluster still has {' and '.join(leftovers)}"
            remedy = f"Run {command('remove', HOST)}, then {command('site')}."
            # A removal that was cut off has moved the data away already.
            if entry and entry.is_member and entry.operation != "remove":
                remedy = (
                    f"Run {command('reinstall', HOST, confirm=HOST)}, which keeps the data on its data disks. "
                    f"To give that data up instead, run {command('remove', HOST)}."
                )
            yield Problem("the machine", cause, remedy, (node.name,))


def _names_by_address(registered: Sequence[Document]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for each in registered:
        for address in dig(each, "status", "addresses", default=[]):
            if address["type"] == "InternalIP":
                found.setdefault(address["address"], set()).add(each["metadata"]["name"])
    return found
