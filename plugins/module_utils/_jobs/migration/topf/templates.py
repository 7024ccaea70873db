"""Rendering a translated template twice: as topf would render the original, and as Ansible will render it."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...._base.errors import Problem, Refusal
from ..drafts.go_yaml import go_float
from .translation import Translator

Variables = Mapping[str, Any]


def _as_go_prints(value: Any) -> Any:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_as_go_prints(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(str(_as_go_prints(each)) for each in value)}]"
    if isinstance(value, float):
        return go_float(value)
    return "<no value>" if value is None else str(value).lower() if isinstance(value, bool) else value


def _unless_null(value: Any) -> Any:
    if value is None:
        raise ValueError("the collection refuses to print a null")
    return value


@dataclass(frozen=True)
class Templates:
    environment: Mapping[str, str]
    # By host: all that topf gives a template, and what the inventory will.
    topfs: Mapping[str, Variables]
    ours: Mapping[str, Variables]

    def translate(self, template: str) -> str:
        return Translator(self._is_boolean).translate(template)

    def as_topf(self, jinja: str, host: str, source: str) -> str:
        try:
            return self._jinja(as_go=True).from_string(jinja).render(self.topfs[host])
        # Whatever Python's operators raise, a template can.
        except Exception as error:
            raise Refusal(Problem(source, f"the template fails: {error}", hosts=(host,))) from None

    def as_ansible(self, jinja: str, host: str) -> str:
        return self._jinja(as_go=False).from_string(jinja).render(self.ours[host])

    def is_same_in_ansible(self, jinja: str, host: str, text: str) -> bool:
        try:
            return self.as_ansible(jinja, host) == text
        except Exception:
            return False

    def _is_boolean(self, expression: str) -> bool:
        return any(self.is_same_in_ansible(f"{{{{ {expression} is boolean }}}}", host, "True") for host in self.ours)

    def _jinja(self, *, as_go: bool) -> ImmutableSandboxedEnvironment:
        jinja = ImmutableSandboxedEnvironment(
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
            finalize=_as_go_prints if as_go else _unless_null,
        )
        jinja.globals["lookup"] = lambda _plugin, name: self.environment.get(name, "")
        jinja.filters["b64encode"] = lambda text: b64encode(text.encode()).decode()
        jinja.filters["b64decode"] = lambda text: b64decode(text).decode()
        jinja.filters["zip"] = zip
        if as_go:
            jinja.filters["string"] = lambda value: str(_as_go_prints(value))
            jinja.filters["join"] = lambda values, glue: glue.join(str(_as_go_prints(each)) for each in values)
        return jinja
