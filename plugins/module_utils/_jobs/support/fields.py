"""Taking fields out of an object by an allow-list of dotted paths."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

Steps = tuple[str, ...]


def pick(value: Any, fields: str) -> Any:
    """Return only these fields. A path passes through lists, and `*` is any key. No path takes a whole mapping."""
    return _pick(value, _parsed(fields)) or {}


def values_at(value: Any, fields: str) -> Iterator[Any]:
    """Yield whatever stands at these paths, whole."""
    for path in _parsed(fields):
        yield from _at(value, path)


@cache
def _parsed(fields: str) -> list[Steps]:
    return [tuple(field.split(".")) for field in fields.split()]


def _pick(value: Any, paths: Sequence[Steps]) -> Any:
    if not paths:
        return None
    if isinstance(value, (list, tuple)):
        return [picked for item in value if (picked := _pick(item, paths)) is not None] or None
    if not isinstance(value, dict):
        return value if () in paths and value != "" else None
    children = {
        key: _pick(child, [path[1:] for path in paths if path and path[0] in (key, "*")])
        for key, child in value.items()
    }
    return {key: child for key, child in children.items() if child is not None} or None


def _at(value: Any, path: Steps) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _at(item, path)
    elif isinstance(value, dict):
        for key, child in value.items():
            if path[0] in (key, "*"):
                yield from _at(child, path[1:])
