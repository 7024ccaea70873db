"""What DHCP and router advertisements have given a machine, as the variables of a static address."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Interface, IPv6Interface, ip_address, ip_interface, ip_network
from typing import Any

from ..._base.yaml_text import Document
from ..._inventory.variables.node import HOSTNAME

Interface = IPv4Interface | IPv6Interface
USUAL_MTU, DEFAULT_TIME_SERVERS = 1500, ["time.cloudflare.com"]
# Such an IPv6 address is about to go away.
PASSING = re.compile(r"\b(?:temporary|deprecated)\b")


@dataclass(frozen=True)
class Addressing:
    """The fields are the specs of Talos's resources. They are the machine's own word, so each value is parsed."""

    # Of the link at which the machine was found.
    link: Document = field(default_factory=dict)
    addresses: Sequence[Document] = ()
    routes: Sequence[Document] = ()
    nameservers: Sequence[str] = ()
    time_servers: Sequence[str] = ()

    def variables(self, address: str) -> dict[str, Any]:
        """Return what skeleton/static-address.yaml.j2 reads, or nothing if no physical link has the address."""
        first = next((each for each in self._held() if each.ip == ip_address(address)), None)
        if first is None:
            return {}
        found: dict[str, Any] = {"prefix_length": first.network.prefixlen, "gateway": self._gateway(first)}
        if second := next((each for each in self._held(lasting=True) if each.version != first.version), None):
            found |= {"second_address": str(second), "second_gateway": self._gateway(second)}
        found["nameservers"] = list(filter(None, map(_address, self.nameservers)))
        if list(self.time_servers) != DEFAULT_TIME_SERVERS:
            found["time_servers"] = [each for each in self.time_servers if _address(each) or HOSTNAME.fullmatch(each)]
        if isinstance(mtu := self.link.get("mtu"), int) and mtu != USUAL_MTU:
            found["mtu"] = mtu
        return {name: value for name, value in found.items() if value}

    def _held(self, lasting: bool = False) -> Iterator[Interface]:
        for each in self.addresses:
            if "%" not in each["address"] and not (lasting and PASSING.search(each.get("flags", ""))):
                with suppress(ValueError):
                    yield self._with_subnet(ip_interface(each["address"]))

    def _with_subnet(self, held: Interface) -> Interface:
        """DHCPv6 gives a /128, and the subnet is known only from the route that the router has advertised."""
        if held.network.num_addresses > 1:
            return held
        subnets = []
        for route in self.routes:
            with suppress(ValueError):
                if not route.get("gateway") and held.ip in (subnet := ip_network(route.get("dst", ""))):
                    subnets.append(subnet)
        lengths = [subnet.prefixlen for subnet in subnets if 0 < subnet.prefixlen < held.max_prefixlen]
        return ip_interface(f"{held.ip}/{max(lengths)}") if lengths else held

    def _gateway(self, held: Interface) -> str | None:
        """Talos shows a default route with an empty destination."""
        defaults = [each for each in self.routes if not each.get("dst") and each.get("family") == f"inet{held.version}"]
        preferred_first = sorted(defaults, key=lambda route: route.get("priority", 0))
        return next(filter(None, (_address(route.get("gateway", "")) for route in preferred_first)), None)


def has_remote_gateway(address: str, variables: Mapping[str, Any]) -> bool:
    """Some hosters give a /32, and DHCP adds the route that leads to the gateway."""
    if "gateway" not in variables:
        return False
    gateway = ip_address(variables["gateway"])
    return not gateway.is_link_local and gateway not in ip_interface(f"{address}/{variables['prefix_length']}").network


def _address(text: str) -> str | None:
    try:
        return None if "%" in text else str(ip_address(text))
    except ValueError:
        return None
