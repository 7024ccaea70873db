"""What a diagnosis has read of a cluster. None, or a missing key, means that it is unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..._base.yaml_text import Document
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from ..record.format import NodeEntry, Record


@dataclass
class NodeReading:
    node: Node
    probe: Probe
    # The specs of Talos's resources, by kind and ID.
    resources: dict[str, dict[str, Document]] = field(default_factory=dict)
    # The last lines of each log that was read, which happens only for what is unwell. They are not masked yet.
    logs: dict[str, list[str]] = field(default_factory=dict)
    entry: NodeEntry | None = None
    # Its Node.
    registered: Document | None = None

    @property
    def host(self) -> str:
        return self.node.name

    @property
    def is_member(self) -> bool:
        """Whether it answers, and lets this run in."""
        return self.probe.access is Access.MEMBER


@dataclass
class Readings:
    cluster: str
    # The nodes that were asked for, and all control planes, by host.
    nodes: Mapping[str, NodeReading]
    # Whether an API server answers this run. If none does, nothing should be asked of Kubernetes.
    has_api: bool = False
    record: Record | None = None
    # All the Nodes of the cluster, by name.
    registered: Mapping[str, Document] | None = None

    def host_of(self, node_name: str) -> str:
        """Return the inventory's name for a Node, or else the Node's own."""
        for reading in self.nodes.values():
            if reading.registered and reading.registered["metadata"]["name"] == node_name:
                return reading.host
        return node_name
