"""Threads for work that waits on a process or the network."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from . import clock
from .errors import Unreadable

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_WORKERS = min(os.cpu_count() or 2, 8)
# Each talosctl takes some 80 MB.
PROCESS_WORKERS = 8
SOCKET_WORKERS = 64


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int = PROCESS_WORKERS
) -> dict[Item, Result]:
    """Return each item's result, in the items' order. An error is raised once all work that began has ended."""
    listed = list(items)
    results = clock.current().run_together([partial(work, item) for item in listed], workers)
    return dict(zip(listed, results, strict=True))


def read_each(read: Callable[[Item], Result | None], items: Iterable[Item]) -> dict[Item, Result]:
    """Read the items in parallel. Leave out those that cannot be read, and those whose answer is empty or false."""

    def attempt(item: Item) -> Result | None:
        try:
            return read(item)
        except Unreadable:
            return None

    return {item: answer for item, answer in in_parallel(attempt, items).items() if answer}
