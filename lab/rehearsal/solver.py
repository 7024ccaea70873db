"""Finds a disk or a link that a CEL selector takes, by trying the values that the selector itself mentions."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from lab.talos import cel

MOST_TRIES = 4096
# The pattern that each of CEL's string methods makes of its argument.
PATTERNS = {"startsWith": "{}*", "endsWith": "*{}", "contains": "*{}*"}
OTHER_VALUES = {"transport": ["nvme", "sata"]}


def changes_to_match(
    expression: str, name: str, usual: Mapping[str, Any], variables: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield changes to the fields of `usual` with which it matches as the variable `name`, the smallest first.

    Raises cel.Unsupported.
    """
    choices: dict[str, list[Any]] = {}
    for field, value in _mentioned(cel.parse(expression), name, usual, expression):
        known = choices.setdefault(field, [usual[field]])
        if value not in known:
            known.append(value)
    tries = itertools.islice(itertools.product(*choices.values()), MOST_TRIES)
    changes = [
        {field: value for field, value in zip(choices, values, strict=True) if value != usual[field]}
        for values in tries
    ]
    for change in sorted(changes, key=len):
        if cel.matches(expression, {name: {**usual, **change}, **variables}):
            yield change


def _mentioned(tree: ast.expr, name: str, usual: Mapping[str, Any], expression: str) -> Iterator[tuple[str, Any]]:
    for node in ast.walk(tree):
        if (field := _field(node, name)) and isinstance(usual.get(field), bool):
            yield field, not usual[field]
        operands, pattern = _operands(node)
        fields = [field for each in operands if (field := _field(each, name)) in usual]
        others = [each for each in operands if not _field(each, name)]
        if len(fields) == 1 and len(others) == 1 and not any(_field(each, name) for each in ast.walk(others[0])):
            field, constant = str(fields[0]), cel.evaluate(others[0], {}, expression)
            yield from ((field, value) for value in _near(constant, usual[field], pattern))
            yield from ((field, value) for value in OTHER_VALUES.get(field, []))


def _operands(node: ast.AST) -> tuple[list[ast.expr], str]:
    """Return the two sides of a comparison, and the pattern that it makes of a text."""
    match node:
        case ast.Compare(left=left, comparators=[right]) | ast.Call(func=ast.Name(id="glob"), args=[left, right]):
            return [left, right], "{}"
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[argument]):
            return [owner, argument], PATTERNS.get(method, "*{}*")
    return [], ""


def _field(node: ast.AST, name: str) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="mac"), args=[inner]):
            return _field(inner, name)
        case ast.Attribute(value=ast.Name(id=owner), attr=field) if owner == name:
            return field
    return None


def _near(constant: Any, usual: Any, pattern: str) -> Iterator[Any]:
    """Yield values on each side of a comparison with the constant."""
    if isinstance(constant, list):
        for item in constant:
            yield from _near(item, usual, pattern)
    elif isinstance(usual, list):
        yield [constant]
    elif isinstance(usual, str) and isinstance(constant, str):
        yield _fitted(usual, pattern.format(constant))
    elif type(usual) is int and type(constant) is int:
        yield from (constant, constant + constant // 16, constant - constant // 16, constant + 1, constant - 1)


def _fitted(usual: str, pattern: str) -> str:
    """Fill a pattern's first `*` from the usual value, which keeps a serial number unique and a MAC address whole."""
    start, star, rest = pattern.partition("*")
    end = rest.replace("*", "")
    return start + (usual[len(start) : max(0, len(usual) - len(end))] if star else "") + end
