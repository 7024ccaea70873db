"""What each step came to, and the verdict on the run."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from conformance.gaps import Gap

NOT_MEASURED = "not measured"
NO_CLUSTER = "-"


class Result(BaseModel):
    step: str
    outcome: Literal["passed", "skipped", "failed", "not run"] = "not run"
    # What the step did, why it was skipped, or how it failed.
    note: str = ""
    seconds: float | None = None
    # The gaps, or the text that the table shows in their place.
    endpoint: list[Gap] | str = NO_CLUSTER
    pods: list[Gap] | str = NO_CLUSTER

    def gaps(self) -> Iterator[tuple[str, Gap]]:
        for probe, measured in (("the endpoint", self.endpoint), ("the API from pods", self.pods)):
            if not isinstance(measured, str):
                yield from ((probe, gap) for gap in measured)


class Results(BaseModel):
    heading: str
    on_lab: bool
    rows: list[Result]

    def put(self, result: Result) -> None:
        steps = [row.step for row in self.rows]
        if result.step in steps:
            self.rows[steps.index(result.step)] = result
        else:
            self.rows.append(result)

    def judges(self, row: Result) -> bool:
        """The lab's control planes share one real API server, which restarts whenever their secrets change."""
        return not (self.on_lab and row.step == "rotate")

    def problems(self) -> Iterator[str]:
        """The run passes if there are none."""
        for row in self.rows:
            if row.outcome == "failed":
                yield f"{row.step} failed: {row.note}"
            for probe, gap in row.gaps():
                if gap.fails and self.judges(row):
                    yield f"{row.step}: {describe(probe, gap)}, which the plan did not announce."
            if row.endpoint == NOT_MEASURED or (row.pods == NOT_MEASURED and not self.on_lab):
                yield f"{row.step}: a probe could not measure."
        if left := [row.step for row in self.rows if row.outcome == "not run"]:
            yield f"These steps did not run: {', '.join(left)}."


def describe(probe: str, gap: Gap) -> str:
    detail = f" ({gap.detail})" if gap.detail else ""
    return (
        f"{probe} was down for {gap.seconds:.1f} s from {datetime.fromtimestamp(gap.start, UTC):%H:%M:%S} UTC{detail}"
    )
