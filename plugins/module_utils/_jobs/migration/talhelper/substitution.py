"""talhelper's `${VAR}` and `$$`. It fills them into the text, so a value may change the YAML around it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ...._base import yaml_text
from ...._base.errors import Problem, Refusal, certain
from ...._base.limits import TEXT as TEXT_LIMIT
from ...._config.secret_values import SHORTEST_SEARCHED
from ..drafts.go_yaml import rewritten

# `$_` is left to the shell.
NAME = r"(?!_\b)[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(
    rf"\$(?:\$|(?P<bare>{NAME})|\{{(?P<name>{NAME})(?:(?P<operator>:?[-=+])(?P<word>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}})"
)
TEXT, MERGE, NULL = (yaml_text.TAG + name for name in ("str", "merge", "null"))
# Under these keys talhelper wants text, so `serial: 1234` is no number.
TEXT_KEYS = {
    *("clusterName", "hostname", "ipAddress", "nodeLabels", "nodeAnnotations", "nodeTaints", "installDiskSelector"),
    *("content", "contents", "name", "value", "extraKernelArgs", "busPath", "hardwareAddr", "permanentAddr", "pciID"),
}

SKIPPED = re.compile(r"(?:\s|#.*|^---$)*", re.MULTILINE)
ENTRY = re.compile(
    r"(?:export[ \t]+)?(?P<name>[\w. ]*?)[ \t]*[=:][ \t]*"
    r"""(?:(?P<quote>["'])(?P<quoted>(?s:.)*?)(?<!\\)(?P=quote)|(?P<bare>(?!["']).*))"""
)
# Only a name in capitals is one, and only an earlier entry of the same file gives it a value.
DOTENV_REFERENCE = re.compile(r"(?P<escape>\\)?\$\(?\{?(?P<name>[A-Z0-9_]+)?\}?")
ESCAPE = re.compile(r"\\(.)")
FILLS_IN = "has variables that expand to at least"


@dataclass
class Substitution:
    from_files: Mapping[str, str] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    # Told of each variable that is used, by its name.
    on_use: Callable[[str], object] = lambda name: None
    # Each variable that has no value, with the first file that needs it.
    unset: dict[str, str] = field(default_factory=dict)
    # People keep in the environment what they would not commit.
    confidential: set[str] = field(default_factory=set, repr=False)

    def in_text(self, text: str, source: str) -> str:
        return _filled(REFERENCE, lambda match: self._expand(match, source), text, source)

    def in_yaml(self, text: str, source: str) -> str:
        """A file with nothing to fill in keeps its comments."""
        bare = rewritten(text, source)
        filled = self.in_text(bare, source)
        return text if filled == bare else filled

    def _expand(self, match: re.Match[str], source: str) -> str:
        name, operator = match["bare"] or match["name"], match["operator"] or ""
        if not name:
            return "$"
        value = self.from_files.get(name, self.environment.get(name))
        is_set = bool(value) if operator in (":-", ":=") else value is not None
        self.on_use(name)
        if operator.endswith("+"):
            return self.in_text(match["word"], source) if is_set else ""
        if operator and not is_set:
            return self.in_text(match["word"], source)
        # Talos's own `$patch`, which talhelper wants doubled, can mean nothing else.
        if not value and not operator and match[0] != "$patch":
            self.unset.setdefault(name, source)
        if value and name not in self.from_files and len(value) >= SHORTEST_SEARCHED:
            self.confidential.add(value)
        return value or ("" if operator else match[0])


def _filled(reference: re.Pattern[str], value_of: Callable[[re.Match[str]], str], text: str, source: str) -> str:
    """Variables that name each other multiply as nested aliases do, so the size is checked as it grows."""
    size = 0

    def counted(match: re.Match[str]) -> str:
        nonlocal size
        value = value_of(match)
        size += len(value)
        TEXT_LIMIT.check(size, source, FILLS_IN)
        return value

    return reference.sub(counted, text)


def with_texts(node: Node, is_text: bool = False) -> Node:
    if isinstance(node, MappingNode):
        pairs = []
        for key, value in node.value:
            # A label may have no value.
            is_blank = is_text and value.tag == NULL
            child = ScalarNode(TEXT, "") if is_blank else with_texts(value, is_text or str(key.value) in TEXT_KEYS)
            pairs.append((key if key.tag == MERGE else with_texts(key, is_text=True), child))
        return MappingNode(node.tag, pairs)
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, [with_texts(item, is_text) for item in node.value])
    return ScalarNode(TEXT, node.value) if is_text and node.tag != NULL else node


def repeated_keys(node: Node, path: str = "") -> Iterator[str]:
    """PyYAML would let the last one win, and drop the others."""
    if isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            yield from repeated_keys(item, f"{path}[{index}]")
    if not isinstance(node, MappingNode):
        return
    seen = set()
    for key, value in node.value:
        place = f"{path}.{key.value}".removeprefix(".")
        if place in seen and key.tag != MERGE:
            yield place
        seen.add(place)
        yield from repeated_keys(value, place)


def parse_dotenv(text: str, source: str) -> dict[str, str]:
    """Read a talenv file as talhelper does: all is text, and `NAME=value` is as good as `NAME: value`."""
    values: dict[str, str] = {}

    def expanded(match: re.Match[str]) -> str:
        return match[0][1:] if match["escape"] else values.get(match["name"], "") if match["name"] else match[0]

    position = size = 0
    while (position := certain(SKIPPED.match(text, position)).end()) < len(text):
        if not (entry := ENTRY.match(text, position)):
            cause = f"line {text.count(chr(10), 0, position) + 1} is no variable, so talhelper would ignore the file"
            raise Refusal(Problem(source, cause, "Write each as NAME: value."))
        if entry["quote"] == "'":
            value = entry["quoted"].strip("'")
        elif entry["quote"]:
            value = _filled(DOTENV_REFERENCE, expanded, ESCAPE.sub(_unescaped, entry["quoted"].strip('"')), source)
        else:
            value = _filled(DOTENV_REFERENCE, expanded, re.sub(r"^(.*)[ \t]#.*$", r"\1", entry["bare"]).strip(), source)
        size += len(value)
        TEXT_LIMIT.check(size, source, FILLS_IN)
        values[entry["name"]], position = value, entry.end()
    return values


def _unescaped(match: re.Match[str]) -> str:
    return {"n": "\n", "r": "\r", "$": match[0]}.get(match[1], match[1])
