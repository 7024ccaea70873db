"""Which replicas of a snapshot still have their volume's data.

Longhorn starts a replica whose folder is gone as an empty one, and reads from it. Deleting such replicas is no remedy
by itself, because a volume without any gets new, empty ones. So they are marked as failed and as holding no data.
Longhorn then never starts or salvages them, and deletes them once the volume has a healthy replica.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Self

from ...._base.parallel import in_parallel
from ...._base.yaml_text import Document, dig
from ...._clients.talos_api import RpcError, TalosApi
from ...._cluster.machines.observe import observe_all, probe_all
from ...._cluster.session import Session
from ...._talos.machine import Access

# On a replica that a restore has given up: why.
DISCARDED = "bronze.talos/discarded"
# On a replica whose disk could not be read yet: the `healthyAt` that it gets back if its folder turns up.
HELD = "bronze.talos/held"
# Longhorn does not rebuild into a failed replica that has reached this count.
MOST_REBUILD_RETRIES = 5

NO_FOLDER, OUTDATED, UNREADABLE = "its folder is gone", "its data is out of date", "its disk cannot be read"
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
        """List every folder of the volume, even one that no replica owns. Longhorn adds a random suffix to its name."""
        return sorted(
            f"{node}:{path}/replicas/{name}"
            for (node, path), names in self.names.items()
            for name in names
            if name.rpartition("-")[0] == volume
        )


@dataclass(frozen=True)
class Decision:
    """For one volume. The replicas are given by name."""

    discarded: dict[str, str] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)
    is_lost: bool = False

    @property
    def stays_down(self) -> bool:
        return self.is_lost or bool(self.held)


def by_volume(replicas: Iterable[Document]) -> dict[str, list[Document]]:
    """Group the replicas that have a place on a disk."""
    volumes = defaultdict(list)
    for replica in replicas:
        if replica["spec"].get("nodeID") and replica["spec"].get("dataDirectoryName"):
            volumes[replica["spec"]["volumeName"]].append(replica)
    return dict(sorted(volumes.items()))


def has_folders(replicas: Sequence[Document]) -> bool:
    """The v2 data engine keeps its replicas on block devices."""
    return all(replica["spec"].get("dataEngine") != "v2" for replica in replicas)


def decide(
    replicas: Sequence[Document], later: Sequence[Document], folders: Folders, gone: Collection[str]
) -> Decision:
    """`later` has the volume's replicas in a later state of etcd, if one is known. The Nodes in `gone` never return."""
    usable = _usable(replicas, is_written=bool(_healthy(later)) or _has_any_folder(replicas, folders))
    current = {each["spec"]["dataDirectoryName"] for each in _healthy(later) or usable}
    good, unread, reasons = [], [], {}
    for replica in replicas:
        name, folder = replica["metadata"]["name"], folders.of(replica)
        if folder is Folder.MISSING:
            reasons[name] = NO_FOLDER
        elif replica["spec"]["dataDirectoryName"] not in current:
            reasons[name] = OUTDATED
        elif folder is Folder.PRESENT:
            good.append(name)
        else:
            reasons[name] = UNREADABLE
            if replica["spec"]["nodeID"] not in gone:
                unread.append(name)

    # Longhorn may also salvage a replica that has failed, and would then create its folder.
    salvageable = [each for each in replicas if each["spec"].get("healthyAt") and folders.of(each) is Folder.MISSING]
    if not any(each["metadata"]["name"] in reasons for each in (*usable, *salvageable)):
        return Decision()
    if good:
        return Decision(reasons)
    return Decision({name: reason for name, reason in reasons.items() if name not in unread}, unread, not unread)


def discard(replica: Document, reason: str, now: str) -> Document:
    """Return a merge patch."""
    spec = {**_without_data(replica, now), "rebuildRetryCount": MOST_REBUILD_RETRIES}
    return {"metadata": {"annotations": {DISCARDED: reason, HELD: None}}, "spec": spec}


def hold(replica: Document, now: str) -> Document:
    """Return a merge patch."""
    annotations = {HELD: replica["spec"].get("healthyAt") or now}
    return {"metadata": {"annotations": annotations}, "spec": _without_data(replica, now)}


def annotation(replica: Document, key: str) -> str:
    return str(dig(replica, "metadata", "annotations", key, default=""))


def _without_data(replica: Document, now: str) -> Document:
    # With `lastHealthyAt`, Longhorn keeps the replica and its folder for as long as the volume has no healthy one.
    last_healthy = replica["spec"].get("lastHealthyAt") or replica["spec"].get("healthyAt") or now
    return {"healthyAt": "", "lastHealthyAt": last_healthy, "failedAt": now, "desireState": "stopped"}


def _healthy(replicas: Sequence[Document]) -> list[Document]:
    return [each for each in replicas if each["spec"].get("healthyAt") and not each["spec"].get("failedAt")]


def _usable(replicas: Sequence[Document], *, is_written: bool) -> list[Document]:
    """Return the replicas that Longhorn would start the volume from. One never attached needs no folders yet."""
    if with_data := [each for each in replicas if each["spec"].get("healthyAt")]:
        return _healthy(with_data) or with_data
    return [each for each in replicas if is_written and not each["spec"].get("failedAt")]


def _has_any_folder(replicas: Sequence[Document], folders: Folders) -> bool:
    return bool(folders.of_volume(replicas[0]["spec"]["volumeName"]))


def place_of(replica: Document) -> Place:
    return replica["spec"]["nodeID"], replica["spec"]["diskPath"].rstrip("/")


def node_addresses(session: Session) -> dict[str, str]:
    """Return the address of each machine that answers, by the name of its Node."""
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
