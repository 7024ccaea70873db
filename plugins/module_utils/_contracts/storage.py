"""What a storage preset answers. Whether its volumes can do without a node is a question for a Guard."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping

from .._base.errors import Problem
from .._base.versions import Minor
from .._base.yaml_text import Document
from .._clients.kubernetes import Kubernetes
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.storage import StorageVariables
from .._talos.machine_config import Role
from .release import AddOn


class Storage(AddOn, ABC):
    # Those that its nodes' image must have.
    extensions: tuple[str, ...] = ()
    # Where it may keep data on the system disk, which a wipe would take along.
    folders: tuple[str, ...] = ()
    # Whether site.yml has to announce a disk under its Node's name.
    registers_disks = False

    @abstractmethod
    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        """For a node with this preset. `talos` is the oldest version that has to accept them."""

    def doubts(self, cluster: Cluster, extensions: Mapping[Node, Collection[str]]) -> Iterable[Problem]:
        """For warnings, from the extensions that these nodes have or are to get, such as `iscsi-tools`."""
        return ()

    def live_problems(self, kubernetes: Kubernetes, nodes: Mapping[str, Node]) -> Iterable[Problem]:
        """For a plan: why it will not use these nodes, which have the preset. They come by their Nodes' names."""
        return ()
