"""Rendering a translated template twice: as topf would render the original, and as Ansible will render it."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, UndefinedError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...._base.errors import Problem, Refusal
from ...._config.secret_values import SHORTEST_SEARCHED
from ...._config.userdata import not_null
from ..drafts.go_yaml import go_float
from .translation import Translator, Untranslatable

Variables = Mapping[str, Any]


def _as_go_prints(value: Any) -> Any:
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{_as_go_prints(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(str(_as_go_prints(each)) for each in value)}]"
    if isinstance(value, float):
        return go_float(value)
    return "<no value>" if value is None else str(value).lower() if isinstance(value, bool) else value


def _as_go_encodes(value: Any, **options: Any) -> str:
    """`toJson`, which alone has separators, also escapes what means something to HTML."""
    text = json.dumps(value, **options)
    return re.sub(r"[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", text) if "separators" in options else text


@dataclass(frozen=True)
class Templates:
    environment: Mapping[str, str]
    # By host: all that topf gives a template, and what the inventory will.
    topfs: Mapping[str, Variables]
    ours: Mapping[str, Variables]
    # It gets what was taken from the environment, where people keep what they would not commit.
    confidential: set[str]

    def translate(self, template: str) -> str:
        return Translator(self._is_boolean).translate(template)

    def as_topf(self, jinja: str, host: str, source: str) -> str:
        try:
            return self._jinja(as_go=True).from_string(jinja).render(self.topfs[host])
        # Whatever Python's operators raise, a template can.
        except Exception as error:
            # Only a missing key fails in topf too.
            if isinstance(error, UndefinedError) and str(error).startswith("'dict object'"):
                raise Refusal(Problem(source, f"the template fails: {error}", hosts=(host,))) from None
            raise Untranslatable("a use of a value") from None

    def as_ansible(self, jinja: str, host: str) -> str:
        return self._jinja(as_go=False).from_string(jinja).render(self.ours[host])

    def is_same_in_ansible(self, jinja: str, host: str, text: str) -> bool:
        try:
            return self.as_ansible(jinja, host) == text
        except Exception:
            return False

    def _lookup(self, _plugin: str, name: str) -> str:
        if len(value := self.environment.get(name, "")) >= SHORTEST_SEARCHED:
            self.confidential.add(value)
        return value

    def _is_boolean(self, expression: str) -> bool:
        return any(self.is_same_in_ansible(f"{{{{ {expression} is boolean }}}}", host, "True") for host in self.ours)

    def _jinja(self, *, as_go: bool) -> ImmutableSandboxedEnvironment:
        jinja = ImmutableSandboxedEnvironment(
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
            finalize=_as_go_prints if as_go else not_null,
        )
        jinja.globals["lookup"] = self._lookup
        jinja.filters["to_json"] = _as_go_encodes if as_go else json.dumps
        jinja.filters["b64encode"] = lambda text: b64encode(text.encode()).decode()
        jinja.filters["b64decode"] = lambda text: b64decode(text).decode()
        jinja.filters["zip"] = zip
        if as_go:
            jinja.filters["string"] = lambda value: str(_as_go_prints(not_null(value)))
            jinja.filters["format"] = lambda text, *values: text % tuple(map(_as_go_prints, values))
            jinja.filters["join"] = lambda values, glue: glue.join(str(_as_go_prints(each)) for each in values)
        return jinja
