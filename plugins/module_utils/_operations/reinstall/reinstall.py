"""The operation reinstall: a new system for recorded machines, which keep their Nodes and their data disks.

The Node is never deleted. Longhorn would delete its own node with it, and fail the replicas there.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ..._base.commands import NAME, command
from ..._base.errors import Problem, collecting, name_some
from ..._base.workloads import condition, is_ready
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import pod_problems
from ..._cluster.endpoint.vip import leads_only_to
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.record.maintenance import MAINTENANCE, maintenance_of
from ..._cluster.record.service import POWER
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import unused_patch_problems
from ..._contracts.guard import Disruption
from ..._contracts.plan import Confirmation, Plan, Step
from ..._engine.concurrency import unfinished_problem
from ..._engine.operation import Operation
from ..._engine.rollout import describe_waves, hook_problems, rollout
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember, leave_problems, without
from ..._talos.links import uplinks
from .checks import Review
from .target import Stage, Target, find_target, require_record
from .work import ReinstallWork, etcd_member, host_confirmation, living_member_problem, remove_member

HEADING = "Reinstall"


class Reinstall(Operation):
    name = "reinstall"
    needs_named_nodes = True

    def request(self) -> Plan:
        return Plan(confirmations=[host_confirmation(node) for node in self.nodes])

    def plan(self) -> Plan:
        session = self.session
        require_record(session)
        problems = [*unused_patch_problems(session), *hook_problems(session)]
        found: list[Target] = []
        for node in self.nodes:
            with collecting(problems, node.name):
                found.append(find_target(session, node))
        targets = _in_order([each for each in found if each.stage is not Stage.DONE])
        notes = [note for each in found for note in _notes(each)]
        confirmations: list[Confirmation] = []
        work: dict[Node, list[str]] = {}
        for number, target in enumerate(targets):
            work[target.node] = ["finish what an earlier run began"]
            if target.stage is not Stage.INSTALLED:
                with collecting(problems, target.node.name):
                    review = Review(session, target, [each.name for each in targets[:number]])
                    problems += review.problems
                    confirmations += review.confirmations
                    work[target.node] = [
                        *review.steps,
                        *(["it joins etcd anew"] if target.node.is_controlplane else []),
                    ]
        dead_members = self._dead_members(targets, problems)
        # The guards would only repeat what a wrong address or name has caused.
        problems = problems or list(self._disruption_problems(targets))
        self.returned["steps"] = {node.name: steps for node, steps in work.items()}
        return Plan(self._steps(work, dead_members), problems, confirmations, HEADING, notes)

    def _steps(self, work: dict[Node, list[str]], dead_members: Sequence[Target]) -> list[Step]:
        session, waves = self.session, [[node] for node in work]
        if not waves:
            return []
        reinstalls = rollout(self, describe_waves(waves, work), lambda: waves, partial(ReinstallWork, session))
        # No member can join while a dead one is listed, so all of those go before the first install.
        removals = [
            Step(
                f"Remove the dead etcd member of {each.node.name}.",
                partial(remove_member, session, each),
                in_window=each.node.name,
                is_repair=True,
            )
            for each in dead_members
        ]
        return [*removals, reinstalls]

    def _dead_members(self, targets: Sequence[Target], problems: list[Problem]) -> list[Target]:
        """Return the wiped control planes that etcd still lists. Add why a control plane could not leave or join."""
        session = self.session
        controlplanes = [each for each in targets if each.node.is_controlplane and each.stage is not Stage.INSTALLED]
        if not controlplanes:
            return []
        etcd, downtime = read_etcd(session), session.cluster.allows("downtime")
        wiped = [each for each in controlplanes if each.stage is Stage.WIPED]
        dead: dict[EtcdMember, Target] = {}
        for target in controlplanes:
            member, host = etcd_member(session, etcd, target), target.node.name
            if member is None:
                continue
            if not without(etcd, member).voters and not wiped:
                problems.append(_last_controlplane_problem(session).on(host))
            elif target.stage is Stage.RUNNING:
                # After a wiped one has joined, etcd is another. The member is judged again before it leaves.
                found = () if wiped else leave_problems(etcd, member, accepts_downtime=downtime)
                problems += (problem.on(host) for problem in found)
            elif etcd.problem_with(member):
                dead[member] = target
            else:
                problems.append(living_member_problem(target))
        others = [cause for each in etcd.members if each not in dead and (cause := etcd.problem_with(each))]
        if wiped and others:
            remedy = (
                "Bring that member back. If it is wiped too, name it in this run. "
                f"If it is gone for good, run {command('remove', NAME)}."
            )
            problems.append(Problem("etcd", f"no member can join while {name_some(others)}", remedy))
        return list(dead.values())

    def _disruption_problems(self, targets: Sequence[Target]) -> Iterator[Problem]:
        """Yield why the machines that still run may not stop. A wiped one takes nothing more away."""
        session = self.session
        running = {each.node: each.name for each in targets if each.stage is Stage.RUNNING}
        if not running:
            return
        hosts = [each.node.name for each in targets]
        yield from filter(None, [unfinished_problem(targets[0].state.record, hosts, "reinstall")])
        for node in running:
            is_endpoint = node.is_controlplane and leads_only_to(session.settings.endpoint, node.reached_as)
            if is_endpoint and not session.cluster.allows("downtime"):
                cause = "it is this control plane's own address, so it is down until the node is back"
                yield Problem("talos_endpoint", cause, "Add -e talos_allow=downtime to accept that.", (node.name,))
        yield from pod_problems(session, running)
        # While a node is down, the guards cannot judge the others. They judge each one as it begins.
        if len(running) == len(targets):
            yield from guards.problems_with(session, Disruption(running, "reboot"))


def _in_order(targets: Sequence[Target]) -> list[Target]:
    """What is broken goes first, since it holds the others up, and control planes go before workers.

    Of the wiped machines, the one that died last goes first, because it has the newest data.
    """

    def died(target: Target) -> tuple[bool, str]:
        if target.stage is not Stage.WIPED:
            return False, ""
        # A Node that is still Ready has died within the last minute.
        return is_ready(target.registered), condition(target.registered, "Ready").get("lastTransitionTime", "")

    def urgency(target: Target) -> tuple[bool, bool, bool]:
        is_untouched = maintenance_of(target.entry) is None
        return target.stage is Stage.RUNNING, is_untouched, not target.node.is_controlplane

    return sorted(sorted(targets, key=died, reverse=True), key=urgency)


def _last_controlplane_problem(session: Session) -> Problem:
    restore = command("restore", snapshot="latest", confirm=session.cluster.name, allow="downtime")
    remedy = f"Add another with {command('site')} first. Or run {command('backup')}, and then {restore}."
    return Problem("etcd", "this is the last control plane, so the cluster's data would go with it", remedy)


def _notes(target: Target) -> Iterator[str]:
    host, settings, config = target.node.name, target.node.settings, target.machine.config
    if target.stage is Stage.DONE:
        yield f"Skipped {host}: it has just been reinstalled. To do that again, run {command('reboot', host)} first."
        return
    maintenance = maintenance_of(target.entry)
    if earlier := maintenance.inherited if maintenance else target.entry.journal.keys() - {MAINTENANCE}:
        back = command("startup" if POWER in earlier else "resume", host)
        yield f"{host} is out of service, and stays so until {back}."
    if target.registered is None:
        yield f"The Node of {host} was deleted. Run {command('site')} afterwards, for its labels and taints."
    if target.stage is not Stage.RUNNING:
        return
    if config and uplinks(config, {}) and not settings.maintenance_address:
        yield f"{host} returns from its reset on DHCP. If it gets another address, set talos_maintenance_address."
    if settings.cert_fingerprint:
        yield f"{host} shows a new fingerprint after its reset. The run stops until talos_cert_fingerprint has it."
