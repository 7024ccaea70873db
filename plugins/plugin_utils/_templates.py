"""Ansible renders a null as nothing, or as `None`, which in a patch would silently give a wrong value."""

from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, TemplateSyntaxError, nodes

from ..module_utils._base.errors import Problem, Refusal

# The filters that exist to be given a null.
NULL_AWARE = ("default", "d", "ternary", "bool", "type_debug", "to_json", "to_yaml", "to_nice_json", "to_nice_yaml")


@cache
def with_null_checks(text: str, source: str) -> str:
    """The same template, except that printing a null is an error. Refuses bad syntax, with its line."""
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
            parts[start:] = [
                f"{{%+ set _printed = ({expression}) %}}{{{{ {error_text} if {is_null} else _printed {value}"
            ]
        else:
            parts.append(value)
    return "".join(parts)


def _inputs(node: nodes.Node) -> Iterator[str]:
    """The variables that an expression always joins or filters, whatever their value."""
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
