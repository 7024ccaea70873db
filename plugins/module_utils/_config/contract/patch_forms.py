"""A patch file's text in the form of a later contract. Documents that need no change keep their text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from ..._base import yaml_text
from ..._base.errors import Refusal, certain
from ..._base.versions import Minor
from ..._base.yaml_text import Document, nest
from ..._talos.forms import DELETE
from ..._talos.machine_config import MAIN
from ..patches.nodes import Composer
from ..patches.patch import Origin, Patch, is_empty, parse_patches
from ..paths import pointer_keys
from .rewriting import Unclear
from .translation import Crossing, translate

EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
STAND_IN = re.compile(r"JINJA(\d+)X")
# From this contract on there is no empty `machine.network` for an operation to add to.
NO_NETWORK_SECTION = Minor(1, 13)


@dataclass
class NewForm:
    # None if the patches need no change.
    text: str | None = field(default=None, repr=False)
    # The paths of settings that the contract has no equivalent for.
    lost: list[str] = field(default_factory=list)


class _Spelt(str):
    """A scalar whose spelling matters, such as a label of 1.10, or the quotes around a template's expression."""

    node: yaml.ScalarNode


class _Loader(yaml_text.Loader):
    pass


class _Dumper(yaml_text.Dumper):
    pass


def _construct(loader: yaml_text.Loader, node: yaml.ScalarNode) -> Any:
    value = yaml_text.Loader.yaml_constructors[node.tag](loader, node)
    if str(value) == node.value and not STAND_IN.search(node.value):
        return value
    spelt = _Spelt(node.value)
    spelt.node = node
    return spelt


for _kind in ("str", "int", "float"):
    _Loader.add_constructor(yaml_text.TAG + _kind, _construct)
_Dumper.add_representer(_Spelt, lambda dumper, text: dumper.represent_scalar(text.node.tag, str(text), text.node.style))


def new_form(patches: Sequence[Patch], crossing: Crossing) -> NewForm:
    """Translate the patches, or raise Unclear."""
    form, parts, has_changed = NewForm(), [], False
    for patch in patches:
        data = _Loader("").construct_document(certain(Composer().compose(patch.text)))
        convert = _from_operations if patch.is_json_patch else _from_mapping
        documents = list(convert(data, crossing, form.lost)) if patch.target == MAIN else [data]
        if documents == [data]:
            parts.append(re.sub(r"\A---[ \t]*\n?", "", patch.text).rstrip(" ").removesuffix("\n") + "\n")
        else:
            has_changed = True
            parts += (yaml_text.dump(each, _Dumper) for each in documents)
    form.text = "---\n".join(parts) if has_changed else None
    return form


def new_form_of_template(origin: Origin, template: str, crossing: Crossing) -> NewForm | None:
    """Return None for a template with statements, or whose new form depends on its expressions' values."""
    if "{%" in template or "{#" in template:
        return None
    expressions: list[str] = []

    def stand_in(match: re.Match[str]) -> str:
        expressions.append(match[0])
        return f"JINJA{len(expressions) - 1}X"

    try:
        form = new_form(parse_patches(origin, EXPRESSION.sub(stand_in, template)), crossing)
    except (Refusal, Unclear):
        return None
    if form.text is not None:
        form.text = STAND_IN.sub(lambda match: expressions[int(match[1])], form.text)
    return form


def _from_mapping(data: Document, crossing: Crossing, lost: list[str]) -> Iterator[Document]:
    rewriting = translate(data, crossing)
    lost += rewriting.lost
    yield from (each for each in (rewriting.rest, *rewriting.documents) if not is_empty(each))


def _from_operations(operations: list[Document], crossing: Crossing, lost: list[str]) -> Iterator[Any]:
    """JSON6902 reaches only the main document, so an operation on what has left it becomes a mapping."""
    staying: list[Document] = []
    for operation in operations:
        keys = pointer_keys(operation.get("path"))
        is_moved = any(_overlaps(each, crossing.moved) for each in (keys, pointer_keys(operation.get("from"))) if each)
        mappings = _as_mappings(operation, keys)
        if is_moved and mappings is None:
            raise Unclear(f"{operation['op']} {operation.get('path')}")
        lacks_parent = crossing.passes(NO_NETWORK_SECTION) and _overlaps(keys, ["machine.network"])
        if mappings is None or not (is_moved or lacks_parent):
            staying.append(operation)
            continue
        if staying:
            yield staying
        staying = []
        for mapping in mappings:
            yield from _from_mapping(mapping, crossing, lost)
    if staying:
        yield staying


def _overlaps(keys: list[str], places: Sequence[str]) -> bool:
    return any(all(map(str.__eq__, keys, place.split("."))) for place in places)


def _as_mappings(operation: Document, keys: list[str]) -> list[Document] | None:
    """Return None for an operation that indexes a list, or that reads the config."""
    value = operation.get("value")
    if not keys or any(key.isdigit() for key in keys) or operation["op"] not in ("add", "replace", "remove"):
        return None
    if keys[-1] == "-":
        return [nest(keys[:-1], [value])]
    if operation["op"] == "remove":
        return [nest(keys, DELETE)]
    return [nest(keys, DELETE), nest(keys, value)] if isinstance(value, (dict, list)) else [nest(keys, value)]
