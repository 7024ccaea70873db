"""Paths to values in a machine config."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._base.errors import Problem
from .._talos.machine_config import MAIN


@dataclass(frozen=True)
class Item:
    """A list item, by its name or else its position."""

    name: str | int


# A path into a whole config starts with the document's identity.
Path = tuple[str | Item, ...]
# Problems, each with the path at fault, so that the patch behind it can be named.
Findings = Iterator[tuple[Path, Problem]]


def show(path: Path) -> str:
    steps = path[1:] if path[:1] == (MAIN,) else path
    return "".join(f"[{step.name}]" if isinstance(step, Item) else f".{step}" for step in steps).removeprefix(".")


def parse(text: str) -> Path:
    steps = tuple(text.split("."))
    return steps if steps[0][:1].isupper() else (MAIN, *steps)


def parse_all(text: str) -> list[Path]:
    return [parse(each) for each in text.split()]


def pointer_keys(pointer: Any) -> list[str]:
    """Split a JSON pointer into its keys."""
    return [step.replace("~1", "/").replace("~0", "~") for step in str(pointer or "").split("/")[1:]]


def starts_with(path: Path, prefix: Path) -> bool:
    """A prefix that names a kind covers every document of that kind."""
    kind = str(path[0]).partition("/")[0]
    return prefix[0] in (path[0], kind) and path[1 : len(prefix)] == prefix[1:]


def overlaps(path: Path, prefix: Path) -> bool:
    return starts_with(path, prefix[: len(path)])


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if value and isinstance(value, dict):
        for key, child in value.items():
            yield from leaves(child, (*path, str(key)))
    elif value and isinstance(value, list):
        for index, child in enumerate(value):
            yield from leaves(child, (*path, Item(index)))
    else:
        yield path, value
