"""`networkInterfaces` as the network documents that talhelper makes of them from Talos 1.12 on."""

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from pydantic import Field

from ...._base.yaml_text import Document
from ...._inventory.cluster import parse_ip
from ...._talos.forms import document
from ..drafts.parts import Part

DEFAULT_ROUTES = ("0.0.0.0/0", "::/0")
UNCHANGED_BOND_KEYS = """
    xmitHashPolicy lacpRate arpValidate arpAllTargets primaryReselect failOverMac adSelect miimon updelay
    downdelay arpInterval minLinks lpInterval packetsPerSlave numPeerNotif allSlavesActive useCarrier
    adActorSysPrio adUserPortKey
""".split()
BOND_KEYS = {
    **{key: key for key in UNCHANGED_BOND_KEYS},
    "mode": "bondMode",
    "arpIPTarget": "arpIpTargets",
    "resendIgmp": "resendIGMP",
    "tlbDynamicLb": "tlbLogicalLb",
    "peerNotifyDelay": "peerNotifDelay",
}


class Selector(Part):
    hardware_addr: str = ""
    permanent_addr: str = ""
    bus_path: str = ""
    driver: str = ""
    pci_id: str = Field(default="", alias="pciID")
    physical: bool | None = None

    @property
    def expression(self) -> str:
        patterns = {
            "mac(link.hardware_addr)": self.hardware_addr,
            "mac(link.permanent_addr)": self.permanent_addr,
            "link.bus_path": self.bus_path,
            "link.driver": self.driver,
            "link.pciid": self.pci_id,
        }
        terms = [f'glob("{pattern}", {subject})' for subject, pattern in patterns.items() if pattern]
        if self.physical is not None:
            terms.append("link.type == 1" if self.physical else "link.type != 1")
        return " && ".join(terms)


class Route(Part):
    network: str = ""
    gateway: str = ""
    source: str = ""
    metric: int = 0
    mtu: int = 0


class DhcpOptions(Part):
    route_metric: int = 0
    ipv4: bool = Field(default=True, alias="ipv4")
    ipv6: bool = Field(default=False, alias="ipv6")


class Vip(Part):
    ip: str = ""


class Link(Part):
    addresses: list[str] = Field(default_factory=list)
    routes: list[Route] = Field(default_factory=list)
    mtu: int = 0
    dhcp: bool = False
    dhcp_options: DhcpOptions = Field(default_factory=DhcpOptions)
    vip: Vip = Field(default_factory=Vip)


class Vlan(Link):
    vlan_id: int


class Bond(Part):
    interfaces: list[str] = Field(default_factory=list)
    device_selectors: list[Selector] = Field(default_factory=list)

    def undeclared(self, prefix: str = "") -> Iterator[str]:
        return (path for path in super().undeclared(prefix) if path.removeprefix(prefix) not in BOND_KEYS)


class SpanningTree(Part):
    enabled: bool = False


class BridgeVlan(Part):
    vlan_filtering: bool = False


class Peer(Part):
    public_key: Any = None
    endpoint: Any = None
    persistent_keepalive_interval: Any = None
    allowed_ips: list[str] = Field(default_factory=list, alias="allowedIPs")

    def parsed(self) -> Document:
        """Return the peer without the values that talhelper cannot parse, and drops without a warning."""
        host, _, port = str(self.endpoint).rpartition(":")
        endpoint = self.endpoint if port.isdecimal() and parse_ip(host.strip("[]")) else None
        prefixes = [each for each in self.allowed_ips if "/" in each and parse_ip(each.partition("/")[0])]
        return _set(self.declared() | {"endpoint": endpoint, "allowedIPs": prefixes})


class Wireguard(Part):
    private_key: Any = None
    listen_port: Any = None
    firewall_mark: Any = None
    peers: list[Peer] = Field(default_factory=list)


class Bridge(Part):
    interfaces: list[str] = Field(default_factory=list)
    stp: SpanningTree = Field(default_factory=SpanningTree)
    vlan: BridgeVlan = Field(default_factory=BridgeVlan)


class Device(Link):
    interface: str = ""
    device_selector: Selector | None = None
    bond: Bond | None = None
    bridge: Bridge | None = None
    wireguard: Wireguard | None = None
    vlans: list[Vlan] = Field(default_factory=list)

    def unparsed(self) -> Iterator[str]:
        if not self.wireguard:
            return
        for index, peer in enumerate(self.wireguard.peers):
            kept = peer.parsed()
            dropped = [key for key, value in _set(peer.declared()).items() if kept.get(key) != value]
            yield from (f"peers[{index}].{key}" for key in dropped)


def link_documents(devices: Sequence[Device]) -> Iterator[Document]:
    taken = {device.interface for device in devices}
    for device in devices:
        name = device.interface or _free_name(device, taken)
        taken.add(name)
        yield from _alias(name, device.device_selector)
        yield from _device(name, device)
        yield from _services(name, device)
        for vlan in device.vlans:
            own_name = f"{name}.{vlan.vlan_id}"
            yield document("VLANConfig", name=own_name, vlanID=vlan.vlan_id, parent=name, **_addressing(vlan))
            yield from _services(own_name, vlan)


def _free_name(device: Device, taken: set[str]) -> str:
    stem = "bond" if device.bond else "br" if device.bridge else "wg" if device.wireguard else "ethSel"
    return next(name for number in count() if (name := f"{stem}{number}") not in taken)


def _alias(name: str, selector: Selector | None) -> Iterator[Document]:
    if selector and selector.expression:
        yield document("LinkAliasConfig", name=name, selector={"match": selector.expression})


def _device(name: str, device: Device) -> Iterator[Document]:
    addressing = _addressing(device)
    if bond := device.bond:
        members = {f"{name}-m{index}": selector for index, selector in enumerate(bond.device_selectors)}
        for member, selector in members.items():
            yield from _alias(member, selector)
        options = {BOND_KEYS[key]: value for key, value in (bond.model_extra or {}).items() if key in BOND_KEYS}
        yield document("BondConfig", name=name, links=[*bond.interfaces, *members], **_set(options), **addressing)
    elif bridge := device.bridge:
        vlan = {"filtering": True} if bridge.vlan.vlan_filtering else None
        parts = {"links": bridge.interfaces, "stp": bridge.stp.declared(), "vlan": vlan}
        yield document("BridgeConfig", name=name, **_set(parts), **addressing)
    elif device.wireguard:
        settings = _set(device.wireguard.declared() | {"peers": [peer.parsed() for peer in device.wireguard.peers]})
        yield document("WireguardConfig", name=name, **settings, **addressing)
    elif addressing:
        yield document("LinkConfig", name=name, **addressing)


def _services(name: str, link: Link) -> Iterator[Document]:
    options = link.dhcp_options
    for kind, is_wanted in (("DHCPv4Config", options.ipv4), ("DHCPv6Config", options.ipv6)):
        if link.dhcp and is_wanted:
            yield document(kind, name=name, **_set({"routeMetric": options.route_metric}))
    if link.vip.ip:
        yield document("Layer2VIPConfig", name=link.vip.ip, link=name)


def _addressing(link: Link) -> Document:
    routes = []
    for route in link.routes:
        destination = "" if route.network in DEFAULT_ROUTES else route.network
        details = route.model_dump(include={"gateway", "source", "metric", "mtu"})
        routes.append(_set({"destination": destination, **details}))
    addresses = [{"address": _prefix(each)} for each in link.addresses]
    return _set({"mtu": link.mtu, "addresses": addresses, "routes": routes})


def _prefix(address: str) -> str:
    try:
        return address if "/" in address else ipaddress.ip_interface(address).with_prefixlen
    except ValueError:
        return address


def _set(fields: Mapping[str, Any]) -> Document:
    return {key: value for key, value in fields.items() if value or value is False}
