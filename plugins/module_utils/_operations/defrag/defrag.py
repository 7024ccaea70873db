"""Defragmenting etcd member by member, and disarming NOSPACE.

No step needs the Lease as far as the runner knows, since a full etcd gives none. Each takes it if it can.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from ..._base.commands import again, command
from ..._base.errors import Problem, merge_hosts, refuse_if_any
from ..._cluster.disruption.holds import hold_on, leave
from ..._cluster.etcd.backup import back_up
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.etcd.space import read_space, space_warnings
from ..._cluster.record.journal import EVERY_OPERATION, exclusive_operations
from ..._cluster.session import Session
from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember
from ..._talos.etcd_space import Space, size_text
from .alarm import disarm, fits, may_stay_full, no_room_problem, verify_writes
from .disk import disk_problems
from .larger_quota import LargerQuota, plan_larger_quota
from .lease import lease_if_possible
from .members import Members, is_full_now, read_steady_members, wait_until_steady

HEADING = "Defragmentation"
# Below either of these, a defragmentation is not worth the time for which the member serves nothing.
LEAST_SHARE_FREE, LEAST_BYTES_FREE = 0.1, 1_000_000


class Defrag(Operation):
    name = "defrag"
    # Any operation may have been stopped by a full etcd, and can only be finished after this one.
    # The plan refuses them if etcd is not full.
    runs_during = (EVERY_OPERATION,)
    # As the plan has found them.
    _members: Members

    def __init__(self, session: Session, nodes: Sequence[Node]) -> None:
        super().__init__(session, nodes)
        self.returned = {"sizes": {}, "snapshots": [], "defragmented": [], "rebooted": [], "disarmed": []}
        self._larger_quota: LargerQuota | None = None

    def request(self) -> Plan:
        if any(node.is_controlplane for node in self.nodes):
            return Plan()
        cause = "etcd runs on the control planes, and this run leaves them all out"
        return Plan(problems=[Problem(f"cluster {self.session.cluster.name}", cause, "Check --limit and talos_nodes.")])

    def plan(self) -> Plan:
        session = self.session
        members = self._members = read_steady_members(session)
        spaces, is_full = members.spaces, members.etcd.is_full
        for member, space in spaces.items():
            self.returned["sizes"][members.name(member)] = {"before": asdict(space), "after": None}
        reachable = {member: members.nodes[member] for member in members.healthy if member in members.nodes}
        session.warn_all(_left_out_warnings(members, reachable))
        chosen = {member: node for member, node in reachable.items() if node in self.nodes}
        due = {member: node for member, node in chosen.items() if is_due(spaces[member], is_full=is_full)}
        notes = sorted(f"{members.name(member)}: {space}" for member, space in spaces.items())
        if not due and not is_full:
            return Plan([Step.wait(self._report)], heading=HEADING, notes=notes, has_api=False)

        if not is_full and (hold := hold_on(session)):
            leave(session, hold, [node.name for node in due.values()])
            return Plan([Step.wait(self._report)], has_api=False)

        steps = [Step("Save a snapshot.", self._save_snapshot, needs_lease=False)]
        problems: list[Problem] = []
        if not is_full:
            problems += exclusive_operations(session.read_with_retries("the record", session.records.journal)).values()
        for member, node in due.items():
            problems += disk_problems(session.talos, node, spaces[member])
            title = f"Defragment {node.name}{', the leader' if member == members.etcd.leader else ''}."
            step = Step(title, partial(self._defragment, member), nodes=[node], needs_lease=False, in_window=node.name)
            steps.append(replace(step, timed_as=self.name, is_repair=is_full))
        confirmations = members.quorum_confirmations() if due else []
        if is_full:
            notes.append("etcd has the alarm NOSPACE, so this run can take the Lease only after it has disarmed that.")
            ending = self._plan_for_alarm(chosen)
        else:
            # etcd may also fill up during the run.
            ending = Plan([Step("", self._disarm, needs_lease=False, expects_change=False)])
        return Plan(
            steps=[*steps, *ending.steps, Step.wait(self._report)],
            problems=[*problems, *ending.problems],
            confirmations=[*confirmations, *ending.confirmations],
            heading=HEADING,
            notes=notes,
            has_api=not is_full,
        )

    def _plan_for_alarm(self, chosen: Mapping[EtcdMember, Node]) -> Plan:
        """Plan what follows the defragmentation of a full etcd."""
        members = self._members
        problems = list(_unreachable_room_problems(members, chosen))
        overfull = {member: node for member, node in chosen.items() if may_stay_full(members.spaces[member])}
        last = Step("Disarm the alarm NOSPACE, if every member has room.", self._disarm, needs_lease=False)
        larger = self._larger_quota = plan_larger_quota(self.session, members, overfull)
        if larger:
            return Plan([*larger.steps(), last], [*problems, *larger.problems()], list(larger.confirmations()))
        spaces = {node.name: members.spaces[member] for member, node in overfull.items()}
        still_full = [no_room_problem(host, each) for host, each in spaces.items() if not fits(each.in_use, each.quota)]
        return Plan([replace(last, forecast=lambda: merge_hosts(still_full))], problems)

    def _save_snapshot(self) -> None:
        with lease_if_possible(self.session, is_full=self._members.etcd.is_full):
            self.returned["snapshots"].append(str(back_up(self.session).path))

    def _defragment(self, member: EtcdMember) -> None:
        session, node = self.session, self._members.nodes[member]
        gate = partial(wait_until_steady, session, self._members, node, left=f"Run {again('defrag')} to go on.")
        with lease_if_possible(session, is_full=self._members.etcd.is_full):
            before = read_space(session.talos, gate(f"etcd to do without {node.name}"))[member]
            refuse_if_any(disk_problems(session.talos, node, before))
            session.talos.call(node.address, "etcd", "defrag", timeout=session.settings.wait_timeout)
        self.returned["defragmented"].append(node.name)
        after = gate(f"the etcd member of {node.name}").statuses[member.id]
        session.say(f"{node.name}: {size_text(before.size)} before, {size_text(after.size)} after")

    def _disarm(self) -> bool:
        session = self.session
        if not is_full_now(session):
            return False
        disarm(session)
        self.returned["disarmed"].append(session.cluster.name)
        verify_writes(session)
        if self._larger_quota and self._larger_quota.rebooted:
            self.returned["rebooted"] += [node.name for node in self._larger_quota.rebooted]
            self._larger_quota.wait_for_nodes()
        elif session.cluster.allows("no_drain"):
            session.say(f"etcd takes writes without a reboot, so {command('upgrade')} can roll out a larger quota")
        return True

    def _report(self) -> None:
        session, before = self.session, self._members
        after = read_space(session.talos, session.read_with_retries("etcd", partial(read_etcd, session)))
        lines = []
        for member, space in after.items():
            if member in before.spaces:
                self.returned["sizes"][before.name(member)]["after"] = asdict(space)
                lines.append(f"{before.name(member)}: {size_text(before.spaces[member].size)} before, now {space}")
        if self.returned["snapshots"]:
            session.say("\n".join(["Sizes:", *sorted(lines)]))
        session.warn_all(space_warnings(after))


def is_due(space: Space, *, is_full: bool) -> bool:
    """A full member is always tried. Half-empty pages count as in use, and so do freed ones until etcd writes again."""
    if is_full and not fits(space.size, space.quota):
        return True
    return space.size - space.in_use >= max(space.size * LEAST_SHARE_FREE, LEAST_BYTES_FREE)


def _left_out_warnings(members: Members, reachable: Mapping[EtcdMember, Node]) -> Iterator[Problem]:
    for member in members.etcd.members:
        if member not in reachable:
            reason = members.etcd.problem_with(member) or f"no control plane of the inventory answers for {member}"
            remedy = (
                f"Run {command('defrag')} once more when that is over, since a full member raises the alarm for all."
            )
            yield Problem("etcd", f"{reason}, so it is not defragmented", remedy)


def _unreachable_room_problems(members: Members, chosen: Mapping[EtcdMember, Node]) -> Iterator[Problem]:
    """Yield the members that would keep the alarm standing whatever this run does."""
    for member, space in members.spaces.items():
        if space.quota is None:
            yield no_room_problem(members.name(member), space)
        elif member not in chosen and not fits(space.size, space.quota):
            cause = f"its database has {space}, so it would raise the alarm again, and this run cannot work on it"
            remedy = (
                "It must be a healthy voting member, answer at its address in the inventory, and be part of the run."
            )
            if member.learner:
                remedy = "etcd defragments no learner. Wait until it is promoted, or switch its machine off."
            yield Problem("etcd", cause, remedy, (members.name(member),))
