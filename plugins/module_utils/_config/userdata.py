"""Boot-time user data. The template is plain, sandboxed Jinja2: it has no lookups and sees four names."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .._model.errors import Problem, Refusal
from .._model.variables.node import Requirement


class _Requirement(dict[str, Any]):
    """In Jinja2, `requirement.values` would otherwise be the dictionary's method."""

    @property
    def values(self) -> Any:
        return self["values"]


def _not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("a value is null")
    return value


@cache
def parse_template(text: str, source: str) -> Template:
    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_not_null)
    try:
        return sandbox.from_string(text)
    except TemplateSyntaxError as error:
        raise Refusal(Problem(source, f"line {error.lineno}: {error.message}")) from None


def render_userdata(
    template: Template,
    source: str,
    *,
    cluster_id: str,
    host: str,
    machine_config: str,
    requirements: Iterable[Requirement],
) -> str:
    names: Mapping[str, Any] = {
        "cluster_id": cluster_id,
        "host": host,
        "machine_config": machine_config,
        "requirements": [_Requirement(each.model_dump(mode="json")) for each in requirements],
    }
    try:
        return template.render(names)
    except Exception as error:  # A template can raise whatever its expressions do.
        raise Refusal(Problem(source, f"the template failed: {error}")) from None
