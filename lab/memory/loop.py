"""An asyncio event loop whose time passes only when nothing is left to do."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any


class StalledError(RuntimeError):
    """The loop was asked to wait for something, but no callback or timer is left that could bring it about."""


class VirtualLoop(asyncio.BaseEventLoop):
    """Jumps to its next timer instead of sleeping. It has no file descriptor and no thread, so it survives a fork."""

    def __init__(self, epoch: float | None = None) -> None:
        super().__init__()
        self.epoch = float(int(time.time())) if epoch is None else epoch
        """The Unix time at which `time()` was zero."""
        self._elapsed = 0.0
        # The base class waits by calling `_selector.select(timeout)`.
        self._selector = self
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._elapsed

    def advance(self, seconds: float) -> None:
        """Let that much time pass, and run all that becomes due."""
        passed = self.create_future()
        self.call_later(max(seconds, 0), passed.set_result, None)
        self.run_until_complete(passed)

    def select(self, timeout: float | None) -> list[Any]:
        if timeout is None:
            raise StalledError("every task of the lab waits, and no timer is set")
        self._elapsed += timeout
        return []

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Run the function at once: work that would need a thread takes no virtual time."""
        outcome = self.create_future()
        try:
            outcome.set_result(func(*args))
        except Exception as error:
            outcome.set_exception(error)
        return outcome

    def _process_events(self, event_list: list[Any]) -> None:
        """There are no sockets, so there are no events."""

    def _write_to_self(self) -> None:
        """The loop never sleeps, so nothing has to wake it."""
