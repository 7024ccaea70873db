"""Replacing a cluster's etcd with a snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..._base.commands import again, command
from ..._base.errors import DeadlineExpired, Refusal, TalosError, Unreachable, name_some
from ..._base.parallel import in_parallel
from ..._base.proxy import ProxyFailure
from ..._base.waiting import blocker_of
from ..._clients import snapshot_transfer
from ..._cluster.configure.converge import converge, register_image
from ..._cluster.configure.first_build import forget_first_build
from ..._cluster.configure.plan import NodePlan
from ..._cluster.enrolment import api_blocker, ensure_record
from ..._cluster.etcd.backup import Store
from ..._cluster.etcd.bootstrap import attempt_bootstrap, bootstrap_host_problems
from ..._cluster.etcd.reading import has_etcd_data
from ..._cluster.machines.boot_state import drop_staged, mount_blocker
from ..._cluster.machines.install_disk import describe_install
from ..._cluster.machines.observe import probe_all, read_disks
from ..._cluster.machines.wipe import Wipe
from ..._cluster.record.format import Record
from ..._cluster.record.journal import EVERY_OPERATION, ROTATION
from ..._cluster.record.pause import lifting_command, read_pause
from ..._cluster.session import Session
from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation
from ..._inventory.cluster import Node
from ..._talos.forms import install_disk_of
from ..._talos.machine import Access, Probe
from .checks import RestorePlan, correct, plan_restore
from .old_etcd import save_old_etcd
from .recovery import delete_old_lease, other_tokens, revoke_replaced_secrets, settle
from .snapshot_contents import SnapshotContents
from .snapshot_file import Snapshot, load_snapshot

RUN_AGAIN = f"Run {again('restore')}."
RUN_SITE = f"Run {command('site')}, which repeats what the inventory has changed in the cluster since the snapshot."
MOUNT_TIMEOUT = 120
MOST_WIPES = 3


class Restore(Operation):
    name = "restore"
    runs_during = (EVERY_OPERATION,)
    takes_one_cluster = True
    # The most recent state of the old etcd that is known, once it has been saved.
    _newest: bytes | None = None

    def request(self) -> Plan:
        risk = "a restore discards all that the cluster has stored since the snapshot"
        scope = "a restore concerns every control plane"
        request = self.whole_cluster_request(risk, scope, self.session.cluster.controlplanes)
        return replace(request, problems=[*request.problems, *bootstrap_host_problems(self.session)])

    def plan(self) -> Plan:
        session, snapshot = self.session, load_snapshot(self.session)
        revoked = other_tokens(session, snapshot)
        self.returned.update(wiped=[], installed=[], lost={}, corrections=[], revoked=revoked)
        self.returned.update(previous=None, databases=[], next_steps=[])
        api_is_up = not blocker_of(lambda: api_blocker(session.kubernetes))
        if api_is_up and _is_unfinished(session, snapshot):
            note = "etcd already runs from this snapshot; finishing that restore."
            return Plan([self._recovery(probe_all(session, self.nodes))], heading="Restore", notes=[note])
        found = plan_restore(session, snapshot, api_is_up)
        self.returned["wiped"] = [node.name for node in found.wipes]
        self.returned["installed"] = [node.name for node in found.to_install.nodes]
        self.returned["lost"] = {node.name: [loss.subject for loss in lost] for node, lost in found.lost.items()}
        self.returned["corrections"] = list(found.corrections)
        save = partial(self._save_old_etcd, snapshot, found, Store(session) if found.wipes else None)
        steps = [Step("Save what etcd still holds.", save, needs_lease=api_is_up and not found.old.has_alarm)]
        # The wipe comes before any install, or the newcomer would join the old etcd.
        if found.wipes:
            steps.append(Step("Wipe etcd's data.", partial(self._wipe, found), needs_lease=False))
        if blank := list(found.to_install.nodes):
            install = partial(self._install, found)
            steps.append(Step("Install the blank control planes.", install, nodes=blank, needs_lease=False))
        start = Step("Start etcd from the snapshot.", partial(self._start_etcd, snapshot, found), needs_lease=False)
        steps += [
            start,
            Step("", partial(self._begin_recovery, snapshot)),
            self._recovery(found.to_install.state.probes),
        ]
        notes = [f"etcd goes back to {snapshot}.", *_notes(session, snapshot, found, revoked)]
        return Plan(steps, (), found.confirmations, heading="Restore", notes=notes, has_api=api_is_up)

    def _recovery(self, probes: Mapping[Node, Probe]) -> Step:
        members = [node for node in self.nodes if probes[node].access is Access.MEMBER]
        return Step("Restart the kubelets and the network pods, and wait for them.", self._recover, nodes=members)

    def _save_old_etcd(self, snapshot: Snapshot, found: RestorePlan, store: Store | None) -> None:
        for each in found.to_install.nodes.values():
            register_image(self.session, each.rendered.image)
        saved = save_old_etcd(self.session, found.old, snapshot, store)
        self._newest = saved.newest
        self.returned.update(previous=saved.snapshot and str(saved.snapshot), databases=list(map(str, saved.databases)))

    def _wipe(self, found: RestorePlan) -> None:
        for node in found.wipes:
            drop_staged(self.session.talos, found.to_install.state.machines[node])
        _wipe_old_etcd(self.session, found.wipes)
        for node, lost in found.lost.items():
            self.session.say(f"{node.name}: the wipe has destroyed {', '.join(loss.subject for loss in lost)}")

    def _install(self, found: RestorePlan) -> None:
        installs = found.to_install.nodes
        in_parallel(lambda node: converge(self.session, found.to_install.state, installs[node]), installs)

    def _start_etcd(self, snapshot: Snapshot, found: RestorePlan) -> None:
        session, founder = self.session, self.session.cluster.bootstrap_node
        left = f"The snapshot was not sent. {RUN_AGAIN}"
        session.wait("every control plane to be empty", partial(_data_holders, session, found.members), left=left)
        # A guard copes with a volume that never mounts, but it may give up data that a moment's wait would have kept.
        with suppress(DeadlineExpired):
            unmounted = partial(_unmounted, session, found.members)
            session.wait("the control planes' user volumes", unmounted, timeout=MOUNT_TIMEOUT)
        # Without an API no controller moves data, so what the guards find now still holds when etcd starts.
        ask_guards = partial(correct, session, snapshot, self._newest, found.is_wiped)
        corrections = session.read_with_retries("the data on the nodes", ask_guards, left=left)
        self.returned["corrections"] = list(corrections.notes)
        for note in corrections.notes:
            session.say(note)
        session.say(f"starting etcd on {founder.name} from {snapshot.path}")
        _send_snapshot(session, founder, snapshot.objects.snapshot_with(corrections.objects))
        left = f"The snapshot was sent to {founder.name}."
        session.wait("the Kubernetes API", lambda: api_blocker(session.kubernetes), left=left)
        forget_first_build(session)
        delete_old_lease(session, snapshot)

    def _begin_recovery(self, snapshot: Snapshot) -> None:
        ensure_record(self.session)
        # A restore neither lifts a pause, nor brings back one that has been lifted since the snapshot.
        if latest := _record_in(self._newest):
            self.session.records.set(paused=latest.paused)
        self.session.records.write_journal(self.name, {"snapshot": snapshot.digest})

    def _recover(self) -> None:
        session = self.session
        self.returned["revoked"] = revoke_replaced_secrets(session)
        # The snapshot may be from the middle of a rotation that has ended since.
        session.records.write_journal(ROTATION, None)
        left = self.returned["next_steps"] = [*map(str, settle(session, self.nodes)), RUN_SITE]
        if pause := read_pause(session):
            left.insert(0, f"The cluster is {pause}. Lift that with {lifting_command(session)}.")
        # By name, because the group talos_worker also has the workers of the inventory's other clusters.
        if workers := ",".join(node.name for node in session.cluster.workers):
            left.append(f"Run {command('reboot', workers)}: pods may still cache objects from after the snapshot.")
        session.records.write_journal(self.name, None)
        session.say("\n".join(["The cluster is restored. What is left to do:", *(f"- {step}" for step in left)]))


def _is_unfinished(session: Session, snapshot: Snapshot) -> bool:
    """A record that is damaged must not stop the restore that would replace it."""
    with suppress(Refusal):
        return session.records.journal().get(Restore.name) == {"snapshot": snapshot.digest}
    return False


def _record_in(database: bytes | None) -> Record | None:
    with suppress(Refusal, ValueError):
        return SnapshotContents.read(database).record if database else None
    return None


def _notes(session: Session, snapshot: Snapshot, plan: RestorePlan, revoked: Sequence[str]) -> Iterator[str]:
    if alarms := " and ".join(snapshot.cleared_alarms):
        yield f"It was taken under the alarm {alarms}, so etcd gets a compacted copy without the alarm."
    yield "The API endpoint will be down until etcd runs from the snapshot."
    yield from (f"{node.name} is left out: {reason}" for node, reason in plan.to_install.skipped.items())
    for node, wipe in plan.wipes.items():
        yield f"{node.name}: {', '.join(wipe.names)} is wiped."
        yield from (f"{node.name}: {loss.subject} is lost." for loss in plan.lost.get(node, ()))
    yield from (f"{node.name}: {_describe_install(session, each)}." for node, each in plan.to_install.nodes.items())
    yield from plan.corrections
    yield from (f"The Secret kube-system/{name} is deleted if it holds a former token of Talos." for name in revoked)


def _describe_install(session: Session, plan: NodePlan) -> str:
    machine = plan.machine
    if machine.kept_disk:
        return f"it has Talos {machine.version} on {machine.kept_disk}, and gets its config"
    wanted = install_disk_of(plan.rendered.config, plan.node.settings.install_disk)
    disks = list(read_disks(session.talos, machine.probe))
    return f"it will be installed, and erases {describe_install(wanted, disks)}"


def _wipe_old_etcd(session: Session, wipes: Mapping[Node, Wipe]) -> None:
    """A control plane that boots while the others are still stopping joins their etcd, and has to be wiped again."""
    for _ in range(MOST_WIPES):
        _wipe_together(session, wipes)
        read_disks = partial(in_parallel, lambda node: has_etcd_data(session, node.address), list(wipes))
        has_data = session.read_with_retries("the control planes' disks", read_disks, left=RUN_AGAIN)
        wipes = {node: wipe for node, wipe in wipes.items() if has_data[node]}
        if not wipes:
            return
        session.say(f"{name_some([node.name for node in wipes])} got etcd's old data back from the others")


def _wipe_together(session: Session, wipes: Mapping[Node, Wipe]) -> None:
    """Wipe all at once, since a control plane that was wiped alone would get the old data back from the others."""
    boots = in_parallel(lambda node: session.talos.boot_id(node.address), wipes)
    in_parallel(lambda node: wipes[node].send(session, node.address), wipes)

    def not_back(node: Node) -> str | None:
        return "it has not rebooted yet" if session.talos.boot_id(node.address) == boots[node] else None

    for node in wipes:
        session.wait(f"{node.name} to come back from its wipe", partial(not_back, node), left=RUN_AGAIN)


def _data_holders(session: Session, nodes: Sequence[Node]) -> list[str]:
    has_data = in_parallel(lambda node: has_etcd_data(session, node.address), nodes)
    return [f"{node.name} has etcd data" for node in nodes if has_data[node]]


def _unmounted(session: Session, nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        for volume in session.talos.get(node.address, "volumestatus"):
            is_on_a_disk = volume.id.startswith("u-") and volume.spec.get("type") in ("partition", "disk")
            will_mount = is_on_a_disk and volume.spec.get("phase") not in ("failed", "missing")
            if will_mount and (blocker := mount_blocker(session.talos, node.address, volume.id)):
                yield blocker


def _send_snapshot(session: Session, founder: Node, snapshot: bytes) -> None:
    """Send the snapshot, but never twice: that would truncate the file that Talos is restoring from."""
    send = partial(snapshot_transfer.bootstrap_from, session.talos, founder.address, snapshot)

    def not_sent() -> str | None:
        try:
            return attempt_bootstrap(send)
        except Unreachable:
            return None
        except ProxyFailure as error:
            # The wait would outlast this failure, and send the snapshot again.
            raise TalosError(f"{error} It is unknown whether the snapshot has arrived.") from None

    session.wait(f"{founder.name} to accept the snapshot", not_sent, left=RUN_AGAIN)
    session.wait(
        f"{founder.name} to unpack the snapshot",
        lambda: None if has_etcd_data(session, founder.address) else "its data folder is empty",
        left=f"A large snapshot takes longer. If its etcd has failed, run {again('restore')}.",
    )
