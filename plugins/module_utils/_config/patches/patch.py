"""One document of a patch: its text for talosctl, and its data for our own checks."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal
from ..._base.text import decode
from ..._talos.machine_config import MAIN, document_id
from .nodes import Composer, to_data, to_text

# It changes nothing for Talos, and would be cut off from its document.
YAML_DIRECTIVE = re.compile(r"^%YAML .*", re.MULTILINE)


@dataclass(frozen=True)
class Origin:
    # `kept`, `preset`, `group <name>`, `host` or `inventory`.
    layer: str
    # A file, relative to the cluster folder, or a variable.
    source: str
    # With Vault or SOPS, so that all its values are secret.
    is_encrypted: bool = False

    @property
    def is_template(self) -> bool:
        return self.source.lower().endswith(".j2")

    def __str__(self) -> str:
        return f"{self.layer}: {self.source}"


@dataclass(frozen=True)
class Patch:
    origin: Origin
    text: str = field(repr=False)
    data: Any = field(repr=False, compare=False)
    # Where the document begins in its file, and whether `text` still has the file's lines.
    first_line: int = field(default=1, compare=False)
    is_verbatim: bool = field(default=True, compare=False)
    # In a patch that is not encrypted itself, the values that came from Vault or SOPS.
    secrets: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @classmethod
    def from_data(cls, origin: Origin, data: Any) -> "Patch":
        # JSON has one spelling for each value, so nothing is left for a YAML reader to guess.
        return cls(origin, json.dumps(data, ensure_ascii=False, default=str), data)

    @property
    def is_json_patch(self) -> bool:
        return isinstance(self.data, list)

    @cached_property
    def target(self) -> str:
        return MAIN if self.is_json_patch else document_id(self.data)


def parse_patches(origin: Origin, text: str) -> list[Patch]:
    """Return a patch for each non-empty document, since talosctl refuses two of one kind in a file."""
    patches, composer, first_line = [], Composer(), 1
    for document in yaml_text.split_documents(YAML_DIRECTIVE.sub("", decode(text.encode(), origin.source))):
        try:
            node = composer.compose(document)
            # An alias may point into an earlier document, which talosctl will not see.
            own_text = to_text(node) if node and composer.used_an_alias else document
            data = to_data(node) if node else None
        except yaml.YAMLError as error:
            needs_rendering = not origin.is_template and ("{{" in document or "{%" in document)
            hint = " A file with Jinja2 in it must end in .j2." if needs_rendering else ""
            remedy = f"It must be YAML or JSON.{hint}"
            raise Refusal(yaml_text.problem_of(error, origin.source, remedy, first_line)) from None
        if not is_empty(data):
            _check_shape(origin, data, first_line)
            patches.append(Patch(origin, own_text, data, first_line, is_verbatim=own_text == document))
        first_line += document.count("\n")
    return patches


def patches_from_value(origin: Origin, value: Any) -> list[Patch]:
    return parse_patches(origin, value if isinstance(value, str) else Patch.from_data(origin, value).text)


def is_empty(data: Any) -> bool:
    return data in (None, {}, [], {"version": "v1alpha1"})


def _check_shape(origin: Origin, data: Any, line: int) -> None:
    is_operations = isinstance(data, list) and all(isinstance(each, dict) and "op" in each for each in data)
    if not is_operations and not isinstance(data, dict):
        cause = f"the document at line {line} is neither a mapping nor a list of JSON6902 operations"
        raise Refusal(Problem(origin.source, cause))
