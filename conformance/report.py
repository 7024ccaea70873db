"""The report, in Markdown that also reads well in a terminal."""

from conformance.gaps import LIMIT, Gap
from conformance.results import Result, Results, describe

HEADINGS = ["Step", "Result", "Time", "Longest gap: endpoint", "Longest gap: from a pod", "Note"]


def render(results: Results) -> str:
    rows = [HEADINGS, *(cells(row, results.judges(row)) for row in results.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    parts = [results.heading, table]
    if results.on_lab:
        parts.append("The lab's kubelets run no containers, so nothing was measured from a pod.")
    if not all(map(results.judges, results.rows)):
        parts.append("The lab has only one real API server, which a rotation restarts, so those gaps are not judged.")
    announced = [
        f"{row.step}: {describe(probe, gap)}."
        for row in results.rows
        for probe, gap in row.gaps()
        if gap.announced and gap.seconds > LIMIT
    ]
    if announced:
        parts.append(_listed("Announced gaps:", announced))
    problems = list(results.problems())
    parts.append(_listed("The run failed:", problems) if problems else "The run passed.")
    return "\n\n".join(parts) + "\n"


def cells(result: Result, is_judged: bool = True) -> list[str]:
    outcome: str = result.outcome
    if outcome == "passed" and is_judged and any(gap.fails for _, gap in result.gaps()):
        outcome = "unannounced gap"
    time = "-" if result.seconds is None else "{}:{:02}".format(*divmod(round(result.seconds), 60))
    note = "see below" if result.outcome == "failed" else result.note
    return [result.step, outcome, time, _longest(result.endpoint), _longest(result.pods), note]


def _longest(gaps: list[Gap] | str) -> str:
    if isinstance(gaps, str):
        return gaps
    if not gaps:
        return "none"
    longest = max(gaps, key=lambda gap: gap.seconds)
    return f"{longest.seconds:.1f} s, announced" if longest.announced else f"{longest.seconds:.1f} s"


def _listed(title: str, items: list[str]) -> str:
    return "\n".join([title, "", *("- " + item.replace("\n", "\n  ") for item in items)])
