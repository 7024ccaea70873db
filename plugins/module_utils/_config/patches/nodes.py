"""A patch's YAML as a tree that keeps every scalar's spelling, built within limits."""

import re
from contextlib import suppress
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..._base import yaml_text
from ..._base.limits import DEEPEST_NESTING, MOST_VALUES, AliasCounter, OverLimit, too_deep


class Composer:
    """libyaml's own composer refuses a reused anchor name, which Talos accepts."""

    def __init__(self) -> None:
        self._anchors: dict[str, Node] = {}
        self._aliases = AliasCounter(yaml_text.content_of_node)
        self._values = 0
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
        if self.used_an_alias:
            self._aliases.check(root)
        return root

    def _node(self, depth: int) -> Node:
        event = self._loader.get_event()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        self._values += 1
        if depth > DEEPEST_NESTING:
            raise too_deep()
        if self._values > MOST_VALUES:
            raise OverLimit(f"it has more than {MOST_VALUES:,} values, which is the limit", "Split it.")
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            tag = event.tag or self._loader.resolve(ScalarNode, event.value, event.implicit)
            node = ScalarNode(tag, event.value, style=event.style or None)
        else:
            node = self._collection(event, depth)
        node.start_mark = event.start_mark
        if event.anchor:
            self._anchors[event.anchor] = node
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

    def _alias(self, event: Any) -> Node:
        if event.anchor not in self._anchors:
            raise yaml.MarkedYAMLError(problem="an alias has no anchor before it", problem_mark=event.start_mark)
        self.used_an_alias = True
        return self._anchors[event.anchor]


def to_data(node: Node) -> object:
    try:
        return yaml_text.Loader("").construct_document(node)
    except (ValueError, KeyError, AttributeError):
        # Python's own message quotes the value.
        raise yaml.MarkedYAMLError(problem="a value does not fit its !! tag", problem_mark=node.start_mark) from None


def load_within_limits(text: str) -> list[Any]:
    """Read anchors as Talos does. Without aliases, libyaml gives the same and is many times quicker."""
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
