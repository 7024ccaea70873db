"""Polling with a deadline."""

import time
from collections.abc import Callable, Iterable

from conformance.errors import Failure


def wait_for(what: str, problems: Callable[[], Iterable[str]], seconds: float) -> None:
    """Return once `problems` yields nothing. A Failure that it raises counts as a problem."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            found = list(problems())
        except Failure as error:
            found = [str(error)]
        if not found:
            return
        if time.monotonic() >= deadline:
            raise Failure(f"Waited {seconds:.0f} s for {what}: {'; '.join(found)}")
        time.sleep(1)
