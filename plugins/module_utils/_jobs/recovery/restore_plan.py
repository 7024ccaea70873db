"""Everything that a restore checks before it touches a machine."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from ..._base.errors import Problem, Refusal, Unreadable, collecting, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.versions import Version
from ..._base.yaml_text import dig
from ..._clients import age
from ..._cluster.configure.plan import Plan, plan_nodes
from ..._cluster.etcd import snapshot as snapshots
from ..._cluster.etcd.backup import names_in
from ..._cluster.etcd.bootstrap import bootstrap_host_problems
from ..._cluster.etcd.reading import has_etcd_data, own_statuses, read_etcd
from ..._cluster.machines.observe import contact_all, contact_problem, observe_all, read_config
from ..._cluster.machines.wipe import endangered_folders
from ..._cluster.record.from_live_state import record_from_inventory
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase, controlplane_configs, oldest_versions
from ..._config.basis import ClusterBasis
from ..._inventory.cluster import Node
from ..._talos.bundle import Bundle
from ..._talos.machine import Access, Contact, Machine
from .etcd_database import last_revision
from .snapshot_contents import SnapshotContents, mismatches

GO_BACK = "erase every node, make {} the cluster's bundle, restore, and rotate again."


@dataclass(frozen=True)
class Snapshot:
    """One that has passed its checksum and belongs to this cluster."""

    path: Path
    data: bytes = field(repr=False)
    contents: SnapshotContents

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def __str__(self) -> str:
        taken = snapshots.time_of(self.path.name)
        time = taken or datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        when = f"{'taken' if taken else 'last written'} {time:%Y-%m-%d %H:%M:%S} UTC"
        return f"{self.path} ({when}, revision {last_revision(self.data)})"


@dataclass(frozen=True)
class RestorePlan:
    # The control planes that hold data of the old etcd.
    to_wipe: Sequence[Node]
    # Those in maintenance mode.
    to_install: Plan
    # All that make up the new etcd.
    members: Sequence[Node]
    # Whether etcd has a leader, so that the restore interrupts a cluster that works.
    has_quorum: bool


def load_snapshot(session: Session) -> Snapshot:
    path, identity = session.settings.snapshot, session.settings.backup_identity
    session.redactor.learn_values((identity or "").splitlines())
    if path is None:
        raise Refusal(Problem("talos_snapshot", "it must name the file to restore", _newest(session)))
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Refusal(Problem(str(path), f"it cannot be read: {error.strerror}", _newest(session))) from None
    if age.is_encrypted(data):
        if identity is None:
            raise Refusal(Problem(str(path), "it is encrypted", "Give its private key as talos_backup_identity."))
        data = age.decrypt(data, identity, str(path))
    if damage := snapshots.damage(data):
        raise Refusal(Problem(str(path), damage, "Choose another snapshot."))
    try:
        contents = SnapshotContents.read(data)
    except ValueError as error:
        raise Refusal(Problem(str(path), str(error), "Choose another snapshot.")) from None
    _require_its_bundle(session, contents)
    refuse_if_any(mismatches(contents, session.settings, session.bundle.kubernetes_ca.pem))
    if contents.hides_config_maps:
        session.warn(Problem(str(path), "its ConfigMaps are encrypted, so it cannot be told whose snapshot it is"))
    return Snapshot(path, data, contents)


def _require_its_bundle(session: Session, contents: SnapshotContents) -> None:
    """For a cluster whose secrets were rotated."""
    folder, bundle = session.cluster.folder, session.bundle
    if folder.is_rotating:
        cause = "a rotation of its secrets is unfinished, so the nodes may trust either bundle"
        remedy = f"Finish it with rotate.yml. If etcd is lost, {GO_BACK.format(folder.outgoing.secrets)}"
        raise Refusal(Problem(f"cluster {session.cluster.name}", cause, f"{remedy} Move {folder.outgoing.root} away."))
    if not contents.belongs_to(bundle):
        # Those that share the CA and the key are told apart by the token.
        fitting = [each for each in _retired_bundles(session) if contents.belongs_to(each)]
        if needed := max(fitting, key=contents.has_bootstrap_token_of, default=None):
            cause = f"it was taken before a rotation, and needs the bundle {needed.source}"
            raise Refusal(Problem("talos_snapshot", cause, f"Choose a later one, or {GO_BACK.format('that file')}"))
        if contents.hides_config_maps or contents.trusts(bundle.kubernetes_ca.pem):
            cause = f"it has Secrets that are encrypted with another key than that of {bundle.source}"
            raise Refusal(
                Problem(
                    "talos_snapshot",
                    cause,
                    f"No bundle in {folder.bundles} reads them all either. Choose another snapshot.",
                )
            )
        return
    for old in _retired_bundles(session):
        if old.bootstrap_token != bundle.bootstrap_token and contents.has_bootstrap_token_of(old):
            cause = f"it brings back the bootstrap token of {old.source}, which a rotation has replaced"
            session.warn(
                Problem(
                    "talos_snapshot", cause, f"Afterwards, delete the Secret kube-system/{old.bootstrap_secret_name}."
                )
            )


def _retired_bundles(session: Session) -> Iterator[Bundle]:
    for folder in session.cluster.folder.retired:
        try:
            yield session.read_bundle(folder.secrets)
        except Refusal as refusal:
            session.warn(Problem("an older bundle", str(refusal)))


def _newest(session: Session) -> str:
    folder = session.cluster.backup_dir
    names = snapshots.backups(names_in(folder), session.cluster.name)
    return f"The newest is {folder / names[-1]}." if names else ""


def request_problems(session: Session, in_play: Sequence[Node]) -> Iterator[Problem]:
    cluster = session.cluster
    if cluster.name not in session.settings.confirm:
        cause = "a restore discards all that the cluster has stored since the snapshot, so it must name the cluster"
        yield Problem("talos_confirm", cause, f"Add -e talos_confirm={cluster.name}.")
    if left_out := [node.name for node in cluster.controlplanes if node not in in_play]:
        cause = f"a restore concerns every control plane, and this run leaves out {name_some(left_out)}"
        yield Problem(f"cluster {cluster.name}", cause, "Check --limit and talos_nodes.")
    yield from bootstrap_host_problems(session)


def plan_restore(session: Session, snapshot: Snapshot, api_is_up: bool, problems: list[Problem]) -> RestorePlan:
    """Raises a Refusal with these problems and all that it finds."""
    controlplanes = session.cluster.controlplanes
    contacts = contact_all(session, session.cluster.nodes)
    machines = observe_all(session, {node: contacts[node] for node in controlplanes})
    configured = [node for node, machine in machines.items() if not machine.is_new]
    with_data = in_parallel(lambda node: has_etcd_data(session, machines[node].address), configured)
    to_wipe = [node for node in configured if with_data[node]]
    has_quorum = any(status.leader_id.strip("0") for status in own_statuses(session.talos, to_wipe).values())

    for node in controlplanes:
        own = _absence_problems(session, node, contacts[node]) if node not in machines else ()
        if node in configured:
            own = _wipe_problems(session, node, machines[node], will_be_wiped=node in to_wipe)
        problems += (problem.on(node.name) for problem in own)
    if has_quorum:
        problems += _rollback_problems(session, to_wipe, machines)
    elif api_is_up:
        cause = "it answers, so the cluster runs on control planes that this run cannot wipe"
        problems.append(Problem("the Kubernetes API", cause, "Check the inventory's control planes and addresses."))

    state = _state_to_come(session, snapshot.contents, contacts, machines)
    to_install = Plan(state, {}, {})
    with collecting(problems):
        if new := [node for node in machines if node not in configured]:
            to_install = plan_nodes(session, state, new)
    members = [node for node in machines if node not in to_install.skipped]
    if (founder := session.cluster.bootstrap_node) not in members:
        remedy = f"Set it to {members[0].name} for this run." if members else "Bring a control plane up."
        problems.append(Problem("talos_bootstrap_host", f"{founder.name} is not there to start etcd", remedy))
    refuse_if_any(problems)
    return RestorePlan(to_wipe, to_install, members, has_quorum)


def _absence_problems(session: Session, node: Node, found: Contact) -> Iterator[Problem]:
    if found.access is not Access.SILENT or found.remedy:
        yield contact_problem(session, node, found)
    elif node.name not in session.settings.confirm:
        cause = "it does not answer, so it cannot be wiped, and could bring the old etcd back beside the new one"
        yield Problem("the machine", cause, "Bring it up. If it stays off until it is erased, add it to talos_confirm.")


def _wipe_problems(session: Session, node: Node, machine: Machine, *, will_be_wiped: bool) -> Iterator[Problem]:
    """The record is lost or stale, so the machine's own config has to say which host it is."""
    is_worker = dig(machine.config and machine.config.main, "machine", "type") == "worker"
    expected = node.hostname and node.hostname.partition(".")[0]
    if is_worker or (expected and expected != (machine.node_name or expected).partition(".")[0]):
        cause = f"the machine at {machine.address} is {machine.node_name}, not this control plane"
        yield Problem("ansible_host", cause, "Correct the address.")
    if will_be_wiped and not session.cluster.allows("wipe_data_disks"):
        known = [folder for storage in session.presets.storages.values() for folder in storage.folders]
        for folder in endangered_folders(session.talos, machine.address, known):
            cause = "it holds data on EPHEMERAL, which would be wiped along with etcd"
            yield Problem(folder, cause, "Save it, then add wipe_data_disks to talos_allow.")


def _rollback_problems(
    session: Session, running: Sequence[Node], machines: Mapping[Node, Machine]
) -> Iterator[Problem]:
    if not session.cluster.allows("downtime"):
        cause = "it has quorum, so a restore would stop the cluster and throw its current state away"
        remedy = "To replace a control plane, use remove.yml. To roll back all the same, add downtime to talos_allow."
        yield Problem("etcd", cause, remedy)
    etcd = read_etcd(session, running)
    known = {etcd.member(machine.node_name, node.address) for node, machine in machines.items()}
    for member in etcd.members:
        if member not in known and member.id in etcd.statuses:
            cause = f"its member {member} runs, but is not among the control planes that this run can wipe"
            yield Problem("etcd", cause, "Put it in the inventory, or switch it off.")


def _state_to_come(
    session: Session, contents: SnapshotContents, contacts: Mapping[Node, Contact], machines: Mapping[Node, Machine]
) -> ClusterState:
    """New control planes are configured for the cluster in the snapshot, which the inventory may be ahead of."""
    settings = session.settings
    record = contents.record or record_from_inventory(settings)
    session.charts.recall(record.charts)
    # Its machine identities are stale: any hardware may have become a control plane since.
    record.nodes = {key: entry for key, entry in record.nodes.items() if entry.state == "removed"}
    basis = ClusterBasis(
        kube_proxy=record.kube_proxy if session.network.is_managed else settings.kube_proxy_mode,
        kubernetes=_kubernetes_version(session, contents, contacts, machines),
        inline_cni=contents.talos_owns(session.network.agent, session.gitops.marks[0]),
        running_cni=contents.version_of(session.network.agent),
    )
    return ClusterState(Phase.NEW, contacts, machines, record, False, basis)


def _kubernetes_version(
    session: Session, contents: SnapshotContents, contacts: Mapping[Node, Contact], machines: Mapping[Node, Machine]
) -> Version:
    """The snapshot's, unless the nodes have been upgraded since: no kubelet may be newer than the API server."""

    def kubelet(node: Node) -> Version | None:
        try:
            return read_config(session.talos, contacts[node].address).kubernetes_versions.get("kubelet")
        except Unreadable:
            return None

    survivors = oldest_versions(controlplane_configs(machines)).get("kube-apiserver")
    workers = [] if survivors else [node for node in session.cluster.workers if contacts[node].access is Access.MEMBER]
    versions = [contents.kubernetes, survivors, *in_parallel(kubelet, workers).values()]
    return max(filter(None, versions), default=session.settings.kubernetes_version)
