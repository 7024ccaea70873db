"""Ansible's workers without the fork: each task runs to its end when the strategy queues it.

This file and `ansible_state.py` depend on ansible-core's internals. test_inline_ansible.py shows when those change.
"""

import copy
import pickle
from collections import deque
from contextvars import Context
from functools import partial
from types import SimpleNamespace

from ansible._internal._task import TaskContext
from ansible.executor import task_queue_manager
from ansible.executor.task_executor import TaskExecutor
from ansible.executor.task_result import _RawTaskResult
from ansible.plugins import strategy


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

    def __init__(self, *, final_q, task_vars, host, task, play_context, loader, variable_manager, **others):
        self._queue, self._host, self._task = final_q, host, _private_copy(task)
        self._arguments = (
            dict(task_vars),
            play_context,
            loader,
            others["shared_loader_obj"],
            final_q,
            variable_manager,
        )

    def start(self):
        with TaskContext(self._task):
            result = TaskExecutor(self._host, self._task, *self._arguments).run()
            fields = self._task.dump_attrs()
        self._queue.send_task_result(
            _RawTaskResult(host=self._host, task=self._task, return_data=result, task_fields=fields)
        )

    def is_alive(self):
        return False

    def close(self):
        pass


def _private_copy(task):
    """A worker writes one host's values into its task, and into the blocks and includes around the task."""
    own = copy.copy(task)
    for name in ("_args", "_vars", "_loop_control"):
        if name in vars(task):
            setattr(own, name, copy.copy(getattr(task, name)))
    if task._parent:
        own._parent = _private_copy(task._parent)
    return own


def inline_workers(null_descriptor):
    """Return the attributes to replace, each as (owner, name, value)."""
    threading = SimpleNamespace(**{**vars(strategy.threading), "Thread": InlineResultsThread})
    # The test's own signal handlers and standard streams must stay as they are.
    signal = SimpleNamespace(SIGTERM=None, SIGINT=None, signal=lambda number, handler: None)
    return [
        (strategy, "WorkerProcess", InlineWorker),
        (strategy, "threading", threading),
        (task_queue_manager, "FinalQueue", InlineQueue),
        (task_queue_manager, "signal", signal),
        *((task_queue_manager, f"{stream}_FILENO", null_descriptor) for stream in ("STDIN", "STDOUT", "STDERR")),
    ]
