"""Tables in plain text."""

from collections.abc import Mapping, Sequence


def as_table(rows: Sequence[Mapping[str, object]], headings: Mapping[str, str]) -> str:
    """`headings` has the columns by the rows' keys. A value that is None or missing is shown as a dash."""
    cells = [list(headings.values()), *([_cell(row.get(key)) for key in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else str(value)
