"""What each node needs: its rendered config beside its live one, and every reason to refuse."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cache, partial

from ..._base.commands import command
from ..._base.errors import Problem, collecting, refuse_if_any
from ..._base.parallel import CPU_WORKERS, in_parallel
from ..._base.versions import RESTARTS_FOR_MORE
from ..._clients.kubernetes import untrusted_reason
from ..._clients.talos_api import TalosApi
from ..._clients.talosctl import ConfigRejected
from ..._config import impact, safety, subnets
from ..._config.changes import Change, describe
from ..._config.compare import Difference, compare, compare_with_live, reencoded
from ..._config.contract.proof import effective_differences, move_problems
from ..._config.follow_ups import FollowUps, follow_ups_of
from ..._config.image_choice import adopted_image_problems, extension_changes
from ..._config.impact import Impact
from ..._config.patches.origins import with_sources
from ..._config.paths import Path
from ..._config.render import ClusterInputs, NodeInputs, Rendered
from ..._config.safety import token_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine
from ..._talos.machine_config import MachineConfig
from ..endpoint.vip import leads_only_to
from ..machines.address_changes import address_change_problems, moving_controlplanes
from ..machines.boot_default import BootDefault, default_after_upgrade
from ..machines.observe import probe_problem
from ..record.contract import ContractMove, is_settled
from ..record.format import ArmedImage, Slots
from ..record.identity import identity_problems
from ..record.journal import ROTATION
from ..record.maintenance import maintenance_of
from ..record.secret_paths import SecretPaths
from ..session import Session
from ..state import ClusterState, Phase, controlplane_configs, disagreements
from .new_nodes import new_node_problems
from .pending import pending_for
from .subnet_changes import read_subnet_use, subnet_change_problems
from .volume_changes import volume_change_problems


class Action(Enum):
    NONE = "up to date"
    INSTALL = "will be installed"
    APPLY = "will be changed without a reboot"
    WAIT = "left as it is: the change needs a reboot, and waits for the upgrade playbook"


@dataclass(frozen=True)
class NodePlan:
    node: Node
    machine: Machine
    rendered: Rendered = field(repr=False)
    # For a new node, what its presets and patches add to the generated base.
    differences: Sequence[Difference] = field(repr=False)
    # What the next boot would change by a staged config that the inventory does not ask for.
    stale: Sequence[Difference] = field(default=(), repr=False)
    armed: ArmedImage | None = None
    # The name of its Node, now and with the rendered config. None is a name that Talos has yet to choose.
    node_names: tuple[str | None, str | None] = (None, None)
    # Before the bootstrap there is no Node to leave behind.
    has_node: bool = False
    slots: Slots | None = None
    # Set while the node has another contract's layout. The differences are then those in meaning.
    move: ContractMove | None = None
    moves_by_reboot: bool = False
    boot_default: BootDefault = BootDefault.RUNNING
    # In a move, the differences in the text. Talos may restart a pod for them although they mean the same.
    rewritten: Sequence[Difference] = field(default=(), repr=False)
    # What an interrupted run has left to do after it gave the node its config.
    unfinished: FollowUps = field(default_factory=FollowUps)
    cluster_runs: bool = False

    @property
    def action(self) -> Action:
        if self.machine.is_new:
            return Action.INSTALL
        if self.move:
            return Action.WAIT if self.moves_by_reboot else Action.APPLY
        if not self.differences and not self.stale:
            return Action.NONE
        return Action.WAIT if self.has(Impact.REBOOT) or self.renames else Action.APPLY

    @property
    def renames(self) -> bool:
        return self.has_node and self.node_names[0] != self.node_names[1]

    @property
    def has_work(self) -> bool:
        """Whether site.yml has work. It drops a stale staged config even if the rest has to wait."""
        return self.action in (Action.INSTALL, Action.APPLY) or bool(self.stale) or self.resumes

    @property
    def resumes(self) -> bool:
        return self.action is Action.NONE and bool(self.unfinished)

    @property
    def follow_ups(self) -> FollowUps:
        """What has to be done in Kubernetes once the node has this config. A move keeps every setting's meaning."""
        if self.machine.config is None or self.move or not self.cluster_runs or not self.differences:
            return FollowUps()
        return follow_ups_of(self.machine.config, self.rendered.config, self.differences)

    @property
    def changes(self) -> list[Change]:
        return [describe(each, self.rendered.patches, self.machine.version.series) for each in self.differences]

    @property
    def extensions(self) -> set[str]:
        """Return the short names of the extensions that the node runs or will get."""
        image = self.rendered.image
        coming = (*image.unchecked, *(image.to_register.extensions if image.to_register else ()))
        return {*self.machine.booted.extensions, *(name.rpartition("/")[2] for name in coming)}

    @property
    def can_cut_off(self) -> bool:
        return any(map(impact.can_cut_off, self.differences))

    @property
    def restarts_kubelet(self) -> bool:
        return any(impact.restarts_kubelet(difference, self.machine.version.series) for difference in self.differences)

    @property
    def restarted_pods(self) -> list[str]:
        """Return the static pods that Talos restarts when it gets the config without a reboot."""
        if not self.node.is_controlplane:
            return []
        differences, pods = [*self.differences, *self.rewritten], impact.STATIC_PODS
        return [pod for pod in pods if any(impact.concerns(each, pods[pod]) for each in differences)]

    @property
    def restarts_api_server(self) -> bool:
        return self.action is Action.APPLY and "kube-apiserver" in self.restarted_pods

    @property
    def is_risky(self) -> bool:
        return self.action is Action.APPLY and (self.can_cut_off or self.has(Impact.RESTART))

    @property
    def is_plain(self) -> bool:
        """Whether this is a worker's change that restarts nothing. Any number of those may be made at once."""
        is_live = self.action is Action.APPLY and not self.is_risky and not self.concerns(impact.NODE_NAME)
        return is_live and not self.node.is_controlplane and not (self.follow_ups or self.unfinished)

    def has(self, wanted: Impact) -> bool:
        return any(impact.impact_of(each, self.machine.version.series) is wanted for each in self.differences)

    def concerns(self, prefixes: list[Path]) -> bool:
        return any(impact.concerns(difference, prefixes) for difference in self.differences)


@dataclass(frozen=True)
class ConfigPlan:
    state: ClusterState
    nodes: Mapping[Node, NodePlan]
    # Nodes that are left out, each with the reason.
    skipped: Mapping[Node, str]


def plan_nodes(
    session: Session,
    state: ClusterState,
    nodes: Sequence[Node],
    *,
    inputs: ClusterInputs | None = None,
    inputs_by_node: Mapping[Node, NodeInputs] | None = None,
    move: ContractMove | None = None,
    reinstalls: bool = False,
    resets: bool = False,
) -> ConfigPlan:
    """Plan the nodes, or refuse with every problem. An operation passes render inputs to replace the running ones.

    With `reinstalls`, the nodes are members that get a new system. With `resets`, they still have to be wiped for it.
    """
    if ROTATION in state.record.journal:
        # No one bundle describes the nodes, and only the folder in which the rotation began shows that.
        session.require_write_access()
    problems = list(disagreements(session, state, moves_contract=move is not None))
    if not move and state.phase is not Phase.NEW and not is_settled(state.record, session.settings):
        # Configs of two contracts differ everywhere, which would bury the cause.
        refuse_if_any(problems)
    skipped = {node: reason for node in nodes if not reinstalls and (reason := _reason_to_skip(session, state, node))}
    node_inputs: dict[Node, NodeInputs] = {}
    for node in (node for node in nodes if node not in skipped):
        if machine := state.machines.get(node):
            mismatches = [problem.on(node.name) for problem in identity_problems(state.record, node, machine)]
            problems += mismatches
            if not mismatches:
                node_inputs[node] = (inputs_by_node or {}).get(node) or state.inputs_of(node)
        else:
            problems.append(probe_problem(session, node, state.probes[node]))
            # Its patches can be checked all the same.
            node_inputs[node] = NodeInputs()

    live = {node: machine.config for node, machine in state.machines.items() if machine.config}
    plans: dict[Node, NodePlan] = {}
    secret_paths = SecretPaths(session, state.record)
    with collecting(problems):
        rendered = session.renderer.render(inputs or state.inputs, node_inputs, problems, live)
        observed = [node for node in rendered if node in state.machines]
        compared = in_parallel(lambda node: _plan_node(session, state, node, rendered[node]), observed, CPU_WORKERS)
        for node, plan in compared.items():
            plans[node] = _as_move(session, plan, move) if move else plan
            marked = secret_paths.mark(node, plan.rendered, plans[node].differences, is_new=plan.machine.is_new)
            if plans[node].move:
                marked = secret_paths.mark_moved(marked, plan.differences)
            plans[node] = replace(plans[node], differences=marked)
    subnet_use = cache(partial(read_subnet_use, session))
    for node, plan in plans.items():
        problems += (problem.on(node.name) for problem in _change_problems(session, plan, subnet_use, resets=resets))
    problems += endpoint_problems(session, state, {node: plan.rendered.config for node, plan in plans.items()})
    new = {node: plans[node].rendered.config for node in plans if reinstalls or plans[node].machine.is_new}
    refuse_if_any([*problems, *new_node_problems(session, state, new, reinstalls=reinstalls)])
    secret_paths.keep_for_storing()
    return ConfigPlan(state, {node: plans[node] for node in nodes if node in plans}, skipped)


def _plan_node(session: Session, state: ClusterState, node: Node, rendered: Rendered) -> NodePlan:
    machine, entry = state.machines[node], state.record.node(node.name)
    if machine.config is None:
        return NodePlan(node, machine, rendered, compare(rendered.base, rendered.config))
    differences = compare_with_live(session.talosctl_for(node, machine), machine.config, rendered.config)
    staged = machine.staged
    stale = compare(machine.config, staged) if staged and compare(staged, rendered.config) else []
    armed = entry.armed_in(session.talos.boot_id(machine.address)) if entry and entry.armed else None
    old_name = new_name = machine.node_name
    if any(impact.concerns(difference, impact.NODE_NAME) for difference in differences):
        new_name = _node_name_under(session.talos, machine, machine.config, rendered.config)
        old_name = old_name or _node_name_under(session.talos, machine, machine.config, machine.config)
    has_node, slots = bool(entry and entry.node_name), entry.slots if entry else None
    boot_default = default_after_upgrade(session.talos, machine, slots, is_armed=armed is not None)
    plan = NodePlan(node, machine, rendered, differences, stale, armed, (old_name, new_name), has_node, slots)
    unfinished = pending_for(state.record.journal, node.name).follow_ups
    return replace(plan, boot_default=boot_default, unfinished=unfinished, cluster_runs=state.phase is Phase.RUNNING)


def _as_move(session: Session, plan: NodePlan, move: ContractMove) -> NodePlan:
    if plan.machine.config is None or not plan.differences:
        return plan
    running = plan.machine.config
    with suppress(ConfigRejected):
        running = reencoded(session.talosctl_for(plan.node, plan.machine), running)
    # Talos takes the same settings in other places at once, but up to 1.13 it goes by the place.
    by_reboot = plan.machine.version.series < RESTARTS_FOR_MORE and plan.has(Impact.REBOOT)
    differences = effective_differences(running, plan.rendered.config)
    return replace(plan, differences=differences, move=move, moves_by_reboot=by_reboot, rewritten=plan.differences)


def _reason_to_skip(session: Session, state: ClusterState, node: Node) -> str | None:
    entry = state.record.node(node.name)
    if entry and entry.state == "removed" and node.name not in session.settings.confirm:
        return f"removed from the cluster; add -e talos_confirm={node.name} to add it again"
    if (maintenance := maintenance_of(entry)) and maintenance.purpose == "reinstall":
        return f"its reinstall is unfinished; finish it with {maintenance.finishing_command(node.name)}"
    if state.probes[node].access is not Access.UNREACHABLE or state.probes[node].remedy:
        return None
    if entry and entry.state == "out-of-service":
        return "out of service, and does not answer"
    # A configured worker gets its API certificate from the cluster, so it is unreachable until that runs.
    is_first_build = state.phase is not Phase.RUNNING or not state.record.nodes
    if is_first_build and session.has_bundle and not node.is_controlplane:
        return "does not answer, like any configured worker until the cluster runs"
    return None


def _change_problems(
    session: Session, plan: NodePlan, subnet_use: Callable[[], subnets.Use], *, resets: bool = False
) -> Iterator[Problem]:
    machine = plan.machine
    if machine.config is None:
        if not machine.kept_disk:
            rendered = plan.rendered
            yield from adopted_image_problems(rendered.patches, rendered.config, rendered.image.reference)
        return
    contract = session.settings.config_contract
    if contract > machine.version.series:
        cause = f"contract {contract} is newer than the Talos {machine.version} that the node runs"
        yield Problem("talos_config_contract", cause, "Upgrade Talos first, under the contract that the cluster has.")
    if plan.move:
        patches = plan.rendered.patches
        yield from move_problems(plan.differences, machine.config, patches, plan.move.source, plan.move.target)
    else:
        kept = [each for each in plan.differences if not (resets and safety.changes_system_encryption(each))]
        differences = with_sources(kept, plan.rendered.patches)
        yield from safety.change_problems(differences, *plan.node_names, session.cluster.allows("rename"))
        yield from subnet_change_problems(subnet_use, machine.config, plan.rendered.config, differences)
        yield from volume_change_problems(session, machine, differences)


def _node_name_under(talos: TalosApi, machine: Machine, running: MachineConfig, config: MachineConfig) -> str | None:
    """Return the Node's name under this config, or None if Talos would choose a new hostname."""
    if config.hostname or running.hostname:
        return config.node_name(config.hostname or "") or None
    status = talos.spec(machine.address, "hostname", "hostname") or {}
    return config.node_name(f"{status.get('hostname', '')}.{status.get('domainname', '')}") or None


def pending_upgrades(session: Session, plan: NodePlan) -> Iterator[str]:
    """Say what only upgrade.yml will do for this node."""
    machine, image = plan.machine, plan.rendered.image
    if machine.is_new and not machine.kept_disk:
        return
    if plan.renames:
        yield f"the Node {machine.node_name} is emptied and deleted, for a new name"
    if plan.armed:
        yield str(plan.armed)
    elif plan.boot_default is not BootDefault.RUNNING:
        yield f"{plan.boot_default.value}; run {command('rollback', plan.node.name)} first"
    undone = plan.slots.after if plan.slots and plan.slots.rolled_back else None
    if undone and undone.version == str(plan.node.settings.version) and undone.schematic in (None, image.schematic_id):
        yield "the inventory asks for the image that the node was rolled back from"
    if machine.version != (wanted := plan.node.settings.version):
        downgrade = ", a downgrade that it will refuse" if wanted < machine.version else ""
        yield f"Talos {machine.version} to {wanted}{downgrade}"
    if image.schematic_id not in (None, machine.booted.schematic_id):
        old, new = machine.booted.schematic_id[:12], str(image.schematic_id)[:12]
        yield f"schematic {old} to {new}{extension_changes(machine, image)}"
    running = min(machine.config.kubernetes_versions.values(), default=None) if machine.config else None
    if running and running < session.settings.kubernetes_version:
        yield f"Kubernetes {running} to {session.settings.kubernetes_version}"


def endpoint_problems(session: Session, state: ClusterState, wanted: Mapping[Node, MachineConfig]) -> Iterator[Problem]:
    peers = controlplane_configs(state.machines)
    if state.phase is Phase.NEW or not peers:
        return
    running = {node: state.machines[node].config or peers[0] for node in wanted}
    for node in (node for node in wanted if node.is_controlplane and not session.cluster.allows("endpoint")):
        yield from (problem.on(node.name) for problem in token_problems(running[node], wanted[node]))
    yield from address_change_problems(session, state.machines, wanted)
    # While no API server answers, none can answer there either, and a change must still be possible to take back.
    if state.phase is not Phase.RUNNING or session.cluster.allows("untested"):
        return
    moved = {config.endpoint for node, config in wanted.items() if config.endpoint != running[node].endpoint}
    # Nothing can answer at the only control plane's new address before that node has moved there.
    if len(peers) == 1 and (moving := moving_controlplanes(state.machines, wanted)):
        moved = {endpoint for endpoint in moved if not leads_only_to(endpoint, moving[0].reached_as)}
    for endpoint in moved:
        if reason := untrusted_reason(session.transport, endpoint, session.kubernetes_identity):
            remedy = "Set up the VIP, load balancer or name first. "
            remedy += "If only the nodes reach it, add -e talos_allow=untested."
            yield Problem("talos_endpoint", f"{endpoint} does not answer as this cluster ({reason})", remedy)
