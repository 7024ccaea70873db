"""Who owns which field: `managedFields`, and server-side apply."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lab.kube.memory.errors import StatusError
from lab.kube.memory.objects.merging import Path, compare, overlay, stated_paths, without
from lab.kube.memory.objects.shapes import Shape
from lab.kube.objects import Object, now

_SERVERS_OWN = ("name", "namespace", "creationTimestamp", "uid", "generation", "resourceVersion", "managedFields")
_UNOWNED = {("f:apiVersion",), ("f:kind",), ("f:metadata",), *(("f:metadata", f"f:{each}") for each in _SERVERS_OWN)}


class Manager(NamedTuple):
    name: str
    operation: str
    subresource: str = ""


class Owned(NamedTuple):
    paths: frozenset[Path]
    api_version: str
    time: str


Owners = Mapping[Manager, Owned]


def after_update(owners: Owners, old: Object, new: Object, shape: Shape, manager: Manager) -> Owners:
    """An update takes over every field that it changes."""
    changed, removed = _differences(old, new, shape)
    if not changed and not removed:
        return owners
    result = _losing(owners, changed | removed)
    if changed:
        kept = result[manager].paths if manager in result else frozenset()
        result[manager] = Owned(kept | changed, new["apiVersion"], now())
    return result


def apply(
    owners: Owners, live: Object, wanted: Object, shape: Shape, manager: Manager, force: bool
) -> tuple[Object, Owners]:
    if live and not owners:
        owners = after_update({}, {}, live, shape, Manager("before-first-apply", "Update"))
    stated = frozenset(stated_paths(wanted, shape, (), set()) - _UNOWNED)
    others = {each: owned for each, owned in owners.items() if each != manager}
    merged = overlay(live, wanted, shape)
    previous = owners.get(manager)
    if previous and not previous.paths <= stated:
        still_owned = _with_parents(stated.union(*(owned.paths for owned in others.values())))
        merged = without(merged, shape, (), _with_parents(previous.paths) - still_owned - _UNOWNED)
    changed, removed = _differences(live, merged, shape) if live else (set(), set())
    if not force:
        _refuse_conflicts(others, changed)
    result = _losing(others, changed | removed)
    if stated:
        time = previous.time if previous and not changed and not removed else now()
        result[manager] = Owned(stated, wanted["apiVersion"], time)
    return merged, result


def _differences(old: Object, new: Object, shape: Shape) -> tuple[set[Path], set[Path]]:
    changed: set[Path] = set()
    removed: set[Path] = set()
    compare(old, new, shape, (), changed, removed)
    return changed - _UNOWNED, removed


def _losing(owners: Owners, paths: set[Path]) -> dict[Manager, Owned]:
    result = {}
    for manager, owned in owners.items():
        if owned.paths.isdisjoint(paths):
            result[manager] = owned
        elif kept := owned.paths - paths:
            result[manager] = owned._replace(paths=kept)
    return result


def _with_parents(paths: frozenset[Path]) -> set[Path]:
    """To own a field is to own the structures around it, but not the list item that it is in."""
    return {path[:end] for path in paths for end in range(1, len(path)) if path[end - 1][0] == "f"} | paths


def _refuse_conflicts(others: Owners, changed: set[Path]) -> None:
    causes, sentences = [], []
    for manager, owned in sorted(others.items()):
        fields = sorted(map(_spelled, owned.paths & changed))
        who = f'"{manager.name}"' + (f" using {owned.api_version}" if manager.operation == "Update" else "")
        causes += [{"reason": "FieldManagerConflict", "message": f"conflict with {who}", "field": f} for f in fields]
        if fields:
            sentences.append("\n- ".join([f"conflicts with {who}:", *fields]))
    if len(causes) == 1:
        message = f"Apply failed with 1 conflict: {causes[0]['message']}: {causes[0]['field']}"
    else:
        message = f"Apply failed with {len(causes)} conflicts: " + "\n".join(sentences)
    if causes:
        raise StatusError(409, "Conflict", message, {"causes": causes})


def _spelled(path: Path) -> str:
    text = ""
    for step in path:
        if step[0] == "k":
            text += f"[{','.join(f'{key}={json.dumps(value)}' for key, value in json.loads(step[2:]).items())}]"
        else:
            text += f".{step[2:]}" if step[0] == "f" else f"[={step[2:]}]"
    return text


def managed_fields(owners: Owners) -> list[Object]:
    entries = []
    for manager, owned in sorted(owners.items(), key=lambda pair: (pair[0].operation, pair[1].time, pair[0])):
        entry = {"manager": manager.name, "operation": manager.operation, "apiVersion": owned.api_version}
        entry |= {"time": owned.time, "fieldsType": "FieldsV1"}
        if manager.subresource:
            entry["subresource"] = manager.subresource
        entries.append({**entry, "fieldsV1": _tree(owned.paths)})
    return entries


def _tree(paths: frozenset[Path]) -> Object:
    nodes: dict[Path, Object] = {(): {}}

    def node_at(path: Path) -> Object:
        if path not in nodes:
            parent = node_at(path[:-1])
            if path[:-1] in paths:
                parent["."] = {}
            nodes[path] = parent[path[-1]] = {}
        return nodes[path]

    for path in paths:
        node_at(path)
    return nodes[()]


def parse_managed_fields(entries: Iterable[Object]) -> Owners:
    return {
        Manager(each["manager"], each["operation"], each.get("subresource", "")): Owned(
            frozenset(_paths(each.get("fieldsV1", {}), ())), each["apiVersion"], each.get("time", "")
        )
        for each in entries
        if each
    }


def _paths(tree: Object, path: Path) -> Iterable[Path]:
    for step, below in tree.items():
        if step == ".":
            yield path
        elif below:
            yield from _paths(below, (*path, step))
        else:
            yield (*path, step)
