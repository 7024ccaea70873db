"""Carrying a change of an inline manifest through to its objects. Talos creates them once, and never updates them."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._base.yaml_text import Document
from ..._config import paths
from ..._config.paths import Item
from ..._config.redaction import manifest_objects
from ..._talos.machine_config import CNI_MANIFEST_NAME, MachineConfig
from ..objects import live_object
from ..releases import other_owner
from ..session import Session
from .plan import NodePlan
from .talos_objects import apply_change

MANIFESTS = list(map(paths.parse, ("cluster.inlineManifests", "KubeInlineManifestConfig")))


def inline_manifest_warnings(session: Session, plan: NodePlan) -> Iterator[Problem]:
    """Warn of the objects that a change of this node's inline manifests will not reach."""
    for name, live, wanted in _changed(session, plan):
        if wanted is None and other_owner(session.gitops, live):
            continue
        if wanted is None:
            yield Problem(name, "no inline manifest holds it any more, and it stays", "Delete it with kubectl.")
        elif owner := other_owner(session.gitops, live):
            yield Problem(name, f"{owner} manages it, so the inline manifest's change does not reach it")


def sync_inline_manifests(session: Session, plan: NodePlan) -> None:
    """Call this before the node gets its config: afterwards a rerun could not tell what had changed."""
    for name, live, wanted in _changed(session, plan):
        if wanted is not None and not other_owner(session.gitops, live):
            apply_change(session, name, live, wanted, source="the inline manifest")


def _changed(session: Session, plan: NodePlan) -> Iterator[tuple[str, Document, Document | None]]:
    """Yield each changed object that exists, live and as wanted. Talos itself creates the missing ones."""
    if plan.node.is_controlplane and plan.machine.config and plan.concerns(MANIFESTS):
        old, new = (_objects(session, config) for config in (plan.machine.config, plan.rendered.config))
        # What a takeover moves into the preset's manifest has not left.
        moved = manifest_objects(plan.rendered.config.inline_manifests.get(CNI_MANIFEST_NAME)) or {}
        for name in (name for name in {**old, **new} if name in new or Item(name) not in moved):
            if old.get(name) != new.get(name) and (live := live_object(session.kubernetes, new.get(name) or old[name])):
                yield name, live, new.get(name)


def _objects(session: Session, config: MachineConfig) -> dict[str, Document]:
    """Return the objects of the inline manifests, without the preset's CNI, which has steps of its own."""
    own = CNI_MANIFEST_NAME if session.network.agent else None
    manifests = (manifest_objects(text) or {} for name, text in config.inline_manifests.items() if name != own)
    return {str(item.name): each for objects in manifests for item, each in objects.items() if "apiVersion" in each}
