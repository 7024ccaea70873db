"""Everything that a restore checks before it touches a machine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from ..._base.commands import NAME, command
from ..._base.errors import Problem, Refusal, Unreadable, collecting, name_some
from ..._base.parallel import in_parallel
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD, Kind
from ..._cluster.configure.plan import ConfigPlan, plan_nodes
from ..._cluster.etcd.reading import has_etcd_data, own_statuses, read_etcd
from ..._cluster.machines.local_data import PERSISTENT_VOLUME, local_data_confirmations, read_losses, read_workloads
from ..._cluster.machines.losses import USER_VOLUMES, Loss, LossKind, Workloads
from ..._cluster.machines.observe import observe_all, probe_all, probe_problem, read_config
from ..._cluster.machines.wipe import Wipe, disk_of, runtime_wipe
from ..._cluster.record.from_live_state import record_from_inventory
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase, controlplane_configs, oldest_versions
from ..._config.render import ClusterInputs
from ..._contracts.guard import Corrections, PendingRestore
from ..._contracts.plan import Confirmation
from ..._inventory.cluster import Node
from ..._talos.etcd import ALARM
from ..._talos.machine import Access, Machine, Probe
from .old_etcd import OldEtcd, save_old_etcd
from .quota import quota_problems
from .snapshot_contents import SnapshotContents
from .snapshot_file import Snapshot
from .snapshot_objects import SnapshotObjects

HAS_QUORUM = Problem(
    "etcd",
    "it has quorum, so a restore would stop the cluster and throw its current state away",
    f"To give a control plane a new system, run {command('reinstall', NAME)}. "
    f"To retire one, run {command('remove', NAME)}. "
    "To roll back all the same, add -e talos_allow=downtime.",
)


@dataclass(frozen=True)
class RestorePlan:
    old: OldEtcd
    # The wipe of each control plane that holds data of the old etcd.
    wipes: Mapping[Node, Wipe]
    # What else those wipes destroy.
    lost: Mapping[Node, Sequence[Loss]]
    # Whether they erase a path, given with the name of its Node.
    is_wiped: Callable[[str, str], bool]
    # The control planes in maintenance mode.
    to_install: ConfigPlan
    # The control planes that make up the new etcd.
    members: Sequence[Node]
    # What the guards would correct in the snapshot if it were restored now.
    corrections: Sequence[str]
    # What the user has to accept first.
    confirmations: Sequence[Confirmation]


def plan_restore(session: Session, snapshot: Snapshot, api_is_up: bool) -> RestorePlan:
    """Raise a Refusal with every problem that it finds."""
    problems, confirmations = list[Problem](), list[Confirmation]()
    with collecting(problems):
        session.require_current_bundle(ask_api=False)
    controlplanes = session.cluster.controlplanes
    probes = probe_all(session, session.cluster.nodes)
    machines = observe_all(session, {node: probes[node] for node in controlplanes})
    configured = [node for node, machine in machines.items() if not machine.is_new]
    with_data = in_parallel(lambda node: has_etcd_data(session, machines[node].address), configured)
    to_wipe = [node for node in configured if with_data[node]]
    statuses = own_statuses(session.talos, to_wipe)
    in_quorum = [node for node, status in statuses.items() if status.leader_id.strip("0")]
    old = OldEtcd(to_wipe, in_quorum, any(ALARM.search(status.errors) for status in statuses.values()))

    for node in controlplanes:
        if node not in machines:
            problems += (problem.on(node.name) for problem in _unreachable_problems(session, node, probes[node]))
        elif node in configured:
            problems += (problem.on(node.name) for problem in _identity_problems(node, machines[node]))
    if old.in_quorum:
        confirmations.append(Confirmation.allowing("downtime", HAS_QUORUM))
        problems += _unwiped_member_problems(session, to_wipe, machines)
    elif api_is_up:
        cause = "it answers, so the cluster runs on control planes that this run cannot wipe"
        problems.append(Problem("the Kubernetes API", cause, "Check the inventory's control planes and addresses."))

    state = _state_to_come(session, snapshot.contents, probes, machines)
    to_install = ConfigPlan(state, {}, {})
    with collecting(problems):
        if new := [node for node in machines if node not in configured]:
            to_install = plan_nodes(session, state, new)
    members = [node for node in machines if node not in to_install.skipped]
    if (founder := session.cluster.bootstrap_node) not in members:
        remedy = f"Set it to {members[0].name} for this run." if members else "Bring a control plane up."
        problems.append(Problem("talos_bootstrap_host", f"{founder.name} is not there to start etcd", remedy))
    configs = {node: machines[node].config for node in configured}
    configs |= {node: plan.rendered.config for node, plan in to_install.nodes.items()}
    for node, config in configs.items():
        too_large = quota_problems(config, len(snapshot.data), is_compacted=bool(snapshot.cleared_alarms))
        problems += (each.on(node.name) for each in too_large)

    newest = None
    if not problems:
        with collecting(problems):
            newest = save_old_etcd(session, old, snapshot, store=None).newest
    wipes = in_parallel(lambda node: runtime_wipe(session.talos, node.address), to_wipe)
    lost = {}
    if wipes:
        workloads = read_workloads(session.kubernetes) if api_is_up else _stored_workloads(snapshot, newest)
        lost = _read_losses(session, workloads, machines, wipes)
    is_wiped = partial(_is_wiped, {machines[node].node_name: _kept_mounts(session, node) for node in wipes})
    corrections = correct(session, snapshot, newest, is_wiped)
    confirmations += (Confirmation.allowing("local_data", loss) for loss in corrections.losses)
    confirmations += _loss_confirmations(session, snapshot, lost)
    if problems:
        raise Refusal(*problems, *(each.problem for each in confirmations if not each.is_given(session.cluster)))
    # If the corrections do not fit into the snapshot, that must show before the wipe.
    snapshot.objects.snapshot_with(corrections.objects)
    return RestorePlan(old, wipes, lost, is_wiped, to_install, members, corrections.notes, confirmations)


def correct(
    session: Session, snapshot: Snapshot, newest: bytes | None, is_wiped: Callable[[str, str], bool]
) -> Corrections:
    """Ask every guard which objects of the snapshot no longer match the machines."""
    pending = PendingRestore(snapshot.objects.find, SnapshotObjects(newest).find if newest else None, is_wiped)
    answers = [guard.correct_snapshot(pending) for guard in session.guards]
    objects = [each for answer in answers for each in answer.objects]
    notes = [note for answer in answers for note in answer.notes]
    return Corrections(objects, notes, [loss for answer in answers for loss in answer.losses])


def _kept_mounts(session: Session, node: Node) -> list[PurePosixPath]:
    """Return the paths under /var/mnt of the volumes that have a partition or a disk of their own."""
    volumes = (each for each in session.talos.get(node.address, "volumestatus") if disk_of(each.spec))
    mounts = (USER_VOLUMES / dig(each.spec, "mountSpec", "targetPath", default="") for each in volumes)
    return [mount for mount in mounts if USER_VOLUMES in mount.parents]


def _is_wiped(kept_mounts: Mapping[str | None, Sequence[PurePosixPath]], node_name: str, path: str) -> bool:
    """`kept_mounts` has an entry for each Node that is wiped."""
    return node_name in kept_mounts and not any(map(PurePosixPath(path).is_relative_to, kept_mounts[node_name]))


def _unreachable_problems(session: Session, node: Node, found: Probe) -> Iterator[Problem]:
    if found.access is not Access.UNREACHABLE or found.remedy:
        yield probe_problem(session, node, found)
    elif node.name not in session.settings.confirm:
        cause = "it does not answer, so it cannot be wiped, and could bring the old etcd back beside the new one"
        yield Problem(
            "the machine", cause, "Bring it up. If it stays off until it is erased, add -e talos_confirm=HOST."
        )


def _identity_problems(node: Node, machine: Machine) -> Iterator[Problem]:
    """The record is lost or stale, so the machine's own config has to say which host it is."""
    is_worker = dig(machine.config and machine.config.main, "machine", "type") == "worker"
    expected = node.hostname and node.hostname.partition(".")[0]
    if is_worker or (expected and expected != (machine.node_name or expected).partition(".")[0]):
        cause = f"the machine at {machine.address} is {machine.node_name}, not this control plane"
        yield Problem("ansible_host", cause, "Correct the address.")


def _read_losses(
    session: Session, workloads: Workloads, machines: Mapping[Node, Machine], wipes: Mapping[Node, Wipe]
) -> dict[Node, list[Loss]]:
    names = [name for node in wipes if (name := machines[node].node_name)]
    lost = in_parallel(lambda node: read_losses(session, machines[node], wipes[node], workloads, names), wipes)
    return {node: losses for node, losses in lost.items() if losses}


def _stored_workloads(snapshot: Snapshot, newest: bytes | None) -> Workloads:
    """Return the snapshot's workloads, and those created after it as far as they are known."""
    sources = [snapshot.objects, SnapshotObjects(newest)] if newest else [snapshot.objects]

    def find(kind: Kind) -> list[Document]:
        found = (each for source in sources for each in source.find(kind))
        return list({(each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in found}.values())

    return Workloads(find(NODE), find(PERSISTENT_VOLUME), find(POD))


def _loss_confirmations(
    session: Session, snapshot: Snapshot, lost: Mapping[Node, Sequence[Loss]]
) -> Iterator[Confirmation]:
    for node, losses in lost.items():
        if session.cluster.allows("wipe_data_disks"):
            losses = [loss for loss in losses if loss.kind not in (LossKind.FOLDER, LossKind.REPLICAS)]
        yield from local_data_confirmations(node, losses)
    if snapshot.objects.encrypted:
        kinds = name_some(sorted(snapshot.objects.encrypted))
        cause = f"its {kinds} are encrypted, so the data of their volumes cannot be checked"
        remedy = "Save the volumes' data, then add -e talos_allow=local_data."
        yield Confirmation.allowing("local_data", Problem("talos_snapshot", cause, remedy))


def _unwiped_member_problems(
    session: Session, running: Sequence[Node], machines: Mapping[Node, Machine]
) -> Iterator[Problem]:
    etcd = read_etcd(session, running)
    known = {etcd.member(machine.node_name, node.address) for node, machine in machines.items()}
    for member in etcd.members:
        if member not in known and member.id in etcd.statuses:
            cause = f"its member {member} runs, but is not among the control planes that this run can wipe"
            yield Problem("etcd", cause, "Put it in the inventory, or switch it off.")


def _state_to_come(
    session: Session, contents: SnapshotContents, probes: Mapping[Node, Probe], machines: Mapping[Node, Machine]
) -> ClusterState:
    """New control planes are configured for the cluster in the snapshot, which the inventory may be ahead of."""
    settings = session.settings
    record = contents.record or record_from_inventory(settings)
    session.charts.recall(record.charts)
    # Its machine identities are stale: any hardware may have become a control plane since.
    record.nodes = {key: entry for key, entry in record.nodes.items() if entry.state == "removed"}
    inputs = ClusterInputs(
        kube_proxy=record.kube_proxy if session.network.is_managed else settings.kube_proxy_mode,
        kubernetes=_kubernetes_version(session, contents, probes, machines),
        inline_cni=contents.talos_owns(session.network.agent, session.gitops.tracking_keys[0]),
        running_cni=contents.version_of(session.network.agent),
        cni_installation=record.installation,
    )
    return ClusterState(Phase.NEW, probes, machines, record, False, inputs)


def _kubernetes_version(
    session: Session, contents: SnapshotContents, probes: Mapping[Node, Probe], machines: Mapping[Node, Machine]
) -> Version:
    """Return the snapshot's version, or the nodes' if that is newer: no kubelet may be newer than the API server."""

    def kubelet(node: Node) -> Version | None:
        try:
            return read_config(session.talos, probes[node].address).kubernetes_versions.get("kubelet")
        except Unreadable:
            return None

    survivors = oldest_versions(controlplane_configs(machines)).get("kube-apiserver")
    workers = [] if survivors else [node for node in session.cluster.workers if probes[node].access is Access.MEMBER]
    versions = [contents.kubernetes, survivors, *in_parallel(kubelet, workers).values()]
    return max(filter(None, versions), default=session.settings.kubernetes_version)
