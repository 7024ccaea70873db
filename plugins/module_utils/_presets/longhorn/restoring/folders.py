"""Looking for the replicas' folders on the nodes, through Talos. It needs neither Longhorn nor the Kubernetes API."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from ...._base.parallel import in_parallel
from ...._base.yaml_text import Document
from ...._clients.talos_api import RpcError, TalosApi
from ...._cluster.machines.observe import observe_all, probe_all
from ...._cluster.session import Session
from ...._talos.machine import Access

DISK_CONFIG = "longhorn-disk.cfg"
# A Node's name, and the path of one of its disks.
Place = tuple[str, str]


class Folder(Enum):
    PRESENT = auto()
    MISSING = auto()
    UNKNOWN = auto()  # The node does not answer, or the disk is not mounted.


@dataclass(frozen=True)
class Folders:
    # The names in `replicas/`, for each disk that could be read.
    names: Mapping[Place, frozenset[str]]

    @classmethod
    def read(cls, talos: TalosApi, addresses: Mapping[str, str], places: Iterable[Place]) -> Self:
        reachable = sorted({place for place in places if place[0] in addresses})
        listed = in_parallel(lambda place: _list(talos, addresses[place[0]], place[1]), reachable)
        return cls({place: names for place, names in listed.items() if names is not None})

    def without(self, is_wiped: Callable[[str, str], bool]) -> "Folders":
        return Folders({place: frozenset() if is_wiped(*place) else names for place, names in self.names.items()})

    def of(self, replica: Document) -> Folder:
        if (names := self.names.get(place_of(replica))) is None:
            return Folder.UNKNOWN
        return Folder.PRESENT if replica["spec"]["dataDirectoryName"] in names else Folder.MISSING

    def of_volume(self, volume: str) -> list[str]:
        """Every folder of the volume, whether or not a replica owns it. Longhorn adds a random suffix to its name."""
        return sorted(
            f"{node}:{path}/replicas/{name}"
            for (node, path), names in self.names.items()
            for name in names
            if name.rpartition("-")[0] == volume
        )


def place_of(replica: Document) -> Place:
    return replica["spec"]["nodeID"], replica["spec"]["diskPath"].rstrip("/")


def node_addresses(session: Session) -> dict[str, str]:
    """The address of each machine that answers, by the name of its Node."""
    probes = probe_all(session, session.cluster.nodes)
    machines = observe_all(session, {node: each for node, each in probes.items() if each.access is Access.MEMBER})
    return {machine.node_name: machine.address for machine in machines.values() if machine.node_name}


def _list(talos: TalosApi, address: str, path: str) -> frozenset[str] | None:
    """A mount point without its disk looks empty too, so an empty disk counts only if Longhorn's own file is on it."""
    try:
        names = talos.list_folder(address, f"{path}/replicas")
        return frozenset(names) if names or DISK_CONFIG in talos.list_folder(address, path) else None
    except RpcError:
        return None
