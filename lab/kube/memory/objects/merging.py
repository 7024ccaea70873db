"""Comparing and merging objects field by field. No function here changes its arguments."""

import json
from collections.abc import Collection
from typing import Any

from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects.shapes import PLAIN, Shape
from lab.kube.objects import Object

Path = tuple[str, ...]
"""The way to a field, with each step written as in `fieldsV1`."""

ABSENT: Any = object()
_compact = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def _parts(value: Any, shape: Shape) -> dict[str, Any] | None:
    """Return the parts that can have owners of their own, or None if the value is owned as a whole."""
    if isinstance(value, dict):
        return None if shape.atomic else {f"f:{name}": each for name, each in value.items()}
    if isinstance(value, list) and shape.keys is not None:
        return {_step(item, shape.keys): item for item in value}
    return None


def _step(item: Any, keys: tuple[str, ...]) -> str:
    if not keys:
        return f"v:{_compact(item)}"
    if len(keys) == 1 and isinstance(name := item.get(keys[0]), str) and name.isascii() and name.isalnum():
        return f'k:{{"{keys[0]}":"{name}"}}'
    return "k:" + _compact({key: item.get(key, "TCP" if key == "protocol" else "") for key in keys})


def _below(shape: Shape, step: str) -> Shape:
    return shape.child(step[2:]) if step[0] == "f" else shape


def compare(old: Any, new: Any, shape: Shape, path: Path, changed: set[Path], removed: set[Path]) -> None:
    """Add the paths that `new` adds or changes to `changed`, and those that it lacks to `removed`."""
    before, after = _parts(old, shape), _parts(new, shape)
    if new is ABSENT:
        removed.add(path)
    elif before is None or after is None:
        changed.add(path)
    for step, value in (after or {}).items():
        previous = before.get(step, ABSENT) if before else ABSENT
        if previous is not value and previous != value:
            if isinstance(value, dict | list) or isinstance(previous, dict | list):
                compare(previous, value, _below(shape, step), (*path, step), changed, removed)
            else:
                changed.add((*path, step))
    for step, value in (before or {}).items():
        if not after or step not in after:
            compare(value, ABSENT, _below(shape, step), (*path, step), changed, removed)


def stated_paths(value: Any, shape: Shape, path: Path, found: set[Path]) -> set[Path]:
    """Collect what an applied configuration owns: its leaves and its list items."""
    parts = _parts(value, shape)
    if parts is None or (path[-1:] and (path[-1][0] == "k" or value == {})):
        found.add(path)
    for step, each in (parts or {}).items():
        stated_paths(each, _below(shape, step), (*path, step), found)
    return found


def overlay(live: Any, wanted: Any, shape: Shape, is_patch: bool = False) -> Any:
    """Merge as a server-side apply does or, with `is_patch`, as a strategic merge patch does."""
    if isinstance(wanted, dict) and (is_patch or not shape.atomic):
        merged = dict(live) if isinstance(live, dict) else {}
        for name, value in wanted.items():
            if is_patch and name.startswith("$") and shape is not PLAIN:
                raise Unsupported(f"the directive {name} of a strategic merge patch")
            if value is not None:
                merged[name] = overlay(merged.get(name), value, shape.child(name), is_patch)
            elif is_patch:
                merged.pop(name, None)
            elif not _parts(merged.get(name), shape.child(name)):
                merged[name] = None
        return merged
    if not isinstance(wanted, list) or shape.keys is None:
        return wanted
    items, stated = _parts(live, shape) or {}, _parts(wanted, shape) or {}
    if len(stated) < len(wanted):
        raise StatusError(500, "", f"failed to create typed patch object: duplicate entries for key {shape.keys}")
    # The stated items take their stated order, and the others keep their places.
    in_order = iter(stated)
    steps = [next(in_order) if step in stated else step for step in items] + list(in_order)
    return [
        overlay(items.get(step), stated[step], shape, is_patch) if step in stated else items[step] for step in steps
    ]


def without(value: Any, shape: Shape, path: Path, unwanted: Collection[Path]) -> Any:
    parts = _parts(value, shape)
    if parts is None:
        return value
    kept = {
        step: without(each, _below(shape, step), (*path, step), unwanted)
        for step, each in parts.items()
        if (*path, step) not in unwanted
    }
    if parts and not kept:
        return None
    return list(kept.values()) if isinstance(value, list) else {step[2:]: each for step, each in kept.items()}


def merge_patch(live: Any, patch: Object) -> Object:
    """RFC 7386."""
    merged = dict(live) if isinstance(live, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value) if isinstance(value, dict) else value
    return merged
