"""The runner, with made-up operations and no cluster. The example addresses are never dialled."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem, Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._contracts.plan import Confirmation, Deferred, Plan, Step
from ansible_collections.bronze.talos.plugins.module_utils._engine import runner
from ansible_collections.bronze.talos.plugins.module_utils._engine.operation import Operation
from support.offline import PaperCluster

ROTATING = {"rotate": {"cause": "a rotation is unfinished", "remedy": ""}}


@pytest.fixture
def world(tmp_path, monkeypatch):
    """`events` has the claims of the Lease and the steps, in order."""
    cluster, world = PaperCluster(tmp_path), SimpleNamespace(events=[], journal={}, unknown=[])
    monkeypatch.setattr(runner, "find_unknown_nodes", lambda session: world.unknown)

    def operation(plan, **keywords):
        session = cluster.context(**keywords).session
        session.records = SimpleNamespace(journal=lambda: world.journal)
        session.lease = SimpleNamespace(hold=lambda: world.events.append("lease"), refuse_if_taken=lambda: None)
        session.bundle_problem = lambda **_: None
        world.session = session
        planner = plan if callable(plan) else lambda: plan
        return type("MadeUp", (Operation,), {"name": "made_up", "plan": lambda _: planner()})(
            session, session.cluster.nodes
        )

    world.operation = operation
    world.run = lambda plan, **keywords: runner.run(operation(plan, **keywords))
    world.step = lambda name, **fields: Step(name, lambda: world.events.append(name), **fields)
    return world


def subjects(refusal):
    return [problem.subject for problem in refusal.value.problems]


def test_the_lease_is_taken_before_the_first_change_and_finished_steps_are_skipped(world):
    steps = [world.step("a", is_done=lambda: True), world.step("b"), world.step("c")]
    report = world.run(Plan(steps, heading="Test"))
    assert world.events == ["lease", "b", "c"]
    assert [step.title for step in report.changes] == ["b", "c"]
    assert world.session.controller.said[0] == "[lab] Test:\n1. b\n2. c"


def test_a_step_that_works_without_the_api_takes_no_lease(world):
    world.run(Plan([Step("", lambda: world.session.before_write(), needs_lease=False)]))
    assert world.events == []


def test_waits_and_steps_that_find_nothing_to_do_are_no_change(world):
    assert not world.run(Plan([Step.wait(lambda: None), Step("", lambda: False)])).changed


def test_check_mode_runs_only_the_checks_and_reports_the_rest(world):
    blocker = Problem("the drain would wait", "a budget")
    inner = Plan([world.step("inner", id="inner", forecast=lambda: [blocker])])
    steps = [
        world.step("idle", expects_change=False),
        Step.wait(pytest.fail),
        Step.replan(pytest.fail),
        Step.check(lambda: inner),
    ]
    report = world.run(Plan(steps), check_mode=True)
    assert (world.events, [step.title for step in report.changes], report.forecast) == ([], ["inner"], [blocker])
    assert (world.session.assumes_done("inner"), world.session.assumes_done("other")) == (True, False)


@pytest.mark.parametrize(
    "nesting", [lambda plan: plan, lambda plan: Plan([Step.check(plan)]), lambda plan: Plan([Step.replan(plan)])]
)
def test_planning_cannot_write(world, nesting):
    with pytest.raises(TalosError, match="attempted in check mode or in planning"):
        world.run(nesting(lambda: world.session.before_write()))
    assert world.events == []


@pytest.mark.parametrize("check_mode", [False, True])
def test_every_problem_and_missing_confirmation_is_reported_before_any_step(world, check_mode):
    confirmations = [
        Confirmation.naming("lab", "it wipes"),
        Confirmation.allowing("downtime", Problem("etcd", "a gap")),
    ]
    with pytest.raises(Refusal) as refusal:
        world.run(Plan([world.step("a")], [Problem("w1", "it is sick")], confirmations), check_mode=check_mode)
    assert (subjects(refusal), world.events) == (["talos_confirm", "etcd", "w1"], [])


def test_a_plan_is_shown_before_consent_is_asked_and_runs_with_it(world):
    plan = Plan([world.step("a")], confirmations=[Confirmation.naming("lab", "it wipes")], heading="Test")
    with pytest.raises(Refusal):
        world.run(plan, talos_confirm="another")
    assert (world.session.controller.said, world.events) == (["[lab] Test:\n1. a"], [])
    assert world.run(plan, talos_confirm="lab").changed


def test_a_later_plan_needs_its_confirmations_too(world):
    later = Plan([world.step("b")], confirmations=[Confirmation.allowing("downtime", Problem("etcd", "a gap"))])
    with pytest.raises(Refusal):
        world.run(Plan([world.step("a"), Step.replan(lambda: later)]))
    assert "b" not in world.events


@pytest.mark.parametrize("check_mode", [False, True])
def test_an_unfinished_exclusive_operation_keeps_out_all_but_those_that_finish_it(world, check_mode):
    world.journal = ROTATING
    with pytest.raises(Refusal, match="a rotation is unfinished"):
        world.run(Plan([world.step("a")]), check_mode=check_mode)
    assert world.events == []
    finishing = world.operation(Plan([world.step("a")]), check_mode=check_mode)
    finishing.runs_during = ["rotate"]
    assert runner.run(finishing).changed


def test_an_unknown_member_is_a_warning_unless_the_operation_objects(world):
    world.unknown = [SimpleNamespace(warning=Problem("w9", "the inventory lacks it"))]
    assert world.run(Plan([world.step("a")])).changed
    assert world.session.controller.warnings == ["w9: the inventory lacks it."]
    strict = world.operation(Plan([world.step("b")]))
    strict.unknown_node_problem = lambda unknown: unknown.warning
    with pytest.raises(Refusal, match="w9"):
        runner.run(strict)


def test_no_step_that_needs_the_window_begins_after_it(world):
    steps = [world.step("a"), world.step("b", in_window="w1"), world.step("c")]
    report = world.run(Plan(steps), talos_window_end="2020-01-01T00:00:00Z")
    assert (world.events, report.is_finished) == (["lease", "a"], False)
    assert "w1 is left for the next run" in world.session.controller.warnings[0]


def test_a_deferred_step_ends_only_its_own_plan(world):
    def defer():
        raise Deferred

    inner = Plan([Step("", defer), world.step("inner")])
    assert not world.run(Plan([Step.check(lambda: inner), world.step("outer")])).is_finished
    assert world.events == ["lease", "outer"]


def test_a_failure_is_undone_from_the_inside_out_and_stops_the_plan(world):
    def fail():
        raise TalosError("it broke")

    inner = Plan([Step("", fail)], on_failure=lambda _: world.events.append("undo inner"))
    with pytest.raises(TalosError, match="it broke"):
        world.run(Plan([Step.check(lambda: inner), world.step("b")], on_failure=lambda _: world.events.append("undo")))
    assert world.events == ["lease", "undo inner", "undo"]


def test_a_deferred_rollout_hands_its_waves_to_the_playbook(world):
    steps = [world.step("a"), world.step("rollout", waves=lambda: [["w1"]]), world.step("b")]
    assert runner.run(world.operation(Plan(steps)), defer_rollouts=True).waves == [["w1"]]
    assert world.events == ["lease", "a"]


def test_no_cluster_is_touched_if_the_plan_of_another_is_refused(world):
    with pytest.raises(Refusal):
        runner.check_all(
            [world.operation(Plan([world.step("a")])), world.operation(Plan(problems=[Problem("x", "y")]))]
        )
    assert world.events == []


def test_no_cluster_is_touched_beside_a_proposal(world):
    refusal = Step.check(lambda: Plan(problems=[Problem("x", "y")]))
    proposal = Plan([world.step("draft", needs_lease=False), refusal], is_proposal=True)
    with pytest.raises(Refusal):
        runner.check_all([world.operation(Plan([world.step("a")])), world.operation(proposal)])
    assert world.events == ["draft"]


def test_an_exclusive_operation_that_began_after_the_plan_was_made_stops_it(world):
    another_run = Step.check(lambda: world.journal.update(ROTATING))
    with pytest.raises(Refusal, match="a rotation is unfinished"):
        world.run(Plan([another_run, world.step("a")]))
    assert world.events == []


def test_a_real_task_assumes_nothing_that_an_earlier_task_in_check_mode_passed_over(world):
    world.run(Plan([world.step("a", id="a", covers=["b"])]), check_mode=True)
    assert (world.session.assumes_done("a"), world.session.assumes_done("b")) == (True, True)
    world.session.check_mode = False
    assert not world.session.assumes_done("a")
