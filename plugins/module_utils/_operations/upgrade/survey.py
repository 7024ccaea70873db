"""What an upgrade, a reboot or a rollback finds in the cluster before it plans its steps."""

from collections.abc import Sequence

from ..._base.errors import collecting, name_some
from ..._base.parallel import in_parallel
from ..._cluster.configure.plan import plan_nodes
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import unused_patch_problems
from ..._contracts.plan import Confirmation
from ..._engine.maintenance import is_still_up
from ..._engine.window import warn_of_closed_window, window_has_closed
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..contract.plan import plan_contract_move
from ..kubernetes.control_plane import digest_notes, is_behind, left_out_problem, versions_of
from .preflight import endpoint_outages, observe_settled, preflight_problems
from .work import Aim, Work, work_for


class Survey:
    """The work that each node needs, and the problems that forbid the operation."""

    def __init__(self, session: Session, nodes: Sequence[Node], aim: Aim) -> None:
        self._session, self._nodes = session, nodes
        self.problems, self.notes = list(unused_patch_problems(session)), list[str]()
        self.confirmations: list[Confirmation] = []
        # The nodes whose maintenance was interrupted before they went down, if the window has closed since.
        self.returning: list[Node] = []
        self.works: dict[Node, Work] = {}
        # What happens to Kubernetes after the waves, in words.
        self.kubernetes = ""
        is_closed = window_has_closed(session)
        self.state = observe_settled(session, nodes)
        self.contract = plan_contract_move(session, self.state.record) if aim == "upgrade" else None
        if self.contract and not self.contract.move.has_consent:
            return
        with collecting(self.problems):
            self._find_work(aim)
        moves_kubernetes = aim == "upgrade" and self._moves_kubernetes()
        self.works = {node: work for node, work in self.works.items() if work.steps}
        if moves_kubernetes and all(_only_kubelet_is_left(work) for work in self.works.values()):
            # The kubelets' own rollout begins with them.
            self.works = {}
        if is_closed and (self.works or moves_kubernetes):
            self._keep_only_interrupted_work()
            moves_kubernetes = False
        self._check(moves_kubernetes)

    def _find_work(self, aim: Aim) -> None:
        session, state, nodes = self._session, self.state, self._nodes
        if new := [node for node in nodes if state.probes[node].access is Access.MAINTENANCE]:
            self.notes.append(f"Skipped {name_some([node.name for node in new])}: not installed, which site.yml does.")
        installed = [node for node in nodes if node not in new]
        plan = self.contract.plan if self.contract else plan_nodes(session, state, installed)
        self.notes += (f"Skipped {node.name}: {reason}." for node, reason in plan.skipped.items() if node in nodes)
        planned = [node for node in plan.nodes if node in nodes]
        self.works = in_parallel(lambda node: work_for(session, state, plan.nodes[node], aim), planned)
        if idle := [node.name for node, work in self.works.items() if work.rollback and not work.rolls_back]:
            self.notes.append(f"Skipped {name_some(idle)}: on the image from before the last upgrade already.")

    def _moves_kubernetes(self) -> bool:
        target = self._session.settings.kubernetes_version
        if not any(is_behind(work.plan.machine, target) or _is_for_kubelet(work) for work in self.works.values()):
            return False
        if problem := left_out_problem(self.state, [node.name for node in self._nodes], target):
            self._session.warn(problem)
            return False
        return True

    def _keep_only_interrupted_work(self) -> None:
        warn_of_closed_window(self._session, "all that is not begun")
        interrupted = {node: work.maintenance for node, work in self.works.items() if work.maintenance}
        self.returning = [node for node, each in interrupted.items() if is_still_up(self._session, node, each)]
        self.works = {node: self.works[node] for node in interrupted if node not in self.returning}

    def _check(self, moves_kubernetes: bool) -> None:
        session, state, contract = self._session, self.state, self.contract
        # A node that a contract move has harmed must not block the move back.
        if self.works or moves_kubernetes or (contract and not contract.move.goes_back):
            self.problems += preflight_problems(
                session, state, self._nodes, self.works, moves_kubernetes=moves_kubernetes
            )
        if outages := endpoint_outages(
            session, state, self.works, contract, self._nodes, moves_kubernetes=moves_kubernetes
        ):
            sole, occasions = outages
            self.notes.append(sole.announcement(occasions))
            self.confirmations += sole.confirmations(occasions)
        if contract:
            self.notes += contract.lines()
        if moves_kubernetes:
            target = session.settings.kubernetes_version
            running = [version for each in state.machines.values() for version in versions_of(each).values()]
            oldest = min(running, default=target)
            self.kubernetes = f"Kubernetes {oldest} to {target}: the control plane in stages, then the kubelets."
            self.notes += digest_notes(state.machines.values())


def _is_for_kubelet(work: Work) -> bool:
    return work.maintenance is not None and work.maintenance.purpose == "kubelet"


def _only_kubelet_is_left(work: Work) -> bool:
    return _is_for_kubelet(work) and len(work.steps) == 1
