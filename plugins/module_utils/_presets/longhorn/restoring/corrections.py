"""Correcting Longhorn's objects in a snapshot, so that they match the disks from the moment that etcd starts."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence

from ...._base import clock
from ...._base.certificates import timestamp
from ...._base.errors import Problem, name_some
from ...._base.yaml_text import Document, dig
from ...._cluster.session import Session
from ...._contracts.guard import Corrections, PendingRestore
from ..api import kind
from ..observed import Volume
from .replicas import Decision, Folders, by_volume, decide, discard, has_folders, hold, node_addresses, place_of

# On a setting that a restore has turned off: its former value.
TURNED_OFF = "bronze.talos/turned-off"
ORPHANED_DATA = "replica-data"
# Where an engine lists its replicas. Longhorn gives `healthyAt` back to any replica that the engine reports as RW.
ENGINE_MAPS = {"spec": ("replicaAddressMap",), "status": ("currentReplicaAddressMap", "replicaModeMap")}


def correct_snapshot(session: Session, pending: PendingRestore) -> Corrections:
    replicas = pending.snapshot(kind("replicas"))
    places = [place_of(each) for own in by_volume(replicas).values() if has_folders(own) for each in own]
    if not places:
        return corrections(pending, Folders({}), session.settings.confirm, timestamp(clock.now()))
    # A replica may have moved to a disk that held none at the time.
    for node in pending.snapshot(kind("nodes")):
        disks = dig(node, "spec", "disks", default={}).values()
        places += ((node["metadata"]["name"], disk["path"].rstrip("/")) for disk in disks)
    folders = Folders.read(session.talos, node_addresses(session), places)
    return corrections(pending, folders, session.settings.confirm, timestamp(clock.now()))


def corrections(pending: PendingRestore, folders: Folders, gone: Collection[str], now: str) -> Corrections:
    later = by_volume(pending.newer(kind("replicas"))) if pending.newer else {}
    labels = volume_labels(pending.snapshot(kind("volumes")))
    changed: list[Document] = []
    notes: list[str] = []
    losses = []
    remaining = folders.without(pending.is_wiped)
    for volume, replicas in by_volume(pending.snapshot(kind("replicas"))).items():
        if not has_folders(replicas):
            continue
        decision = decide(replicas, later.get(volume, []), remaining, gone)
        for replica in replicas:
            if reason := decision.discarded.get(replica["metadata"]["name"]):
                changed.append(_patched(replica, discard(replica, reason, now)))
            elif replica["metadata"]["name"] in decision.held:
                changed.append(_patched(replica, hold(replica, now)))
        label = labels.get(volume, f"volume {volume}")
        notes += (f"{label}: {note}" for note in _describe(decision, replicas, remaining.of_volume(volume)))
        if decision.stays_down and not decide(replicas, later.get(volume, []), folders, gone).stays_down:
            cause = "the wipe would destroy its last replica that is known to have the data"
            losses.append(Problem(label, cause, "Save it, then add -e talos_allow=local_data."))
    engines = _engines_without(pending.snapshot(kind("engines")), {each["metadata"]["name"] for each in changed})
    settings = list(_without_orphan_deletion(pending.snapshot(kind("settings"))))
    notes += (f"Longhorn's setting {each['metadata']['name']} stops deleting replica data." for each in settings)
    return Corrections([*changed, *engines, *settings], notes, losses)


def volume_labels(volumes: Sequence[Document]) -> dict[str, str]:
    named = {each["metadata"]["name"]: each for each in volumes}
    return {name: str(Volume(name, each["spec"], each.get("status", {}), ())) for name, each in named.items()}


def _describe(decision: Decision, replicas: Sequence[Document], found: Sequence[str]) -> Iterator[str]:
    nodes = {each["metadata"]["name"]: each["spec"]["nodeID"] for each in replicas}
    for name, reason in decision.discarded.items():
        yield f"the replica on {nodes[name]} is discarded, because {reason}."
    if decision.held:
        unread = " or ".join(sorted(nodes[name] for name in decision.held))
        yield f"it stays down until its folder is found on {unread}."
    if decision.is_lost:
        where = f" Its data may be in {name_some(found)}." if found else ""
        yield f"it stays down, because none of the snapshot's replicas has its data.{where}"


def _engines_without(engines: Sequence[Document], replicas: set[str]) -> Iterator[Document]:
    for engine in engines:
        patch: Document = {}
        for part, maps in ENGINE_MAPS.items():
            for name in maps:
                if listed := replicas & dig(engine, part, name, default={}).keys():
                    patch.setdefault(part, {})[name] = dict.fromkeys(listed)
        if patch:
            yield _patched(engine, patch)


def _without_orphan_deletion(settings: Sequence[Document]) -> Iterator[Document]:
    """Every replica that was made after the snapshot becomes an orphan, and may be the only copy of its volume."""
    for setting in settings:
        name, value = setting["metadata"]["name"], setting.get("value", "")
        resources = [each.strip() for each in value.split(";")]
        if name == "orphan-resource-auto-deletion" and ORPHANED_DATA in resources:
            safe = ";".join(each for each in resources if each != ORPHANED_DATA)
        elif name == "orphan-auto-deletion" and value == "true":
            safe = "false"
        else:
            continue
        yield _patched(setting, {"metadata": {"annotations": {TURNED_OFF: value}}, "value": safe})


def _patched(stored: Document, patch: Document) -> Document:
    """The object keeps its resourceVersion, so it gets a new UID: a manager cannot then write its cached copy back."""
    return _merged(_merged(stored, patch), {"metadata": {"uid": str(uuid.uuid4())}})


def _merged(target: Mapping[str, object] | None, patch: Document) -> Document:
    """Apply a JSON merge patch."""
    merged: Document = dict(target or {})
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = _merged(merged.get(key), value)
        else:
            merged[key] = value
    return merged
