"""The runner. It alone handles check mode, consent, the Lease, the window, resuming, and the text of a plan."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import cast

from .._base import clock
from .._base.errors import Problem, Refusal, TalosError, Unreadable, collecting, refuse_if_any
from .._cluster.disruption.holds import is_held_back, planning_ahead
from .._cluster.left_over import LEFT_OVER
from .._cluster.record.durations import measure
from .._cluster.session import PAUSED_OPERATION, Session, write_rules
from .._cluster.unknown_nodes import find_unknown_nodes
from .._contracts.plan import Deferred, Plan, Step
from .operation import Operation, Report


def run(operation: Operation, *, defer_rollouts: bool = False) -> Report:
    """With `defer_rollouts`, it stops at the first rollout, and its report has the waves for the playbook."""
    with operation.session.exclusive("operation"):
        return _carry_out(operation, _checked_plan(operation), defer_rollouts)


def check_all(operations: Sequence[Operation]) -> list[Operation]:
    """Refuse with the problems of every cluster's plan, or return the operations that have work."""
    plans, problems = {}, list[Problem]()
    for operation in operations:
        with collecting(problems), operation.session.noting_failed_check(), planning_ahead():
            with suppress(Unreadable):
                operation.session.lease.refuse_if_taken()
            plans[operation] = _checked_plan(operation, is_quiet=True)
    refuse_if_any(problems)
    for operation, plan in plans.items():
        if plan.is_proposal:
            _show(operation.session, plan)
            _carry_out(operation, plan, defer_rollouts=False)
    return [operation for operation, plan in plans.items() if _has_work(operation.session, plan)]


def _has_work(session: Session, plan: Plan) -> bool:
    """Work that a closed window holds back now may be due when its cluster begins, so it is not left over yet."""
    held_back = session.run_file(LEFT_OVER)
    if held_back.exists():
        held_back.unlink()
        return True
    return any(step.kind == "change" and step.expects_change and not step.is_done() for step in plan.steps)


def run_steps(session: Session, *steps: Step) -> Report:
    """Run work that is less than an operation, such as one node's drain."""
    runner = _Runner(session, defer_rollouts=False)
    runner.follow(Plan(steps))
    return runner.report


def _checked_plan(operation: Operation, *, is_quiet: bool = False) -> Plan:
    """Plan the operation and print the plan. Refuse with every problem at once."""
    session = operation.session
    with write_rules(is_read_only=True, runs_during=operation.runs_during):
        request, plan = operation.request(), Plan()
        problems = list(request.problems)
        try:
            with collecting(problems):
                plan = operation.plan()
                problems += plan.problems
                if plan.has_api and plan.steps:
                    problems += _member_problems(operation)
                if plan.has_api and any(step.takes_lease for step in plan.steps):
                    session.require_write_access()
        except TalosError as error:
            if not (wrong := [*_unconfirmed(session, request), *problems]):
                raise
            raise Refusal(*wrong, Problem(f"cluster {session.cluster.name}", str(error))) from None
        # The user has to see a plan in order to consent to it.
        unconfirmed = [*_unconfirmed(session, request), *_unconfirmed(session, plan)]
        if not problems and (unconfirmed or not is_quiet):
            _show(session, plan)
    refuse_if_any([*unconfirmed, *problems])
    return plan


def _member_problems(operation: Operation) -> Iterator[Problem]:
    session = operation.session
    find = partial(find_unknown_nodes, session)
    try:
        found = session.read_with_retries("the cluster's members", find) if operation.needs_every_member else find()
    except Unreadable:
        return
    yield from filter(None, map(operation.unknown_node_problem, found))


def _unconfirmed(session: Session, plan: Plan) -> list[Problem]:
    return [each.problem for each in plan.confirmations if not each.is_given(session.cluster)]


def _show(session: Session, plan: Plan) -> None:
    if plan.heading:
        titles = [step.title for step in plan.steps if step.title and not step.is_done()]
        lines = [f"{number}. {title}" for number, title in enumerate(titles, 1)] or ["Nothing to do."]
        session.say("\n".join([f"{plan.heading}:", *plan.notes, *lines]))


def _carry_out(operation: Operation, plan: Plan, defer_rollouts: bool) -> Report:
    runner, paused = _Runner(operation.session, defer_rollouts), operation.session.run_file(PAUSED_OPERATION)
    paused.unlink(missing_ok=True)
    with write_rules(runs_during=operation.runs_during):
        runner.follow(plan)
    if runner.report.waves is not None:
        paused.write_text(operation.name)
    return runner.report


class _Runner:
    def __init__(self, session: Session, defer_rollouts: bool) -> None:
        self.report = Report()
        self._session = session
        self._defer_rollouts = defer_rollouts
        self._has_access = False

    def follow(self, plan: Plan) -> None:
        try:
            for step in plan.steps:
                if self.report.waves is not None:
                    return
                if not step.is_done():
                    self._take(step, announce=bool(plan.heading))
        except Deferred as deferred:
            self.report.is_finished = False
            if deferred.has_changed:
                self.report.changes.append(step)
        except TalosError as error:
            if not self._session.check_mode:
                plan.on_failure(error)
            raise

    def _take(self, step: Step, announce: bool) -> None:
        session = self._session
        if step.in_window and is_held_back(session, step.in_window, step.timed_as, is_repair=step.is_repair):
            raise Deferred
        if step.takes_lease:
            self._take_lease()
        with session.exclusive(step.lock) if step.lock else nullcontext():
            if self._defer_rollouts and (waves := step.waves()) is not None:
                self.report.waves = waves
            elif step.kind == "check":
                self._replan(step)
            elif session.check_mode:
                self._pass_over(step)
            else:
                self._apply(step, announce)

    def _take_lease(self) -> None:
        """Take the Lease before the first change. After that, the write barrier renews it with each write."""
        session = self._session
        if not self._has_access:
            # An only control plane may be restarting its API server.
            claim = session.require_write_access if session.check_mode else session.before_write
            session.wait("the Kubernetes API", claim)
        self._has_access = True

    def _replan(self, step: Step) -> None:
        with write_rules(is_read_only=True):
            plan = cast(Callable[[], Plan | None], step.apply)() or Plan()
            if not plan.problems:
                _show(self._session, plan)
        refuse_if_any([*_unconfirmed(self._session, plan), *plan.problems])
        self.follow(plan)

    def _pass_over(self, step: Step) -> None:
        if step.kind == "change" and step.expects_change:
            self.report.changes.append(step)
        for step_id in filter(None, [step.id, *step.covers]):
            self._session.run_file(f"assumed-{step_id}").touch()
        for warning in step.forecast():
            self.report.forecast.append(warning)
            self._session.warn(warning)

    def _apply(self, step: Step, announce: bool) -> None:
        if announce and step.title:
            self._session.say(step.title.partition("\n")[0])
        if step.kind == "replan":
            self._replan(step)
            return
        began = clock.now()
        with self._session.without_lease(when=not step.needs_lease):
            outcome = step.apply()
        if step.timed_as:
            measure(self._session, step.timed_as, began)
        if step.kind == "change" and outcome is not False:
            self.report.changes.append(step)
