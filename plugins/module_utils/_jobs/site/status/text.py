"""Tables and durations, as status prints them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

SHORT_ID = 12


def as_table(rows: Sequence[dict[str, Any]], headings: Mapping[str, str]) -> str:
    cells = [list(headings.values()), *([_cell(key, row[key]) for key in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "-"
    return value[:SHORT_ID] if key == "schematic" else str(value)


def hours_or_days(time: timedelta) -> str:
    """Clocks differ, so a time that is just past may seem to lie ahead. It counts as none."""
    hours, minutes = divmod(max(time // timedelta(minutes=1), 0), 60)
    return f"{time.days}d" if time.days >= 2 else f"{hours}h{minutes:02}m"
