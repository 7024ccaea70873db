"""Keeps the data disk's folders from being orphaned: they outlast their Node and their PersistentVolumes.

The core already asks for consent before a wipe erases them.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from ..._base.errors import Problem, TalosError, name_some
from ..._base.workloads import is_ready, selects_node
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE
from ..._cluster.machines.local_data import PERSISTENT_VOLUME
from ..._cluster.session import Session
from ..._contracts.finding import Finding, Layer
from ..._contracts.guard import Corrections, Disruption, Guard, PendingRestore
from ..._inventory.cluster import Node
from .preset import MOUNT_POINT, PRESET

REMEDY = "Save the data, then add -e talos_allow=local_data."


class FilesystemGuard(Guard):
    system = "the local volumes"

    def __init__(self, session: Session) -> None:
        self._session = session

    def findings(self) -> Iterator[Finding]:
        """Report the claimed volumes that no pod can reach. They have no other copy, so they stand alone."""
        if not any(node.settings.storage_preset == PRESET for node in self._session.cluster.nodes):
            return
        kubernetes, stranded = self._session.kubernetes, defaultdict(list)
        nodes = kubernetes.find(NODE)
        for volume in kubernetes.find(PERSISTENT_VOLUME):
            if dig(volume, "status", "phase") != "Bound" or _folder_of(volume) is None or not _terms_of(volume):
                continue
            homes = [node for node in nodes if selects_node(_terms_of(volume), node)]
            if not any(map(is_ready, homes)):
                stranded[tuple(node["metadata"]["name"] for node in homes)].append(_describe(volume))
        for names, volumes in stranded.items():
            where = "is not Ready" if names else "no longer exists"
            cause = f"the only copy of {name_some(volumes)} is on a Node that {where}"
            remedy = "Bring the node back under its name, and do not wipe its data disk."
            yield Finding("local-volume-unavailable", Layer.WORKLOADS, names, cause, remedy=remedy, stands_alone=True)

    def problems_with(self, disruption: Disruption) -> Iterator[Problem]:
        """It asks only Kubernetes, so it also covers a machine that is removed while it is switched off."""
        for node in disruption.for_good:
            if self._session.cluster.allows("local_data"):
                return
            name = disruption.nodes[node]
            for volume in self._volumes_on(name):
                cause = f"its data is only in {MOUNT_POINT} of Node {name}, and no pod could reach it without that Node"
                yield Problem(volume, cause, REMEDY, (node.name,))

    def losses(self, disruption: Disruption) -> Iterator[Problem]:
        return self.problems_with(disruption)

    def removal_steps(self, name: str) -> Iterator[str]:
        for volume in self._volumes_on(name):
            yield f"{volume} in {MOUNT_POINT} is left without a Node"

    def correct_snapshot(self, pending: PendingRestore) -> Corrections:
        """A restore keeps the disks, but forgets every PersistentVolume that is newer than the snapshot."""
        nodes = [node for node in self._session.cluster.nodes if node.settings.storage_preset == PRESET]
        if not nodes:
            return Corrections()
        known = set(map(_folder_of, pending.snapshot(PERSISTENT_VOLUME)))
        problems = [problem.on(node.name) for node in nodes for problem in self._orphans(node, known)]
        notes = [f"{each.hosts[0]}: {each.subject}: {each.cause}" for each in problems]
        return Corrections(notes=notes, losses=problems)

    def _orphans(self, node: Node, known: set[str | None]) -> Iterator[Problem]:
        try:
            folders = self._session.talos.list_folder(node.address, MOUNT_POINT)
        except TalosError as error:
            cause = f"it cannot be read, and may hold volumes that the snapshot does not know ({error})"
            yield Problem(MOUNT_POINT, cause, "Bring the node up, or add -e talos_allow=local_data.")
            return
        if orphans := sorted(set(folders) - known):
            cause = f"the snapshot has no PersistentVolume for {name_some(orphans)}, so no pod would reach that data"
            yield Problem(MOUNT_POINT, cause, "The folders stay on the disk. To go on, add -e talos_allow=local_data.")

    def _volumes_on(self, name: str) -> Iterator[str]:
        """Describe the PersistentVolumes that have their folder on this Node's data disk."""
        if not name:
            return
        kubernetes = self._session.kubernetes
        # The volumes outlast a Node that someone has deleted by hand.
        node = kubernetes.get(NODE, name) or {"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}}
        for volume in kubernetes.find(PERSISTENT_VOLUME):
            if _folder_of(volume) is not None and selects_node(_terms_of(volume), node):
                yield _describe(volume)


def _terms_of(volume: Document) -> list[Document]:
    return list(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=[]))


def _describe(volume: Document) -> str:
    claim = dig(volume, "spec", "claimRef")
    user = f" (claim {claim['namespace']}/{claim['name']})" if claim else ""
    return f"PersistentVolume {volume['metadata']['name']}{user}"


def _folder_of(volume: Document) -> str | None:
    """Return the volume's top folder in the mount point: empty for the mount point itself, and None if elsewhere."""
    path = PurePosixPath(dig(volume, "spec", "hostPath", "path") or dig(volume, "spec", "local", "path") or "")
    if not path.is_relative_to(MOUNT_POINT):
        return None
    return next(iter(path.relative_to(MOUNT_POINT).parts), "")
