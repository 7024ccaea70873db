"""The search for the shortest supported route. It reads nothing.

It is an A* search, in which a step that would be refused is costly rather than impossible. So where there is no route,
the cheapest way to the inventory's versions shows what blocks it. The steps from a state depend only on the versions
that run there, and ties are always broken alike. So a plan from any point of a route gives the rest of that route.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..._base.errors import Problem, merge_hosts
from ..._base.version_steps import talos_step_problems
from ..._base.versions import Version
from ..risks.judge import TALOS
from .inputs import ChartComponent, RouteInputs
from .route import Route, RouteStep
from .rules import Verdict, judge, lack_of_support, moved_hosts, present_warnings
from .state import Move, State


class Cost(NamedTuple):
    """Each field outweighs all that follow it."""

    impossible_steps: int = 0
    untested_steps: int = 0
    steps: int = 0
    # Summed over the states, so that a cluster leaves an unsupported pair early and enters one late.
    unsupported: int = 0
    warnings: int = 0
    older_patches: int = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(*map(sum, zip(self, other, strict=True)))


@dataclass(frozen=True)
class Edge:
    before: State
    move: Move
    after: State
    verdict: Verdict
    cost: Cost


@dataclass(frozen=True, order=True)
class Path:
    # Its cost, with the fewest steps that can be left.
    estimate: Cost
    # Among equals, Talos goes first. Charts go last, since they may have to wait for a commit.
    order: tuple[int, ...]
    cost: Cost = field(compare=False)
    state: State = field(compare=False)
    moves: tuple[Move, ...] = field(compare=False)


def plan_route(inputs: RouteInputs) -> Route:
    start = State.at_start(inputs)
    warnings = merge_hosts(present_warnings(start))
    if problems := merge_hosts(_backward_problems(inputs)):
        return Route(problems=problems, warnings=warnings)
    edges: list[Edge] = []
    for move in _cheapest(State.at_start(inputs.without_repeats())):
        edges.append(_edge(edges[-1].after if edges else start, move))
    if problems := next((list(edge.verdict.problems) for edge in edges if edge.verdict.problems), []):
        return Route(problems=problems, warnings=warnings)
    steps = [_step(edge) for edge in edges]
    refusals = [risk.problem for step in steps for risk in step.risks if risk.refuses]
    if refusals and not inputs.allows_untested:
        problems = [replace(each, remedy=f"{each.remedy} Or add -e talos_allow=untested.") for each in refusals]
        return Route(problems=problems, warnings=warnings, untested_steps=steps)
    return Route(steps, warnings=warnings)


def _backward_problems(inputs: RouteInputs) -> Iterator[Problem]:
    """Yield the versions of the inventory that no sequence of steps reaches."""
    for host, node in inputs.nodes.items():
        if node.wanted < node.running:
            yield from (problem.on(host) for problem in talos_step_problems(node.running, node.wanted))
        elif node.wanted.major != node.running.major:
            yield _new_major(TALOS, "talos_version", node.running, node.wanted).on(host)
    for each in (inputs.kubernetes, *inputs.charts):
        if each.wanted and each.wanted < each.newest:
            cause = f"the cluster runs {each.system} {each.newest}, and a route never goes back to {each.wanted}"
            yield Problem(each.variable, cause, f"Set it to {each.newest} or later.")
        elif each.wanted and each.wanted.major != each.oldest.major:
            yield _new_major(each.system, each.variable, each.oldest, each.wanted)


def _new_major(system: str, variable: str, running: Version, wanted: Version) -> Problem:
    cause = f"the collection knows no way from {system} {running} to another major version, such as {wanted}"
    return Problem(variable, cause, "Check the version, or update the collection.")


def _cheapest(start: State) -> Sequence[Move]:
    queue, seen = [Path(Cost(), (), Cost(), start, ())], set[State]()
    while (path := heapq.heappop(queue)).state.remaining:
        if path.state in seen:
            continue
        seen.add(path.state)
        for rank, edge in enumerate(_edges(path.state)):
            cost = path.cost.plus(edge.cost)
            estimate = cost.plus(Cost(steps=edge.after.fewest_steps_left))
            heapq.heappush(queue, Path(estimate, (*path.order, rank), cost, edge.after, (*path.moves, edge.move)))
    return path.moves


def _edges(state: State) -> list[Edge]:
    """An unfinished step comes before all others, unless it would be refused."""
    for move in filter(None, map(state.unfinished, state.remaining)):
        edge = _edge(state, move)
        if not edge.verdict.problems and not edge.verdict.needs_untested:
            return [edge]
    return [_best(state, moves) for system in state.remaining for moves in state.choices(system) if moves]


def _best(state: State, moves: Sequence[Move]) -> Edge:
    """Return the step to the last patch release against which the least speaks."""
    edges = []
    for move in moves:
        edges.append(_edge(state, move, is_last_patch=move is moves[0]))
        if not edges[-1].verdict.problems and not edges[-1].verdict.risks:
            break
    return min(edges, key=lambda edge: edge.cost)


def _edge(before: State, move: Move, *, is_last_patch: bool = True) -> Edge:
    after = before.after(move)
    verdict = judge(before, move, after)
    cost = Cost(
        impossible_steps=int(bool(verdict.problems)),
        untested_steps=int(verdict.needs_untested),
        steps=1,
        unsupported=lack_of_support(after),
        warnings=len({risk.name for risk in verdict.risks}),
        older_patches=int(not is_last_patch),
    )
    return Edge(before, move, after, verdict, cost)


def _step(edge: Edge) -> RouteStep:
    before, move = edge.before, edge.move
    step = RouteStep(move.system, "talos_version", move.source, move.target, edge.after.versions)
    step = replace(step, risks=edge.verdict.risks)
    if move.system == TALOS:
        moved = {host for hosts in moved_hosts(before, edge.after).values() for host in hosts}
        hosts = tuple(host for host in before.talos if host in moved)
        return replace(step, hosts=hosts, is_begun=move.target in before.talos.values())
    component = before.components[move.system]
    step = replace(step, variable=component.variable, is_begun=move.target == before.newest(move.system))
    if isinstance(component, ChartComponent):
        return replace(step, owner=component.owner, release=component.release)
    return step
