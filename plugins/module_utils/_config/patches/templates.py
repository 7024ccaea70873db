"""A `.j2` patch. Jinja2 keeps the spaces before a `{% %}` tag, and in YAML they change what the next line means."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..._base.errors import Problem, Refusal
from .patch import Origin, Patch, parse_patches

HEADER = "#jinja2:"
STRIPPING_HEADER = f"{HEADER} lstrip_blocks: True"
STRIP_THEM = f"Make `{STRIPPING_HEADER}` the first line, or do not indent {{% %}} tags."
# With `-` or `+` the author has said what becomes of the spaces.
INDENTED_TAG = re.compile(r"^[ \t]+\{%(?![-+])", re.MULTILINE)


def parse_rendered(origin: Origin, template: str, rendered: str) -> list[Patch]:
    try:
        return parse_patches(origin, rendered)
    except Refusal as refusal:
        [problem] = refusal.problems
        remedy = STRIP_THEM if _indented_tag_line(template) else problem.remedy
        raise Refusal(replace(problem, cause=f"once rendered, {problem.cause}", remedy=remedy)) from None


def shifted_lines(origin: Origin, template: str, patches: list[Patch], render: Callable[[str], str]) -> Problem | None:
    """A warning if the patches would say something else without the spaces before the tags."""
    line = _indented_tag_line(template)
    if line is None or template.startswith(HEADER):
        return None
    # A template that fails without the spaces relies on them.
    with suppress(Refusal):
        stripped = parse_patches(origin, render(f"{STRIPPING_HEADER}\n{template}"))
        if [each.data for each in stripped] != [each.data for each in patches]:
            cause = f"the spaces before the {{% %}} tag at line {line}, or a later one, shift the line that follows"
            return Problem(origin.source, cause, STRIP_THEM)
    return None


def _indented_tag_line(template: str) -> int | None:
    tag = INDENTED_TAG.search(template)
    if tag is None or "lstrip_blocks" in template.partition("\n")[0]:
        return None
    return template.count("\n", 0, tag.start()) + 1
