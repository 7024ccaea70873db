"""The checks of an upgrade, a reboot or a rollback, which run before any node is touched."""

from collections.abc import Mapping, Sequence

from ..._base.commands import command
from ..._base.errors import Problem, collecting, name_some
from ..._base.parallel import in_parallel
from ..._base.versions import Version
from ..._base.workloads import node_blocker
from ..._clients.kubernetes import NODE
from ..._cluster.configure.plan import plan_nodes
from ..._cluster.disruption import guards
from ..._cluster.disruption.holds import Hold, hold_on, leave
from ..._cluster.disruption.window_end import window_has_closed
from ..._cluster.endpoint.restarts import sole_server
from ..._cluster.etcd.backup import Store
from ..._cluster.machines.observe import probe_all
from ..._cluster.record.maintenance import maintenance_of
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_running
from ..._cluster.unknown_nodes import unused_patch_problems
from ..._contracts.guard import Disruption
from ..._contracts.plan import Confirmation
from ..._engine.concurrency import unfinished_problem
from ..._engine.maintenance import is_still_up
from ..._engine.rollout import hook_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..._talos.machine_config import Component
from ..contract.plan import plan_contract_move
from ..kubernetes.control_plane import digest_notes, is_behind, kubernetes_problems, left_out_problem, versions_of
from ..kubernetes.removed import removed_setting_problems
from ..kubernetes.stages import STATIC_PODS, behind
from .images import require_installer
from .work import Aim, Work, installer, observe_steady, warn_of_risks, work_for, work_problems


class Preflight:
    """The work that each node needs, and the problems that forbid the operation."""

    def __init__(self, session: Session, nodes: Sequence[Node], aim: Aim) -> None:
        self._session, self._nodes, self._hosts = session, nodes, [node.name for node in nodes]
        self.problems, self.notes = list(unused_patch_problems(session)), list[str]()
        self.confirmations: list[Confirmation] = []
        # The nodes whose maintenance was interrupted before they went down, if no node may begin now.
        self.returning: list[Node] = []
        self.is_held_back = False
        self.works: dict[Node, Work] = {}
        # What happens to the contract and to Kubernetes after the waves, in words.
        self.afterwards: list[str] = []
        # A talos_window_end that is too far ahead is refused before anything is read.
        window_has_closed(session)
        self.state = observe_settled(session, nodes)
        self.contract = plan_contract_move(session, self.state.record) if aim == "upgrade" else None
        if self.contract and not self.contract.move.has_consent:
            return
        with collecting(self.problems):
            self._find_work(aim)
        self._moves_kubernetes = aim == "upgrade" and self._is_kubernetes_due()
        self._plans = [work.plan for work in self.works.values()]
        self.works = {node: work for node, work in self.works.items() if work.steps}
        if self._moves_kubernetes and all(
            _is_for_kubelet(each) and len(each.steps) == 1 for each in self.works.values()
        ):
            # Only interrupted kubelet upgrades are left, and the kubelets' own rollout begins with them.
            self.works = {}
        if (self.works or self._moves_kubernetes) and (hold := hold_on(session, record=self.state.record)):
            self._keep_only_interrupted_work(hold)
        # A node that a contract move has harmed must not block the move back.
        if self.works or self._moves_kubernetes or (self.contract and not self.contract.move.goes_back):
            self._check()
        self._describe()

    def _find_work(self, aim: Aim) -> None:
        session, state, nodes = self._session, self.state, self._nodes
        new = [node for node in nodes if state.probes[node].access is Access.MAINTENANCE]
        by_command: dict[str, list[str]] = {}
        for node in new:
            by_command.setdefault(installer(state, node), []).append(node.name)
        self.notes += (
            f"Skipped {name_some(hosts)}: not installed, which {how} does." for how, hosts in by_command.items()
        )
        installed = [node for node in nodes if node not in new]
        plan = self.contract.plan if self.contract else plan_nodes(session, state, installed)
        self.notes += (f"Skipped {node.name}: {reason}." for node, reason in plan.skipped.items() if node in nodes)
        planned = [node for node in plan.nodes if node in nodes]
        self.works = in_parallel(lambda node: work_for(session, state, plan.nodes[node], aim), planned)
        if idle := [node.name for node, work in self.works.items() if work.rollback and not work.rolls_back]:
            self.notes.append(f"Skipped {name_some(idle)}: on the image from before the last upgrade already.")

    def _is_kubernetes_due(self) -> bool:
        target = self._session.settings.kubernetes_version
        if not any(is_behind(work.plan.machine, target) or _is_for_kubelet(work) for work in self.works.values()):
            return False
        if problem := left_out_problem(self.state, self._hosts, target):
            self._session.warn(problem)
        return problem is None

    def _keep_only_interrupted_work(self, hold: Hold) -> None:
        left = [node.name for node, work in self.works.items() if not work.maintenance]
        if self._moves_kubernetes:
            left.append(f"Kubernetes {self._session.settings.kubernetes_version}")
        leave(self._session, hold, left)
        self.is_held_back = True
        interrupted = {node: work.maintenance for node, work in self.works.items() if work.maintenance}
        self.returning = [node for node, each in interrupted.items() if is_still_up(self._session, node, each)]
        self.works = {node: self.works[node] for node in interrupted if node not in self.returning}
        self._moves_kubernetes = False

    def _check(self) -> None:
        session, state, works, problems = self._session, self.state, self.works, self.problems
        only_reboot = any(work.only_reboot for work in works.values())
        problems += (problem for work in works.values() for problem in work_problems(session, work))
        warn_of_risks(session, works.values())
        self._check_images()
        problems += filter(None, [unfinished_problem(state.record, self._hosts)])
        problems += hook_problems(session)
        names = {node: state.machines[node].node_name or "" for node in works}
        renamed = [node for node, work in works.items() if work.renames]
        older = {work.rollback.version for work in works.values() if work.rollback}
        disruption = Disruption(names, "reboot" if only_reboot else "upgrade", renamed, rolls_back_to=older)
        problems += guards.problems_with(session, disruption)
        self._check_nodes(must_be_ready=[] if only_reboot else self._nodes)
        if not only_reboot:
            with collecting(problems):
                Store(session)
        if self._moves_kubernetes:
            problems += kubernetes_problems(session, state, after_talos=self._hosts)
            problems += removed_setting_problems(self._plans, session.settings.kubernetes_version)

    def _check_images(self) -> None:
        refused = {host for problem in self.problems for host in problem.hosts}
        by_image: dict[str, list[Work]] = {}
        for node, work in self.works.items():
            if work.installs and node.name not in refused:
                by_image.setdefault(work.target.image.reference, []).append(work)
        for alike in by_image.values():
            with collecting(self.problems, *(work.plan.node.name for work in alike)):
                require_installer(self._session, alike[0].target.image)

    def _check_nodes(self, must_be_ready: Sequence[Node]) -> None:
        session, problems = self._session, self.problems
        registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
        for node in session.cluster.nodes:
            entry = self.state.record.node(node.name)
            if entry is None and node in self.works:
                problems.append(
                    Problem(
                        "the cluster record", "the node is not in it", f"Run {command('site')} first.", (node.name,)
                    )
                )
            if entry is None or entry.state != "in-service":
                continue
            cause = node_blocker(entry.node_name, registered.get(entry.node_name))
            if cause and node in must_be_ready:
                problems.append(
                    Problem("the cluster's health", cause, "Repair the node, or leave it out with --limit.")
                )
            elif cause:
                session.warn(Problem("the cluster's health", cause))

    def _describe(self) -> None:
        session, machines = self._session, self.state.machines
        sole = sole_server(session, self.state.controlplane_members)
        if sole and sole.node in self._nodes and sole.node in machines and (outages := self._outages(sole.node)):
            self.notes.append(sole.announcement(outages))
            self.confirmations += sole.confirmations(outages)
        if self.contract:
            self.notes += self.contract.lines()
            self.afterwards.append(self.contract.live_step(session, self._nodes))
        if self._moves_kubernetes:
            target = session.settings.kubernetes_version
            running = [version for each in machines.values() for version in versions_of(each).values()]
            oldest = min(running, default=target)
            self.afterwards.append(f"Kubernetes {oldest} to {target}: the control plane in stages, then the kubelets.")
            self.notes += digest_notes(machines.values())

    def _outages(self, node: Node) -> list[str]:
        """Return the cause of each outage of the API endpoint, which this control plane alone serves."""
        work, contract, causes = self.works.get(node), self.contract, []
        if work and (work.restarts or work.rolls_back):
            causes.append("reboots")
            # A config with a network change is not staged for the reboot, but applied after it.
            if work.upgrades and work.plan.can_cut_off and work.plan.restarts_api_server:
                causes.append("restarts its API server")
        elif contract and node in contract.plan.nodes and contract.plan.nodes[node].restarts_api_server:
            causes.append(f"moves to contract {contract.move.target}")
        if self._moves_kubernetes:
            causes += _kubernetes_outages(
                versions_of(self.state.machines[node]), self._session.settings.kubernetes_version
            )
        return causes


def observe_settled(session: Session, nodes: Sequence[Node]) -> ClusterState:
    """Observe the cluster once the nodes that a killed run left rebooting are back."""
    probes = probe_all(session, session.cluster.controlplanes).values()
    if all(found.access in (Access.MEMBER, Access.UNREACHABLE) for found in probes):
        # An only control plane that is in its reboot takes the API with it.
        session.read_with_retries("the Kubernetes API", session.records.read, left="Nothing was changed.")
        record = read_record(session)
        for node in nodes:
            maintenance = maintenance_of(record.node(node.name))
            if maintenance and maintenance.purpose != "reinstall":
                observe_steady(session, node)
    return observe_running(session, nodes)


def _kubernetes_outages(running: Mapping[Component, Version], target: Version) -> list[str]:
    """A kubelet of a new minor version restarts the static pods. That second outage is short, and needs no consent."""
    has_new_kubelet = running.get("kubelet", target).series != target.series
    if behind(running, STATIC_PODS, target):
        again = ", and again when its new kubelet restarts that server" if has_new_kubelet else ""
        return [f"starts the API server of Kubernetes {target}{again}"]
    return [f"starts the kubelet of Kubernetes {target}"] if has_new_kubelet else []


def _is_for_kubelet(work: Work) -> bool:
    return work.maintenance is not None and work.maintenance.purpose == "kubelet"
