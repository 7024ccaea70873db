"""Ansible renders a null as nothing, or as `None`, which in a patch would silently give a wrong value."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from ..module_utils._base.errors import Problem, Refusal

# The filters that exist to be given a null.
NULL_AWARE = ("default", "d", "ternary", "bool", "type_debug", "to_json", "to_yaml", "to_nice_json", "to_nice_yaml")
PRINTED_NAME = re.compile(r"\{\{ *(?!(?i:true|false|none|not|self)\b)([A-Za-z_]\w*) *\}\}", re.ASCII)
BEYOND_NAMES = re.compile(r"\{[{%#]|\{\Z|#jinja2:|\r")


@cache
def with_null_checks(text: str, source: str) -> str:
    """Return the template changed so that printing a null is an error. Refuse bad syntax, with its line."""
    environment = Environment(keep_trailing_newline=True)
    try:
        environment.parse(text)
    except TemplateSyntaxError as error:
        raise Refusal(Problem(source, f"line {error.lineno}: {error.message}", "Correct the template.")) from None
    parts: list[str] = []
    start = 0
    for line, token, value in environment.lex(text):
        if token == "variable_begin":
            start = len(parts)
        elif token == "variable_end":
            expression = "".join(parts[start:])
            inputs = _inputs(environment.parse(f"{{{{ {expression} }}}}"))
            is_null = " or ".join(f"({name} is defined and {name} is none)" for name in ("_printed", *inputs))
            error_text = f"undef(hint='a value at line {line} is null')"
            # The lexer has already dropped the spaces that `{{-` strips, and `+` keeps those that a block would.
            assignment = f"{{%+ set _printed = ({expression}) %}}"
            parts[start:] = [f"{assignment}{{{{ {error_text} if {is_null} else _printed {value}"]
        else:
            parts.append(value)
    return "".join(parts)


def _inputs(node: nodes.Node) -> Iterator[str]:
    """Yield the variables that an expression always joins or filters, whatever their value."""
    is_null_aware = isinstance(node, nodes.Filter) and node.name.rpartition(".")[2] in NULL_AWARE
    if is_null_aware or isinstance(node, (nodes.CondExpr, nodes.Or, nodes.And, nodes.Test)):
        return
    if isinstance(node, (nodes.Concat, nodes.Filter)):
        yield from filter(None, map(_dotted_name, node.nodes if isinstance(node, nodes.Concat) else [node.node]))
    for child in node.iter_child_nodes():
        yield from _inputs(child)


def _dotted_name(node: nodes.Node | None) -> str | None:
    if isinstance(node, nodes.Getattr) and (parent := _dotted_name(node.node)):
        return f"{parent}.{node.attr}"
    return node.name if isinstance(node, nodes.Name) else None


def substituted(text: str, variables: Mapping[str, Any]) -> str | None:
    """Render a template that only prints text variables, since Ansible would compile it anew for each host."""
    pieces = PRINTED_NAME.split(text)
    if any(BEYOND_NAMES.search(piece) for piece in pieces[::2]):
        return None
    try:
        pieces[1::2] = [variables[name] for name in pieces[1::2]]
    except (KeyError, Refusal):
        return None
    # Ansible treats a newline at the very end in a way of its own.
    is_plain = all(isinstance(value, str) and "\n" not in value for value in pieces[1::2])
    return "".join(pieces) if is_plain else None
