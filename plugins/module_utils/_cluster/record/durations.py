"""How long the latest nodes took, by the kind of work. A node's duration is stored by the write that releases it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from ..._base import clock
from ..session import Session
from .format import Record

# This run's own measurements. Those of work without a maintenance wait here for the next node's write.
MEASURED = "durations"
MOST_KEPT = 10
# For how long the only duration of its kind counts in full. If it fits no window, no other can come to correct it.
LONE_DURATION_COUNTS = timedelta(days=3)
# The work whose durations stand in until the work itself has been seen. Each has a drain in it.
SIMILAR = {
    "upgrade": ("reboot",),
    "reboot": ("upgrade",),
    "reinstall": ("upgrade", "reboot"),
    "kubelet": ("upgrade", "reboot"),
}


class Measurement(NamedTuple):
    # In seconds since the epoch.
    ended: int
    seconds: int


def measure(session: Session, kind: str, began: datetime) -> None:
    """Note that work has just ended. A `kind` may name a role after a slash, as in `upgrade/worker`."""
    now = clock.now()
    with session.run_file(MEASURED).open("a") as file:
        file.write(json.dumps([kind, int(now.timestamp()), max(round((now - began).total_seconds()), 0)]) + "\n")


def store_durations(session: Session, record: Record) -> None:
    """Call this inside an update of the record."""
    record.durations = json.dumps(_latest(session, record), separators=(",", ":"), sort_keys=True)


def durations_of(session: Session, record: Record, kind: str) -> list[Measurement]:
    """Return the durations of this kind, or else of the same work on any role, or else of similar work."""
    known, work = _latest(session, record), kind.partition("/")[0]
    if kind in known:
        return known[kind]
    for wanted in (work, *SIMILAR.get(work, ())):
        if found := [each for name in known if name.partition("/")[0] == wanted for each in known[name]]:
            return found
    return []


def expected_duration(seen: Sequence[Measurement], now: datetime, longest_window: timedelta) -> timedelta:
    """Return the longest duration. It may be an outlier, so by itself it closes at most half of a window."""
    if not seen:
        return timedelta()
    longest, *others = sorted((timedelta(seconds=each.seconds) for each in seen), reverse=True)
    if not others and now.timestamp() - seen[0].ended < LONE_DURATION_COUNTS.total_seconds():
        return longest
    return max([min(longest, longest_window / 2), *others])


def _latest(session: Session, record: Record) -> dict[str, list[Measurement]]:
    known: dict[str, list[Measurement]] = {}
    # Damaged durations must stop no run. The next node replaces them.
    with suppress(ValidationError):
        known = TypeAdapter(dict[str, list[Measurement]]).validate_json(record.durations or "{}")
    for kind, new in _measured_in_this_run(session).items():
        known[kind] = [*_still_counting(session, known.get(kind, [])), *new]
    return {kind: sorted(set(seen))[-MOST_KEPT:] for kind, seen in known.items() if seen}


def _measured_in_this_run(session: Session) -> dict[str, list[Measurement]]:
    measured: dict[str, list[Measurement]] = {}
    path = session.run_file(MEASURED)
    for kind, *values in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        measured.setdefault(kind, []).append(Measurement(*values))
    return measured


def _still_counting(session: Session, earlier: list[Measurement]) -> list[Measurement]:
    """A run with outside_window replaces the durations that fit no window. They keep every other run from measuring."""
    windows = session.settings.windows
    if not windows or not session.cluster.allows("outside_window"):
        return earlier
    longest_window = max(window.duration for window in windows)
    return [each for each in earlier if each.seconds < longest_window.total_seconds()]
