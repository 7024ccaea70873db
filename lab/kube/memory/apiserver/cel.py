"""The part of CEL that admission policies commonly use, with optional values. It checks types only as it evaluates."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from lab.kube.memory.errors import Unsupported

Names = Mapping[str, Any]
Program = Callable[[Names], Any]
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w+|\.\?|\[\?|&&|\|\||[=!<>]=|\S""")
_CONSTANTS = {"true": True, "false": False, "null": None}
# From the loosest to the tightest.
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*",))
_SAME_TYPE: Mapping[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}


class CelError(Exception):
    """The real CEL would fail too."""


@dataclass(frozen=True)
class Optional:
    has_value: bool = False
    value: Any = None


class Lazy:
    """A policy's variable, which is evaluated when it is first used."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> Any:
        return self._compute()


_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "size": len,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "contains": str.__contains__,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "hasValue": lambda optional: optional.has_value,
    "orValue": lambda optional, other: optional.value if optional.has_value else other,
    "optional.of": lambda value: Optional(True, value),
    "optional.none": Optional,
}


def evaluate(expression: str, names: Names) -> Any:
    try:
        return compiled(expression)(names)
    except (TypeError, AttributeError) as error:
        raise CelError(f"no such overload: {error}") from error


@lru_cache(maxsize=256)
def compiled(expression: str) -> Program:
    parser = _Parser(expression)
    program = parser.expression()
    parser.expect("")
    return program


class _Parser:
    def __init__(self, expression: str) -> None:
        self._tokens = ["", "", *reversed(_TOKEN.findall(expression))]

    def _take(self, *wanted: str) -> str:
        return str(self._tokens.pop()) if self._tokens[-1] in wanted else ""

    def expect(self, wanted: str) -> None:
        found = self._tokens.pop()
        if found in ("/", "%"):
            raise Unsupported(f"CEL's operator {found}")
        if found != wanted:
            raise CelError(f"Syntax error: found '{found}' where '{wanted}' belongs")

    def expression(self) -> Program:
        test = self._binary(0)
        if not self._take("?"):
            return test
        chosen = self._binary(0)
        self.expect(":")
        other = self.expression()
        return lambda names: chosen(names) if _boolean(test(names)) else other(names)

    def _binary(self, level: int) -> Program:
        if level == len(_LEVELS):
            return self._unary()
        left = self._binary(level + 1)
        while sign := self._take(*_LEVELS[level]):
            left = _operation(sign, left, self._binary(level + 1))
        return left

    def _unary(self) -> Program:
        if sign := self._take("!", "-"):
            operand = self._unary()
            return lambda names: not _boolean(operand(names)) if sign == "!" else -operand(names)
        program = self._primary()
        while sign := self._take(".", ".?", "[", "[?"):
            program = self._member(program, sign)
        return program

    def _member(self, owner: Program, sign: str) -> Program:
        if sign.startswith("["):
            key = self.expression()
            self.expect("]")
            return lambda names: _select(owner(names), key(names), "?" in sign)
        name = self._tokens.pop()
        if not self._take("("):
            return lambda names: _select(owner(names), name, "?" in sign)
        if name not in ("all", "exists"):
            return _call(name, [owner, *self._listed(")")])
        variable = self._tokens.pop()
        self.expect(",")
        (test,), combine = self._listed(")"), all if name == "all" else any
        return lambda names: combine(_boolean(test({**names, variable: each})) for each in owner(names))

    def _primary(self) -> Program:
        token = self._tokens.pop()
        if token == "(":
            inner = self.expression()
            self.expect(")")
            return inner
        if token == "[":
            items = self._listed("]")
            return lambda names: [each(names) for each in items]
        if token == "{":
            parts = self._listed("}", ":")
            return lambda names: {key(names): value(names) for key, value in zip(parts[::2], parts[1::2], strict=True)}
        if token in _CONSTANTS or token.isdigit() or (len(token) > 1 and token[0] in "'\""):
            constant = _CONSTANTS[token] if token in _CONSTANTS else ast.literal_eval(token)
            return lambda _names: constant
        if not token.isidentifier():
            raise CelError(f"Syntax error: unexpected '{token}'")
        if token == "optional" and self._take("."):
            token = f"optional.{self._tokens.pop()}"
        if self._take("("):
            return self._has() if token == "has" else _call(token, self._listed(")"))
        if token in ("authorizer", "params"):
            raise Unsupported(f"CEL's variable {token}")
        return lambda names: _select(names, token, False)

    def _has(self) -> Program:
        """Read `has(a.b)` as `a.?b.hasValue()`."""
        depth, position = 1, len(self._tokens)
        while depth and position > 2:
            position -= 1
            depth += {"(": 1, ")": -1}.get(self._tokens[position], 0)
        if depth or self._tokens[position + 2 : position + 3] != ["."]:
            raise CelError("invalid argument to has() macro")
        self._tokens[position + 2] = ".?"
        return _call("hasValue", self._listed(")"))

    def _listed(self, end: str, *separators: str) -> list[Program]:
        programs = []
        while not self._take(end):
            programs.append(self.expression())
            if not self._take(",", *separators):
                self.expect(end)
                break
        return programs


def _call(name: str, arguments: list[Program]) -> Program:
    if name not in _FUNCTIONS:
        raise Unsupported(f"CEL's function {name}")
    return lambda names: _FUNCTIONS[name](*(each(names) for each in arguments))


def _select(owner: Any, key: Any, is_optional: bool) -> Any:
    if isinstance(owner, Optional):
        return _select(owner.value, key, True) if owner.has_value else owner
    if isinstance(owner, list):
        is_there = 0 <= key < len(owner)
    elif isinstance(owner, dict):
        is_there = key in owner
    else:
        is_there = False
    if not is_there:
        if is_optional:
            return Optional()
        raise CelError(f"no such key: {key}")
    value = owner[key].value if isinstance(owner[key], Lazy) else owner[key]
    return Optional(True, value) if is_optional else value


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise CelError("no such overload")
    return value


def _operation(sign: str, left: Program, right: Program) -> Program:
    def logical(names: Names) -> bool:
        """Either side decides alone if it can, even when the other one fails."""
        decisive, failure = sign == "||", None
        for side in (left, right):
            try:
                if _boolean(side(names)) == decisive:
                    return decisive
            except CelError as error:
                failure = error
        if failure:
            raise failure
        return not decisive

    def strict(names: Names) -> Any:
        one, other = left(names), right(names)
        if sign == "in" and isinstance(other, list | dict):
            return one in other
        if sign in ("==", "!="):
            return (type(one) is type(other) and one == other) == (sign == "==")
        if sign == "in" or type(one) is not type(other):
            raise CelError("no such overload")
        return _SAME_TYPE[sign](one, other)

    return logical if sign in ("&&", "||") else strict
