"""Evaluates the part of CEL that disk and link selectors commonly use."""

from __future__ import annotations

import ast
import fnmatch
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

UNITS = {
    f"{prefix}{suffix}": base**power
    for suffix, base in (("B", 1000), ("iB", 1024))
    for power, prefix in enumerate("KMGTPE", start=1)
}
CONSTANTS = {**UNITS, "kB": 1000, "true": True, "false": False}

# Python's `~` binds as tightly as CEL's `!`; its `not` does not.
SPELLINGS = {"&&": " and ", "||": " or ", "!": "~", "\n": " "}
TOKEN = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|!=|&&|\|\||!|\n|\b(\d+)[uU]\b""")
OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "contains": operator.contains,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    # The lab keeps a MAC address as text.
    "mac": str,
    "glob": lambda pattern, text: fnmatch.fnmatchcase(text, pattern),
}


class Unsupported(Exception):
    """The expression may be valid CEL, but the lab cannot evaluate it."""


@functools.lru_cache(maxsize=256)
def parse(expression: str) -> ast.expr:
    python = TOKEN.sub(lambda token: token[1] or SPELLINGS.get(token[0], token[0]), expression)
    try:
        return ast.parse(python.strip(), mode="eval").body
    except SyntaxError as error:
        raise Unsupported(f"the lab cannot evaluate {expression!r}") from error


def matches(expression: str, variables: Mapping[str, Any]) -> bool:
    return bool(evaluate(parse(expression), variables, expression))


def evaluate(term: ast.expr, variables: Mapping[str, Any], expression: str) -> Any:
    """Return the value of one part of the expression."""
    try:
        return _value(term, {**CONSTANTS, **variables})
    except (SyntaxError, KeyError, TypeError, ZeroDivisionError, re.error) as error:
        raise Unsupported(f"the lab cannot evaluate {expression!r}") from error


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return names[name]
        case ast.Attribute(value=owner, attr=field):
            return _value(owner, names)[field]
        case ast.List(elts=items):
            return [_value(item, names) for item in items]
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return not _value(operand, names)
        case ast.BoolOp(op=connective, values=terms):
            return (all if isinstance(connective, ast.And) else any)(_value(term, names) for term in terms)
        case ast.Compare(left=left, ops=[sign], comparators=[right]) | ast.BinOp(left=left, op=sign, right=right):
            return OPERATORS[type(sign)](_value(left, names), _value(right, names))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            return FUNCTIONS[name](*(_value(argument, names) for argument in arguments))
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=arguments):
            return FUNCTIONS[name](*(_value(argument, names) for argument in (owner, *arguments)))
    raise SyntaxError(ast.dump(node))
