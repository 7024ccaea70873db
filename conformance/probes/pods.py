"""Collecting the pods' reports while a step runs, and finding the gaps in them."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from conformance.errors import Failure
from conformance.gaps import LIMIT, Gap, find_gaps
from conformance.workload import CORE, ready_pods

from .agent import REPORT_INTERVAL
from .api import Api
from .sampling import Span


class Report(BaseModel):
    """The history of one start of one pod's container."""

    pod: str
    started: float
    spans: list[Span]

    @property
    def last_answer(self) -> float:
        return self.spans[-1][1] if self.spans else self.started


class PodHistory(BaseModel):
    reports: dict[str, Report] = {}
    # When each pod was first and last seen Ready.
    seen: dict[str, Span] = {}

    def add(self, key: str, report: Report) -> None:
        """A restore brings older reports back, and those must not replace the newer ones."""
        if key not in self.reports or report.last_answer >= self.reports[key].last_answer:
            self.reports[key] = report

    def gaps(self, start: float, end: float) -> list[Gap] | None:
        """Return the times at which one running pod had no answer, and those at which no pod had any.

        Return None if no pod has reported on this time.
        """
        everyone = [span for report in self.reports.values() for span in report.spans if span[1] >= start]
        if not everyone:
            return None
        # The newest reports are still on their way.
        newest = max(last for _, last in everyone)
        if end - newest <= LIMIT + REPORT_INTERVAL:
            end = min(end, newest)
        found = [gap.model_copy(update={"detail": "every pod"}) for gap in find_gaps(everyone, start, end)]
        for report, until in self._lives():
            own = find_gaps(report.spans, max(start, report.started), min(end, until))
            found += [gap.model_copy(update={"detail": f"pod {report.pod}"}) for gap in own]
        return sorted(found, key=lambda gap: gap.start)

    def _lives(self) -> Iterator[tuple[Report, float]]:
        """Yield each report with the time until which its container is known to have run.

        A pod that loses the API and is then evicted never reports that. It shows as one that stayed Ready in silence.
        """
        latest = {report.pod: report for report in sorted(self.reports.values(), key=lambda each: each.started)}
        for report in self.reports.values():
            if latest[report.pod] is not report or report.pod not in self.seen:
                yield report, report.last_answer
        for pod, (first, last) in self.seen.items():
            report = latest.get(pod) or Report(pod=pod, started=first, spans=[])
            fell_silent = last - report.last_answer > LIMIT + REPORT_INTERVAL
            yield report, last if fell_silent else report.last_answer


class PodWatcher:
    def __init__(self, api: Api) -> None:
        self._api, self._history = api, PodHistory()
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def gaps(self, start: float, end: float) -> list[Gap] | None:
        with self._lock:
            return self._history.gaps(start, end)

    def silent_pods(self, since: float) -> list[str]:
        """Return a problem for each pod that has not reported an answer from the API since that time."""
        pods = self._poll()
        with self._lock:
            current = {report.pod for report in self._history.reports.values() if report.last_answer >= since}
        if not pods:
            return ["no pod of the workload is Ready"]
        return [f"pod {pod} has reported no answer from the API" for pod in pods if pod not in current]

    def _loop(self) -> None:
        while not self._stopped.is_set():
            # The pods keep their histories while the API is down.
            with suppress(Failure):
                self._poll()
            self._stopped.wait(REPORT_INTERVAL)

    def _poll(self) -> list[str]:
        now = time.time()
        pods = ready_pods(self._api)
        reports = self._api.get(f"{CORE}/configmaps/reports").get("data", {})
        with self._lock:
            for key, text in reports.items():
                self._history.add(key, Report.model_validate_json(text))
            for pod in pods:
                self._history.seen[pod] = (self._history.seen.get(pod, (now, now))[0], now)
        return pods
