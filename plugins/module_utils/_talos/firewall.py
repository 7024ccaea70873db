"""Talos's ingress firewall: which sources may open a connection to one of the node's own addresses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network
from typing import Literal

from .._base.yaml_text import Document, dig
from .machine_config import MachineConfig, document_id

Address = IPv4Address | IPv6Address
Subnet = IPv4Network | IPv6Network

DEFAULT_ACTION, RULE = "NetworkDefaultActionConfig", "NetworkRuleConfig"
EVERYWHERE = (ip_network("0.0.0.0/0"), ip_network("::/0"))
FLANNEL_PORT = 4789
# Flannel's own defaults, which apply if KubeFlannelCNIConfig has no backendPort.
FLANNEL_BACKEND_PORTS = {"vxlan": 8472, "udp": 8285}


@dataclass(frozen=True)
class Port:
    number: int
    protocol: Literal["tcp", "udp"]
    # What listens there.
    service: str

    def __str__(self) -> str:
        return f"{self.number}/{self.protocol} ({self.service})"


@dataclass(frozen=True)
class Rule:
    identity: str
    protocol: str
    ports: tuple[range, ...]
    subnets: tuple[Subnet, ...]
    # Talos takes each exception out of all the rule's subnets, and not only out of the one beside it.
    exceptions: tuple[Subnet, ...]

    @classmethod
    def of(cls, document: Document) -> "Rule":
        ingress = dig(document, "ingress", default=[])
        bounds = [str(ports).split("-") for ports in dig(document, "portSelector", "ports", default=[])]
        return cls(
            document_id(document),
            dig(document, "portSelector", "protocol", default=""),
            tuple(range(int(ends[0]), int(ends[-1]) + 1) for ends in bounds),
            tuple(ip_network(entry["subnet"], strict=False) for entry in ingress),
            tuple(ip_network(entry["except"], strict=False) for entry in ingress if entry.get("except")),
        )

    def covers(self, port: Port) -> bool:
        return self.protocol == port.protocol and any(port.number in ports for ports in self.ports)

    def lists(self, source: Address) -> bool:
        return any(source in each for each in self.subnets) and not any(source in each for each in self.exceptions)

    def edges(self) -> Iterator[Address]:
        """Yield each address at which a run of listed addresses can begin."""
        yield from (subnet.network_address for subnet in self.subnets)
        for exception in self.exceptions:
            if int(exception.broadcast_address) + 1 < 2**exception.max_prefixlen:
                yield exception.broadcast_address + 1


@dataclass(frozen=True)
class Firewall:
    blocks_by_default: bool
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, config: MachineConfig) -> "Firewall":
        blocks = dig(config.documents, DEFAULT_ACTION, "ingress") == "block"
        return cls(blocks, tuple(map(Rule.of, config.of_kind(RULE))))

    @property
    def is_active(self) -> bool:
        return self.blocks_by_default or bool(self.rules)

    def rules_for(self, port: Port) -> list[Rule]:
        return [rule for rule in self.rules if rule.covers(port)]

    def admits(self, port: Port, source: Address) -> bool:
        """With `block`, a rule lets in what it lists. With `accept`, each rule drops all that it does not list."""
        listed = [rule.lists(source) for rule in self.rules_for(port)]
        return any(listed) if self.blocks_by_default else all(listed)

    def admits_part_of(self, port: Port, subnet: Subnet) -> bool:
        edges = [edge for rule in self.rules_for(port) for edge in rule.edges() if edge in subnet]
        return any(self.admits(port, source) for source in (subnet.network_address, *edges))

    def admits_outside(self, port: Port, subnet: Subnet) -> bool:
        """Return whether it admits any source of the subnet's family that is not in the subnet."""
        wider = [subnet.supernet(new_prefix=length) for length in range(subnet.prefixlen)]
        rest = (half for each in wider for half in each.subnets() if subnet.network_address not in half)
        return any(self.admits_part_of(port, part) for part in rest)

    def without(self, entries: set[Subnet]) -> "Firewall":
        """Return the firewall whose rules do not list these subnets."""
        rules = (replace(rule, subnets=tuple(set(rule.subnets) - entries)) for rule in self.rules)
        return replace(self, rules=tuple(rules))

    def admits_anybody(self, port: Port) -> bool:
        return any(self.admits_part_of(port, subnet) for subnet in EVERYWHERE)


def flannel_ports(controlplane: MachineConfig) -> list[Port]:
    """Return the port of the Flannel that Talos installs from this config, if it installs one with a tunnel."""
    if controlplane.talos_cni != "flannel":
        return []
    settings = controlplane.documents.get("KubeFlannelCNIConfig")
    if settings is None:
        return [Port(FLANNEL_PORT, "udp", "Flannel")]
    backend = settings.get("backendType")
    if backend == "wireguard":
        return [Port(int(dig(settings, "backendExtraConfig", "ListenPort", default=51820)), "udp", "Flannel")]
    if backend in FLANNEL_BACKEND_PORTS:
        return [Port(settings.get("backendPort") or FLANNEL_BACKEND_PORTS[backend], "udp", "Flannel")]
    return []
