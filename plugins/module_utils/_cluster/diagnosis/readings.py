"""What a diagnosis has read of a cluster. None, or a missing key, means that it is unknown."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus

from ..._base.errors import Problem, TalosError
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import ApiError
from ..._clients.talos_api import RpcError
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ..._talos.etcd_space import Space
from ..._talos.machine import Access, Machine, Probe
from ..._talos.tables import Filesystem, Service
from ..machines.boot_default import BootDefault
from ..record.format import NodeEntry, Record
from ..unknown_nodes import UnknownNode

API_SERVER = "kube-apiserver"
COMPONENTS = (API_SERVER, "kube-controller-manager", "kube-scheduler")
KERNEL_LOG = "dmesg"
NODES = "the Nodes"
# Talos has two kinds of this name.
MOUNTS = "mountstatuses.block.talos.dev"


@dataclass(eq=False)
class NodeReading:
    node: Node
    # A machine that shows our certificate and then answers no call is unreachable here, and has a `failure`.
    probe: Probe
    failure: TalosError | None = None
    # For a machine with another certificate authority: what is wrong with this run's credentials, if they are at fault.
    trust_problem: Problem | None = None
    # The address at which it answers instead of the inventory's.
    moved_to: str = ""
    # For a machine that refuses connections to its Talos API: whether it takes them on the kubelet's port.
    kubelet_listens: bool = False
    # Whether a control plane passes calls on to it, so that one process can read it together with the others.
    is_batched: bool = False
    machine: Machine | None = None
    # The specs of Talos's resources, by kind and ID.
    resources: dict[str, dict[str, Document]] = field(default_factory=dict)
    services: dict[str, Service] = field(default_factory=dict)
    mounts: list[Filesystem] = field(default_factory=list)
    # The last lines of each log, masked. Logs are read only for what is unwell.
    logs: dict[str, list[str]] = field(default_factory=dict)
    logs_read_at: datetime | None = None
    boot_default: BootDefault | None = None
    # The extensions that its storage preset needs.
    needed_extensions: tuple[str, ...] = ()
    # Whether its Node still has the status of an earlier boot.
    has_stale_status: bool = False
    entry: NodeEntry | None = None
    # Its Node.
    registered: Document | None = None

    # The rest is for control planes.
    etcd_status: EtcdStatus | None = None
    etcd_error: str = ""
    has_etcd_data: bool | None = None
    # Why its own API server is not ready.
    api_blocker: str | None = None
    holds_vip: bool = False

    @property
    def host(self) -> str:
        return self.node.name

    @property
    def is_member(self) -> bool:
        """Whether it answers, and lets this run in."""
        return self.probe.access is Access.MEMBER

    @property
    def is_removed(self) -> bool:
        return self.entry is not None and self.entry.state == "removed"

    @property
    def node_names(self) -> list[str]:
        """Return the names that its Node may have, the likeliest first."""
        names = [self.entry and self.entry.node_name, self.machine and self.machine.node_name, self.node.hostname]
        return [name for name in names if isinstance(name, str) and name]

    @property
    def node_name(self) -> str | None:
        return dig(self.registered, "metadata", "name") or next(iter(self.node_names), None)

    @property
    def boot_id(self) -> str:
        """Return the boot in which its kubelet last reported. Only os:admin may ask the machine itself."""
        return str(dig(self.registered, "status", "nodeInfo", "bootID", default=""))

    @property
    def stage(self) -> str:
        return str(self.spec("machinestatus").get("stage", ""))

    @property
    def unmet_conditions(self) -> dict[str, str]:
        """Return the reasons why Talos does not call the machine ready, by name."""
        unmet = dig(self.spec("machinestatus"), "status", "unmetConditions") or ()
        return {each["name"]: each["reason"] for each in unmet}

    def spec(self, kind: str) -> Document:
        """Return the one resource of a kind, which is empty if it is unknown."""
        return next(iter(self.resources.get(kind, {}).values()), {})

    def static_pod(self, component: str) -> Document | None:
        """Return the status of a pod of the control plane, as Talos has it from the kubelet."""
        statuses = self.resources.get("staticpodstatus", {}).items()
        return next((status for name, status in statuses if name.startswith(f"kube-system/{component}-")), None)

    def is_pod_down(self, component: str) -> bool:
        if (status := self.static_pod(component)) is None:
            return False
        return not any(each["type"] == "Ready" and each["status"] == "True" for each in status.get("conditions") or ())


@dataclass(frozen=True)
class Election:
    """The Lease of the controller manager or the scheduler."""

    # The Node of its last holder.
    holder: str
    # How long ago that was renewed, or None if it never was.
    age: float | None
    is_expired: bool
    # A new holder has stopped renewing it within seconds.
    is_unstable: bool = False

    @property
    def has_failed(self) -> bool:
        return self.is_expired or self.is_unstable


@dataclass
class Readings:
    cluster: str
    # The nodes that were asked for, and all control planes, by host.
    nodes: Mapping[str, NodeReading]
    endpoint: str = ""
    endpoint_blocker: str | None = None
    # The control plane whose own address the endpoint is.
    endpoint_host: str | None = None
    # Whether an API server answers this run. If none does, nothing should be asked of Kubernetes.
    has_api: bool = False
    record: Record | None = None
    # All the Nodes of the cluster, by name.
    registered: Mapping[str, Document] | None = None
    # None without a quorum, since etcd then lists no members.
    etcd: Etcd | None = None
    etcd_space: Mapping[EtcdMember, Space] = field(default_factory=dict)
    # If no control plane has etcd data: why `site` would refuse to start an empty cluster.
    earlier_cluster: Problem | None = None
    elections: dict[str, Election] = field(default_factory=dict)
    bundle_problem: Problem | None = None
    # Why the credentials for Kubernetes cannot be opened.
    kubeconfig_error: TalosError | None = None
    unknown_nodes: list[UnknownNode] = field(default_factory=list)
    # Each subject that could not be read, with the reason. `denied` has those that the credentials may not read.
    unread: dict[str, str] = field(default_factory=dict)
    denied: set[str] = field(default_factory=set)

    @property
    def members(self) -> list[NodeReading]:
        return [reading for reading in self.nodes.values() if reading.is_member]

    @property
    def controlplanes(self) -> list[NodeReading]:
        """Return the control planes, apart from those that were removed."""
        return [each for each in self.nodes.values() if each.node.is_controlplane and not each.is_removed]

    @property
    def vip_holders(self) -> list[str]:
        return [reading.host for reading in self.controlplanes if reading.holds_vip]

    @property
    def has_quorum(self) -> bool:
        """A member names a leader only while a majority follows that. An API server is ready only then, too."""
        statuses = (each.etcd_status for each in self.controlplanes)
        return self.has_api or any(status and status.leader_id.strip("0") for status in statuses)

    @property
    def lacks_etcd_data(self) -> bool:
        """Whether etcd runs nowhere, and no control plane that answers has its data."""
        answering = [each for each in self.controlplanes if each.is_member or each.probe.access is Access.MAINTENANCE]
        are_empty = all(each.has_etcd_data is False for each in answering if each.is_member)
        return bool(answering) and are_empty and not self.has_quorum

    def host_of(self, node_name: str) -> str:
        """Return the inventory's name for a Node, or else the Node's own."""
        return next((each.host for each in self.nodes.values() if each.node_name == node_name), node_name)

    @contextmanager
    def attempt(self, subject: str) -> Iterator[None]:
        """If the block cannot read its subject, note that and go on."""
        try:
            yield
        except TalosError as error:
            self.unread[subject] = str(error)
            if is_denied(error):
                self.denied.add(subject)


def is_denied(error: TalosError) -> bool:
    if isinstance(error, ApiError):
        return error.status == HTTPStatus.FORBIDDEN
    return isinstance(error, RpcError) and error.code == "PermissionDenied"
