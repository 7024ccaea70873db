"""The contract move: change the nodes that need no reboot one at a time, and end the move once all have moved."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, TalosError, certain, name_some
from ..._base.workloads import node_blocker
from ..._clients.kubernetes import NODE
from ..._cluster.configure.converge import converge, kubelet_is_healthy
from ..._cluster.configure.plan import NodePlan
from ..._cluster.etcd.backup import back_up
from ..._cluster.machines.observe import read_config
from ..._cluster.record.contract import ContractMove, begin_move, end_move
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._config.compare import compare
from ..._contracts.plan import Plan, Step
from ..._engine.node_health import count_secrets
from ..._engine.operation import Operation
from .plan import MovePlan, plan_contract_move

# How the waits of a live change begin their advice, which is for a patch and not for a move.
ADVICE_FOR_A_PATCH = " It has its new config"
END_MOVE = "end-contract-move"


class MoveContract(Operation):
    """It follows the waves of upgrade.yml, in which the nodes that need a reboot have moved."""

    name = "contract_move"

    def plan(self) -> Plan:
        session = self.session
        self.returned.update(moved=[], finished=False)
        proven = plan_contract_move(session, read_record(session))
        if proven is None:
            return Plan()
        if not proven.move.has_consent:
            return proven.proposal(session)
        moving, ending = partial(self._plan_nodes, proven), partial(self._plan_end, proven)
        return Plan([*proven.drafting(session), Step.check(moving), Step.check(ending)])

    def _plan_nodes(self, proven: MovePlan) -> Plan:
        session, move, steps = self.session, proven.move, list[Step]()
        if proven.plan.state.record.moving_to and not move.goes_back:
            # A killed run may have left its canary unwatched.
            left = f"No further node was moved. {_retry_or_revert(move)}"
            moved = (each for each in proven.plan.nodes.values() if not each.move)
            steps += (Step.wait(partial(_await_health, session, each, left)) for each in moved)
        for each in proven.live_order(session, self.nodes):
            apply = partial(_move_node, session, proven, each)
            steps.append(Step("", apply, in_window=f"contract {move.target}", timed_as=f"contract/{each.node.role}"))
            steps.append(Step.check(partial(self.returned["moved"].append, each.node.name)))
        return Plan(steps)

    def _plan_end(self, proven: MovePlan) -> Plan:
        session, move = self.session, proven.move
        pending = (each.node.name for each in proven.pending if each.node.name not in self.returned["moved"])
        if left := [name for name in pending if not session.assumes_done(f"upgrade-{name}")]:
            remedy = f"Run {command('upgrade', ','.join(left))}. Until then, other playbooks change no config."
            session.warn(Problem(name_some(left), f"not yet on contract {move.target}", remedy))
            return Plan()
        self.returned["finished"] = True
        return Plan([Step("", partial(end_move, session, move), id=END_MOVE), Step("", partial(back_up, session))])


def _move_node(session: Session, proven: MovePlan, plan: NodePlan) -> None:
    move = proven.move
    session.say(f"{plan.node.name}: {move}")
    begin_move(session, move)
    try:
        converge(session, proven.plan.state, plan)
        _await_health(session, plan)
    except DeadlineExpired as error:
        cause = str(error).partition(ADVICE_FOR_A_PATCH)[0]
        left = "" if move.goes_back else f" {_revert(session, plan)} {_retry_or_revert(move)}"
        raise TalosError(f"{cause} No further node was moved.{left}") from None


def _revert(session: Session, plan: NodePlan) -> str:
    """Give the node its old config again. This needs no Lease, since the API may have gone down with the node."""
    before, name = certain(plan.machine.config), plan.node.name
    try:
        if compare(read_config(session.talos, plan.machine.address), before):
            with session.without_lease():
                session.talos.apply_config(plan.machine.probe, before.text, "no-reboot")
    except TalosError as error:
        return f"{name} could not be given its old config again ({error})."
    # The run needs the API to release its Lease.
    with suppress(DeadlineExpired):
        if plan.node.is_controlplane:
            session.wait(f"the API server of {name}", partial(session.api_server_blocker, plan.node))
    return f"{name} has its old config."


def _retry_or_revert(move: ContractMove) -> str:
    consent = f"-e talos_confirm_contract={move.source}"
    back = f"To go back, set talos_config_contract to {move.source}, and add {consent}."
    return f"Run {command('upgrade')} to try again. {back}"


def _await_health(session: Session, plan: NodePlan, left: str = "") -> None:
    session.wait(f"{plan.node.name} to be healthy", partial(_blockers, session, plan), left=left)


def _blockers(session: Session, plan: NodePlan) -> Iterator[str]:
    node, name = plan.node, plan.machine.node_name or ""
    if not kubelet_is_healthy(session.talos, node):
        yield "its kubelet is not healthy"
    elif blocker := node_blocker(name, session.kubernetes.get(NODE, name)):
        yield blocker
    elif node.is_controlplane:
        count_secrets(session, node)
