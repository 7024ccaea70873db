"""A forecast of Longhorn's replica scheduler. An eviction that has nowhere to go never ends, and never says so."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from .observed import Longhorn, Replica, StorageDisk, StorageNode, Volume


class Spot(NamedTuple):
    node: StorageNode
    disk: StorageDisk


class Placement:
    """Remembers the room that it has given away, since volumes compete for it."""

    def __init__(self, longhorn: Longhorn, closed: Collection[str]) -> None:
        """Nodes in `closed` take no replicas, whatever Longhorn says of them now."""
        self._longhorn = longhorn
        self._nodes = {
            name: node for name, node in sorted(longhorn.nodes.items()) if node.takes_replicas and name not in closed
        }
        self._spots = [
            Spot(node, disk)
            for node in self._nodes.values()
            for disk in node.disks
            if disk.is_open and disk.is_schedulable
        ]
        self._scheduled: Counter[str] = Counter()
        self._written: Counter[str] = Counter()

    def is_open_to(self, replica: Replica) -> bool:
        """Whether Longhorn would rebuild this replica where it is."""
        return any(spot.node.name == replica.node and spot.disk.uuid == replica.disk for spot in self._spots)

    def place(self, volume: Volume, staying: Collection[Replica], count: int) -> str | None:
        """Find disks for this many more replicas. If there are none, the reason, and no room is taken."""
        taken = [(replica.node, replica.disk) for replica in staying]
        chosen: list[Spot] = []
        for _ in range(count):
            spot = self._choose(volume, taken)
            if isinstance(spot, str):
                for earlier in chosen:
                    self._book(volume, earlier, -1)
                return spot
            self._book(volume, spot, 1)
            chosen.append(spot)
            taken.append((spot.node.name, spot.disk.uuid))
        return None

    def _book(self, volume: Volume, spot: Spot, replicas: int) -> None:
        self._scheduled[spot.disk.uuid] += replicas * int(volume.spec["size"])
        self._written[spot.disk.uuid] += replicas * volume.status.get("actualSize", 0)

    def _choose(self, volume: Volume, taken: list[tuple[str, str]]) -> Spot | str:
        nodes = {node for node, _ in taken}
        disks = {disk for _, disk in taken}
        # Longhorn overlooks the zone of a node that takes no replicas.
        zones = {self._nodes[node].zone for node in nodes if node in self._nodes}
        shares_nodes = self._may_share(volume, "replicaSoftAntiAffinity", "replica-soft-anti-affinity")
        shares_zones = self._may_share(volume, "replicaZoneSoftAntiAffinity", "replica-zone-soft-anti-affinity")
        shares_disks = self._may_share(volume, "replicaDiskSoftAntiAffinity", "replica-disk-soft-anti-affinity")
        wants_block_device = volume.spec.get("dataEngine") == "v2"
        rules: dict[str, Callable[[Spot], bool]] = {
            "no other node has a disk that takes replicas": lambda spot: (
                spot.disk.is_block_device == wants_block_device
            ),
            "every other node that takes replicas has one already (node anti-affinity)": lambda spot: (
                shares_nodes or spot.node.name not in nodes
            ),
            "every other zone has a replica already (zone anti-affinity)": lambda spot: (
                shares_zones or spot.node.zone not in zones
            ),
            "every other disk has a replica already (disk anti-affinity)": lambda spot: (
                shares_disks or spot.disk.uuid not in disks
            ),
            "no free node matches its node tags": lambda spot: self._matches(volume, "node", spot.node.tags),
            "no free disk matches its disk tags": lambda spot: self._matches(volume, "disk", spot.disk.tags),
            "no suitable disk has room for it": lambda spot: self._fits(volume, spot.disk),
        }
        spots = self._spots
        for failure, allows in rules.items():
            if not (spots := list(filter(allows, spots))):
                return failure

        def preference(spot: Spot) -> tuple[bool, bool, bool, int]:
            return spot.node.zone in zones, spot.node.name in nodes, spot.disk.uuid in disks, -self._room(spot.disk)

        return min(spots, key=preference)

    def _may_share(self, volume: Volume, field: str, setting: str) -> bool:
        own = volume.spec.get(field)
        return own == "enabled" or (own != "disabled" and self._longhorn.is_on(setting))

    def _matches(self, volume: Volume, part: str, tags: frozenset[str]) -> bool:
        if selector := volume.spec.get(f"{part}Selector"):
            return tags.issuperset(selector)
        return not tags or self._longhorn.is_on(f"allow-empty-{part}-selector-volume")

    def _fits(self, volume: Volume, disk: StorageDisk) -> bool:
        settings = self._longhorn.settings
        must_stay_free = disk.maximum * int(settings["storage-minimal-available-percentage"]) // 100
        may_be_promised = (disk.maximum - disk.reserved) * int(settings["storage-over-provisioning-percentage"]) // 100
        free = disk.available - self._written[disk.uuid] - int(volume.status.get("actualSize", 0))
        promised = disk.scheduled + self._scheduled[disk.uuid] + int(volume.spec["size"])
        return free > must_stay_free and promised <= may_be_promised

    def _room(self, disk: StorageDisk) -> int:
        return disk.available - self._written[disk.uuid] - disk.reserved - disk.scheduled - self._scheduled[disk.uuid]
