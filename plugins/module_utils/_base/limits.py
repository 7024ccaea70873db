"""How large users' inventories and files may be. docs/reference/limits.md states the same figures."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import yaml

from .commands import command
from .errors import Problem, Refusal

MIB = 2**20
# The most nodes that Kubernetes supports, and about as many as the cluster record can hold.
MOST_HOSTS = 5_000
# Our own code recurses through a document, and Python allows 1,000 calls.
DEEPEST_NESTING = 100
MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class SizeLimit:
    largest: int
    remedy: str

    def check(self, size: int, source: str, verb: str = "is") -> None:
        if size > self.largest:
            cause = f"it {verb} {in_mib(size)}, and the limit is {in_mib(self.largest)}"
            raise Refusal(Problem(source, cause, self.remedy))


# Talos's API takes 32 MiB in one message, which must hold the config with all its patches.
TEXT = SizeLimit(16 * MIB, "If it is the right file, split it, or deploy its manifests from a URL or through GitOps.")
# Ansible Vault encodes in hexadecimal twice and then breaks the lines, so this holds 16 MiB of text.
VAULTED_TEXT = SizeLimit(66 * MIB, TEXT.remedy)
# helm unpacks no more than this of a chart.
CHART = SizeLimit(100 * MIB, "Name the chart's .tgz archive, as `helm pull` saves it.")
# For a talosctl or helm that the user puts in the cache. talosctl has about 120 MiB.
PROGRAM = SizeLimit(1024 * MIB, "Delete it, or replace it with the file that its makers publish.")
# We hold a snapshot in memory. Up to twice the 8 GiB that etcd suggests it is always tried, since there may be swap.
SNAPSHOT = SizeLimit(
    max(16 * 1024 * MIB, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
    "If it is the right file, use a machine with more memory.",
)


def in_mib(size: int) -> str:
    """Round up, so that a size that is just past a limit does not read as equal to it."""
    return f"{-(-size * 10 // MIB) / 10:,.1f}".removesuffix(".0") + " MiB"


def check_host_count(cluster: str, count: int) -> None:
    if count > MOST_HOSTS:
        cause = f"the inventory gives it {count:,} hosts, and the limit is {MOST_HOSTS:,}, as in Kubernetes"
        remedy = (
            "Move hosts to another cluster, or delete them from the inventory. "
            f"{command('remove', nodes='NAME')} can remove a node that the inventory no longer has."
        )
        raise Refusal(Problem(f"cluster {cluster}".rstrip(), cause, remedy))


class OverLimit(yaml.YAMLError):
    """Whoever catches this knows the file or variable, and names it."""

    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.reason, self.remedy = reason, remedy

    def problem(self, source: str) -> Problem:
        return Problem(source, self.reason, self.remedy)


def too_deep() -> OverLimit:
    return OverLimit(f"it is nested more than {DEEPEST_NESTING} levels deep, which is the limit", "Flatten it.")


class AliasCounter:
    """Adds up what the aliases of one file or variable stand for, without expanding them.

    A parser gives an alias the same object as its anchor, so each object is measured once and then only counted.
    """

    def __init__(self, content_of: Callable[[Any], str | Iterable[Any]]) -> None:
        """`content_of` returns the text of a scalar, or else the keys and items of a collection."""
        self._content_of = content_of
        # By each object's ID: its values, characters and levels, or None while it is being measured.
        self._sizes: dict[int, tuple[int, int, int] | None] = {}
        # An ID is unique only while its object lives.
        self._roots: list[Any] = []
        self._values = self._characters = 0

    def check(self, root: Any) -> None:
        self._roots.append(root)
        self._measure(root, depth=0)

    def _measure(self, item: Any, depth: int) -> tuple[int, int, int]:
        if id(item) in self._sizes:
            return self._count_alias(self._sizes[id(item)], depth)
        if depth > DEEPEST_NESTING:
            raise too_deep()
        self._sizes[id(item)] = None
        values, characters, levels = 1, 0, 0
        if isinstance(content := self._content_of(item), str):
            characters = len(content)
        else:
            for child in content:
                child_values, child_characters, child_levels = self._measure(child, depth + 1)
                values += child_values
                characters += child_characters
                levels = max(levels, child_levels + 1)
        self._sizes[id(item)] = values, characters, levels
        return values, characters, levels

    def _count_alias(self, size: tuple[int, int, int] | None, depth: int) -> tuple[int, int, int]:
        if size is None:
            raise OverLimit("an alias stands inside its own anchor, so it never ends", "Remove that alias.")
        values, characters, levels = size
        self._values += values
        self._characters += characters
        if depth + levels > DEEPEST_NESTING:
            raise too_deep()
        if self._values > MOST_VALUES:
            found, limit = f"{self._values:,} values", f"{MOST_VALUES:,}"
        elif self._characters > TEXT.largest:
            found, limit = in_mib(self._characters), in_mib(TEXT.largest)
        else:
            return size
        cause = f"its aliases expand to at least {found}, and the limit is {limit}"
        raise OverLimit(cause, "Use fewer aliases, above all inside other anchors.")
