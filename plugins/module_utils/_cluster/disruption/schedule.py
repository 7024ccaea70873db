"""When the windows of `talos_windows` are open."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim

from ..._inventory.variables.windows import LONGEST_WINDOW, Window

# Windows may adjoin for ever. They are joined only this far ahead, which is longer than any node takes.
HORIZON = timedelta(days=3)


@dataclass(frozen=True)
class Period:
    """A time without a gap in which at least one window is open.

    Its ends are in UTC, because Python subtracts two times of one zone as if the clocks never changed.
    """

    opens: datetime
    closes: datetime
    # The zone of the window that opens it, for messages.
    zone: tzinfo

    def show(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%a %Y-%m-%d %H:%M %Z}"


def periods(windows: Sequence[Window], now: datetime) -> Iterator[Period]:
    """Yield the period that is open now, if any, and then the later ones."""
    joined = None
    for each in heapq.merge(*(_occurrences(window, now) for window in windows), key=lambda each: each.opens):
        if joined is None:
            joined = each
        elif each.opens <= joined.closes and each.opens < max(joined.opens, now) + HORIZON:
            joined = replace(joined, closes=max(joined.closes, each.closes))
        else:
            yield joined
            joined = each


def open_period(windows: Sequence[Window], now: datetime) -> Period | None:
    first = next(periods(windows, now))
    return first if first.opens <= now else None


def next_period(windows: Sequence[Window], now: datetime, needed: timedelta) -> Period | None:
    """Return the next period to open that lasts longer than `needed`, or None if none does."""
    is_certain = any(window.duration > needed for window in windows)
    for each in periods(windows, now):
        if each.opens > now and each.closes - each.opens > needed:
            return each
        # Only windows that overlap can still be long enough, and they may never do so.
        if not is_certain and each.opens > now + LONGEST_WINDOW:
            break
    return None


def _occurrences(window: Window, now: datetime) -> Iterator[Period]:
    """As in Debian's cron, a time that the clocks skip comes when they have jumped, and one that they repeat once."""
    for start in CronSim(window.start, (now - window.duration).astimezone(window.timezone)):
        opens = start.astimezone(UTC)
        if opens + window.duration > now:
            yield Period(opens, opens + window.duration, window.timezone)
