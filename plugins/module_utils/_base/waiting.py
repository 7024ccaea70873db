"""Waits with a deadline, which say what they wait for whenever that changes."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from . import clock
from .errors import DeadlineExpired, Unreadable, name_some
from .proxy import ProxyFailure

# What still stands in the way, one reason or many. Nothing means done.
Blockers = str | Iterable[str] | None
Judge = Callable[[Any], Blockers]
Say = Callable[[str], None]
Seen = TypeVar("Seen")

FIRST_PAUSE, LONGEST_PAUSE, GROWTH = 0.25, 5.0, 1.25
HEARTBEAT = 60
# What differs from one attempt to the next while the cause stays: ports, moments and durations.
INCIDENTAL = re.compile(
    r"(?<=[\w\]]):\d{4,5}\b|(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*|\b(?:[\d.]+ ?(?:[mµn]?s|m|h))+\b"
)


class GaveUp(DeadlineExpired):
    def __init__(self, wait: str, left: str) -> None:
        """`wait` names what was waited for and what blocked it, and `left` the state that things are in."""
        super().__init__(f"{wait}. {left}".rstrip())
        self.wait = wait


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    return f"{rest} s"


def gist(blocker: str) -> str:
    return INCIDENTAL.sub("", blocker)


def blocker_of(probe: Callable[[], Blockers]) -> str:
    """Return the probe's blockers as text. An error while reading is a blocker too."""
    try:
        return _worded(probe())
    except Unreadable as error:
        return str(error)


def _worded(blockers: Any) -> str:
    return blockers if isinstance(blockers, str) else name_some(list(blockers or ()))


def wait_for(
    what: str, look: Callable[[], Seen], timeout: float, say: Say, left: str = "", judge: Judge | None = None
) -> Seen:
    """Poll `look` until nothing blocks, and return its last result. `judge`, if given, finds the blockers in it.

    If the deadline passes, `left` tells the operator what state things are in.
    """
    deadline = clock.monotonic() + timeout
    pause, said, said_at = FIRST_PAUSE, "", 0.0
    while True:
        proxy_failure = None
        try:
            seen = look()
            if not (blocker := _worded(judge(seen) if judge else seen)):
                return seen
        except Unreadable as error:
            blocker = str(error)
        except ProxyFailure as error:
            blocker, proxy_failure = str(error), error
        now = clock.monotonic()
        if now >= deadline:
            # Callers draw conclusions about a node from an expired wait.
            if proxy_failure:
                raise proxy_failure
            raise GaveUp(f"Gave up after {timeout:.0f} s waiting for {what}: {blocker.rstrip('.')}", left)
        if gist(blocker) != said or now - said_at > HEARTBEAT:
            waited = now - deadline + timeout
            progress = f" ({duration(waited)} of {duration(timeout)})" if waited >= 1 else ""
            say(f"waiting for {what}: {blocker}{progress}")
            said, said_at = gist(blocker), now
        clock.sleep(min(pause, deadline - now))
        pause = min(pause * GROWTH, LONGEST_PAUSE)
