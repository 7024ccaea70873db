"""What keeps a node from beginning: `talos_window_end`, a pause, or `talos_windows`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from datetime import timedelta

from ..._base import clock
from ..._base.errors import Problem, name_some
from ..._base.waiting import duration
from ..._clients.files import write_if_changed
from ..left_over import Reason, leave_for_later, left_over
from ..record.durations import durations_of, expected_duration
from ..record.format import Record
from ..record.journal import ROTATION
from ..record.pause import Pause, lifting_command
from ..session import Session
from .schedule import next_period, open_period
from .window_end import window_has_closed

# This file has the hold that has stopped the run.
STOPPED_BY = "stopped-by"
IGNORE_WINDOWS = "To begin now all the same, add -e talos_allow=outside_window."
IGNORE_PAUSE = "To exempt one run, add -e talos_allow=while_paused to it."

_IS_PLANNING_AHEAD = ContextVar("planning ahead", default=False)


@dataclass(frozen=True)
class Hold:
    reason: Reason
    subject: str
    cause: str
    remedy: str = ""

    def problem(self, consequence: str) -> Problem:
        return Problem(self.subject, f"{self.cause}, {consequence}", self.remedy)


def hold_on(session: Session, kind: str = "", *, is_repair: bool = False, record: Record | None = None) -> Hold | None:
    """Return why no node may begin now. With a `kind` of work, the window must also have time for it.

    Only talos_window_end holds back the repair of what is out of service already. Pass the `record` if it is at hand.
    """
    if window_has_closed(session):
        return Hold("window", "talos_window_end", "it has passed", "Give the next run a later one.")
    if is_repair:
        return None
    record = record or session.read_with_retries("the cluster record", session.records.as_stored)
    return _enforced(session, _earlier_hold(session) or _pause(session, record) or _window(session, record, kind))


def is_held_back(session: Session, work: str, kind: str = "", *, is_repair: bool = False) -> bool:
    """Return whether the work may not begin now. Then it is left for a later run."""
    if hold := hold_on(session, kind, is_repair=is_repair):
        leave(session, hold, [work])
    return hold is not None


def leave(session: Session, hold: Hold, work: Sequence[str]) -> None:
    """Leave hosts, or work in words, for a later run. Only the first call of a run warns."""
    with session.exclusive(STOPPED_BY):
        is_first = not _has_stopped(session)
        known = {each.work for each in left_over(session)}
        if not (new := [each for each in work if each not in known]):
            return
        write_if_changed(session.run_file(STOPPED_BY), json.dumps(astuple(hold)))
        for each in new:
            leave_for_later(session, hold.reason, each)
    left = f"{name_some(new)} {'is' if len(new) == 1 else 'are'} left for the next run"
    if _IS_PLANNING_AHEAD.get():
        return
    if is_first:
        session.warn(hold.problem(f"so {left}, and nothing further begins"))
    else:
        session.say(left)


@contextmanager
def planning_ahead() -> Iterator[None]:
    """Announce no work as left, in a plan for a cluster that begins later. Its window may be open by then."""
    token = _IS_PLANNING_AHEAD.set(True)
    try:
        yield
    finally:
        _IS_PLANNING_AHEAD.reset(token)


def pause_problems(session: Session) -> list[Problem]:
    """For an operation after which people touch the hardware. It must not succeed without having begun."""
    hold = _pause_only(session, session.records.as_stored())
    return [hold.problem("so no node is taken out of service")] if hold else []


def is_stopped_by_pause(session: Session, work: Sequence[str], record: Record | None = None) -> bool:
    """Return whether a pause stops this work, which needs no window. Then it is left for a later run."""
    if hold := _pause_only(session, record or session.records.as_stored()):
        leave(session, hold, work)
    return hold is not None


def rotation_hold(session: Session, record: Record, reboots: int) -> Hold | None:
    """The windows do not stop a rotation that has begun, so this one must have time for all its reboots."""
    return hold_on(session, record=record) or _enforced(session, _window(session, record, "reboot", reboots))


def _pause_only(session: Session, record: Record | None) -> Hold | None:
    earlier = _earlier_hold(session)
    return _enforced(session, earlier if earlier and earlier.reason == "pause" else _pause(session, record))


def _enforced(session: Session, hold: Hold | None) -> Hold | None:
    """Check mode only warns, so that a check by day shows the plan for the night."""
    if hold and session.check_mode:
        warned = session.run_file("hold-foreseen")
        if not warned.exists():
            session.warn(hold.problem("so no node would begin now"))
            warned.touch()
        return None
    return hold


def _has_stopped(session: Session) -> bool:
    return session.run_file(STOPPED_BY).exists() and any(
        each.reason in ("window", "pause") for each in left_over(session)
    )


def _earlier_hold(session: Session) -> Hold | None:
    """A run stays stopped. Otherwise a quick worker could overtake a control plane for which there was no time."""
    if not _has_stopped(session):
        return None
    hold = Hold(*json.loads(session.run_file(STOPPED_BY).read_text()))
    is_overridden = session.cluster.allows("while_paused" if hold.reason == "pause" else "outside_window")
    # Each task may have its own talos_window_end.
    return None if is_overridden or hold.subject == "talos_window_end" else hold


def _pause(session: Session, record: Record | None) -> Hold | None:
    pause = Pause.of(record)
    if pause is None or session.cluster.allows("while_paused"):
        return None
    remedy = f"Lift the pause with {lifting_command(session)}. {IGNORE_PAUSE}"
    return Hold("pause", f"cluster {session.cluster.name}", f"it is {pause}", remedy)


def _window(session: Session, record: Record | None, kind: str, times: int = 1) -> Hold | None:
    windows, now, name = session.settings.windows, clock.now(), session.cluster.name
    # An unfinished rotation keeps every other operation out, and some of its steps cannot wait for a day.
    if not windows or session.cluster.allows("outside_window") or (record and ROTATION in record.journal):
        return None
    seen = durations_of(session, record, kind) if record and kind else []
    needed = expected_duration(seen, now, max(window.duration for window in windows)) * times
    present = open_period(windows, now)
    if present and now + needed <= present.closes:
        return None
    takes = f"by the durations seen so far the work takes {_words(needed)}"
    following = next_period(windows, now, needed)
    if following is None:
        cause = f"no window of cluster {name} is long enough, since {takes}"
        return Hold("window", "talos_windows", cause, f"Give a window a longer duration. {IGNORE_WINDOWS}")
    opens = f"opens on {following.show(following.opens)}, in {_words(following.opens - now)}. {IGNORE_WINDOWS}"
    if present:
        cause = f"the window of cluster {name} closes in {_words(present.closes - now)}, and {takes}"
        return Hold("window", "talos_windows", cause, f"The next one that is long enough {opens}")
    return Hold("window", "talos_windows", f"cluster {name} is outside its windows", f"The next one {opens}")


def _words(time: timedelta) -> str:
    return duration(time.total_seconds())
