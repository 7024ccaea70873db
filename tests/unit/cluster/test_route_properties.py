"""The planner against an oracle of the tests' own, and against itself from every point of a route."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.bronze.talos.plugins.module_utils._cluster.route.planner import plan_route
from support import route_oracle as oracle
from support.route_inputs import route_inputs, targets

# By minor version: patch releases that are plain, and all that some rule singles out.
PATCHES = {
    "Talos": {10: (7, 9), 11: (0, 6), 12: (1, 2, 6, 11), 13: (0, 1, 2, 8, 9), 14: (0, 1)},
    "Kubernetes": dict.fromkeys(range(28, 38), (1, 5)),
    "Cilium": {18: (0, 6, 12), 19: (0, 6), 20: (0, 1)},
    "Longhorn": {10: (2,), 11: (2, 3), 12: (0, 1), 13: (0,)},
    "Rook": {18: (11,), 19: (4, 5, 10), 20: (6,)},
}


def text(version):
    return f"1.{version[0]}.{version[1]}"


@dataclass
class Case:
    start: dict
    goal: dict
    releases: dict
    iscsi: bool

    def inputs(self, **options):
        ways = {system: f"{text(self.start[system])}>{text(self.goal[system])}" for system in self.start}
        listed = {system: list(map(text, releases)) for system, releases in self.releases.items()}
        talos, kubernetes = ways.pop("Talos"), ways.pop("Kubernetes")
        return route_inputs(options.pop("talos", talos), kubernetes, iscsi=self.iscsi, listed=listed, **options, **ways)


def every_release(system):
    return [(minor, patch) for minor, patches in PATCHES[system].items() for patch in patches]


def draw_case(dice):
    """Most versions fit the Kubernetes beside them, and some do not."""

    def pick(system, kubernetes, since):
        later = [each for each in every_release(system) if each >= since]
        fitting = [each for each in later if oracle.is_supported({"Kubernetes": kubernetes, system: each})]
        return dice.choice(fitting if fitting and dice.random() < 0.9 else later)

    first = dice.choice(every_release("Kubernetes")[:-4])
    last = dice.choice([each for each in every_release("Kubernetes") if first <= each < (first[0] + 5, 0)])
    start, goal = {"Kubernetes": first}, {"Kubernetes": last}
    releases = {"Kubernetes": [(minor, 5) for minor in PATCHES["Kubernetes"]]}
    for system in ["Talos", *(each for each in ("Cilium", "Longhorn", "Rook") if dice.random() < 0.6)]:
        start[system] = pick(system, first, (0, 0))
        goal[system] = pick(system, last, start[system])
        by_minor = PATCHES[system].items()
        listed = ((minor, dice.sample(patches, dice.randint(1, len(patches)))) for minor, patches in by_minor)
        releases[system] = [(minor, patch) for minor, patches in listed for patch in patches]
    return Case(start, goal, releases, iscsi=dice.random() < 0.5)


def check_against_the_oracle(case):
    is_safe = partial(oracle.is_safe, iscsi=case.iscsi)
    fewest, route = oracle.fewest_steps(case.start, case.goal, case.releases, is_safe), plan_route(case.inputs())
    assert bool(route.problems) == (fewest is None)
    if fewest is not None:
        states = follow(case, route.steps, is_safe)
        assert len(route.steps) == fewest
        if oracle.is_supported(case.start):
            assert all(map(oracle.is_supported, states))
            return "supported"
        return "leaves an unsupported state"
    assert not route.steps
    is_possible = oracle.fewest_steps(case.start, case.goal, case.releases, oracle.is_possible) is not None
    with_consent = plan_route(case.inputs(untested=True))
    assert bool(with_consent.steps) == is_possible
    assert targets(with_consent.steps) == targets(route.untested_steps)
    if is_possible:
        follow(case, with_consent.steps, oracle.is_possible)
        return "needs untested"
    return "no route"


def follow(case, steps, allows):
    states = [case.start]
    for step in steps:
        version = (step.target.minor, step.target.patch)
        assert version in (*case.releases[step.component], case.goal[step.component])
        assert allows(states[-1], step.component, version), step
        states.append({**states[-1], step.component: version})
    assert states[-1] == case.goal
    return states


def taken(inputs, step, hosts=None):
    """Return the inputs after the step. With `hosts`, it has stopped midway, and only those have a new Talos."""
    if step.kind == "talos":
        moved = step.hosts if hosts is None else hosts
        nodes = {host: replace(inputs.nodes[host], running=step.after.talos[host]) for host in moved}
        return replace(inputs, nodes={**inputs.nodes, **nodes})
    versions = {"newest": step.target} | ({"oldest": step.target} if hosts is None else {})
    if step.kind == "kubernetes":
        api_server = inputs.kubernetes.api_server if hosts == [] else step.target
        return replace(inputs, kubernetes=replace(inputs.kubernetes, api_server=api_server, **versions))
    charts = [replace(each, **versions) if each.system == step.component else each for each in inputs.charts]
    return replace(inputs, charts=charts)


def states_of(steps):
    return [(step.component, step.after) for step in steps]


def check_replanning(case, dice):
    """Some nodes begin with a Talos of their own, and some stop at one."""
    on_the_way = [each for each in every_release("Talos") if case.start["Talos"] <= each <= case.goal["Talos"]]
    talos = {}
    for host in ("cp1", "cp2", "w1", "w2"):
        first, last = case.start["Talos"], case.goal["Talos"]
        if dice.random() < 0.2:
            first, last = sorted(dice.choice([each, dice.choice(on_the_way)]) for each in (first, last))
        talos[host] = f"{text(first)}>{text(last)}"
    inputs = case.inputs(talos=talos, untested=dice.random() < 0.3)
    steps = plan_route(inputs).steps
    for done, step in enumerate(steps):
        hosts = step.hosts or ("the API servers", "the kubelets")
        midway = taken(inputs, step, dice.sample(hosts, dice.randrange(len(hosts))))
        # The remaining nodes may be spared a risk that the others had to take.
        if not any(risk.refuses and risk.name.startswith("iscsi") for risk in step.risks):
            assert states_of(plan_route(midway).steps) == states_of(steps[done:])
        inputs = taken(inputs, step)
        assert states_of(plan_route(inputs).steps) == states_of(steps[done + 1 :])


def examples(count):
    return settings(derandomize=True, database=None, deadline=None, max_examples=count)


any_dice = st.randoms(use_true_random=True)


@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.extended)])
def test_every_state_is_supported_no_route_is_shorter_and_a_missing_route_does_not_exist(count):
    outcomes = Counter()

    @examples(count)
    @given(any_dice)
    def check(dice):
        outcomes[check_against_the_oracle(draw_case(dice))] += 1

    check()
    assert outcomes.keys() == {"supported", "leaves an unsupported state", "needs untested", "no route"}


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.extended)])
def test_a_plan_from_any_point_of_a_route_gives_the_rest_of_it(count):
    @examples(count)
    @given(any_dice)
    def check(dice):
        check_replanning(draw_case(dice), dice)

    check()
