"""talhelper's `${VAR}` and `$$`, applied value by value so that what is filled in cannot break the YAML."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ...._base import yaml_text
from ...._base.errors import Problem, Refusal
from ...._config.patches.nodes import Composer, OverLimit, to_text
from ...._config.redaction import SHORTEST_SEARCHED

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(
    rf"\$(?:\$|(?P<bare>{NAME})|\{{(?P<name>{NAME})(?:(?P<operator>:?[-=+])(?P<word>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}})"
)
TEXT, MERGE, NULL = (yaml_text.TAG + name for name in ("str", "merge", "null"))
# Under these keys talhelper wants text, so `rack: 01` and `serial: 1234` keep their spelling.
TEXT_KEYS = {
    *("clusterName", "hostname", "ipAddress", "nodeLabels", "nodeAnnotations", "nodeTaints", "installDiskSelector"),
    *("content", "contents", "name", "value", "extraKernelArgs", "busPath", "hardwareAddr", "permanentAddr", "pciID"),
}


@dataclass
class Substitution:
    from_files: Mapping[str, str] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    # Each variable that has no value, with the first file that needs it.
    unset: dict[str, str] = field(default_factory=dict)
    # People keep in the environment what they would not commit.
    confidential: set[str] = field(default_factory=set, repr=False)

    def in_text(self, text: str, source: str) -> str:
        return REFERENCE.sub(lambda match: self._expand(match, source), text)

    def in_lines(self, text: str, source: str) -> str:
        """For a file of any format. talhelper does not look at its comments."""
        lines = text.splitlines(keepends=True)
        return "".join(line if line.lstrip().startswith("#") else self.in_text(line, source) for line in lines)

    def in_yaml(self, text: str, source: str) -> str:
        """A file with nothing to fill in keeps its comments."""
        roots = compose_all(text, source)
        filled = [to_text(self.in_tree(root, source)) for root in roots]
        return text if filled == list(map(to_text, roots)) else "---\n".join(filled)

    def in_tree(self, node: Node, source: str) -> Node:
        if isinstance(node, MappingNode):
            pairs = [(self.in_tree(key, source), self.in_tree(value, source)) for key, value in node.value]
            return MappingNode(node.tag, pairs, flow_style=False)
        if isinstance(node, SequenceNode):
            return SequenceNode(node.tag, [self.in_tree(item, source) for item in node.value], flow_style=False)
        return self._in_scalar(node, source) if isinstance(node, ScalarNode) else node

    def _in_scalar(self, node: ScalarNode, source: str) -> Node:
        value = self.in_text(node.value, source)
        if value == node.value:
            return node
        return ScalarNode(node.tag, value, style=node.style) if node.style else _as_plain(value)

    def _expand(self, match: re.Match[str], source: str) -> str:
        name, operator = match["bare"] or match["name"], match["operator"] or ""
        if not name:
            return "$"
        value = self.from_files.get(name, self.environment.get(name))
        is_set = bool(value) if operator.startswith(":") else value is not None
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


def _as_plain(value: str) -> Node:
    """Without quotes around the variable, its value decides the type: a number, a truth value, even a list."""
    with suppress(yaml.YAMLError):
        node = Composer().compose(value)
        is_whole = isinstance(node, ScalarNode) and node.value == value
        if node and (is_whole or value.startswith(("[", "{"))):
            return node
    return ScalarNode(TEXT, value)


def with_spelling_kept(node: Node, is_text: bool = False) -> Node:
    if isinstance(node, MappingNode):
        pairs = [
            (
                key if key.tag == MERGE else with_spelling_kept(key, is_text=True),
                # A label may have no value.
                ScalarNode(TEXT, "")
                if is_text and value.tag == NULL
                else with_spelling_kept(value, is_text or str(key.value) in TEXT_KEYS),
            )
            for key, value in node.value
        ]
        return MappingNode(node.tag, pairs)
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, [with_spelling_kept(item, is_text) for item in node.value])
    return ScalarNode(TEXT, node.value) if is_text and node.tag != NULL else node


@contextmanager
def explained(source: str, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except OverLimit as error:
        raise Refusal(Problem(source, error.reason)) from None
    except yaml.YAMLError as error:
        raise Refusal(Problem(source, yaml_text.describe_error(error, first_line), "It must be YAML.")) from None


def compose_all(text: str, source: str) -> list[Node]:
    """The documents that are not empty. Unlike PyYAML, this accepts an anchor name that is used again."""
    roots, composer, first_line = [], Composer(), 1
    for document in yaml_text.split_documents(text):
        with explained(source, first_line):
            root = composer.compose(document)
        if root and root.tag != NULL:
            roots.append(root)
        first_line += document.count("\n")
    return roots


def repeated_keys(node: Node, path: str = "") -> Iterator[str]:
    """PyYAML would let the last one win, and drop the others."""
    if isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            yield from repeated_keys(item, f"{path}[{index}]")
    seen = set()
    for key, value in node.value if isinstance(node, MappingNode) else ():
        place = f"{path}.{key.value}".removeprefix(".")
        if place in seen and key.tag != MERGE:
            yield place
        seen.add(place)
        yield from repeated_keys(value, place)
