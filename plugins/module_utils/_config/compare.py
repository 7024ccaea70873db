"""How two configs differ in meaning, whatever their layout."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from .._base.yaml_text import split_documents
from .._clients.talosctl import ConfigRejected, Talosctl
from .._talos.machine_config import MAIN, MachineConfig
from .paths import Item, Path
from .redaction import MANIFEST_KEYS, manifest_objects

# Stands for a value that one side lacks, since None is a value too.
ABSENT: Any = ...
ORDER, LAYOUT = "(order)", "(comments or layout)"


@dataclass(frozen=True)
class Difference:
    path: Path
    before: Any = field(repr=False)
    after: Any = field(repr=False)
    # The patches behind `after`, once they have been looked up.
    sources: tuple[str, ...] = field(default=(), compare=False)
    # The whole document as it was, for a value whose effect depends on the others.
    document: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


def compare(before: MachineConfig, after: MachineConfig) -> list[Difference]:
    return [] if before.text == after.text else compare_documents(before.documents, after.documents)


def compare_documents(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Difference]:
    return [replace(each, document=before.get(str(each.path[0]), {})) for each in _in_mappings((), before, after)]


def differences(path: Path, before: Any, after: Any) -> Iterator[Difference]:
    if _same(before, after) or (_is_unset(path, before) and _is_unset(path, after)):
        return
    old, new = _or_empty(path, before, like=after), _or_empty(path, after, like=before)
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _in_mappings(path, old, new)
    elif (old_items := _by_name(old)) is not None and (new_items := _by_name(new)) is not None:
        yield from _in_named_items(path, old_items, new_items)
    elif path[-1] in MANIFEST_KEYS and (old_items := manifest_objects(old)) and (new_items := manifest_objects(new)):
        yield from list(_in_named_items(path, old_items, new_items)) or [Difference((*path, LAYOUT), "old", "new")]
    else:
        yield Difference(path, before, after)


def _or_empty(path: Path, value: Any, like: Any) -> Any:
    """A new section is compared value by value, as each has its own impact. A document or list item is new whole."""
    is_section = len(path) > 1 and not any(isinstance(step, Item) for step in path)
    return type(like)() if value is ABSENT and is_section and like and isinstance(like, (dict, list)) else value


def _in_mappings(path: Path, before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[Difference]:
    for key in {**before, **after}:
        step = key if isinstance(key, Item) else str(key)
        yield from differences((*path, step), before.get(key, ABSENT), after.get(key, ABSENT))


def _in_named_items(path: Path, before: dict[Item, Any], after: dict[Item, Any]) -> Iterator[Difference]:
    yield from _in_mappings(path, before, after)
    old_order = [item.name for item in before if item in after]
    new_order = [item.name for item in after if item in before]
    if old_order != new_order:
        yield Difference((*path, ORDER), old_order, new_order)


def _by_name(value: Any) -> dict[Item, Any] | None:
    if not isinstance(value, list):
        return None
    named = {Item(item["name"]): item for item in value if isinstance(item, dict) and isinstance(item.get("name"), str)}
    return named if len(named) == len(value) else None


def _same(before: Any, after: Any) -> bool:
    """Compare strictly, since in Python 1 equals True."""
    if before is after:
        return True
    if isinstance(before, dict) and isinstance(after, dict):
        return before.keys() == after.keys() and all(_same(value, after[key]) for key, value in before.items())
    if isinstance(before, list) and isinstance(after, list):
        return len(before) == len(after) and all(map(_same, before, after))
    return bool(before == after) and isinstance(before, bool) == isinstance(after, bool)


def _is_unset(path: Path, value: Any) -> bool:
    """Versions of talosctl differ in which empty sections they write, such as `machine.network`."""
    return value is ABSENT or (path[0] == MAIN and len(path) <= 3 and value in ({}, [], None))


def reencoded(talosctl: Talosctl, config: MachineConfig) -> MachineConfig:
    """Return the config as talosctl writes it, with `"1"` for a sysctl of `1`, and `1m0s` for `60s`."""
    return MachineConfig(talosctl.patch(config.text, []))


# Most nodes of a cluster share the documents that a change touches.
_reencoded_once = lru_cache(maxsize=64)(reencoded)


def compare_with_live(talosctl: Talosctl, live: MachineConfig, rendered: MachineConfig) -> list[Difference]:
    """Compare without differences in spelling. talosctl rewrites only the documents that seem to differ."""
    differences = compare(live, rendered)
    if not differences:
        return []
    suspects = {MAIN, *(difference.path[0] for difference in differences)}
    parts = [part for part in split_documents(live.text) if suspects & MachineConfig(part).documents.keys()]
    try:
        rewritten = _reencoded_once(talosctl, MachineConfig("".join(parts)))
    except ConfigRejected:
        # The node knows a kind that this talosctl does not.
        return differences
    return compare_documents(live.documents | rewritten.documents, rendered.documents)
