"""How a further subject joins a diagnosis: write a `Source`, and list it in sources.py."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..._contracts.finding import Finding
from ..session import Session
from .readings import Readings


@dataclass(frozen=True)
class Source:
    # What it reads, to complete "could not read ...", as in "the CNI".
    subject: str
    # Its session refuses writes, and ends every call by the diagnosis's deadline. So it must not wait or poll.
    # The diagnosis catches its errors, and reports the subject as unread. Sources are read side by side.
    read: Callable[[Session, Readings], Any]
    # A pure function of what `read` has returned.
    judge: Callable[[Any, Readings], Iterable[Finding]]
    # If so, it is left out while the Kubernetes API is down.
    needs_api: bool = True
