"""Ansible renders a null as nothing at all, which in a patch would silently drop a value."""

from functools import cache

from jinja2 import Environment, TemplateSyntaxError

from ..module_utils._model.errors import Problem, Refusal


@cache
def with_null_checks(text: str, source: str) -> str:
    """The same template, except that printing a null is an error. Refuses bad syntax, with its line."""
    environment = Environment(keep_trailing_newline=True)
    try:
        environment.parse(text)
    except TemplateSyntaxError as error:
        raise Refusal(Problem(source, f"line {error.lineno}: {error.message}", "Correct the template.")) from None
    parts = []
    for line, token, value in environment.lex(text):
        if token == "variable_begin":
            # The lexer has already dropped the spaces that `{{-` strips, and `+` keeps those that a block would.
            parts.append("{%+ set _printed = (")
        elif token == "variable_end":
            hint = f"the value at line {line} is null"
            parts.append(f") %}}{{{{ undef(hint='{hint}') if _printed is none else _printed {value}")
        else:
            parts.append(value)
    return "".join(parts)
