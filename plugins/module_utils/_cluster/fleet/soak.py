"""Watching a cluster after its work, before the next cluster begins."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..._base import clock
from ..._base.errors import Problem, TalosError, Unreadable, name_some
from ..._base.waiting import GaveUp, duration, wait_for
from ..._contracts.finding import Finding
from ..._inventory.cluster import Node
from ..left_over import leave_for_later
from ..record.format import Record
from ..record.pause import Pause
from ..session import Session
from .health import HealthCheck, check_health

# The record's annotation for the last soak that has passed.
PASSED = "bronze.talos/soak"
SECONDS_BETWEEN_CHECKS = 30
# One failed check may be a lost packet on the way to the cluster. This many of the last few are a fault, even one
# that comes and goes.
MOST_FAILED_CHECKS, RECENT_CHECKS = 3, 10
SECONDS_BETWEEN_REPORTS = 300


class Soak:
    def __init__(self, session: Session, nodes: Sequence[Node], later: Sequence[str]) -> None:
        self._session, self._nodes, self._later = session, nodes, later
        self._seconds = session.settings.soak.total_seconds()
        self._latest = HealthCheck([], None)

    def run(self, *, always_check: bool) -> bool:
        """Return whether the next cluster may begin. That is not so after a pause, and ill health raises an error."""
        record = None
        # The health check reports an API that does not answer. Without that check, the cluster need not have one yet.
        with suppress(Unreadable):
            record = self._session.records.as_stored()
        if self._stops_for_pause(record):
            return False
        if not (self._seconds or always_check):
            return True
        if self._session.check_mode:
            length = f"stay healthy for {duration(self._seconds)}" if self._seconds else "be healthy"
            self._session.say(f"it would have to {length} before the next cluster begins")
            return True
        # Right after the last node, replicas may still be rebuilding and pods starting.
        first = self._await(lambda check: check.problems, self._session.settings.wait_timeout)
        if first.closed_gates:
            first = self._await(lambda check: check.blockers, _timeout_of(first.closed_gates))
        if self._stops_for_pause(first.record):
            return False
        if not self._seconds:
            return True
        if self._has_passed(first):
            self._session.say(f"it has passed a soak of {duration(self._seconds)}, and has not changed since")
            return True
        return self._watch(first)

    def _check(self) -> HealthCheck:
        self._latest = check_health(self._session, self._nodes, with_running=bool(self._seconds))
        return self._latest

    def _await(self, findings: Callable[[HealthCheck], Sequence[Finding]], timeout: float) -> HealthCheck:
        def blockers(check: HealthCheck) -> list[str]:
            return [] if self._pause(check.record) else [finding.headline for finding in findings(check)]

        try:
            return wait_for("the cluster to be healthy", self._check, timeout, self._session.say, judge=blockers)
        except GaveUp:
            raise self._failure(f"did not become healthy within {duration(timeout)}", findings(self._latest)) from None

    def _watch(self, first: HealthCheck) -> bool:
        began, reported, last_open = clock.monotonic(), 0.0, 0.0
        check, failures = first, deque([False], RECENT_CHECKS)
        self._session.say(f"soaking for {duration(self._seconds)}")
        # Only a check that has passed ends the soak.
        while (left := began + self._seconds - clock.monotonic()) > 0 or check.blockers:
            clock.sleep(SECONDS_BETWEEN_CHECKS if check.blockers else min(SECONDS_BETWEEN_CHECKS, left))
            check, elapsed = self._check(), clock.monotonic() - began
            if self._stops_for_pause(check.record):
                return False
            failures.append(bool(check.problems))
            if sum(failures) >= MOST_FAILED_CHECKS:
                raise self._failure(f"became unhealthy in its soak, after {duration(elapsed)}", check.problems)
            if check.problems:
                self._session.say(f"a health check has failed: {name_some([each.headline for each in check.problems])}")
            elif changes := check.changes_since(first):
                raise self._failure(f"did not stay the same in its soak: {name_some(changes)}")
            elif check.closed_gates:
                self._bear_with(check.closed_gates, elapsed - last_open)
            else:
                last_open = elapsed
                if elapsed - reported >= SECONDS_BETWEEN_REPORTS and elapsed < self._seconds:
                    self._session.say(f"still healthy ({duration(elapsed)} of {duration(self._seconds)})")
                    reported = elapsed
        self._session.say(f"it has stayed healthy for {duration(self._seconds)}")
        self._remember(first)
        return True

    def _bear_with(self, closed_gates: Sequence[Finding], seconds: float) -> None:
        """A gate also closes in normal work, as during a backup, so it has time to open again."""
        if seconds > (timeout := _timeout_of(closed_gates)):
            raise self._failure(f"had a gate closed for over {duration(timeout)} in its soak", closed_gates)
        self._session.say(name_some([each.headline for each in closed_gates]))

    def _pause(self, record: Record | None) -> Pause | None:
        return None if "while_paused" in self._session.settings.allow else Pause.of(record)

    def _stops_for_pause(self, record: Record | None) -> bool:
        if pause := self._pause(record):
            self._session.say(f"no further cluster begins, since this one is {pause}")
            leave_for_later(self._session, "pause", "the soak")
        return pause is not None

    def _has_passed(self, check: HealthCheck) -> bool:
        with suppress(Unreadable, ValueError, TypeError, KeyError):
            passed = json.loads(self._session.records.annotations()[PASSED])
            return bool(passed["digest"] == check.digest and passed["seconds"] >= self._seconds)
        return False

    def _remember(self, check: HealthCheck) -> None:
        """If the soak has used up the window, the next run can then go straight on to the next cluster."""
        try:
            self._session.records.annotate(PASSED, json.dumps({"digest": check.digest, "seconds": self._seconds}))
        except TalosError as error:
            cause = f"it could not be stored in the cluster record, so the next run repeats it: {error}"
            self._session.warn(Problem(f"the soak of {self._session.cluster.name}", cause))

    def _failure(self, what: str, findings: Sequence[Finding] = ()) -> TalosError:
        lines = [f"Cluster {self._session.cluster.name} {what}."]
        lines += (f"{number}. {finding}" for number, finding in enumerate(findings, 1))
        if self._later:
            only_later = f"-e talos_clusters={','.join(self._later)}"
            lines.append(f"This run leaves {name_some(self._later)} untouched. To go on regardless, add {only_later}.")
        return TalosError("\n".join(lines))


def _timeout_of(closed_gates: Sequence[Finding]) -> float:
    return max(each.timeout for each in closed_gates)
