"""The time, and whatever takes time. All code asks here, so a task's caller can pass in another clock."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from threading import Event, Lock, Thread
from typing import Any, TypeVar

Result = TypeVar("Result")


class Repetition:
    """Makes a call at intervals, in a background thread."""

    def __init__(self, seconds: float, call: Callable[[], None]) -> None:
        self._cancelled = Event()
        self._thread = Thread(target=copy_context().run, args=(self._repeat, seconds, call), daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        self._cancelled.set()

    def join(self) -> None:
        """After `cancel`, wait for a call that is under way."""
        self._thread.join()

    def _repeat(self, seconds: float, call: Callable[[], None]) -> None:
        while not self._cancelled.wait(seconds):
            call()


class Clock:
    """The system's clock."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def run_together(self, calls: Sequence[Callable[[], Result]], workers: int) -> list[Result]:
        """Return each call's result. An error is raised once every call that began has ended."""
        with ThreadPoolExecutor(workers) as pool:
            contexts = [copy_context() for _ in calls]
            return list(pool.map(lambda context, call: context.run(call), contexts, calls))

    def repeat(self, seconds: float, call: Callable[[], None]) -> Repetition:
        return Repetition(seconds, call)

    def lock(self) -> AbstractContextManager[Any]:
        """Return a lock that the calls of `run_together` may hold while they sleep."""
        return Lock()


SYSTEM_CLOCK = Clock()
_CURRENT = ContextVar("clock", default=SYSTEM_CLOCK)


@contextmanager
def using(clock: Clock) -> Iterator[None]:
    token = _CURRENT.set(clock)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def current() -> Clock:
    return _CURRENT.get()


def now() -> datetime:
    return current().now()


def monotonic() -> float:
    return current().monotonic()


def sleep(seconds: float) -> None:
    current().sleep(seconds)
