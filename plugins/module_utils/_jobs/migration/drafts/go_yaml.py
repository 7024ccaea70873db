"""What becomes of YAML when the Go library of talhelper or topf reads it and writes it again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from io import StringIO

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ...._base import yaml_text
from ...._base.errors import Refusal
from ...._config.patches.nodes import Composer, to_text

NULL = f"{yaml_text.TAG}null"
INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]*)")
FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
DAY = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)")


@contextmanager
def explained(source: str, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except yaml.YAMLError as error:
        raise Refusal(yaml_text.problem_of(error, source, "It must be YAML.", first_line)) from None


def compose_all(text: str, source: str) -> list[Node]:
    """Return the non-empty documents. Unlike PyYAML, this accepts an anchor name that is used again."""
    roots, composer, first_line = [], Composer(), 1
    for document in yaml_text.split_documents(text):
        with explained(source, first_line):
            root = composer.compose(document)
        if root and root.tag != NULL:
            roots.append(root)
        first_line += document.count("\n")
    return roots


def go_float(number: float) -> str:
    """Format a number as Go does: with the fewest digits, and with an exponent from a million on."""
    exact = Decimal(repr(number)).normalize()
    if -4 <= exact.adjusted() < 6:
        return f"{exact:f}"
    return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"


def respelt(node: Node) -> Node:
    """Respell plain values as Go does when it reads them untyped: `01` is `1`, and `1.10` is `1.1`."""
    if isinstance(node, MappingNode):
        return MappingNode(node.tag, [(respelt(key), respelt(value)) for key, value in node.value], flow_style=False)
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, list(map(respelt, node.value)), flow_style=False)
    if not isinstance(node, ScalarNode) or node.style or (value := respelt_word(node.value)) == node.value:
        return node
    return Composer().compose(value) or node


def respelt_text(text: str, source: str) -> str:
    """Respell a whole file. It keeps its comments unless a value changes."""
    roots = compose_all(text, source)
    changed = [to_text(respelt(root)) for root in roots]
    return text if changed == list(map(to_text, roots)) else "---\n".join(changed)


def respelt_word(text: str) -> str:
    digits = text.replace("_", "") if text[:1] != "_" else ""
    if text in ("True", "TRUE", "False", "FALSE"):
        return text.lower()
    if INTEGER.fullmatch(digits):
        return str(int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0))
    if FLOAT.fullmatch(digits) and abs(float(digits)) != float("inf"):
        return go_float(float(digits))
    try:
        return f"{date(*map(int, day.groups()))}T00:00:00Z" if (day := DAY.fullmatch(text)) else text
    except ValueError:
        return text


class _Emitter(yaml.emitter.Emitter):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def rewritten(text: str, source: str) -> str:
    """Rewrite YAML as Go does through a node tree: spellings and styles stay, and comments and layout go."""
    documents: list[list[yaml.Event]] = []
    with explained(source):
        for event in yaml.parse(text, yaml_text.Loader):
            if isinstance(event, yaml.DocumentStartEvent):
                documents.append([yaml.StreamStartEvent(), yaml.DocumentStartEvent()])
            elif isinstance(event, yaml.DocumentEndEvent):
                documents[-1].append(yaml.DocumentEndEvent())
            elif isinstance(event, yaml.ScalarEvent) and not event.style and "\n" in event.value:
                documents[-1].append(yaml.ScalarEvent(event.anchor, event.tag, (True, True), event.value, style="|"))
            elif documents and not isinstance(event, yaml.StreamEndEvent):
                documents[-1].append(event)
    return "---\n".join(map(_emitted, documents))


def _emitted(events: list[yaml.Event]) -> str:
    """Emit the events without the stream's end, for which PyYAML may write `...`."""
    emitter = _Emitter(stream := StringIO(), indent=2, width=yaml_text.NEVER_WRAP, allow_unicode=True)
    for event in events:
        emitter.emit(event)
    return stream.getvalue()


def is_rewritten_alike(text: str) -> bool:
    """Return False for the constructs that Go's writer lays out differently from ours."""
    for event in yaml.parse(text, yaml_text.Loader):
        if getattr(event, "tag", None) or getattr(event, "style", None) == ">":
            return False
        if isinstance(event, yaml.ScalarEvent) and (event.value == "<<" or max(event.value, default="") > "\uffff"):
            return False
    return True
