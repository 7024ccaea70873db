"""A user's Jinja expression over one Kubernetes object. It reaches nothing else."""

from functools import cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`spec.values` is the object's field, and not the mapping's method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


@cache
def compiled(expression: str) -> TemplateExpression:
    try:
        return _Sandbox(undefined=StrictUndefined).compile_expression(expression, undefined_to_none=False)
    except TemplateSyntaxError as error:
        raise ValueError(f"it is no Jinja expression: {error.message}. Write it without braces around it") from None


def failure_of(expression: str, subject: Any) -> str | None:
    """Return why the expression fails, or None if it gives true."""
    try:
        result = compiled(expression)(object=subject)
        if isinstance(result, StrictUndefined):
            bool(result)
    # Whatever Python's operators raise, an expression can.
    except Exception as error:
        return f"it cannot be judged: {error}"
    if isinstance(result, bool):
        return None if result else "it does not hold"
    return f"it gives a {type(result).__name__}, and not true or false"
