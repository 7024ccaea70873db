"""The collection's clock, on the virtual time of an in-memory lab."""

import fcntl
from collections import deque
from contextlib import suppress
from contextvars import copy_context
from datetime import UTC, datetime

from ansible_collections.bronze.talos.plugins.module_utils._base.clock import Clock

# How often a job looks whether a lock has become free.
LOCK_POLL_SECONDS = 0.05


class VirtualClock(Clock):
    def __init__(self, scheduler):
        self._scheduler, self._loop = scheduler, scheduler.loop

    def now(self):
        return datetime.fromtimestamp(self._loop.epoch + self._loop.time(), UTC)

    def monotonic(self):
        return self._loop.time()

    def sleep(self, seconds):
        self._scheduler.sleep(seconds)

    def run_together(self, calls, workers):
        """The calls begin in order, and each runs until it has to wait."""
        waiting, results, errors = deque(enumerate(calls)), {}, {}

        def work():
            while waiting:
                index, call = waiting.popleft()
                try:
                    results[index] = copy_context().run(call)
                except BaseException as error:
                    errors[index] = error

        for job in [self._scheduler.spawn(work) for _ in range(min(workers, len(calls)))]:
            job.exception()
        self._scheduler.require_alive()
        if errors:
            raise errors[min(errors)]
        return [results[index] for index in range(len(calls))]

    def repeat(self, seconds, call):
        return Repetition(self._scheduler, seconds, call)

    def lock(self):
        return Lock(self._scheduler)


class Repetition:
    def __init__(self, scheduler, seconds, call):
        self._scheduler, self._is_cancelled = scheduler, False
        self._pause(seconds)
        self._job = scheduler.spawn(lambda: self._repeat(seconds, call))

    def cancel(self):
        self._is_cancelled = True
        self._end_pause()

    def join(self):
        self._job.result()

    def _repeat(self, seconds, call):
        while not self._is_cancelled:
            self._scheduler.wait(self._due)
            if not self._is_cancelled:
                call()
                self._pause(seconds)

    def _pause(self, seconds):
        self._due = self._scheduler.loop.create_future()
        self._timer = self._scheduler.loop.call_later(seconds, self._end_pause)

    def _end_pause(self):
        self._timer.cancel()
        if not self._due.done():
            self._due.set_result(None)


class Executor:
    """As much of `ThreadPoolExecutor` as tests use. Its jobs go on while the test waits."""

    def __init__(self, scheduler):
        self._scheduler, self._jobs = scheduler, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self._jobs:
            job.exception()

    def submit(self, function, *arguments, **keywords):
        self._jobs.append(self._scheduler.spawn(lambda: function(*arguments, **keywords), new_process=True))
        return self._jobs[-1]

    def map(self, function, items):
        jobs = [self.submit(function, item) for item in items]
        return (job.result() for job in jobs)


class Lock:
    def __init__(self, scheduler):
        self._scheduler, self._is_held = scheduler, False

    def __enter__(self):
        while self._is_held:
            self._scheduler.sleep(LOCK_POLL_SECONDS)
        self._is_held = True

    def __exit__(self, *_):
        self._is_held = False


def yielding_flock(flock, clock):
    """Return an `fcntl.flock` that lets the holder go on, where the real one would block the only thread."""

    def lock(file, operation):
        while not operation & fcntl.LOCK_NB:
            with suppress(BlockingIOError):
                return flock(file, operation | fcntl.LOCK_NB)
            clock.sleep(LOCK_POLL_SECONDS)
        return flock(file, operation)

    return lock
