"""Whether a node's config lets the inventory's other nodes in: through its firewall, and into its pod subnets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import IPv4Interface, IPv6Interface, ip_interface, ip_network

from .._base.errors import Problem, name_some
from .._base.yaml_text import Document, dig
from .._contracts.network import Network
from .._inventory.cluster import Cluster, Node, parse_ip
from .._talos.firewall import DEFAULT_ACTION, EVERYWHERE, RULE, Address, Firewall, Port, Subnet
from .._talos.links import static_addresses
from .._talos.machine_config import MachineConfig
from . import subnets
from .node_ips import valid_subnets
from .paths import Findings, Path

APID = Port(50000, "tcp", "apid")
TRUSTD = Port(50001, "tcp", "trustd")
KUBELET = Port(10250, "tcp", "the kubelet")
ETCD = (Port(2379, "tcp", "etcd's clients"), Port(2380, "tcp", "etcd's peers"))
KUBESPAN = Port(51820, "udp", "KubeSpan")
# By IP version, the prefix length within which addresses are taken to be on one network.
LAN_PREFIX = {4: 24, 6: 64}

# Gives the addresses that a running node holds, each with its prefix length, or None if it cannot be asked.
AddressReader = Callable[[Node], Sequence[str] | None]


def unknown_addresses(node: Node) -> None:
    return None


@dataclass(frozen=True)
class Need:
    port: Port
    clients: Sequence[Node]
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
        if self._kubespan and firewall.blocks_by_default and self._shut_out(firewall, Need(KUBESPAN, self._peers)):
            cause = f"it closes {KUBESPAN}, so two such nodes connect only when both happen to dial at the same time"
            yield Problem("the firewall", cause, f"Open that port to the other nodes with a {RULE}.")
        if ports := ", ".join(str(need.port) for need in self._needs(firewall) if self._is_in_doubt(firewall, need)):
            cause = f"it closes {ports} to the ansible_host of some nodes, which could not be asked for other addresses"
            remedy = "Unless they talk over a network that the rules admit, add their addresses to the rules."
            yield Problem("the firewall", cause, remedy)

    @property
    def _peers(self) -> list[Node]:
        return [node for node in self.cluster.nodes if node.name != self.node.name]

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
            tunnel = Need(KUBESPAN, self._peers)
            if firewall.blocks_by_default or not self._shut_out(firewall, tunnel):
                return
            if not kubespan.get("allowDownPeerBypass"):
                yield tunnel
                return
        controlplanes = [node for node in self._peers if node.is_controlplane]
        yield Need(APID, controlplanes)
        yield Need(KUBELET, controlplanes, valid_subnets(self.config))
        if self.node.is_controlplane:
            yield Need(TRUSTD, self.cluster.workers)
            yield Need(self._api_server, self._peers)
            yield from (Need(port, controlplanes, self._etcd_subnets) for port in ETCD)
        controlplane = self.config if self.node.is_controlplane else self.controlplane
        yield from (Need(port, self._peers) for port in self.network.peer_ports(self.cluster, controlplane))

    def _need_problems(self, firewall: Firewall, need: Need) -> Findings:
        if not need.clients:
            return
        if not firewall.admits_anybody(need.port):
            yield _closed(firewall, need.port, "the other nodes")
        elif chosen := self._chosen_elsewhere(need):
            if not any(firewall.admits_part_of(need.port, subnet) for subnet in chosen):
                yield _closed(firewall, need.port, f"the other nodes in {', '.join(map(str, chosen))}")
        elif clients := [each for each in self._shut_out(firewall, need) if self._is_certain(firewall, need, each)]:
            path, problem = _closed(
                firewall, need.port, name_some([f"{each.name} ({each.address})" for each in clients])
            )
            remedy = f"{problem.remedy} If the nodes use another network, name it in the kubelet's nodeIP.validSubnets."
            yield path, replace(problem, remedy=remedy)

    def _chosen_elsewhere(self, need: Need) -> list[Subnet]:
        """Return the subnets that the config chooses for this traffic, unless ansible_host is in one of them."""
        own, chosen = parse_ip(self.node.address), _included(need.chosen)
        return chosen if own and not any(own in subnet for subnet in chosen) else []

    def _is_in_doubt(self, firewall: Firewall, need: Need) -> bool:
        if self._chosen_elsewhere(need):
            return False
        return not all(self._is_certain(firewall, need, client) for client in self._shut_out(firewall, need))

    def _is_certain(self, firewall: Firewall, need: Need, client: Node) -> bool:
        """A client that cannot be asked may be on any other network that the firewall admits, for example by DHCP."""
        address = parse_ip(client.address)
        if address is None or self.addresses_of(client) is not None:
            return True
        lan = ip_network(f"{address}/{LAN_PREFIX[address.version]}", strict=False)
        # An entry for another node's own address cannot be meant for this client.
        return not firewall.without(self._node_addresses).admits_outside(need.port, lan)

    @cached_property
    def _node_addresses(self) -> set[Subnet]:
        return set(_included([node.address for node in self.cluster.nodes]))

    def _shut_out(self, firewall: Firewall, need: Need) -> list[Node]:
        """Return the clients that the firewall refuses at every address which they are known to come from."""
        own, named = parse_ip(self.node.address), self._networks

        def is_admitted_on(networks: Sequence[Subnet], address: Address) -> bool:
            others = (subnet for subnet in networks if not (own and own in subnet) and address not in subnet)
            return any(firewall.admits_part_of(need.port, subnet) for subnet in others)

        def is_admitted(client: Node) -> bool:
            address = parse_ip(client.address)
            # A run that works offline does not resolve names.
            if address is None:
                return firewall.admits_anybody(need.port)
            if firewall.admits(need.port, address) or is_admitted_on(named, address):
                return True
            if self.addresses_of(client) is None:
                return is_admitted_on([each.network for each in self._held_by(self.node, address.version)], address)
            return any(firewall.admits(need.port, each.ip) for each in self._held_by(client, address.version))

        return [client for client in need.clients if not is_admitted(client)]

    def _held_by(self, node: Node, family: int) -> list[IPv4Interface | IPv6Interface]:
        """Return the node's addresses of that family, without those that the CNI and kube-proxy give it."""
        inner = [*subnets.pod_ranges(self.config).subnets, *subnets.service_ranges(self.config).subnets]
        held = map(ip_interface, self.addresses_of(node) or ())
        return [each for each in held if each.version == family and not any(each.ip in subnet for subnet in inner)]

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
