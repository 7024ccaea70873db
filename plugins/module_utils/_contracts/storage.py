"""What a storage preset answers. Whether its volumes can do without a node is a question for a Guard."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import Problem
from .._base.versions import Minor
from .._base.yaml_text import Document
from .._clients.kubernetes import Kubernetes
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.fields import Variables
from .._inventory.variables.storage import StorageVariables
from .._talos.disks import Disk
from .._talos.machine_config import Role
from .guard import GuardPreset
from .plan import Plan
from .release import AddOn


class DiskSwap(ABC):
    """The replacement of one node's data disk."""

    # Talos's ID of the volume on it.
    volume: str

    @abstractmethod
    def problems_with(self) -> Iterable[Problem]:
        """Return what would be lost with the disk. This only reads."""

    @abstractmethod
    def empty(self, reason: str) -> Plan:
        """Plan to move data off the disk: all that can move, and at least all that has no other copy."""

    @abstractmethod
    def is_sound(self) -> bool: ...

    @abstractmethod
    def finds_new_filesystem(self) -> bool:
        """Return whether a different filesystem is mounted now. This may wait, and only reads."""

    @abstractmethod
    def take_new(self, status: Document) -> None:
        """Replace the old disk with the mounted volume that has this status. This may be repeated."""

    @abstractmethod
    def await_repair(self) -> None:
        """Wait until the replicas are rebuilt, once the node is back in service."""


@dataclass(frozen=True)
class NewSystem:
    """A machine that is about to get a new system under the same Node, and keeps its data disks."""

    # The name of its Node.
    name: str
    # Whether its old system is gone already.
    is_wiped: bool
    # Whether the new system will be without the data at this path.
    is_lost: Callable[[str], bool]
    # The Nodes that the run reinstalls before this one.
    returning: Collection[str] = ()
    # The disks that its install may erase, and whether the inventory names its disk by an ID that no other can have.
    erased: Sequence[Disk] = ()
    names_disk_by_id: bool = False


class DataReuse(ABC):
    """How a storage system takes up a machine's data again after a reinstall. It finds the system by itself.

    Every method only reads. Whether the node may stop meanwhile is a question for the system's guard.
    """

    def refilled_folders(self) -> Sequence[str]:
        """Return the folders on the system disk that the system fills again, so that their loss needs no consent."""
        return ()

    @abstractmethod
    def review(self, new: NewSystem) -> Plan:
        """Return the problems and confirmations of a reinstall, and as notes what the system gets back."""

    def return_blockers(self, name: str) -> Iterable[str]:
        """Say why the Node, which is Ready and cordoned, may not take pods yet. This may refuse."""
        return ()


class Storage(AddOn, ABC):
    # Whether its nodes need talos_storage_disk_selector.
    needs_disk = True
    # The names of its user volumes whose data no other node has. Taking one out of a config needs consent.
    unreplicated_volumes: tuple[str, ...] = ()
    # The extensions that its nodes' image must have.
    extensions: tuple[str, ...] = ()
    # Where it may keep data on the system disk, which a wipe would take along.
    folders: tuple[str, ...] = ()
    # The label of the pods that move the data out of those folders, at its guard's request, before a node is removed.
    manager_label: tuple[str, str] | None = None
    # The file by which it marks any other folder that it uses as a disk.
    disk_marker = ""
    # Where it keeps programs, sockets and logs, which it makes again after a wipe.
    runtime_folders: tuple[str, ...] = ()
    # How the names of its CSI drivers end. Its guard answers for their volumes, also those that are tied to a Node.
    csi_driver_suffixes: tuple[str, ...] = ()
    # Whether site.yml has to announce a disk under its Node's name.
    registers_disks = False

    @abstractmethod
    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        """Return the patches for a node with this preset. `talos` is the oldest version that has to accept them."""

    def warnings(self, cluster: Cluster, extensions: Mapping[Node, Collection[str]]) -> Iterable[Problem]:
        """Return warnings about the extensions that these nodes have or will get, such as `iscsi-tools`."""
        return ()

    def live_problems(self, kubernetes: Kubernetes, nodes: Mapping[str, Node]) -> Iterable[Problem]:
        """Return why the system will not use these nodes, which have the preset. The keys are Node names."""
        return ()


@dataclass(frozen=True)
class StorageSystem:
    """Everything that one storage system's folder gives the registry."""

    # By the value of talos_storage_preset.
    presets: Mapping[str, Storage]
    guard: GuardPreset
    cluster_variables: type[Variables] | None = None
    node_variables: type[Variables] | None = None
    # By preset, for those that can have their disk replaced.
    disk_swaps: Mapping[str, Callable[[Any, Node], DiskSwap]] = field(default_factory=dict)
    # It is made from a session. A system that keeps nothing but a mounted volume needs none.
    data_reuse: Callable[[Any], DataReuse] | None = None
