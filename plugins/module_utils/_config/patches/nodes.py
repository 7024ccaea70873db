"""A patch's YAML as a tree that keeps every scalar's spelling, built within limits."""

import re
from contextlib import suppress
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..._base import yaml_text

DEEPEST_NESTING = 100
MOST_VALUES = 1_000_000
LARGEST_PATCH = 16 * 2**20


class OverLimit(yaml.YAMLError):
    def __init__(self, reason: str) -> None:
        self.reason = reason


class Composer:
    """libyaml's own composer has no limits, and refuses a reused anchor name, which Talos accepts."""

    def __init__(self) -> None:
        # With each node: how many values and bytes it stands for, and how deep it is.
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._values = self._bytes = self._deepest = 0
        self.used_an_alias = False

    def compose(self, document: str) -> Node | None:
        self.used_an_alias = False
        self._loader: Any = yaml_text.Loader(document)
        root = None
        while not self._loader.check_event(yaml.StreamEndEvent):
            if self._loader.check_event(yaml.ScalarEvent, yaml.MappingStartEvent, yaml.SequenceStartEvent):
                root = self._node(depth=0)
            else:
                self._loader.get_event()
        return root

    def _node(self, depth: int) -> Node:
        event = self._loader.get_event()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        values_before, bytes_before, deepest_before = self._values, self._bytes, self._deepest
        self._deepest = 0
        self._count(1, len(getattr(event, "value", "")), depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            tag = event.tag or self._loader.resolve(ScalarNode, event.value, event.implicit)
            node = ScalarNode(tag, event.value, style=event.style or None)
        else:
            node = self._collection(event, depth)
        node.start_mark = event.start_mark
        if event.anchor:
            size = self._values - values_before, self._bytes - bytes_before, self._deepest - depth
            self._anchors[event.anchor] = node, *size
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _collection(self, start: yaml.CollectionStartEvent, depth: int) -> Node:
        children = []
        while not self._loader.check_event(yaml.MappingEndEvent, yaml.SequenceEndEvent):
            children.append(self._node(depth + 1))
        self._loader.get_event()
        if isinstance(start, yaml.SequenceStartEvent):
            return SequenceNode(f"{yaml_text.TAG}seq", children, flow_style=False)
        pairs = list(zip(children[::2], children[1::2], strict=True))
        return MappingNode(f"{yaml_text.TAG}map", pairs, flow_style=False)

    def _alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self._anchors:
            raise yaml.MarkedYAMLError(problem="an alias has no anchor before it", problem_mark=event.start_mark)
        node, values, size, height = self._anchors[event.anchor]
        self.used_an_alias = True
        self._count(values, size, depth + height)
        return node

    def _count(self, values: int, size: int, depth: int) -> None:
        self._values += values
        self._bytes += size
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST_NESTING:
            raise OverLimit(f"it is nested more than {DEEPEST_NESTING} levels deep")
        if self._values > MOST_VALUES or self._bytes > LARGEST_PATCH:
            raise OverLimit(f"with its aliases expanded it has more than {MOST_VALUES:,} values or 16 MiB")


def to_data(node: Node) -> object:
    try:
        return yaml_text.Loader("").construct_document(node)
    except (ValueError, KeyError, AttributeError):
        # Python's own message quotes the value.
        raise yaml.MarkedYAMLError(problem="a value does not fit its !! tag", problem_mark=node.start_mark) from None


def load_within_limits(text: str) -> list[Any]:
    """Only aliases can make a document larger than its text, and without them libyaml is many times quicker."""
    if not re.search(r"[\s\[{,]\*\w", text):
        with suppress(ValueError, KeyError, AttributeError):
            return yaml_text.load_all(text)
    composer = Composer()
    roots = [composer.compose(document) for document in yaml_text.split_documents(text)]
    return [data for root in roots if root and (data := to_data(root)) is not None]


class _SpellingKeeper(yaml.SafeDumper):
    """It uses the loader's rules for plain scalars, so that each is written back as it was read."""

    yaml_implicit_resolvers = yaml_text.Loader.yaml_implicit_resolvers


def to_text(node: Node) -> str:
    return str(yaml.serialize(node, Dumper=_SpellingKeeper, allow_unicode=True, width=yaml_text.NEVER_WRAP))
