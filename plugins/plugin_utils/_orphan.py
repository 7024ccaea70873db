"""A task must not outlive its run. Ansible gives each worker a session of its own, which a kill of the run misses."""

import multiprocessing
import os
import signal
from functools import cache
from threading import Thread

# Workers that were forked later hold the run's end of the sentinel open too, so the parent is also looked at.
LOOK_EVERY = 0.05


def run_pid() -> int:
    parent = multiprocessing.parent_process()
    return parent.pid if parent and parent.pid else os.getpid()


@cache
def end_with_the_run() -> None:
    if parent := multiprocessing.parent_process():
        Thread(target=_watch, args=(parent,), daemon=True).start()


def _watch(parent: multiprocessing.process.BaseProcess) -> None:
    while parent.is_alive() and os.getppid() == parent.pid:
        parent.join(LOOK_EVERY)
    # The worker's group has its talosctl and helm. Without one of its own, it shares the user's shell's.
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)
