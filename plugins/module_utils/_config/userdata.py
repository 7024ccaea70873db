"""Boot-time user data. The template is plain, sandboxed Jinja2: it has no lookups and sees four names."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateAssertionError, TemplateSyntaxError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from .._base.controller import Controller
from .._base.errors import Problem, Refusal
from .._base.text import decode
from .._inventory.variables.node import Requirement, UserdataVariables


class _Requirement(dict[str, Any]):
    """In Jinja2, `requirement.values` would otherwise be the dictionary's method."""

    @property
    def values(self) -> Any:  # pylint: disable=invalid-overridden-method
        return self["values"]


def not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("a value is null")
    return value


@cache
def parse_template(text: str, source: str) -> Template:
    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=not_null)
    try:
        return sandbox.from_string(text)
    except TemplateSyntaxError as error:
        raise Refusal(Problem(source, f"line {error.lineno}: {error.message}")) from None


def load_template(settings: UserdataVariables, controller: Controller) -> tuple[Template, str] | None:
    """Return the parsed template and its source, if there is one."""
    text, source = settings.userdata_template, "talos_userdata_template"
    if text is None and (path := settings.userdata_template_file):
        text, source = decode(controller.read(path), str(path)), str(path)
    return None if text is None else (parse_template(text, source), source)


def is_userdata_template(text: str) -> bool:
    """Return whether this is the template itself, and not an Ansible expression that fetches it."""
    try:
        names = meta.find_undeclared_variables(ImmutableSandboxedEnvironment().parse(text))
    except TemplateAssertionError:
        # It has a filter that only Ansible knows.
        return False
    except TemplateSyntaxError:
        return True
    return bool(names & {"cluster_id", "host", "machine_config", "requirements"})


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
