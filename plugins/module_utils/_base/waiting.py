"""Waits with a deadline, which say what they wait for whenever that changes."""

import re
import time
from collections.abc import Callable, Iterable

from .._clients.kubernetes import ApiError
from .._clients.talos_api import RpcError
from .errors import DeadlineExpired, Unreachable, name_some

# Says what still stands in the way, one reason or many. Nothing means done.
Probe = Callable[[], str | Iterable[str] | None]

FIRST_PAUSE, LONGEST_PAUSE, GROWTH = 0.25, 5.0, 1.25
HEARTBEAT = 60
UNREADABLE = (Unreachable, ApiError, RpcError)
# What differs from one attempt to the next while the cause stays: ports, moments and durations.
INCIDENTAL = re.compile(
    r"(?<=[\w\]]):\d{4,5}\b|(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*|\b(?:[\d.]+ ?(?:[mµn]?s|m|h))+\b"
)


def gist(blocker: str) -> str:
    return INCIDENTAL.sub("", blocker)


def blocker_of(probe: Probe) -> str:
    """What cannot be read blocks."""
    try:
        found = probe()
        return found if isinstance(found, str) else name_some(list(found or ()))
    except UNREADABLE as error:
        return str(error)


def wait_for(what: str, probe: Probe, timeout: float, say: Callable[[str], None], left: str = "") -> None:
    """`left` tells the operator, should the deadline pass, in what state things are."""
    deadline = time.monotonic() + timeout
    pause, said, said_at = FIRST_PAUSE, "", 0.0
    while blocker := blocker_of(probe):
        now = time.monotonic()
        if now >= deadline:
            raise DeadlineExpired(f"Gave up after {timeout:.0f} s waiting for {what}: {blocker}. {left}".rstrip())
        if gist(blocker) != said or now - said_at > HEARTBEAT:
            say(f"waiting for {what}: {blocker}")
            said, said_at = gist(blocker), now
        time.sleep(min(pause, deadline - now))
        pause = min(pause * GROWTH, LONGEST_PAUSE)
