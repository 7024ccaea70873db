"""YAML as Talos reads it.

PyYAML follows YAML 1.1, where `on` is true and a MAC address can be a number. Talos's Go library does not.
"""

import re
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import yaml
from yaml import CSafeDumper, CSafeLoader

from .errors import Problem
from .limits import DEEPEST_NESTING, AliasCounter, OverLimit, too_deep

Document = dict[str, Any]

TAG = "tag:yaml.org,2002:"
PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0b[01]+|0o?[0-7]+|0x[0-9a-fA-F]+|0|[1-9][0-9]*)",
    "float": r"[-+]?(?:(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}
DOCUMENT_START = re.compile(r"\n(---)(?=[ \t]|$)", re.MULTILINE)
NEVER_WRAP = 2**30
# A password that starts with `!` is read as a tag, which PyYAML then quotes.
QUOTED_TAG = re.compile(r"""tag ['"].*""", re.DOTALL)
ANCHOR, ALIAS = re.compile(r"&([\w-]+)", re.ASCII), re.compile(r"\*([\w-]+)", re.ASCII)


class Loader(CSafeLoader):
    """It raises OverLimit before it builds any data. libyaml counts no aliases, and nests deeper than we can walk."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._aliases = AliasCounter(content_of_node) if _may_have_aliases(text) else None

    # The parser calls these two around each node. PyYAML's own serve path resolvers, of which we have none.
    def descend_resolver(self, current_node: Any, current_index: Any) -> None:
        if self._depth > DEEPEST_NESTING:
            raise too_deep()
        self._depth += 1

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def construct_document(self, node: yaml.Node) -> Any:
        if self._aliases:
            self._aliases.check(node)
        return super().construct_document(node)


def _may_have_aliases(text: str) -> bool:
    """Counting is slow, and most CRDs have `&&` and `*` without any alias."""
    anchors = set(ANCHOR.findall(text))
    return bool(anchors) and not anchors.isdisjoint(ALIAS.findall(text))


def content_of_node(node: yaml.Node) -> str | Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return chain.from_iterable(node.value)
    content: str | list[yaml.Node] = node.value
    return content


class Dumper(CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _construct_int(_loader: Loader, node: yaml.ScalarNode) -> int:
    return int(node.value, 8 if re.fullmatch(r"[-+]?0[0-7]+", node.value) else 0)


def _represent_text(dumper: Dumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar(f"{TAG}str", text, style="|" if "\n" in text else None)


for _name, _pattern in PLAIN_SCALARS.items():
    Loader.add_implicit_resolver(TAG + _name, re.compile(f"(?:{_pattern})$"), None)
    # On top of YAML 1.1's own, so that text is quoted if either dialect would misread it.
    Dumper.add_implicit_resolver(TAG + _name, re.compile(f"(?:{_pattern})$"), None)
Dumper.add_implicit_resolver(f"{TAG}int", re.compile(r"(?:[-+]?[0-9][0-9_]*|0[xXoObB][0-9a-fA-F_]+|[yYnN])$"), None)
Loader.add_constructor(f"{TAG}int", _construct_int)
Dumper.add_representer(str, _represent_text)


def load(text: str) -> Any:
    return yaml.load(text, Loader)


def load_all(text: str) -> list[Any]:
    return [document for document in yaml.load_all(text, Loader) if document is not None]


def dump(data: Any, dumper: type[Dumper] = Dumper) -> str:
    return yaml.dump(data, Dumper=dumper, sort_keys=False, allow_unicode=True, width=NEVER_WRAP)


def dump_all(documents: Iterable[Any]) -> str:
    return "---\n".join(dump(document) for document in documents)


def split_documents(text: str) -> list[str]:
    """Return the text of each document. YAML forbids a line that starts with `---` inside a value."""
    cuts = [0, *(match.start(1) for match in DOCUMENT_START.finditer(text)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts) if start < end]


def describe_error(error: yaml.YAMLError, first_line: int = 1) -> str:
    """Return the line and the cause, without PyYAML's excerpt, which could hold a secret."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem = QUOTED_TAG.sub("tag that a leading ! makes of a value without quotes", error.problem or "")
        return f"line {error.problem_mark.line + first_line}: {problem} {error.context or ''}".rstrip()
    return getattr(error, "reason", "it is not YAML")


def problem_of(error: yaml.YAMLError, source: str, remedy: str = "", first_line: int = 1) -> Problem:
    """`remedy` is for text that is not YAML. A limit has a remedy of its own."""
    if isinstance(error, OverLimit):
        return error.problem(source)
    return Problem(source, describe_error(error, first_line), remedy)


def dig(data: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        if not isinstance(data, dict) or data.get(key) is None:
            return default
        data = data[key]
    return data


def nest(path: Iterable[str], value: Any) -> Any:
    for key in reversed(list(path)):
        value = {key: value}
    return value


def merged(base: Document, override: Document) -> Document:
    """Mappings merge and everything else is replaced, as in Helm's values."""
    result = dict(base)
    for key, value in override.items():
        both_mappings = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result
