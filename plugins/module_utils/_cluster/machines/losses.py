"""What a wipe destroys on a machine. Whatever is not recognised counts as data."""

import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import PurePosixPath

from ..._base.workloads import selects_node
from ..._base.yaml_text import Document, dig
from ..._contracts.storage import Storage
from ..._talos.disks import Disk
from ..._talos.machine_config import MachineConfig
from ..disruption.drain_rules import MIRROR, controller_of, full_name
from .wipe import CONFIG_PARTITION, Wipe, disk_of

EPHEMERAL = "EPHEMERAL"
# The writable folders, which are on EPHEMERAL. All else on a Talos node is in memory, read-only, or a device.
ON_EPHEMERAL = (PurePosixPath("/var"), PurePosixPath("/opt"))
USER_VOLUMES = PurePosixPath("/var/mnt")
# What Talos and Kubernetes fill, and fill again after a wipe. etcd's data has a guard and snapshots of its own.
SYSTEM_FOLDERS = (
    *("/var/lock", "/var/log", "/var/lost+found", "/var/run", "/var/system", "/opt/cni", "/opt/containerd", "/opt/nri"),
    *("/var/lib/cni", "/var/lib/containerd", "/var/lib/etcd", "/var/lib/etcd.snapshot", "/var/lib/kubelet"),
)
KUBELET = PurePosixPath("/var/lib/kubelet")
# Those that CSI drivers and their like mount. Any other path in the kubelet's folder is a pod's own.
KUBELET_FOLDERS = ("device-plugins", "pki", "plugins", "plugins_registry", "pod-resources", "pods", "seccomp")
VOLUME_PREFIXES = {"UserVolumeConfig": "u-", "RawVolumeConfig": "r-"}
ONLY_HERE = "its data is only on this machine, and would be wiped"


class LossKind(Enum):
    FOLDER = auto()  # Files on EPHEMERAL that no PersistentVolume or pod accounts for.
    REPLICAS = auto()  # A folder on EPHEMERAL whose storage system moves the data away before a removal.
    VOLUME = auto()  # A PersistentVolume, or a pod's hostPath.
    LOCKED = auto()  # An encrypted volume that is not wiped, and can never be opened again.
    DISK = auto()  # A disk, or a user volume's partition, that the wipe names.
    OPERATING_SYSTEM = auto()  # Such a disk, if it holds an operating system and no volume of Talos or Ceph.


@dataclass(frozen=True)
class Loss:
    kind: LossKind
    subject: str
    cause: str = ONLY_HERE
    # For a locked volume, the path of its disk.
    disk: str | None = None


@dataclass(frozen=True)
class Workloads:
    """Kubernetes objects of the whole cluster, from its API or from a snapshot."""

    nodes: Sequence[Document] = ()
    persistent_volumes: Sequence[Document] = ()
    pods: Sequence[Document] = ()


@dataclass(frozen=True)
class Contents:
    """What one machine holds."""

    node_name: str | None = None
    config: MachineConfig | None = None
    disks: Sequence[Disk] = ()
    # The spec of each VolumeStatus, by its ID.
    volumes: Mapping[str, Document] = field(default_factory=dict)
    # The names in a folder of the machine, and none if there is no such folder.
    list_folder: Callable[[str], Sequence[str]] = lambda path: ()
    # Whether its disks have moved to another board since their volumes were made.
    has_new_board: bool = False


def losses(
    wipe: Wipe,
    contents: Contents,
    workloads: Workloads,
    storages: Collection[Storage] = (),
    *,
    wiped_too: Collection[str] = (),
    renames: bool = False,
    refilled: Collection[str] = (),
) -> list[Loss]:
    """`wiped_too` names the other Nodes that are wiped with this one, and so keep no copy of a volume.

    A rename erases nothing. With `renames`, the volumes that are tied to the Node's present name count as lost.
    `refilled` names the storage systems' folders that they fill again on a machine that keeps its Node.
    """
    judge = _Judge(wipe, contents, workloads, storages, wiped_too, renames, refilled)
    return list(dict.fromkeys([*judge.disks(), *judge.locked_volumes(), *judge.data()]))


def is_lost(wipe: Wipe, contents: Contents, path: str) -> bool:
    """Return whether the wipe destroys what is at this path."""
    return _Judge(wipe, contents).is_lost(_path(path))


def locked_volumes(wipe: Wipe, contents: Contents) -> dict[str, str]:
    """Return the IDs of the volumes that no key opens after the wipe, each with the reason.

    Talos mixes a salt from STATE into each key with lockToState. Every kind of key but a static one also comes from
    the board: from its UUID or its TPM. One key that is left still opens the volume.
    """
    if CONFIG_PARTITION not in wipe.partitions or contents.config is None:
        return {}
    locked = {}
    for kind, prefix in VOLUME_PREFIXES.items():
        for document in contents.config.of_kind(kind):
            name, keys = f"{prefix}{document['name']}", dig(document, "encryption", "keys", default=[])
            left = [key for key in keys if not key.get("lockToState")]
            if keys and not left:
                locked[name] = "all its keys have lockToState, so it cannot be decrypted once STATE is wiped"
            elif keys and contents.has_new_board and not any("static" in key for key in left):
                locked[name] = "its keys come from the old board's UUID or TPM, so only that board can decrypt it"
    return locked


@dataclass(frozen=True)
class _Judge:
    wipe: Wipe
    contents: Contents
    workloads: Workloads = field(default_factory=Workloads)
    storages: Collection[Storage] = ()
    wiped_too: Collection[str] = ()
    renames: bool = False
    refilled: Collection[str] = ()

    def disks(self) -> Iterator[Loss]:
        for disk in self.contents.disks:
            if disk.dev_path in self.wipe.disks and not disk.is_blank:
                kind = LossKind.DISK if disk.holds_data else LossKind.OPERATING_SYSTEM
                subject = f"the content of {disk.dev_path} ({disk.summary})"
                yield Loss(kind, subject, f"{disk.dev_path} holds {disk.summary}")
        for name in self.wipe.partitions:
            if name.startswith(tuple(VOLUME_PREFIXES.values())):
                yield Loss(LossKind.DISK, f"the volume {name}")

    def locked_volumes(self) -> Iterator[Loss]:
        for name, cause in locked_volumes(self.wipe, self.contents).items():
            if not self._is_wiped(name):
                # One whose disk is missing at the moment is lost just the same.
                disk = self._disk(name)
                yield Loss(LossKind.LOCKED, f"the encrypted volume {name} on {disk or 'a missing disk'}", cause, disk)

    def data(self) -> Iterator[Loss]:
        named = [*self._persistent_volumes(), *self._host_paths()]
        yield from (loss for loss, _ in named)
        if EPHEMERAL in self.wipe.partitions:
            yield from self._folders([path for _, path in named if path])

    def _persistent_volumes(self) -> Iterator[tuple[Loss, PurePosixPath | None]]:
        cause = ONLY_HERE
        if self.renames:
            cause = f"it is tied to the Node {self.contents.node_name}, so its pod would find no node"
        for volume in self.workloads.persistent_volumes:
            if text := dig(volume, "spec", "local", "path") or dig(volume, "spec", "hostPath", "path"):
                if self._loses_local_volume(volume, path := _path(text)):
                    yield Loss(LossKind.VOLUME, _describe(volume, str(path)), cause), path
            elif self._is_tied_here(volume) and not self._is_vouched_for(volume):
                driver = dig(volume, "spec", "csi", "driver", default="no CSI driver")
                unknown = "no other Node can serve it, so its data may be only on this machine"
                yield Loss(LossKind.VOLUME, _describe(volume, driver), cause if self.renames else unknown), None

    def _loses_local_volume(self, volume: Document, path: PurePosixPath) -> bool:
        node, terms = self._node(), _terms(volume)
        if node and terms:
            return selects_node(terms, node) and (self.renames or self.is_lost(path))
        # One that is tied to no node has its data wherever its pod has run.
        return self.is_lost(path) and bool(self.contents.list_folder(str(path)))

    def _is_tied_here(self, volume: Document) -> bool:
        terms = _terms(volume)
        selected = {node["metadata"]["name"] for node in self.workloads.nodes if selects_node(terms, node)}
        return self.contents.node_name in selected and selected <= {self.contents.node_name, *self.wiped_too}

    def _is_vouched_for(self, volume: Document) -> bool:
        driver = dig(volume, "spec", "csi", "driver", default="")
        return any(driver.endswith(storage.csi_driver_suffixes) for storage in self.storages)

    def _host_paths(self) -> Iterator[tuple[Loss, PurePosixPath]]:
        """A path that is above a system folder, such as /var, is there to look at the machine. It holds no data."""
        recognised = {*self._system_folders(), *self._storage_folders()} - {KUBELET}
        recognised.update(KUBELET / name for name in KUBELET_FOLDERS)
        for pod in self.workloads.pods:
            if _is_node_agent(pod) or dig(pod, "spec", "nodeName", default="") != self.contents.node_name:
                continue
            for path in _written_paths(pod):
                if any(path.is_relative_to(each) or each.is_relative_to(path) for each in recognised):
                    continue
                if self._volume_at(path) == EPHEMERAL and self.is_lost(path) and not self._storage_at(path):
                    yield Loss(LossKind.VOLUME, f"the hostPath {path} of pod {full_name(pod)}"), path

    def _folders(self, named: Sequence[PurePosixPath]) -> Iterator[Loss]:
        """The pod that wrote to a folder may have been drained or deleted long ago, so the disk itself is searched."""
        storage_folders = self._storage_folders()
        user_volumes = [USER_VOLUMES / name for name in self.contents.list_folder(str(USER_VOLUMES))]
        candidates = {**dict.fromkeys(user_volumes, LossKind.FOLDER), **storage_folders}
        recognised = {*self._system_folders(), *self._agent_folders(), *self._mounts(), *candidates, *named}
        for root in ON_EPHEMERAL:
            for path in self._unrecognised(root, {USER_VOLUMES, *recognised}):
                candidates[path] = self._folder_kind(self._storage_at(path))
        for path, kind in sorted(candidates.items()):
            if str(path) in self.refilled:
                continue
            if self._volume_at(path) == EPHEMERAL and self.contents.list_folder(str(path)):
                yield Loss(kind, f"the folder {path}")

    def _unrecognised(self, folder: PurePosixPath, recognised: set[PurePosixPath]) -> Iterator[PurePosixPath]:
        for path in (folder / name for name in self.contents.list_folder(str(folder))):
            if path in recognised:
                continue
            if any(each.is_relative_to(path) for each in recognised):
                yield from self._unrecognised(path, recognised)
            else:
                yield path

    def _system_folders(self) -> list[PurePosixPath]:
        """This includes `machine.files`. Talos writes a file that is outside /var below /var, and mounts that copy."""
        config = self.contents.config
        files = [_path(file["path"]) for file in dig(config and config.main, "machine", "files", default=[])]
        copies = (_path(f"/var/{file}") for file in files if not file.is_relative_to("/var"))
        of_storages = (folder for storage in self.storages for folder in storage.runtime_folders)
        return [*map(_path, (*SYSTEM_FOLDERS, *of_storages)), *files, *copies]

    def _storage_folders(self) -> dict[PurePosixPath, LossKind]:
        return {_path(folder): self._folder_kind(storage) for storage in self.storages for folder in storage.folders}

    def _agent_folders(self) -> set[PurePosixPath]:
        """Return the folders that DaemonSets and static pods mount. Mounting all of /var/lib accounts for nothing."""
        volumes = (volume for volume in self.workloads.persistent_volumes if dig(volume, "spec", "csi"))
        if not all(map(self._is_vouched_for, volumes)):
            # Such a driver may keep its volumes in the folder of any DaemonSet, as LINSTOR's satellites do.
            return set()
        agents = [pod for pod in self.workloads.pods if _is_node_agent(pod)]
        if self._node():
            # Otherwise its pods went with its Node, and those of the other nodes stand in.
            agents = [pod for pod in agents if dig(pod, "spec", "nodeName") == self.contents.node_name]
        paths = {path for pod in agents for path in _written_paths(pod)}
        system = self._system_folders()
        return {path for path in paths if not any(each.is_relative_to(path) for each in system)}

    def _storage_at(self, path: PurePosixPath) -> Storage | None:
        """Return the storage system that uses this folder as a disk."""
        names = self.contents.list_folder(str(path))
        return next((storage for storage in self.storages if storage.disk_marker in names), None)

    def _folder_kind(self, storage: Storage | None) -> LossKind:
        """Nothing moves the replicas that a storage system left behind when it was uninstalled."""
        labels = (dig(pod, "metadata", "labels", default={}).items() for pod in self.workloads.pods)
        label = storage.manager_label if storage else None
        is_running = label is not None and any(label in each for each in labels)
        return LossKind.REPLICAS if is_running else LossKind.FOLDER

    def _node(self) -> Document | None:
        name = self.contents.node_name
        return next((each for each in self.workloads.nodes if each["metadata"]["name"] == name), None)

    def _mounts(self) -> dict[PurePosixPath, str]:
        """Return the IDs of the volumes that are mounted from a partition, a disk or the hypervisor."""
        mounts = {}
        for name, spec in self.contents.volumes.items():
            if name == EPHEMERAL or not (disk_of(spec) or spec.get("type") == "external"):
                continue
            if target := dig(spec, "mountSpec", "targetPath"):
                parent = dig(spec, "mountSpec", "parentId", default=str(USER_VOLUMES))
                mounts[PurePosixPath("/var" if parent == EPHEMERAL else parent, target)] = name
        return mounts

    def _volume_at(self, path: PurePosixPath) -> str | None:
        mounts = {**dict.fromkeys(ON_EPHEMERAL, EPHEMERAL), **self._mounts()}
        return next((mounts[each] for each in (path, *path.parents) if each in mounts), None)

    def is_lost(self, path: PurePosixPath) -> bool:
        name = self._volume_at(path)
        return name is not None and (self._is_wiped(name) or name in locked_volumes(self.wipe, self.contents))

    def _is_wiped(self, name: str) -> bool:
        return name in self.wipe.partitions or self._disk(name) in self.wipe.disks

    def _disk(self, name: str) -> str | None:
        return disk_of(self.contents.volumes.get(name, {}))


def _path(text: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(f"/{text.lstrip('/')}"))


def _terms(volume: Document) -> list[Document]:
    return list(dig(volume, "spec", "nodeAffinity", "required", "nodeSelectorTerms", default=[]))


def _describe(volume: Document, source: str) -> str:
    claim = dig(volume, "spec", "claimRef")
    user = f", claim {claim['namespace']}/{claim['name']}" if claim else ""
    return f"PersistentVolume {volume['metadata']['name']} ({source}{user})"


def _is_node_agent(pod: Document) -> bool:
    """Whether it is a DaemonSet's pod or a static pod. What such a pod keeps on a node is about that node."""
    return controller_of(pod).get("kind") == "DaemonSet" or MIRROR in dig(pod, "metadata", "annotations", default={})


def _written_paths(pod: Document) -> Iterator[PurePosixPath]:
    host_paths = {
        volume["name"]: source["path"]
        for volume in dig(pod, "spec", "volumes", default=[])
        if (source := volume.get("hostPath")) and source.get("type") not in ("Socket", "CharDevice", "BlockDevice")
    }
    for group in ("initContainers", "containers", "ephemeralContainers"):
        for container in dig(pod, "spec", group, default=[]):
            for mount in dig(container, "volumeMounts", default=[]):
                if mount["name"] in host_paths and not mount.get("readOnly"):
                    yield _path(f"{host_paths[mount['name']]}/{mount.get('subPath', '')}")
