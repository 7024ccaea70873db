"""Ansible's workers without the fork.

On a lab in memory each worker is a job of the lab's scheduler, so the hosts of a wave overlap in virtual time. Without
a lab, each task runs to its end when the strategy queues it.

This file and `ansible_state.py` depend on ansible-core's internals. test_inline_ansible.py shows when those change.
"""

import asyncio
import copy
import pickle
from asyncio import FIRST_COMPLETED
from collections import deque
from contextvars import Context
from functools import partial
from types import SimpleNamespace

from ansible._internal._task import TaskContext
from ansible.executor import task_queue_manager
from ansible.executor.task_executor import TaskExecutor
from ansible.executor.task_result import _RawTaskResult
from ansible.plugins import strategy
from ansible.plugins.strategy import free

# The free strategy cannot tell what it waits for, so it looks again after this much virtual time.
FREE_POLL_SECONDS = 0.5


class InlineQueue(task_queue_manager.FinalQueue):
    """Hands each message to the strategy at once, so that the strategy never has to poll."""

    def __init__(self):
        self._messages = deque()
        self.deliver = None

    def put(self, message):
        # As between processes, the receiver gets a copy, and knows nothing of the sender's context.
        self._messages.append(pickle.loads(pickle.dumps(message)))
        Context().run(self.deliver)

    def get(self):
        if not self._messages:
            raise EOFError
        return self._messages.popleft()

    def close(self):
        pass


class InlineResultsThread:
    """The strategy's loop over the queue returns at EOFError, so the queue can call it for each message."""

    def __init__(self, target, args):
        (owner,) = args
        owner._final_q.deliver = partial(target, owner)

    def start(self):
        pass

    def join(self):
        pass


class InlineWorker:
    exitcode = 0

    def __init__(self, pool, *, final_q, task_vars, host, task, play_context, loader, variable_manager, **others):
        self._pool, self._job = pool, None
        self._queue, self._host, self._task = final_q, host, _private_copy(task)
        plugins = others["shared_loader_obj"]
        self._arguments = (dict(task_vars), play_context, loader, plugins, final_q, variable_manager)

    def start(self):
        self._job = self._pool.start(self._run)

    def is_alive(self):
        return bool(self._job) and not self._job.done()

    def terminate(self):
        self._job.kill()
        self._job.exception()

    def close(self):
        pass

    def _run(self):
        with TaskContext(self._task):
            result = TaskExecutor(self._host, self._task, *self._arguments).run()
            fields = self._task.dump_attrs()
        self._queue.send_task_result(
            _RawTaskResult(host=self._host, task=self._task, return_data=result, task_fields=fields)
        )


class WorkerPool:
    def __init__(self, scheduler):
        self._scheduler = scheduler
        self._jobs = []

    def start(self, work):
        if not self._scheduler:
            return work()
        self._jobs.append(self._scheduler.spawn(work))
        return self._jobs[-1]

    def wait(self, timeout=None):
        """Stands for the strategy's polling: it returns once a worker has ended, and raises what that one raised."""
        if not self._jobs:
            return
        self._scheduler.run(
            asyncio.wait([job.ended for job in self._jobs], timeout=timeout, return_when=FIRST_COMPLETED)
        )
        for job in [job for job in self._jobs if job.done()]:
            self._jobs.remove(job)
            job.result()


def _private_copy(task):
    """A worker writes one host's values into its task, and marks the task's parent as final."""
    own = copy.copy(task)
    for name in ("_args", "_vars", "_loop_control"):
        if name in vars(task):
            setattr(own, name, copy.copy(getattr(task, name)))
    if task._parent:
        own._parent = _private_copy(task._parent)
    return own


def inline_workers(scheduler, null_descriptor):
    """Return the attributes to replace, each as (owner, name, value)."""
    pool = WorkerPool(scheduler)
    threading = SimpleNamespace(**{**vars(strategy.threading), "Thread": InlineResultsThread})
    # The test's own signal handlers and standard streams must stay as they are.
    signal = SimpleNamespace(SIGTERM=None, SIGINT=None, signal=lambda number, handler: None)
    return [
        (strategy, "WorkerProcess", partial(InlineWorker, pool)),
        (strategy, "time", SimpleNamespace(sleep=lambda _: pool.wait())),
        (free, "time", SimpleNamespace(sleep=lambda _: pool.wait(FREE_POLL_SECONDS))),
        (strategy, "threading", threading),
        (task_queue_manager, "FinalQueue", InlineQueue),
        (task_queue_manager, "signal", signal),
        *((task_queue_manager, f"{stream}_FILENO", null_descriptor) for stream in ("STDIN", "STDOUT", "STDERR")),
    ]
