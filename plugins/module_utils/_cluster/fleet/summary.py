"""The table for all clusters with which a reading job ends."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ..._base.table import as_table
from ..._inventory.hosts import hosts_by_cluster
from ..context import Context
from ..each_cluster import Outcomes

T = TypeVar("T")
Row = Mapping[str, object]


def say_summary(context: Context, outcomes: Outcomes[T] | Outcomes[T | None], row_of: Callable[[T], Row]) -> None:
    """Print one row for each cluster, if there are several. A row's keys are its columns, and the first is `result`."""
    rows = {name: row_of(result) for name, result in outcomes.results.items() if result is not None}
    rows |= {name: {"result": "failed"} for name in outcomes.failures}
    say_rows(context, {name: rows[name] for name in hosts_by_cluster(context.hosts) if name in rows})


def say_rows(context: Context, rows: Mapping[str, Row]) -> None:
    """Like `say_summary`, for a job that has each cluster's row by its name."""
    if len(rows) < 2:
        return
    named = [{"cluster": name or None, **row} for name, row in rows.items()]
    headings = {key: key.replace("_", " ").upper() for row in named for key in row}
    context.controller.say(f"\n{as_table(named, headings)}")


def distinct(values: Iterable[str | None]) -> str | None:
    """Return one cell for the values of many nodes, such as their versions in the middle of an upgrade."""
    return ",".join(sorted({value for value in values if value})) or None
