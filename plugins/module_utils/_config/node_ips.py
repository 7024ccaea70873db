"""Whether a node has addresses in the IP families of the service subnets, from which Talos picks the kubelet's."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_interface, ip_network

from .._base.errors import Problem
from .._base.yaml_text import dig
from .._inventory.cluster import Node
from .._talos.links import runs_default_dhcp, static_addresses
from .._talos.machine_config import MachineConfig
from . import subnets

Address = IPv4Address | IPv6Address
FIXED = "They cannot be changed once the cluster runs."


class SecondFamily(Problem):
    """The node lacks only the second family of a dual-stack cluster, so its kubelet does start."""


def routable(texts: Iterable[str]) -> list[Address]:
    """Parse addresses, with or without a prefix length. DNS names and link-local addresses are left out."""
    found: list[Address] = []
    for text in texts:
        with suppress(ValueError):
            found.append(ip_interface(text).ip)
    return [address for address in found if not address.is_link_local]


def valid_subnets(config: MachineConfig) -> list[str]:
    """Return the user's filter for the kubelet's addresses, which takes the place of the service subnets' families."""
    return list(dig(config.section(("machine", "kubelet"), "KubeNodeConfig"), "nodeIP", "validSubnets", default=[]))


def problems_on_machine(node: Node, config: MachineConfig, kept: Iterable[str]) -> Iterator[Problem]:
    """`kept` are the machine's present addresses that the config does not take away."""
    return _problems(node, config, kept, _dhcp_families(config))


def problems_without_machine(node: Node, config: MachineConfig) -> Iterator[Problem]:
    """Any machine may get IPv6 from a router advertisement, and IPv4 from DHCP, a cloud or a kernel argument."""
    schematic = node.settings.schematic
    has_argument = isinstance(schematic, str) or "ip=" in str(schematic)
    from_elsewhere = has_argument or node.settings.platform not in (None, "metal")
    may_get_ipv4 = runs_default_dhcp(config) or from_elsewhere
    return _problems(node, config, (), {6, *_dhcp_families(config), *([4] if may_get_ipv4 else [])})


def _problems(node: Node, config: MachineConfig, held: Iterable[str], unseen: Collection[int]) -> Iterator[Problem]:
    """`unseen` are the families in which the node may yet get an address."""
    addresses = routable([node.address, *static_addresses(config), *held])
    services = subnets.service_ranges(config).subnets
    stated = valid_subnets(config)
    if stated and services:
        # Such an address may come from an extension, such as a VPN's, so only the families are judged.
        yield from _filter_problems(node, config, stated, services[0].version, addresses)
        return
    for subnet in services:
        family = subnet.version
        if family in unseen or any(address.version == family for address in addresses):
            continue
        cause = f"{subnet} is IPv{family}, and the node would have no IPv{family} address"
        remedy = f"Give it one in a patch, or set podSubnets and serviceSubnets to the nodes' families. {FIXED}"
        if subnet is not services[0]:
            yield SecondFamily(subnets.SERVICES, f"{cause}, so its pods could not use that family", remedy)
        elif len(services) > 1:
            yield Problem(subnets.SERVICES, f"{cause}, although that is the family of the API's own Service", remedy)
        else:
            yield Problem(subnets.SERVICES, f"{cause}, so its kubelet would never start", remedy)


def _filter_problems(
    node: Node, config: MachineConfig, stated: list[str], family: int, addresses: Collection[Address]
) -> Iterator[Problem]:
    """An API server advertises its node's first IP, and exits unless the first service subnet has that family."""
    included = []
    for text in stated:
        # This leaves out the exclusions, which begin with `!`.
        with suppress(ValueError):
            included.append(ip_network(text, strict=False))
    subject = "nodeIP.validSubnets"
    if not any(subnet.version == family for subnet in included):
        cause = f"it admits no IPv{family} address, which is the family of the first service subnet"
        yield Problem(subject, cause, f"Put the nodes' IPv{family} subnet first in it.")
    elif node.is_controlplane and not config.flag("kube-apiserver", "advertise-address"):
        first = included[0]
        if first.version != family and any(address in first for address in addresses):
            cause = f"it begins with {first} and the service subnets with IPv{family}, so the API server would exit"
            yield Problem(subject, cause, f"Put the IPv{family} subnet first.")


def _dhcp_families(config: MachineConfig) -> set[int]:
    """Return the families for which the config itself asks DHCP, perhaps on a link that is not up yet."""
    families = {family for family in (4, 6) if any(config.of_kind(f"DHCPv{family}Config"))}
    for device in dig(config.main, "machine", "network", "interfaces", default=[]):
        for link in (device, *dig(device, "vlans", default=[])):
            if link.get("dhcp") and dig(link, "dhcpOptions", "ipv4", default=True):
                families.add(4)
            if link.get("dhcp") and dig(link, "dhcpOptions", "ipv6"):
                families.add(6)
    return families
