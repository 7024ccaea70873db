"""While the bootstrap shares a field with the GitOps controller, no change of values can remove that field."""

from collections.abc import Iterable
from functools import partial

from ...._base.references import Reference
from ...._base.yaml_text import Document
from ...._clients.kubernetes import FIELD_MANAGER
from ...._cluster.objects import live_object
from ...._cluster.session import Session
from .talos_manifests import INVENTORY_MARK

BOOTSTRAP_MANAGERS = ("talos", "talosctl", FIELD_MANAGER)


def release(session: Session, references: Iterable[Reference]) -> bool:
    """Leave to the GitOps controller alone the objects that it has applied. Whether any changed."""
    edit = partial(_released, session.gitops.field_manager)
    due = [each for each in sorted(references) if edit(live_object(session.kubernetes, each.stub))]
    for reference in () if session.check_mode else due:
        session.kubernetes.update(*session.kubernetes.locate(reference.stub), edit)
    return bool(due)


def _released(controller: str, live: Document | None) -> Document | None:
    if live is None:
        return None
    metadata = dict(live["metadata"])
    kept = [each for each in metadata.get("managedFields", []) if each["manager"] not in BOOTSTRAP_MANAGERS]
    if any(each["manager"] == controller for each in kept):
        metadata["managedFields"] = kept
    if INVENTORY_MARK in (notes := metadata.get("annotations", {})):
        metadata["annotations"] = {key: value for key, value in notes.items() if key != INVENTORY_MARK}
    return None if metadata == live["metadata"] else {**live, "metadata": metadata}
