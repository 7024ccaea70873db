"""Reading Longhorn, changing the little that is ours to change, and waiting for its rebuilds."""

from collections.abc import Callable, Iterable, Mapping

from ..._base.commands import NAME, command
from ..._base.yaml_text import Document
from ..._clients.kubernetes import CRD, Kind, Kubernetes
from ..._cluster.session import Session
from .observed import Longhorn, Replica

# Replicas before volumes, so that no replica is seen without its volume.
PLURALS = ("settings", "nodes", "instancemanagers", "engines", "volumeattachments", "replicas", "volumes")


def kind(plural: str) -> Kind:
    return Kind("longhorn.io/v1beta2", plural)


def read_longhorn(kubernetes: Kubernetes) -> Longhorn | None:
    """Return None if Longhorn is not installed. Only a missing CRD says so, and any other failure is raised."""
    if kubernetes.get(CRD, "volumes.longhorn.io") is None:
        return None
    return Longhorn.of({plural: kubernetes.find(kind(plural)) for plural in PLURALS})


def set_flags(session: Session, name: str, flags: Mapping[str, bool]) -> bool:
    """Set the flags in one patch, since the webhook refuses a node that both takes replicas and evicts them."""

    def patch_for(node: Document) -> Document:
        spec = {**node["spec"], **flags}
        spec["allowScheduling"] = bool(spec.get("allowScheduling")) and not spec.get("evictionRequested")
        changes = {flag: spec[flag] for flag in flags if spec[flag] != bool(node["spec"].get(flag))}
        return {"spec": changes} if changes else {}

    return _patch(session, "nodes", name, patch_for)


def set_disks(session: Session, name: str, disks: Mapping[str, Document | None]) -> bool:
    """None takes a disk out."""
    return _patch(session, "nodes", name, lambda _: {"spec": {"disks": dict(disks)}})


def set_setting(session: Session, name: str, value: str, *, only_from: str | None = None) -> bool:
    def patch_for(setting: Document) -> Document:
        current = setting.get("value")
        return {"value": value} if current != value and only_from in (None, current) else {}

    return _patch(session, "settings", name, patch_for)


def _patch(session: Session, plural: str, name: str, patch_for: Callable[[Document], Document]) -> bool:
    """Retry the patch, because the webhook turns changes away while Longhorn syncs a node's disks."""
    patched = []

    def attempt() -> None:
        if session.kubernetes.get(CRD, f"{plural}.longhorn.io") is None:
            return
        for found in session.kubernetes.find(kind(plural), fields=f"metadata.name={name}"):
            if patch := patch_for(found):
                patched.append(session.kubernetes.merge(kind(plural), name, found["metadata"]["namespace"], patch))

    left = f"The node is recorded as out of service; {command('resume', NAME)} puts it back."
    session.wait(f"Longhorn to accept a change of {name}", attempt, left=left)
    return bool(patched)


def wait_for_longhorn(
    session: Session,
    what: str,
    name: str,
    blockers_in: Callable[[Longhorn], Iterable[str]],
    *,
    timeout: float = 0,
    left: str,
) -> None:
    """A rebuild can take hours, so the deadline starts anew whenever one of the node's volumes gets further."""
    reached: set[tuple[str, int, int | None]] = set()
    is_done = False

    def probe() -> list[str]:
        nonlocal is_done
        longhorn = read_longhorn(session.kubernetes)
        if not longhorn:
            is_done = True
            return []
        blockers = list(blockers_in(longhorn))
        is_done = not blockers
        stages = {
            (volume.name, sum(each.is_healthy and not each.is_leaving for each in volume.replicas), volume.rebuilt)
            for volume in longhorn.volumes_on(name)
        }
        has_progressed = not stages <= reached
        reached.update(stages)
        return [] if has_progressed else blockers

    while not is_done:
        session.wait(what, probe, timeout=timeout, left=left)


def delete_replicas(kubernetes: Kubernetes, replicas: Iterable[Replica]) -> None:
    for replica in replicas:
        kubernetes.delete(kind("replicas"), replica.name, replica.namespace)
