"""Returning every machine of a cluster to maintenance mode. The bundle and the snapshots stay."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from ..._base import clock
from ..._base.commands import again
from ..._base.errors import DeadlineExpired, Problem, Unreachable, certain, collecting, name_some
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._base.waiting import blocker_of
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import NoSnapshot, Store
from ..._cluster.machines.local_data import local_data_confirmations, read_contents, read_workloads
from ..._cluster.machines.losses import Loss, LossKind, Workloads, losses
from ..._cluster.machines.observe import STATUS, SYSTEM_DISK, observe_all, probe_all, probe_problem
from ..._cluster.machines.wipe import Wipe, await_maintenance, retirement_wipe
from ..._cluster.machines.zeroing import (
    OsdDisk,
    awaiting_zeroing,
    describe_zeroing,
    plan_zeroing,
    remember_zeroing,
    zero_disks,
)
from ..._cluster.record.journal import DESTROY, EVERY_OPERATION, read_local_journal, write_local_journal
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import UnknownNode
from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation
from ..._inventory.cluster import ClusterFolder, Node
from ..._talos.disks import CEPH_SIGNATURE
from ..._talos.machine import Access, Machine, Probe
from ..removal.checks import NOTICE_TIMEOUT

RUN_AGAIN = f"Run {again('destroy')} to finish."


@dataclass(frozen=True)
class PlannedWipe:
    machine: Machine
    wipe: Wipe
    # Each disk, and what goes from it.
    lines: Sequence[str]
    lost: Sequence[Loss]
    to_zero: Sequence[OsdDisk]


class Destroy(Operation):
    name = DESTROY
    runs_during = (EVERY_OPERATION,)
    takes_one_cluster = True

    def request(self) -> Plan:
        risk, scope = "the whole cluster would be destroyed", "it is only destroyed whole"
        return self.whole_cluster_request(risk, scope, self.session.cluster.nodes)

    def plan(self) -> Plan:
        session = self.session
        progress = DestroyProgress.read(session.cluster.folder)
        probes = _settled_probes(session, progress.sent - progress.confirmed)
        members = {node: found for node, found in probes.items() if found.access is Access.MEMBER}
        machines = {node: each for node, each in observe_all(session, members).items() if _is_ours(session, each)}
        controlplanes = [node for node in machines if node.is_controlplane]
        has_api = bool(controlplanes) and not blocker_of(lambda: api_blocker(session.kubernetes))
        node_ids = in_parallel(lambda node: _node_id(session, machines[node]), machines)
        progress = progress.for_cluster({node.name: node_id for node, node_id in node_ids.items()})
        workloads = read_workloads(session.kubernetes) if has_api else Workloads()
        wipes = in_parallel(lambda node: _plan_wipe(session, node, machines[node], workloads), machines)
        problems = list(_unwipeable_problems(session, probes, machines, progress.sent))
        self.returned["wiped"] = {node.name: each.wipe.names for node, each in wipes.items()}
        self.returned["lost"] = {node.name: [loss.subject for loss in each.lost] for node, each in wipes.items()}

        steps = []
        if has_api:
            with collecting(problems):
                save = partial(_save_snapshot, session, Store(session), controlplanes)
                steps.append(Step("Save a last snapshot of etcd.", save))
        # The workers go first. One that came back unwiped would have no API without the control planes.
        for group in ([node for node in machines if node not in controlplanes], controlplanes):
            if group:
                wipe = partial(_wipe, session, {node: wipes[node] for node in group}, progress)
                title = f"Wipe {name_some([node.name for node in group])}."
                steps.append(Step(title, wipe, nodes=group, needs_lease=False))
        if has_api:
            steps.append(Step.wait(session.lease.abandon))
        reset_earlier = [node for node in probes if node not in wipes and awaiting_zeroing(session, node)]
        if owners := [*reset_earlier, *(node for node, each in wipes.items() if each.to_zero)]:
            title = f"Overwrite the OSD disks of {name_some([node.name for node in owners])}."
            steps.append(Step(title, partial(zero_disks, session, owners), nodes=owners, needs_lease=False))
        # Naming the cluster is the consent to lose what is wiped. It does not cover a volume that is meant to stay.
        locked = {node: [loss for loss in each.lost if loss.kind is LossKind.LOCKED] for node, each in wipes.items()}
        confirmations = [each for node, lost in locked.items() for each in local_data_confirmations(node, lost)]
        notes = [f"{node.name}: {line}." for node, each in wipes.items() for line in each.lines]
        for node in reset_earlier:
            notes += (f"{node.name}: {line}." for line in describe_zeroing(awaiting_zeroing(session, node)))
        return Plan(steps, problems, confirmations, heading="Destruction", notes=notes, has_api=has_api)

    def unknown_node_problem(self, unknown: UnknownNode) -> Problem | None:
        cause = f"the cluster has it as {unknown.parts}, and the inventory lacks it, so it is not wiped"
        if unknown.is_controlplane:
            return Problem(unknown.node_name, cause, unknown.remedy)
        self.session.warn(Problem(unknown.node_name, cause))
        return None


@dataclass
class DestroyProgress:
    """The entry of the local journal that lists the machines which were sent into their reset.

    A wiped machine takes an address from DHCP, and so may never be seen again. A second run goes on without it.
    """

    # The node ID of each machine of the cluster, by host. Talos makes a new one after each wipe of STATE.
    node_ids: dict[str, str] = field(default_factory=dict)
    sent: set[str] = field(default_factory=set)
    # Those that were seen in maintenance mode afterwards.
    confirmed: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: ClusterFolder) -> Self:
        saved = read_local_journal(folder).get(DESTROY, {})
        return cls(saved.get("node_ids", {}), set(saved.get("sent", ())), set(saved.get("confirmed", ())))

    def write(self, folder: ClusterFolder) -> None:
        hosts = {"node_ids": self.node_ids, "sent": sorted(self.sent), "confirmed": sorted(self.confirmed)}
        write_local_journal(folder, DESTROY, {"time": clock.now().timestamp(), **hosts})

    def for_cluster(self, running: Mapping[str, str]) -> "DestroyProgress":
        """Return the entry for the cluster whose machines answer with these node IDs. A rebuilt one starts afresh."""
        if not running:
            # Nothing shows which cluster this is, and a machine that was seen wiped may have been installed since.
            return DestroyProgress(self.node_ids, self.sent - self.confirmed)
        return self if running.items() <= self.node_ids.items() else DestroyProgress(dict(running))


def _node_id(session: Session, machine: Machine) -> str:
    identity = session.talos.spec(machine.address, "identities")
    if identity is None:
        raise Unreachable(f"{machine.address} does not report its node ID yet. {RUN_AGAIN}")
    return str(identity["nodeId"])


def _settled_probes(session: Session, sent: set[str]) -> dict[Node, Probe]:
    """Probe all machines. Those that an earlier run has reset get time to come back."""
    look = partial(probe_all, session, session.cluster.nodes)

    def is_resetting(node: Node, found: Probe) -> bool:
        if found.access is Access.MEMBER:
            return bool(session.talos.spec(node.address, *STATUS)["stage"] == "resetting")
        return found.access is Access.UNREACHABLE

    def resetting(probes: Mapping[Node, Probe]) -> list[str]:
        return [node.name for node, found in probes.items() if node.name in sent and is_resetting(node, found)]

    timeout = min(NOTICE_TIMEOUT, session.settings.wait_timeout)
    with suppress(DeadlineExpired):
        return session.wait("an earlier run's resets", look, resetting, timeout=timeout)
    return look()


def _is_ours(session: Session, machine: Machine) -> bool:
    """Two clusters may have been built from one bundle."""
    config, settings = certain(machine.config), session.settings
    name = config.section(("cluster",), "KubeClusterConfig").get("clusterName")
    return bool(name == settings.cluster_name or config.endpoint == settings.endpoint)


def _unwipeable_problems(
    session: Session, probes: Mapping[Node, Probe], ours: Mapping[Node, Machine], sent: set[str]
) -> Iterator[Problem]:
    # Where no machine answers at all, the controller may be cut off from a cluster that was built since.
    any_answers = any(found.is_on for found in probes.values())
    for node, found in probes.items():
        if node in ours or found.access is Access.MAINTENANCE:
            continue
        is_named = node.name in session.settings.confirm
        if found.access is Access.MEMBER or (found.access is Access.UNTRUSTED and is_named):
            session.warn(Problem("the machine", "it is another cluster's, and is not touched", hosts=(node.name,)))
        elif found.access is Access.UNTRUSTED:
            # With a stale bundle, this cluster's own machines look the same.
            problem = probe_problem(session, node, found)
            yield replace(problem, remedy=f"{problem.remedy} If it is another cluster's, add -e talos_confirm=HOST.")
        elif found.is_on:
            yield probe_problem(session, node, found)
        elif is_named or (any_answers and node.name in sent):
            cause = "it does not answer, so its disk may still hold the cluster's keys"
            session.warn(Problem("the machine", cause, "Check its console.", (node.name,)))
        else:
            remedy = "Switch it on, or go on without it with -e talos_confirm=HOST."
            yield Problem("ansible_host", f"it cannot be wiped, as {found.detail}", remedy, (node.name,))


def _plan_wipe(session: Session, node: Node, machine: Machine, workloads: Workloads) -> PlannedWipe:
    talos, address = session.talos, machine.address
    wipe = retirement_wipe(talos, address, with_data=session.cluster.allows("wipe_data_disks"))
    contents = read_contents(session, machine)
    disks = {disk.dev_path: disk for disk in contents.disks}
    system = (talos.spec(address, *SYSTEM_DISK) or {}).get("devPath", "")
    others = {path: disk for path, disk in disks.items() if disk.is_physical and path != system and not disk.is_blank}
    if session.cluster.allows("wipe_data_disks"):
        # Ceph uses whole disks without a Talos volume.
        ceph_disks = [path for path, disk in others.items() if disk.content == CEPH_SIGNATURE]
        wipe = replace(wipe, disks=sorted({*wipe.disks, *ceph_disks}))
    everyone = [node["metadata"]["name"] for node in workloads.nodes]
    lost = losses(wipe, contents, workloads, session.presets.storages.values(), wiped_too=everyone)
    to_zero = plan_zeroing(session, node, machine, wipe)
    affected = {*wipe.disks, *(loss.disk for loss in lost)}
    lines = [
        f"{', '.join(wipe.partitions)} on {disks.get(system, system)} are wiped",
        *(f"{disks.get(path, path)} is wiped whole" for path in wipe.disks),
        *describe_zeroing(to_zero),
        *(f"{loss.subject} will be lost" for loss in lost),
        *(f"{disk} keeps its data" for path, disk in others.items() if path not in affected),
    ]
    return PlannedWipe(machine, wipe, lines, lost, to_zero)


def _save_snapshot(session: Session, store: Store, sources: Sequence[Node]) -> None:
    try:
        store.save(store.new_path("before-destroy"), sources)
    except NoSnapshot as error:
        session.warn(Problem("etcd", str(error)))


def _wipe(session: Session, wipes: Mapping[Node, PlannedWipe], progress: DestroyProgress) -> None:
    def await_reset(node: Node) -> bool:
        return await_maintenance(session, node, wipes[node].machine, boots[node], RUN_AGAIN)

    boots = in_parallel(lambda node: session.talos.boot_id(wipes[node].machine.address), wipes)
    remember_zeroing(session, {node: each.to_zero for node, each in wipes.items()})
    progress.sent.update(node.name for node in wipes)
    progress.write(session.cluster.folder)
    in_parallel(lambda node: wipes[node].wipe.send(session, wipes[node].machine.address), wipes)
    was_seen = in_parallel(await_reset, wipes, SOCKET_WORKERS)
    progress.confirmed.update(node.name for node in wipes if was_seen[node])
    progress.write(session.cluster.folder)
    for node, each in wipes.items():
        if each.lost:
            session.say(f"{node.name}: lost with the wipe: {'; '.join(loss.subject for loss in each.lost)}.")
