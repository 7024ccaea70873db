"""Data on a machine that no storage system would move off it before a wipe."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from ..._base.errors import Problem
from ..._base.workloads import selects_node
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import Kind, Kubernetes
from ..._talos.machine import Machine
from ..session import Session
from .wipe import endangered_folders, mounts_with_a_disk

PERSISTENT_VOLUME = Kind("v1", "persistentvolumes")
# All else on a Talos node is in memory, or a device.
ON_DISK = ("/var", "/opt")


def local_data(session: Session, machine: Machine, registered: Document | None) -> list[str]:
    """What the wipe of a removal would destroy, in words."""
    folders = (f"the folder {each}" for each in endangered_folders(session.talos, machine.address))
    return [*folders, *_volumes(session, machine, registered)]


def local_data_problems(session: Session, machine: Machine, registered: Document | None) -> Iterator[Problem]:
    if not session.cluster.allows("local_data"):
        remedy = "Save it, then add local_data to talos_allow."
        for each in local_data(session, machine, registered):
            yield Problem(each, "its data is only on this machine, and would be wiped", remedy)


def pinned_volumes(kubernetes: Kubernetes, registered: Document) -> list[str]:
    """Those that only this Node can serve, in words."""
    found = _local_volumes(kubernetes)
    return [_describe(volume, path) for volume, path in found if selects_node(_terms(volume), registered)]


def _volumes(session: Session, machine: Machine, registered: Document | None) -> Iterator[str]:
    found = _local_volumes(session.kubernetes)
    spared = (
        mounts_with_a_disk(session.talos, machine.address)
        if found and not session.cluster.allows("wipe_data_disks")
        else ()
    )
    for volume, path in found:
        if not any(map(path.is_relative_to, ON_DISK)) or any(map(path.is_relative_to, spared)):
            continue
        if registered and (terms := _terms(volume)):
            is_here = selects_node(terms, registered)
        else:
            # One that is tied to no node has its data wherever its pod has run.
            is_here = bool(session.talos.list_folder(machine.address, str(path)))
        if is_here:
            yield _describe(volume, path)


def _local_volumes(kubernetes: Kubernetes) -> list[tuple[Document, PurePosixPath]]:
    return [
        (volume, PurePosixPath(path))
        for volume in kubernetes.find(PERSISTENT_VOLUME)
        if (path := dig(volume, "spec", "local", "path") or dig(volume, "spec", "hostPath", "path"))
    ]


def _terms(volume: Document) -> list[Document]:
    return list(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=[]))


def _describe(volume: Document, path: PurePosixPath) -> str:
    claim = dig(volume, "spec", "claimRef")
    user = f", claim {claim['namespace']}/{claim['name']}" if claim else ""
    return f"PersistentVolume {volume['metadata']['name']} ({path}{user})"
