"""A plan for the nodes that can be read, which names the others. It is only ever reported, and never applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..._base.errors import Problem, Refusal, Unreadable
from ..._base.parallel import in_parallel
from ..._cluster.configure.plan import ConfigPlan, plan_nodes
from ..._cluster.machines.observe import STATUS, observe_all, probe_all, probe_problem
from ..._cluster.record.identity import identity_problems
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe

T = TypeVar("T")
# A node that fails again and again, and answers in between, must not keep the plan going for ever.
MOST_ATTEMPTS = 4
# A read has failed already, perhaps by its timeout. Finding the machine that hangs need not take as long again.
SECONDS_TO_ANSWER = 15


@dataclass(frozen=True)
class PartialPlan(ConfigPlan):
    not_compared: Mapping[Node, str]


def despite_failing_nodes(session: Session, nodes: Sequence[Node], attempt: Callable[[Mapping[Node, Probe]], T]) -> T:
    """A machine can fail at any of a plan's reads. Find out which has, and begin again without it."""
    failed: dict[Node, Probe] = {}
    for number in range(1, MOST_ATTEMPTS):
        try:
            return attempt(failed)
        except Unreadable:
            asked = [node for node in dict.fromkeys([*session.cluster.controlplanes, *nodes]) if node not in failed]
            found = _failing_nodes(session, asked)
            # The first time, it may be a machine that is back already.
            if not found and number > 1:
                raise
            failed |= found
    return attempt(failed)


def _failing_nodes(session: Session, nodes: Sequence[Node]) -> dict[Node, Probe]:
    probes = probe_all(session, nodes)

    def failure(node: Node) -> Probe | None:
        if probes[node].access is Access.UNREACHABLE:
            return probes[node]
        try:
            if probes[node].access is Access.MEMBER:
                session.talos.get(probes[node], *STATUS, timeout=SECONDS_TO_ANSWER)
            observe_all(session, {node: probes[node]})
        except Unreadable as error:
            return replace(probes[node], access=Access.UNREACHABLE, detail=str(error))
        return None

    return {node: found for node, found in in_parallel(failure, nodes).items() if found}


def plan_readable_nodes(session: Session, state: ClusterState, nodes: Sequence[Node]) -> PartialPlan:
    """Refuse only for what is wrong with the inventory or the whole cluster, which includes any node's patches."""
    causes: dict[Node, list[Problem]] = {}
    try:
        plan = plan_nodes(session, state, nodes)
    except Refusal as refusal:
        by_name = {node.name: node for node in nodes}
        for problem in refusal.problems:
            hosts = [by_name[host] for host in problem.hosts if host in by_name]
            if not hosts or not all(_is_about_the_machine(session, state, node, problem) for node in hosts):
                raise
            for node in hosts:
                causes.setdefault(node, []).append(problem.on(node.name))
        plan = plan_nodes(session, state, [node for node in nodes if node not in causes])
    reasons = {node: " ".join(map(_reason, problems)) for node, problems in causes.items()}
    skipped = dict(plan.skipped)
    for node in plan.skipped:
        entry = state.record.node(node.name)
        if entry and entry.state == "removed":
            continue
        if state.phase is Phase.NEW or (entry and entry.state == "out-of-service"):
            reasons[node] = f"it is skipped: {skipped[node]}."
        else:
            # `site` takes it for a worker that waits for a first build, which this cluster is past.
            reasons[node] = _reason(probe_problem(session, node, state.probes[node]))
            del skipped[node]
    return PartialPlan(state, plan.nodes, skipped, {node: reasons[node] for node in nodes if node in reasons})


def _is_about_the_machine(session: Session, state: ClusterState, node: Node, problem: Problem) -> bool:
    machine = state.machines.get(node)
    if machine is None:
        return problem.on() == probe_problem(session, node, state.probes[node]).on()
    if machine.is_new and state.phase is not Phase.NEW:
        entry = state.record.node(node.name)
        # Where the record names no node, a wiped machine cannot be told from a new one.
        if not state.record.nodes or (entry and entry.state != "removed"):
            return True
    return problem.on() in identity_problems(state.record, node, machine)


def _reason(problem: Problem) -> str:
    """The report names the host itself."""
    return str(problem).removeprefix(f"{problem.hosts[0]}: ").removeprefix("ansible_host: ")
