"""Which of a cluster's nodes a firewall keeps from a port.

Most nodes have the same firewall and are on the same networks, so the answers are cached. Judging every client
anew for every node would be quadratic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from ipaddress import IPv4Interface, IPv6Interface, ip_interface, ip_network

from .._inventory.cluster import Cluster, Node, parse_ip
from .._talos.firewall import Address, Firewall, Port, Subnet
from .._talos.machine_config import Role

# By IP version, the prefix length within which addresses are taken to be on one network.
LAN_PREFIX = {4: 24, 6: 64}

# Gives the addresses that a running node holds, each with its prefix length, or None if it cannot be asked.
AddressReader = Callable[[Node], Sequence[str] | None]


def unknown_addresses(node: Node) -> None:
    return None


@dataclass(frozen=True)
class Traffic:
    """The nodes of one role, or all nodes, connecting to a port through a firewall."""

    cluster: Cluster
    role: Role | None
    firewall: Firewall
    port: Port

    @property
    def clients(self) -> Sequence[Node]:
        if self.role is None:
            return self.cluster.nodes
        return self.cluster.controlplanes if self.role == "controlplane" else self.cluster.workers


@dataclass(frozen=True)
class Refused:
    """The clients that the firewall refuses at every address which they are known to come from."""

    certain: Sequence[Node] = ()
    # These cannot be asked, and may be on another network that the firewall admits, for example by DHCP.
    doubtful: Sequence[Node] = ()


@lru_cache(maxsize=256)
def unlisted_clients(traffic: Traffic, networks: frozenset[Subnet] = frozenset()) -> Sequence[Node]:
    """Return the clients that get in neither from their ansible_host nor over one of these admitted networks."""

    def is_admitted(client: Node) -> bool:
        address = parse_ip(client.address)
        # A run that works offline does not resolve names.
        if address is None:
            return traffic.firewall.admits_anybody(traffic.port)
        return traffic.firewall.admits(traffic.port, address) or any(address not in subnet for subnet in networks)

    return [client for client in traffic.clients if not is_admitted(client)]


@lru_cache(maxsize=256)
def refused_clients(
    traffic: Traffic,
    named: frozenset[Subnet],
    held: frozenset[Subnet],
    inner: tuple[Subnet, ...],
    addresses_of: AddressReader,
) -> Refused:
    """Judge the unlisted clients by the addresses that they hold.

    `named` and `held` are the admitted networks that the server's config names and that the server is on. `inner` are
    the pod and service subnets.
    """
    firewall, port = traffic.firewall, traffic.port
    # An entry for another node's own address cannot be meant for this client.
    own_entries = {ip_network(node.address) for node in traffic.cluster.nodes if parse_ip(node.address)}
    admits_outside = cache(partial(firewall.without(own_entries).admits_outside, port))
    certain, doubtful = [], []
    for client in unlisted_clients(traffic, named):
        address = parse_ip(client.address)
        if address is None:
            certain.append(client)
        elif addresses_of(client) is not None:
            sources = (each.ip for each in held_addresses(addresses_of, client, inner))
            if not any(source.version == address.version and firewall.admits(port, source) for source in sources):
                certain.append(client)
        elif not any(subnet.version == address.version and address not in subnet for subnet in held):
            if admits_outside(_lan_of(address)):
                doubtful.append(client)
            else:
                certain.append(client)
    return Refused(certain, doubtful)


def held_addresses(
    addresses_of: AddressReader, node: Node, inner: Sequence[Subnet]
) -> list[IPv4Interface | IPv6Interface]:
    """Return the node's addresses without those in `inner`, which the CNI and kube-proxy give it."""
    held = map(ip_interface, addresses_of(node) or ())
    return [each for each in held if not any(each.ip in subnet for subnet in inner)]


def _lan_of(address: Address) -> Subnet:
    return ip_network(f"{address}/{LAN_PREFIX[address.version]}", strict=False)
