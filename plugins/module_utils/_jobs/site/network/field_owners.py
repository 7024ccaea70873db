"""While the bootstrap shares a field with Argo CD, no change of values can remove that field."""

from collections.abc import Iterable

from ...._base.errors import TalosError
from ...._base.yaml_text import Document
from ...._clients.kubernetes import FIELD_MANAGER, ApiError
from ...._cluster.objects import ATTEMPTS, live_object
from ...._cluster.session import Session
from ...._config.kubernetes.objects import Reference
from ...._presets.argocd import status
from .talos_manifests import INVENTORY_MARK

BOOTSTRAP_MANAGERS = ("talos", "talosctl", FIELD_MANAGER)


def release(session: Session, references: Iterable[Reference]) -> bool:
    """Leave to Argo CD alone the objects that it has applied. Whether any changed."""
    changed = [each for each in sorted(references) if _release(session, each)]
    return bool(changed)


def _release(session: Session, reference: Reference) -> bool:
    for _ in range(ATTEMPTS):
        live = live_object(session, reference.stub)
        if live is None or not (metadata := _released(live["metadata"])):
            return False
        if session.check_mode:
            return True
        session.before_write()
        try:
            patch = {"metadata": {**metadata, "resourceVersion": live["metadata"]["resourceVersion"]}}
            session.kubernetes.merge(*session.kubernetes.locate(reference.stub), patch)
            return True
        except ApiError as error:
            if error.status != 409:
                raise
    raise TalosError(f"{reference} keeps changing under this run")


def _released(metadata: Document) -> Document:
    managers = metadata.get("managedFields", [])
    kept = [each for each in managers if each["manager"] not in BOOTSTRAP_MANAGERS]
    changes: Document = {}
    if kept != managers and any(each["manager"] == status.MANAGER for each in kept):
        changes["managedFields"] = kept
    if INVENTORY_MARK in metadata.get("annotations", {}):
        changes["annotations"] = {INVENTORY_MARK: None}
    return changes
