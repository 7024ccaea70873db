"""Longhorn once the API is back from a restore. The objects say what is left to do, so any run can do it."""

from collections.abc import Iterator, Sequence

from ...._base import clock
from ...._base.certificates import timestamp
from ...._base.commands import again
from ...._base.errors import Problem, name_some
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CRD, POD
from ...._cluster.session import Session
from ..api import kind
from .corrections import TURNED_OFF, volume_labels
from .replicas import (
    DISCARDED,
    HELD,
    NO_FOLDER,
    UNREADABLE,
    Folder,
    Folders,
    annotation,
    by_volume,
    discard,
    has_folders,
    node_addresses,
    place_of,
)

MANAGERS = "app=longhorn-manager"
LEFT = (
    "etcd runs from the snapshot, and those volumes stay down. Bring the nodes up, or name those that are gone for "
    f"good with -e talos_confirm=NAME. Then run {again('restore')}, which only finishes this restore."
)


def after_restore(session: Session) -> list[Problem]:
    if session.kubernetes.get(CRD, "volumes.longhorn.io") is None:
        return []
    _restart_managers(session)
    session.wait("the disks of Longhorn's replicas", lambda: _release_held(session), left=LEFT)
    volumes, replicas, settings = (session.kubernetes.find(kind(each)) for each in ("volumes", "replicas", "settings"))
    return list(remaining_problems(volumes, replicas, settings))


def remaining_problems(
    volumes: Sequence[Document], replicas: Sequence[Document], settings: Sequence[Document]
) -> Iterator[Problem]:
    labels, placed = volume_labels(volumes), by_volume(replicas)
    for volume, own in placed.items():
        if volume in labels and all(annotation(each, DISCARDED) for each in own):
            remedy = (
                "Restore a later snapshot, or the volume's own backup. Its data may also be in a folder that "
                "`kubectl get orphans.longhorn.io -A` lists: export that before you delete anything."
            )
            yield Problem(labels[volume], "it stays down, because none of the snapshot's replicas has its data", remedy)
    if unchecked := [volume for volume, own in placed.items() if not has_folders(own)]:
        cause = f"the replicas of {name_some(unchecked)} have no folders, so they were not compared with the disks"
        yield Problem("Longhorn's v2 data engine", cause, "Check these volumes' data.")
    for setting in settings:
        if (former := annotation(setting, TURNED_OFF)) and former != setting.get("value"):
            cause = "it no longer deletes replica data, because replicas made after the snapshot are orphans now"
            remedy = f"Save the orphans that you need, and then set it back to {former}."
            yield Problem(f"Longhorn's setting {setting['metadata']['name']}", cause, remedy)


def _restart_managers(session: Session) -> None:
    """The managers cache objects from after the snapshot. They serve no volume, so no workload notices."""
    running = node_addresses(session)
    for pod in session.kubernetes.find(POD, labels=MANAGERS):
        if dig(pod, "spec", "nodeName") in running:
            session.kubernetes.delete(POD, pod["metadata"]["name"], pod["metadata"]["namespace"])


def _release_held(session: Session) -> list[str]:
    """Decide on the replicas whose disks could not be read before etcd started. Return those that still cannot."""
    volumes = by_volume(session.kubernetes.find(kind("replicas")))
    held = [each for replicas in volumes.values() for each in replicas if annotation(each, HELD)]
    if not held:
        return []
    folders, waiting = Folders.read(session.talos, node_addresses(session), map(place_of, held)), []
    for replica in held:
        volume, (node, path) = replica["spec"]["volumeName"], place_of(replica)
        has_data = any(each["spec"].get("healthyAt") for each in volumes[volume])
        is_gone = node in session.settings.confirm
        if patch := release_patch(replica, folders.of(replica), volume_has_data=has_data, node_is_gone=is_gone):
            metadata = replica["metadata"]
            patch["metadata"]["resourceVersion"] = metadata["resourceVersion"]
            session.kubernetes.merge(kind("replicas"), metadata["name"], metadata["namespace"], patch)
        else:
            waiting.append(f"volume {volume} needs {path} on {node}")
    return waiting


def release_patch(replica: Document, folder: Folder, *, volume_has_data: bool, node_is_gone: bool) -> Document | None:
    """A replica with its folder stays failed, but has data again. Longhorn salvages it as after a power cut."""
    released: Document = {"metadata": {"annotations": {HELD: None}}}
    if not replica["spec"].get("failedAt") or replica["spec"].get("healthyAt"):
        # Longhorn has meanwhile begun to rebuild it from another replica.
        return released
    if folder is Folder.PRESENT:
        return {**released, "spec": {"healthyAt": annotation(replica, HELD)}}
    if folder is Folder.MISSING:
        return discard(replica, NO_FOLDER, timestamp(clock.now()))
    if node_is_gone:
        return discard(replica, UNREADABLE, timestamp(clock.now()))
    # It stays without data, and Longhorn rebuilds it if its node returns.
    return released if volume_has_data else None
