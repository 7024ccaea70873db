"""Typed errors. The action base turns them into a task failure, in one place."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TypeVar

from .commands import for_hosts

MOST_NAMES_SHOWN = 8
T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """One reason to refuse or warn: the variable, file or thing at fault, the cause, and the remedy."""

    subject: str
    cause: str
    remedy: str = ""
    hosts: tuple[str, ...] = ()

    def on(self, *hosts: str) -> "Problem":
        return replace(self, hosts=hosts)

    def as_result(self) -> dict[str, object]:
        return {**vars(self), "remedy": for_hosts(self.remedy, self.hosts), "hosts": list(self.hosts)}

    def __str__(self) -> str:
        where = f"{name_some(self.hosts)}: " if self.hosts else ""
        return f"{where}{self.subject}: {self.cause.rstrip('.')}. {for_hosts(self.remedy, self.hosts)}".rstrip()


class TalosError(Exception):
    """A failure that is explained by its message alone."""

    # What the task returns all the same, such as the results of the clusters that did not fail.
    result: Mapping[str, object] = MappingProxyType({})


class Refusal(TalosError):
    """The request is wrong or unsafe, for all of these reasons."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = merge_hosts(problems)
        lines = [str(problem) for problem in self.problems]
        super().__init__(lines[0] if len(lines) == 1 else "\n- ".join([f"{len(lines)} problems:", *lines]))


class Unreadable(TalosError):
    """A system gave no answer, or an error for one. To a gate or a wait, that is a reason to block."""


class Unreachable(Unreadable):
    """No answer came, so nothing is known: not even whether a write arrived."""


class NothingArrived(Unreachable):
    """The request never left, so it is safe to send again."""


class ClockSkew(NothingArrived):
    """A node's certificate is not valid by this machine's clock."""

    def __init__(self, address: str, seconds: float) -> None:
        """`seconds` is how far ahead the certificate begins; if negative, how long ago it ended."""
        when = f"begins in {seconds:.0f} s" if seconds >= 0 else f"ended {-seconds:.0f} s ago"
        super().__init__(f"the clocks of {address} and of this machine differ: its certificate {when} by ours")


class DeadlineExpired(TalosError):
    """A wait ended without what it waited for."""


def certain(value: T | None) -> T:
    """Return a value that earlier code has made sure of. If it is None, the action base reports a bug."""
    if value is None:
        raise LookupError("a value that must exist is missing")
    return value


def refuse_if_any(problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise Refusal(*found)


@contextmanager
def collecting(problems: list[Problem], *hosts: str) -> Iterator[None]:
    """Add a refusal's problems to the list instead of stopping, so that all are reported together."""
    try:
        yield
    except Refusal as refusal:
        problems.extend(problem if problem.hosts else problem.on(*hosts) for problem in refusal.problems)


def merge_hosts(problems: Iterable[Problem]) -> list[Problem]:
    """Merge problems that differ only in their hosts."""
    hosts_of: dict[Problem, dict[str, None]] = {}
    for problem in problems:
        hosts_of.setdefault(problem.on(), {}).update(dict.fromkeys(problem.hosts))
    return [problem.on(*hosts) for problem, hosts in hosts_of.items()]


def name_some(names: Sequence[str]) -> str:
    shown = ", ".join(names[:MOST_NAMES_SHOWN])
    return shown if len(names) <= MOST_NAMES_SHOWN else f"{shown} and {len(names) - MOST_NAMES_SHOWN} more"


def nearest(name: str, candidates: Iterable[str], likeness: float = 0.7) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.strip().lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    match = nearest(name, candidates)
    return f"Did you mean {match}?" if match else ""
