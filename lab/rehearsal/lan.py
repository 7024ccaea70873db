"""The LAN of a rehearsal: which addresses its machines hold before they get a config, and what its names stand for."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from lab.layout import LabError
from lab.network import LoopbackBlock
from lab.rehearsal.inventory import Host

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
USUAL_PREFIX_LENGTH = {4: 24, 6: 64}
# For machines of whose subnet the inventory says nothing. The first is reserved for tests by RFC 2544.
OWN_SUBNETS = {4: ipaddress.ip_network("198.18.0.0/16"), 6: ipaddress.ip_network("fd00:1ab::/64")}
# DHCP pools tend to begin here, above the static addresses.
FIRST_LEASE = 111


def _parsed(texts: Iterable[str]) -> Iterator[Interface]:
    """The playbooks report a text that is no address."""
    for text in texts:
        with suppress(ValueError):
            yield ipaddress.ip_interface(text)


def _ip(text: str) -> str | None:
    return next((str(each.ip) for each in _parsed([text])), None)


class Lan:
    """The daemon gets it from the command line's process."""

    def __init__(self, hosts: Sequence[Host], notes: list[str]) -> None:
        self.names: dict[str, str] = {}
        # The prefixes that a machine gets without a config, by the first one's address.
        self.offers: dict[str, list[str]] = {}
        self._leases: dict[str, str] = {}
        static = [each for host in hosts for each in _parsed(host.patches.static_addresses())]
        self._subnets = list(dict.fromkeys(each.network for each in static if each.network.num_addresses > 2))
        stated = [text for host in hosts for text in (host.address, host.text("talos_maintenance_address"))]
        stated += [text for host in hosts for text in (*host.patches.vips, _endpoint_host(host))]
        self._stated = list(_parsed(stated))
        self._taken = {each.ip for each in (*static, *self._stated)}
        for host in hosts:
            self._connect(host)
        if hosts:
            self._place_endpoint(hosts, notes)
        notes += (f"{name} stands for {address}." for name, address in self.names.items())

    def lease_of(self, host: Host) -> str:
        return self._leases[host.name]

    def lease_in(self, subnet: Network) -> str:
        """Give a blank machine an address."""
        lease = self._free_address(subnet)
        self.offers[lease] = [f"{lease}/{subnet.prefixlen}"]
        return lease

    def address_of(self, name: str) -> str | None:
        return _ip(name) or self.names.get(name)

    def _connect(self, host: Host) -> None:
        static = list(_parsed(host.patches.static_addresses()))
        first = host.text("talos_maintenance_address").lower()
        likely = str(static[0].ip) if static else _ip(first)
        address = self._resolve(host.address, host, likely)
        lease = self._leases[host.name] = self._resolve(first, host, None) if first else address
        if lease in self.offers:
            raise LabError(f"several hosts have the address {lease}")
        self.offers[lease] = [f"{lease}/{self._subnet_of(lease).prefixlen}"]
        # A cluster's second family has to come from the LAN unless a patch gives it.
        held = {each.version for each in (*static, *_parsed([lease]))}
        for version in {each.version for each in _parsed(host.patches.cluster_subnets)} - held:
            subnet = self._subnet_for(host, version)
            self.offers[lease].append(f"{self._free_address(subnet)}/{subnet.prefixlen}")

    def _place_endpoint(self, hosts: Sequence[Host], notes: list[str]) -> None:
        if not (name := _endpoint_host(hosts[0])):
            raise LabError("talos_endpoint is not set to a URL, such as https://192.0.2.10:6443")
        vips = [address for host in hosts for text in host.patches.vips if (address := _ip(text))]
        address = self._resolve(name, hosts[0], next(iter(vips), None))
        if address not in (*vips, *(self.address_of(host.address) for host in hosts)):
            notes.append(f"No node or VIP has the endpoint {name}, so the lab puts a load balancer there.")

    def _resolve(self, name: str, host: Host, likely: str | None) -> str:
        if not self.address_of(name):
            versions = [each.version for each in _parsed(host.patches.cluster_subnets)] or [4]
            found = _in_hosts_file(name) or likely
            self.names[name] = found or self._free_address(self._subnet_for(host, versions[0]))
        return str(self.address_of(name))

    def _subnet_of(self, text: str) -> Network:
        address = ipaddress.ip_address(text)
        usual = ipaddress.ip_network(f"{address}/{USUAL_PREFIX_LENGTH[address.version]}", strict=False)
        return next((subnet for subnet in self._subnets if address in subnet), usual)

    def _subnet_for(self, host: Host, version: int) -> Network:
        """Return the subnet in which the host most likely has an address of this family."""
        wanted = (each.network for each in _parsed(host.patches.node_subnets) if each.network.prefixlen)
        known = [*wanted, *(self._subnet_of(str(each.ip)) for each in self._stated), *self._subnets]
        return next((subnet for subnet in known if subnet.version == version), OWN_SUBNETS[version])

    def _free_address(self, subnet: Network) -> str:
        last = subnet.num_addresses - 1
        for places in (range(FIRST_LEASE, last), range(2, min(FIRST_LEASE, last))):
            for place in places:
                if subnet[place] not in self._taken:
                    self._taken.add(subnet[place])
                    return str(subnet[place])
        raise LabError(f"{subnet} has too few addresses for the machines")


def _endpoint_host(host: Host) -> str:
    try:
        return urlsplit(host.text("talos_endpoint")).hostname or ""
    except ValueError:
        return ""


def _in_hosts_file(name: str) -> str | None:
    """No DNS server can be reached from a rehearsal."""
    try:
        address = str(min(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM))[4][0])
    except (OSError, UnicodeError):
        return None
    return None if ipaddress.ip_address(address).is_loopback else address


class LanBlock(LoopbackBlock):
    """In a rehearsal's namespace every address leads to loopback, so a machine answers at any that it takes."""

    def __init__(self, lan: Lan) -> None:
        super().__init__()
        self._lan = lan
        self._unused = self.vip
        self._endpoint = ""

    def __contains__(self, address: str) -> bool:
        return True

    def address(self, first_subnet: int, index: int) -> str:
        """Return another lease in the subnet of the machine with this index."""
        first_prefix = list(self._lan.offers.values())[index][0]
        return self._lan.lease_in(ipaddress.ip_interface(first_prefix).network)

    def offered(self, lease: str, *, with_dhcp: bool) -> list[str]:
        return [prefix for prefix in self._lan.offers[lease] if with_dhcp or ":" in prefix]

    def follow_endpoint(self, endpoint: str, vips: Sequence[str], own_addresses: Iterable[str]) -> None:
        # It is settled once, since a machine that is off has no address later on.
        if endpoint == self._endpoint:
            return
        self._endpoint = endpoint
        url = urlsplit(endpoint)
        address = self._lan.address_of(url.hostname or "")
        vips = [str(each.ip) for each in _parsed(vips)]
        if address and address not in own_addresses:
            self.vip, self.has_vip = address, address in vips
            self.vip_port = LoopbackBlock.vip_port if self.has_vip else url.port or 443
        else:
            self.vip, self.has_vip = next(iter(vips), self._unused), bool(vips)
