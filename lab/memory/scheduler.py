"""Runs blocking code side by side on virtual time, in an order that never varies.

Each job is a greenlet. Control changes hands only where a job waits, and time passes only while all jobs wait.
Threads may take turns at a scheduler, but never use it at once. A thread's jobs stand still until its next turn.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

from lab.memory.killed import Killed
from lab.memory.loop import VirtualLoop

Result = TypeVar("Result")


class Process:
    """The jobs of one run, which are killed together."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.is_killed = False
        self._scheduler = scheduler

    def kill(self) -> None:
        self.is_killed = True
        self._scheduler.wake()


@dataclass(eq=False)
class _Waiter:
    future: asyncio.Future[Any]
    process: Process | None
    runner: greenlet = field(default_factory=getcurrent)

    @property
    def can_go_on(self) -> bool:
        return self.future.done() or bool(self.process and self.process.is_killed)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.waiters: list[_Waiter] = []
        self.root = getcurrent()
        while self.root.parent is not None:
            self.root = self.root.parent


class Job(Generic[Result]):
    """A function that runs in the background, with the methods of a `concurrent.futures.Future`."""

    def __init__(self, scheduler: Scheduler, process: Process) -> None:
        self.process = process
        self.ended: asyncio.Future[None] = scheduler.loop.create_future()
        self.value: Result
        self.error: BaseException | None = None
        self._scheduler = scheduler

    def done(self) -> bool:
        return self.ended.done()

    def kill(self) -> None:
        self.process.kill()

    def exception(self) -> BaseException | None:
        """Wait for its end. A killed caller waits too, so that no job outlives the one that started it."""
        self._scheduler.wait(self.ended, killable=False)
        return self.error

    def result(self) -> Result:
        if error := self.exception():
            raise error
        return self.value


_PROCESS: ContextVar[tuple[Scheduler, Process] | None] = ContextVar("process", default=None)


class Scheduler:
    def __init__(self, loop: VirtualLoop) -> None:
        self.loop = loop
        # The process of code that runs outside `process()`.
        self.outermost = Process(self)
        self._thread = _ThreadState()
        self._is_idling = False

    @property
    def current(self) -> Process:
        entry = _PROCESS.get()
        return entry[1] if entry and entry[0] is self else self.outermost

    @contextmanager
    def process(self) -> Iterator[Process]:
        """Run the block as a process of its own. Its background jobs end with it."""
        process = Process(self)
        token = _PROCESS.set((self, process))
        try:
            yield process
        finally:
            _PROCESS.reset(token)
            process.kill()

    def spawn(self, work: Callable[[], Result], *, new_process: bool = False) -> Job[Result]:
        """The job begins when the caller next waits."""
        job: Job[Result] = Job(self, Process(self) if new_process else self.current)

        def run(caller: greenlet) -> None:
            caller.switch()
            _PROCESS.set((self, job.process))
            try:
                self.require_alive()
                job.value = work()
            except BaseException as error:
                job.error = error
            if new_process:
                job.kill()
            job.ended.set_result(None)
            # A greenlet that ends hands control to its parent.
            getcurrent().parent = self._next()

        runner = greenlet(run, self._thread.root)
        runner.gr_context = copy_context()
        # A greenlet inherits the recursion depth of the one that first enters it. If each job entered the next, the
        # depths would add up.
        runner.switch(getcurrent())
        start = self.loop.create_future()
        start.set_result(None)
        self._thread.waiters.append(_Waiter(start, None, runner))
        return job

    def require_alive(self) -> None:
        if self.current.is_killed:
            raise Killed

    def sleep(self, seconds: float) -> None:
        passed = self.loop.create_future()
        timer = self.loop.call_later(max(seconds, 0), passed.set_result, None)
        try:
            self.wait(passed)
        finally:
            timer.cancel()

    def run(self, work: Coroutine[Any, Any, Result], latency: float = 0, timeout: float | None = None) -> Result:
        """Run a coroutine of the lab. Other jobs go on only if it takes longer than `latency`, which always passes."""
        try:
            self.require_alive()
        except BaseException:
            work.close()
            raise
        task = self.loop.create_task(work)
        self.loop.advance(latency)
        timer = None
        if timeout is not None and not task.done():
            timer = self.loop.call_later(timeout, task.cancel)
        try:
            self.wait(task)
        finally:
            task.cancel()
            if timer:
                timer.cancel()
        if timer and task.cancelled():
            raise TimeoutError
        return task.result()

    def wait(self, future: asyncio.Future[Any], *, killable: bool = True) -> None:
        waiter = _Waiter(future, self.current if killable else None)
        if not waiter.can_go_on:
            future.add_done_callback(lambda _: self.wake())
            self._thread.waiters.append(waiter)
            try:
                if (runner := self._next()) is not waiter.runner:
                    runner.switch()
            finally:
                if waiter in self._thread.waiters:
                    self._thread.waiters.remove(waiter)
        if killable:
            self.require_alive()

    def wake(self) -> None:
        if self._is_idling:
            self.loop.stop()

    def _next(self) -> greenlet:
        """Let time pass until a job can go on, and return the one that has waited longest."""
        while True:
            for waiter in self._thread.waiters:
                if waiter.can_go_on:
                    self._thread.waiters.remove(waiter)
                    return waiter.runner
            self._is_idling = True
            try:
                self.loop.run_forever()
            finally:
                self._is_idling = False
