"""Giving one machine its new system. Each step reads what is left to do, so a killed run is simply run again."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..._base import clock
from ..._base.commands import HOST
from ..._base.errors import Problem, Refusal, TalosError, certain, refuse_if_any
from ..._cluster.configure.converge import await_installed, converge
from ..._cluster.configure.plan import Action, plan_nodes
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import cordon
from ..._cluster.endpoint.vip import outwait_dead_key
from ..._cluster.enrolment import await_member
from ..._cluster.etcd.leaving import leave_etcd
from ..._cluster.etcd.reading import member_of, read_etcd
from ..._cluster.machines.boot_state import mount_blocker
from ..._cluster.machines.observe import observe, probe
from ..._cluster.machines.wipe import await_maintenance, retirement_wipe
from ..._cluster.record.format import Record
from ..._cluster.record.identity import confirm_identity, record_identities
from ..._cluster.record.maintenance import edit_maintenance, read_maintenance
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._contracts.guard import DisruptionKind
from ..._contracts.plan import Confirmation
from ..._engine.maintenance import NodeWork, ensure_drained
from ..._engine.node_health import ready_blocker
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, EtcdMember
from ..._talos.machine import Access
from .checks import Review, data_reuses
from .target import NEW_ADDRESS, RUN_AGAIN, Stage, Target, find_target, read_node_id

LEFT_CORDONED = f"It has its new system, and stays cordoned. {RUN_AGAIN}"


def host_confirmation(node: Node) -> Confirmation:
    cause = "a reinstall erases the machine's system, so it must name the host"
    return Confirmation(Problem("talos_confirm", cause, f"Add -e talos_confirm={HOST}.", (node.name,)), name=node.name)


class ReinstallWork(NodeWork):
    purpose = "reinstall"

    def is_needed(self) -> bool:
        return find_target(self.session, self.node).stage is not Stage.DONE

    def is_down(self) -> bool:
        maintenance = read_maintenance(self.session.records, self.node)
        if maintenance and maintenance.purpose == self.purpose and maintenance.step != "begun":
            return True
        return probe(self.session, self.node).access is Access.MAINTENANCE

    def drain_kind(self) -> DisruptionKind | None:
        return None if self.is_down() else "reboot"

    def apply(self) -> bool:
        session, node = self.session, self.node
        # The wait for the maintenance and the drain may have been long, so everything is checked again.
        target = find_target(session, node)
        if target.stage is Stage.DONE:
            return False
        was_running = target.stage is Stage.RUNNING
        if was_running:
            self._reset(target)
            target = find_target(session, node)
        left_etcd_by = clock.monotonic()
        if target.stage is Stage.WIPED:
            self._install(target)
        else:
            await_installed(session, node, f"Its console tells why. {RUN_AGAIN}")
            self._correct_config(find_target(session, node))
            machine = observe(session, node)
            if node.is_controlplane:
                await_member(session, node, machine, RUN_AGAIN)
            record_identities(session, {node: machine})
        self._verify()
        if node.is_controlplane and was_running:
            outwait_dead_key(session, node, left_etcd_by)
        return True

    def _reset(self, target: Target) -> None:
        session, node, machine = self.session, self.node, target.machine
        ensure_drained(session, node)
        review = self._passed_review(target)
        guards.clear(session, guards.disruption_of(session.records, node, self.reason))
        self._record_beginning(target, review, read_node_id(session, machine))
        if node.is_controlplane:
            remove_member(session, target)
        confirm_identity(session.talos, target.state.record, node, machine)
        boot = session.talos.boot_id(machine.address)
        session.say(f"wiping {', '.join(review.wipe.names)} on {node.name}")
        review.wipe.send(session, machine.address)
        if not await_maintenance(session, node, machine, boot, RUN_AGAIN):
            raise TalosError(f"{node.name} was reset, and does not answer. {NEW_ADDRESS} {RUN_AGAIN}")

    def _install(self, target: Target) -> None:
        session, node = self.session, self.node
        review = self._passed_review(target)
        self._record_beginning(target, review, target.begun.old_node_id if target.begun else "")
        # No new pod may come before its volumes are verified.
        cordon(session, guards.disruption_of(session.records, node, self.reason))
        if node.is_controlplane:
            remove_member(session, target)
        converge(session, target.state, review.plan)

    def _correct_config(self, target: Target) -> None:
        """A patch may be why the new system does not come up, and `site` skips the host until it has."""
        session, node = self.session, self.node
        reset = f"talosctl --nodes {node.address} reset --graceful=false --reboot --wait=false"
        labels = ",".join(retirement_wipe(session.talos, node.address, with_data=False).partitions)
        remedy = f"If it cannot finish without the change, run `{reset} --system-labels-to-wipe {labels}`. {RUN_AGAIN}"
        unapplied = Problem("its new system", "it cannot take the inventory's config as it runs", remedy, (node.name,))
        try:
            plan = plan_nodes(session, target.state, [node], reinstalls=True).nodes[node]
        except Refusal as refusal:
            raise Refusal(*refusal.problems, unapplied) from None
        if plan.action is Action.WAIT:
            session.warn(unapplied)
        converge(session, target.state, plan)

    def _passed_review(self, target: Target) -> Review:
        review = Review(self.session, target)
        needed = [host_confirmation(self.node), *review.confirmations]
        refuse_if_any([*(each.problem for each in needed if not each.is_given(self.session.cluster)), *review.problems])
        return review

    def _record_beginning(self, target: Target, review: Review, old_node_id: str) -> None:
        """From here on, only a reinstall or a removal can finish the maintenance, whichever operation began it."""
        node, machine = self.node, target.machine

        def begin(record: Record) -> None:
            entry = record.entry(node.name)
            entry.uuid, entry.macs = target.entry.uuid, target.entry.macs
            if not old_node_id:
                # What the record knows of the boot slots went with the old system disk.
                entry.armed, entry.slots = None, None
            if machine.is_new and not machine.kept_disk:
                entry.extensions = sorted(node.settings.extensions)
            progress = {"old_node_id": old_node_id, "volumes": review.volumes, "old_boot": "", "new_boot": ""}
            edit_maintenance(entry, purpose=self.purpose, step="changing", renames=False, **progress)

        self.session.records.update(begin)

    def _verify(self) -> None:
        """Wait until Talos and the storage systems have the old data again, and only then record the new boot."""
        session, node = self.session, self.node
        name, boot = node_name(session.records, node), session.talos.boot_id(node.address)
        maintenance = certain(read_maintenance(session.records, node)).model_copy(update={"new_boot": boot})
        if not session.cluster.allows("dead_disks"):
            left = f"{LEFT_CORDONED} To bring it back without that volume, add -e talos_allow=dead_disks."
            missing = partial(_volume_blockers, session, node, maintenance.volumes)
            session.wait(f"{node.name} to find its volumes", missing, left=left)
        session.wait(f"{node.name} to be Ready", partial(ready_blocker, session, name, maintenance), left=LEFT_CORDONED)
        if node.is_controlplane:
            # Talos calls a machine ready while it has no status of its static pods yet.
            session.wait(
                f"the API server of {node.name}", partial(session.api_server_blocker, node), left=LEFT_CORDONED
            )
        for reuse in data_reuses(session):
            session.wait(f"the disks of {node.name}", partial(reuse.return_blockers, name), left=LEFT_CORDONED)

        def finish(record: Record) -> None:
            entry = record.entry(node.name)
            entry.reinstalled_in = boot
            edit_maintenance(entry, step="changed", new_boot=boot)

        session.records.update(finish)


def etcd_member(session: Session, etcd: Etcd, target: Target) -> EtcdMember | None:
    taken = target.state.record.others_nodes(target.node.name)
    return member_of(session.talos, etcd, target.node, target.name, taken, answers=not target.machine.is_new)


def remove_member(session: Session, target: Target) -> bool:
    """Take the old system's member out of etcd. Return whether there was one."""
    etcd, machine = session.read_with_retries("etcd's members", partial(read_etcd, session)), target.machine
    member = etcd_member(session, etcd, target)
    if member is None:
        return False
    if machine.is_new and not etcd.problem_with(member):
        raise Refusal(living_member_problem(target))
    leave_etcd(session, target.node, member, None if machine.is_new else machine.address, RUN_AGAIN)
    return True


def living_member_problem(target: Target) -> Problem:
    cause = f"the machine at {target.machine.address} is in maintenance mode, but the host's etcd member is healthy"
    return Problem("ansible_host", cause, "Correct the address.", (target.node.name,))


def _volume_blockers(session: Session, node: Node, volumes: Sequence[str]) -> Iterator[str]:
    for volume in volumes:
        status = session.talos.spec(node.address, "volumestatus", volume) or {}
        if status.get("phase") != "ready":
            yield f"{volume} is not ready ({status.get('errorMessage') or status.get('phase') or 'it has no status'})"
        elif volume.startswith(("u-", "e-")) and (blocker := mount_blocker(session.talos, node.address, volume)):
            yield blocker
