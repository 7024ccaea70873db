"""Longhorn as it was observed: its nodes, disks, volumes and replicas."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Self

from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig

DRAIN_POLICY = "node-drain-policy"
HOLD_LAST = "block-if-contains-last-replica"
HOLD_LAST_IF_RUNNING = "allow-if-replica-is-stopped"
EVICT_ALL_ON_CORDON = "block-for-eviction"
EVICT_LAST_ON_CORDON = "block-for-eviction-if-contains-last-replica"
LABELLED_NODES_ONLY = "create-default-disk-labeled-nodes"
DETACH_ON_CORDON = "detach-manually-attached-volumes-when-cordoned"
RESERVED_SHARE = "storage-reserved-percentage-for-default-disk"
REPLENISHMENT_WAIT = "replica-replenishment-wait-interval"

NO_STATUS = "no status yet"
# What Longhorn assumes for a setting that has no resource.
DEFAULT_SETTINGS = {
    "allow-empty-disk-selector-volume": "true",
    "allow-empty-node-selector-volume": "true",
    LABELLED_NODES_ONLY: "false",
    DETACH_ON_CORDON: "false",
    DRAIN_POLICY: HOLD_LAST,
    REPLENISHMENT_WAIT: "600",
    "replica-disk-soft-anti-affinity": "true",
    "replica-soft-anti-affinity": "false",
    "replica-zone-soft-anti-affinity": "true",
    "storage-minimal-available-percentage": "25",
    "storage-over-provisioning-percentage": "100",
    RESERVED_SHARE: "30",
}


def _fault(status: Document, name: str) -> str:
    """Return Longhorn's reason why the condition does not hold, or empty text if it does."""
    found = condition({"status": status}, name)
    if found.get("status") == "True":
        return ""
    return ": ".join(filter(None, [found.get("reason"), found.get("message")])) or NO_STATUS


@dataclass(frozen=True)
class StorageDisk:
    uuid: str
    path: str
    is_block_device: bool
    tags: frozenset[str]
    # Whether the administrator lets it take replicas, and whether Longhorn does.
    is_open: bool
    is_schedulable: bool
    fault: str
    maximum: int
    available: int
    reserved: int
    scheduled: int
    name: str = ""

    @property
    def awaits_node(self) -> bool:
        """Its fault is only that nobody has looked at it."""
        return self.fault.startswith(("NodeNotReady", NO_STATUS))

    @classmethod
    def of(cls, name: str, spec: Document, status: Document) -> Self:
        return cls(
            name=name,
            uuid=status.get("diskUUID", ""),
            path=spec.get("path", "").rstrip("/"),
            is_block_device=spec.get("diskType") == "block",
            tags=frozenset(spec.get("tags") or ()),
            is_open=bool(spec.get("allowScheduling")) and not spec.get("evictionRequested"),
            is_schedulable=not _fault(status, "Schedulable"),
            fault=_fault(status, "Ready"),
            maximum=status.get("storageMaximum", 0),
            available=status.get("storageAvailable", 0),
            reserved=spec.get("storageReserved", 0),
            scheduled=status.get("storageScheduled", 0),
        )


@dataclass(frozen=True)
class StorageNode:
    name: str
    namespace: str
    zone: str
    tags: frozenset[str]
    # `allowScheduling` and `evictionRequested`.
    flags: Mapping[str, bool]
    is_schedulable: bool
    fault: str
    runs_instance_manager: bool
    disks: tuple[StorageDisk, ...]

    @classmethod
    def of(cls, node: Document, runs_instance_manager: bool) -> Self:
        spec, status = node.get("spec", {}), node.get("status", {})
        return cls(
            name=node["metadata"]["name"],
            namespace=node["metadata"]["namespace"],
            zone=status.get("zone", ""),
            tags=frozenset(spec.get("tags") or ()),
            flags={flag: bool(spec.get(flag)) for flag in ("allowScheduling", "evictionRequested")},
            is_schedulable=not _fault(status, "Schedulable"),
            fault=_fault(status, "Ready"),
            runs_instance_manager=runs_instance_manager,
            disks=tuple(
                StorageDisk.of(name, disk, dig(status, "diskStatus", name, default={}))
                for name, disk in dig(spec, "disks", default={}).items()
            ),
        )

    @property
    def takes_replicas(self) -> bool:
        return self.flags["allowScheduling"] and self.is_schedulable and self.runs_instance_manager and not self.fault


@dataclass(frozen=True)
class Replica:
    name: str
    namespace: str
    node: str
    disk: str
    has_data: bool
    is_failed: bool
    is_leaving: bool
    failed_at: datetime | None = None

    @classmethod
    def of(cls, replica: Document) -> Self:
        spec, is_deleted = replica["spec"], "deletionTimestamp" in replica["metadata"]
        return cls(
            name=replica["metadata"]["name"],
            namespace=replica["metadata"]["namespace"],
            node=spec["nodeID"],
            disk=spec.get("diskID", ""),
            has_data=bool(spec.get("healthyAt")) and not is_deleted,
            is_failed=bool(spec.get("failedAt")) or is_deleted,
            is_leaving=bool(spec.get("evictionRequested")),
            failed_at=datetime.fromisoformat(spec["failedAt"]) if spec.get("failedAt") else None,
        )

    @property
    def is_healthy(self) -> bool:
        return self.has_data and not self.is_failed


@dataclass(frozen=True)
class Volume:
    name: str
    spec: Document
    status: Document
    replicas: tuple[Replica, ...]
    # In percent, while a replica is being rebuilt.
    rebuilt: int | None = None
    # Who asks for it to be attached: each one's type, such as `csi-attacher`, and node.
    tickets: frozenset[tuple[str, str]] = frozenset()

    @property
    def is_sharded(self) -> bool:
        return bool(dig(self.spec, "dataLayout", "type") not in (None, "", "replicated"))

    @property
    def wanted(self) -> int:
        return int(self.spec["numberOfReplicas"])

    @property
    def claim(self) -> tuple[str, str]:
        """Namespace and name of its PersistentVolumeClaim; both empty if it has none."""
        known = self.status.get("kubernetesStatus", {})
        return known.get("namespace", ""), known.get("pvcName", "")

    @property
    def attached_to(self) -> str:
        return str(self.status.get("currentNodeID") or "")

    @property
    def is_detached(self) -> bool:
        return self.status.get("state") == "detached" and not self.spec.get("nodeID")

    @property
    def has_pod(self) -> bool:
        known = self.status.get("kubernetesStatus", {})
        phases = {each.get("podStatus") for each in known.get("workloadsStatus") or ()}
        return bool(phases & {"Pending", "Running"}) and not known.get("lastPodRefAt")

    @property
    def is_in_use(self) -> bool:
        """Longhorn repairs only such volumes. One that follows its pod to another node is detached for a moment."""
        return not self.is_detached or self.has_pod

    def replicas_on(self, node: str) -> list[Replica]:
        return [replica for replica in self.replicas if replica.node == node]

    def __str__(self) -> str:
        return f"volume {self.name}" + (f" ({'/'.join(self.claim)})" if all(self.claim) else "")


@dataclass(frozen=True)
class Longhorn:
    nodes: Mapping[str, StorageNode]
    volumes: tuple[Volume, ...]
    settings: Mapping[str, str]

    @classmethod
    def of(cls, resources: Mapping[str, Sequence[Document]]) -> Self:
        """`resources` holds each kind's objects, by the kind's plural."""
        managers = resources["instancemanagers"]
        served = {each["spec"].get("nodeID") for each in managers if dig(each, "status", "currentState") == "running"}
        nodes = (StorageNode.of(node, node["metadata"]["name"] in served) for node in resources["nodes"])
        replicas = defaultdict(list)
        for replica in resources["replicas"]:
            if replica["spec"].get("nodeID"):
                replicas[replica["spec"]["volumeName"]].append(Replica.of(replica))
        rebuilt = {
            engine["spec"].get("volumeName"): rebuild.get("progress", 0)
            for engine in resources["engines"]
            for rebuild in dig(engine, "status", "rebuildStatus", default={}).values()
            if rebuild.get("isRebuilding")
        }
        tickets = {
            each["metadata"]["name"]: frozenset(
                (ticket.get("type", ""), ticket.get("nodeID", ""))
                for ticket in dig(each, "spec", "attachmentTickets", default={}).values()
            )
            for each in resources["volumeattachments"]
        }
        volumes = {volume["metadata"]["name"]: volume for volume in resources["volumes"]}
        settings = {each["metadata"]["name"]: each["value"] for each in resources["settings"] if each.get("value")}
        return cls(
            nodes={node.name: node for node in nodes},
            volumes=tuple(
                Volume(
                    name,
                    volume["spec"],
                    volume.get("status", {}),
                    tuple(replicas[name]),
                    rebuilt.get(name),
                    tickets.get(name, frozenset()),
                )
                for name, volume in sorted(volumes.items())
            ),
            settings={**DEFAULT_SETTINGS, **settings},
        )

    def holders(self) -> dict[str, frozenset[str]]:
        """Return the nodes that hold a replica of each volume, healthy or not."""
        return {volume.name: frozenset(replica.node for replica in volume.replicas) for volume in self.volumes}

    def volumes_on(self, node: str) -> list[Volume]:
        return [volume for volume in self.volumes if volume.replicas_on(node)]

    def disk_of(self, replica: Replica) -> StorageDisk | None:
        return self._disks.get((replica.node, replica.disk))

    def dead_disk_of(self, replica: Replica) -> StorageDisk | None:
        """On a node that is not Ready, no disk is Ready. That says nothing about the disk."""
        disk = self.disk_of(replica)
        return disk if disk and disk.fault and not self.nodes[replica.node].fault else None

    def is_usable(self, replica: Replica) -> bool:
        """A detached volume's replica still counts as healthy to Longhorn when its node or disk is gone."""
        node, disk = self.nodes.get(replica.node), self.disk_of(replica)
        if node is None or disk is None:
            return False
        return replica.is_healthy and node.runs_instance_manager and not node.fault and not disk.fault

    def usable(self, volume: Volume) -> list[Replica]:
        return [replica for replica in volume.replicas if self.is_usable(replica)]

    def is_on(self, setting: str) -> bool:
        return self.settings[setting] == "true"

    @cached_property
    def _disks(self) -> dict[tuple[str, str], StorageDisk]:
        return {(node.name, disk.uuid): disk for node in self.nodes.values() for disk in node.disks}
