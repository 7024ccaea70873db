"""Leaving an object to Git once a Kustomization has adopted it.

A server-side apply removes a field only if no other manager owns it. So while the collection still owns a field that it
once applied, no commit can remove that field.
"""

from collections.abc import Iterator
from typing import Any

from ..._base.yaml_text import Document, dig, merged, nest
from ..._clients.kubernetes import FIELD_MANAGER
from .status import KUSTOMIZATION

Field = tuple[str, ...]


def reduced_apply(live: Document | None, wanted: Document) -> Document | None:
    """Return the apply that gives up the collection's fields, or None if there are none to give up.

    It keeps those that Git lacks and the inventory still wants, since giving them up would delete them. A HelmRelease
    that lost its `releaseName` in this way would uninstall the release.
    """
    if live is None or KUSTOMIZATION not in dig(live, "metadata", "labels", default={}):
        return None
    ours, others = set[Field](), set[Field]()
    for entry in dig(live, "metadata", "managedFields", default=()):
        is_ours = (entry["manager"], entry["operation"]) == (FIELD_MANAGER, "Apply")
        (ours if is_ours else others).update(_fields(entry.get("fieldsV1", {})))
    shared = {field[:length] for field in others for length in range(1, len(field) + 1)}
    kept = {field for field in ours - shared if _has(wanted, field)}
    if kept == ours:
        return None
    place = {key: value for key, value in wanted["metadata"].items() if key in ("name", "namespace")}
    body = {"apiVersion": wanted["apiVersion"], "kind": wanted["kind"], "metadata": place}
    for field in kept:
        body = merged(body, nest(field, dig(live, *field)))
    return body


def _fields(tree: Document) -> Iterator[Field]:
    """Yield the paths in a managedFields entry. Flux's lists are atomic, so a path never leads into one."""
    for key, subtree in tree.items():
        if key.startswith("f:"):
            for rest in list(_fields(subtree)) or [()]:
                yield key.removeprefix("f:"), *rest


def _has(document: Any, field: Field) -> bool:
    """A null counts, since it deletes one of the chart's default values."""
    parent = dig(document, *field[:-1])
    return isinstance(parent, dict) and field[-1] in parent
