"""Data on a machine that no storage system would move off it before a wipe."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from ..._clients.kubernetes import Kind
from ..._model.errors import Problem
from ..._model.machine import Machine
from ..._model.workloads import selects_node
from ..._model.yaml_text import Document, dig
from ..session import Session
from .wipe import ROOK_FOLDER, endangered_folders, mounts_with_a_disk

PERSISTENT_VOLUME = Kind("v1", "persistentvolumes")
# All else on a Talos node is in memory, or a device.
ON_DISK = ("/var", "/opt")


def local_data(session: Session, machine: Machine, registered: Document | None) -> list[str]:
    """What the wipe of a removal would destroy, in words."""
    folders = (f"the folder {each}" for each in endangered_folders(session, machine.address, [ROOK_FOLDER]))
    return [*folders, *_volumes(session, machine, registered)]


def local_data_problems(session: Session, machine: Machine, registered: Document | None) -> Iterator[Problem]:
    if not session.cluster.allows("local_data"):
        remedy = "Save it, then add local_data to talos_allow."
        for each in local_data(session, machine, registered):
            yield Problem(each, "its data is only on this machine, and would be wiped", remedy)


def _volumes(session: Session, machine: Machine, registered: Document | None) -> Iterator[str]:
    paths = {
        index: (volume, PurePosixPath(path))
        for index, volume in enumerate(session.kubernetes.find(PERSISTENT_VOLUME))
        if (path := dig(volume, "spec", "local", "path") or dig(volume, "spec", "hostPath", "path"))
    }
    spared = (
        mounts_with_a_disk(session, machine.address) if paths and not session.cluster.allows("wipe_data_disks") else ()
    )
    for volume, path in paths.values():
        if not any(map(path.is_relative_to, ON_DISK)) or any(map(path.is_relative_to, spared)):
            continue
        terms = dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
        # One that is tied to no node has its data wherever its pod has run.
        if (
            selects_node(terms, registered)
            if terms and registered
            else session.talos.list_folder(machine.address, str(path))
        ):
            claim = dig(volume, "spec", "claimRef")
            user = f", claim {claim['namespace']}/{claim['name']}" if claim else ""
            yield f"PersistentVolume {volume['metadata']['name']} ({path}{user})"
