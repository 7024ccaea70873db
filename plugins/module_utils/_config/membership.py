"""Whether a node's config lets the inventory's other nodes in: through its firewall, and into its pod subnets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_network

from .._base.errors import Problem, name_some
from .._base.yaml_text import Document, dig
from .._contracts.network import Network
from .._inventory.cluster import Cluster, Node, parse_ip
from .._talos.firewall import DEFAULT_ACTION, EVERYWHERE, RULE, Firewall, Port, Subnet
from .._talos.links import static_addresses
from .._talos.machine_config import MachineConfig, Role
from . import subnets
from .firewall_clients import (
    AddressReader,
    Refused,
    Traffic,
    held_addresses,
    refused_clients,
    unknown_addresses,
    unlisted_clients,
)
from .node_ips import valid_subnets
from .paths import Findings, Path

APID = Port(50000, "tcp", "apid")
TRUSTD = Port(50001, "tcp", "trustd")
KUBELET = Port(10250, "tcp", "the kubelet")
ETCD = (Port(2379, "tcp", "etcd's clients"), Port(2380, "tcp", "etcd's peers"))
KUBESPAN = Port(51820, "udp", "KubeSpan")


@dataclass(frozen=True)
class Need:
    port: Port
    # The role of the nodes that connect to it, or None if all do.
    clients: Role | None = None
    # The setting that chooses the addresses for this traffic, if the config has one.
    chosen: Sequence[str] = ()


@dataclass(frozen=True)
class Membership:
    cluster: Cluster
    node: Node
    config: MachineConfig
    network: Network
    # A control plane's config, if one is at hand. Only that says which CNI Talos installs.
    controlplane: MachineConfig | None
    addresses_of: AddressReader = unknown_addresses

    def problems(self) -> Findings:
        if self.node.is_controlplane and self.network.uses_node_subnets(self.cluster, self.config):
            yield from subnets.capacity_problems(self.config, len(self.cluster.nodes))
        firewall = Firewall.of(self.config)
        if not firewall.is_active:
            return
        # Ansible and kubectl come from addresses that the inventory does not name.
        public = [APID, self._api_server] if self.node.is_controlplane else [APID]
        closed = [port for port in public if not firewall.admits_anybody(port)]
        yield from (_closed(firewall, port, "everybody") for port in closed)
        for need in self._needs(firewall):
            if need.port not in closed:
                yield from self._need_problems(firewall, need)
        if self.cluster.settings.schedule_on_controlplanes:
            yield from self._pod_problems(firewall)

    def warnings(self) -> Iterator[Problem]:
        firewall = Firewall.of(self.config)
        if not firewall.is_active:
            return
        if not self.cluster.settings.schedule_on_controlplanes:
            yield from (problem for _, problem in self._pod_problems(firewall))
        if self._kubespan and firewall.blocks_by_default and self._shut_out(firewall, Need(KUBESPAN)):
            cause = f"it closes {KUBESPAN}, so two such nodes connect only when both happen to dial at the same time"
            yield Problem("the firewall", cause, f"Open that port to the other nodes with a {RULE}.")
        if ports := ", ".join(str(need.port) for need in self._needs(firewall) if self._is_in_doubt(firewall, need)):
            cause = f"it closes {ports} to the ansible_host of some nodes, which could not be asked for other addresses"
            remedy = "Unless they talk over a network that the rules admit, add their addresses to the rules."
            yield Problem("the firewall", cause, remedy)

    def _has_peer(self, nodes: Sequence[Node]) -> bool:
        return any(node.name != self.node.name for node in nodes)

    @property
    def _api_server(self) -> Port:
        return Port(self.config.api_server_port, "tcp", "the API server")

    @property
    def _kubespan(self) -> Document | None:
        settings = self.config.section(("machine", "network", "kubespan"), "KubeSpanConfig")
        return settings if settings.get("enabled") else None

    def _needs(self, firewall: Firewall) -> Iterator[Need]:
        # Talos accepts all that arrives through KubeSpan. With `block`, it also accepts the replies to its own packets.
        if kubespan := self._kubespan:
            tunnel = Need(KUBESPAN)
            if firewall.blocks_by_default or not self._shut_out(firewall, tunnel):
                return
            if not kubespan.get("allowDownPeerBypass"):
                yield tunnel
                return
        yield Need(APID, "controlplane")
        yield Need(KUBELET, "controlplane", valid_subnets(self.config))
        if self.node.is_controlplane:
            yield Need(TRUSTD, "worker")
            yield Need(self._api_server)
            yield from (Need(port, "controlplane", self._etcd_subnets) for port in ETCD)
        controlplane = self.config if self.node.is_controlplane else self.controlplane
        yield from (Need(port) for port in self.network.peer_ports(self.cluster, controlplane))

    def _need_problems(self, firewall: Firewall, need: Need) -> Findings:
        if not self._has_peer(self._traffic(firewall, need).clients):
            return
        if not firewall.admits_anybody(need.port):
            yield _closed(firewall, need.port, "the other nodes")
        elif chosen := self._chosen_elsewhere(need):
            if not any(firewall.admits_part_of(need.port, subnet) for subnet in chosen):
                yield _closed(firewall, need.port, f"the other nodes in {', '.join(map(str, chosen))}")
        elif self._has_peer(certain := self._refused(firewall, need).certain):
            clients = [f"{each.name} ({each.address})" for each in certain if each.name != self.node.name]
            path, problem = _closed(firewall, need.port, name_some(clients))
            remedy = f"{problem.remedy} If the nodes use another network, name it in the kubelet's nodeIP.validSubnets."
            yield path, replace(problem, remedy=remedy)

    def _chosen_elsewhere(self, need: Need) -> list[Subnet]:
        """Return the subnets that the config chooses for this traffic, unless ansible_host is in one of them."""
        own, chosen = parse_ip(self.node.address), _included(need.chosen)
        return chosen if own and not any(own in subnet for subnet in chosen) else []

    def _is_in_doubt(self, firewall: Firewall, need: Need) -> bool:
        if self._chosen_elsewhere(need):
            return False
        return self._has_peer(self._refused(firewall, need).doubtful)

    def _shut_out(self, firewall: Firewall, need: Need) -> bool:
        refused = self._refused(firewall, need)
        return self._has_peer(refused.certain) or self._has_peer(refused.doubtful)

    def _traffic(self, firewall: Firewall, need: Need) -> Traffic:
        return Traffic(self.cluster, need.clients, firewall, need.port)

    def _refused(self, firewall: Firewall, need: Need) -> Refused:
        traffic = self._traffic(firewall, need)
        if not self._has_peer(unlisted_clients(traffic)):
            return Refused()
        named = self._other_open_networks(traffic, self._networks)
        if not self._has_peer(unlisted_clients(traffic, named)):
            return Refused()
        inner = (*subnets.pod_ranges(self.config).subnets, *subnets.service_ranges(self.config).subnets)
        held = [each.network for each in held_addresses(self.addresses_of, self.node, inner)]
        return refused_clients(traffic, named, self._other_open_networks(traffic, held), inner, self.addresses_of)

    def _other_open_networks(self, traffic: Traffic, networks: Sequence[Subnet]) -> frozenset[Subnet]:
        """Return those that are not the network of the node's ansible_host, and that the firewall admits in part."""
        own = parse_ip(self.node.address)
        others = (subnet for subnet in networks if not (own and own in subnet))
        return frozenset(subnet for subnet in others if traffic.firewall.admits_part_of(traffic.port, subnet))

    @property
    def _networks(self) -> list[Subnet]:
        """Return the networks that the config puts the node on. The inventory names each node's address on only one."""
        networks = _included([*static_addresses(self.config), *valid_subnets(self.config), *self._etcd_subnets])
        own, services = parse_ip(self.node.address), subnets.service_ranges(self.config).subnets
        if own and services and own.version != services[0].version:
            networks += [subnet for subnet in EVERYWHERE if subnet.version != own.version]
        return networks

    @property
    def _etcd_subnets(self) -> list[str]:
        return list(dig(self.config.main, "cluster", "etcd", "advertisedSubnets", default=[]))

    def _pod_problems(self, firewall: Firewall) -> Findings:
        """A pod reaches its own node's API server from the pod's address, which Talos admits only toward other pods."""
        pods = subnets.pod_ranges(self.config).subnets
        port = self._api_server
        if not self.node.is_controlplane or not self.network.uses_node_subnets(self.cluster, self.config):
            return
        if firewall.admits_anybody(port) and pods and not any(firewall.admits_part_of(port, each) for each in pods):
            yield _closed(firewall, port, f"the node's own pods ({pods[0]})")


def _closed(firewall: Firewall, port: Port, clients: str) -> tuple[Path, Problem]:
    names = [rule.identity for rule in firewall.rules_for(port)]
    if not names:
        path, remedy = (DEFAULT_ACTION,), f"Add a {RULE} that opens it."
    elif firewall.blocks_by_default or len(names) == 1:
        path, remedy = (names[0],), f"Add their addresses to the ingress of {names[0]}."
    else:
        path = (names[-1],)
        remedy = f"With the default action accept, each of {', '.join(names)} must list their addresses."
    return path, Problem("the firewall", f"it closes {port} to {clients}", remedy)


def _included(filters: Sequence[str]) -> list[Subnet]:
    """Return the subnets among Talos's address filters, without those that begin with `!`."""
    found = []
    for text in filters:
        with suppress(ValueError):
            found.append(ip_network(text, strict=False))
    return found
