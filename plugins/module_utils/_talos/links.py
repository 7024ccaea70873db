"""The links that a config sets up, and which of them a machine has."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from .._base.yaml_text import Document, dig
from .link_selectors import CEL_ADDRESSES, device_selector_matches, expression_matches, is_physical
from .machine_config import MachineConfig, document_id

# Each of these turns the default DHCP client off, on all links.
LINK_KINDS = (
    "LinkConfig BondConfig BridgeConfig VLANConfig VRFConfig DummyLinkConfig VethConfig WireguardConfig".split()
)
DHCP_KINDS = ["DHCPv4Config", "DHCPv6Config"]
# The kernel argument net.ifnames=0 of the image that is installed may bring such a name.
KERNEL_NAME = re.compile(r"eth\d+")


@dataclass(frozen=True)
class Choice:
    """A place where the config picks links of the machine, by a selector or by name."""

    place: str
    # It also counts as found if only Talos can tell.
    is_found: bool
    is_by_mac: bool = False


@dataclass(frozen=True)
class Uplink:
    """A link that the config sets up. It works if the machine has any of the links that it stands on."""

    choices: tuple[Choice, ...]
    addresses: tuple[str, ...]

    @property
    def works(self) -> bool:
        return any(choice.is_found for choice in self.choices)


def static_addresses(config: MachineConfig) -> list[str]:
    """Return the config's own addresses, each with its prefix length."""
    in_main = (address for device in _devices(config) for address in _device_addresses(device))
    return [*in_main, *(address for each in _link_documents(config) for address in _document_addresses(each))]


def runs_default_dhcp(config: MachineConfig) -> bool:
    """Return whether Talos asks for a lease on each link that the config does not set up."""
    return not _link_documents(config)


def uplinks(config: MachineConfig, links: Mapping[str, Document]) -> list[Uplink]:
    """Return those that stand on the machine's hardware, which leaves out WireGuard and dummy links."""
    resolver = _Resolver(config, links)
    found = [Uplink(tuple(resolver.of_device(each)), _device_addresses(each)) for each in _devices(config)]
    for document in _link_documents(config):
        found.append(Uplink(tuple(resolver.of_name(document["name"])), _document_addresses(document)))
    return [uplink for uplink in found if uplink.choices]


@dataclass(frozen=True)
class _Resolver:
    config: MachineConfig
    links: Mapping[str, Document]

    def of_name(self, name: str, above: tuple[str, ...] = ()) -> Iterator[Choice]:
        """Follow a name through the bonds, bridges and VLANs of the config down to the hardware."""
        if name in above or name == "lo":
            return
        virtual = (each for each in _link_documents(self.config) if each["kind"] not in ("LinkConfig", *DHCP_KINDS))
        if document := next((each for each in virtual if name in (each["name"], dig(each, "peer", "name"))), None):
            for lower in filter(None, [document.get("parent"), *dig(document, "links", default=[])]):
                yield from self.of_name(lower, (*above, name))
        elif device := next((each for each in _devices(self.config) if _creates(each, name)), None):
            yield from self.of_device(device, above)
        elif alias := next((each for each in self.config.of_kind("LinkAliasConfig") if _gives(each, name)), None):
            yield self._of_alias(alias)
        else:
            names = {each for key, link in self.links.items() for each in (key, *dig(link, "altNames", default=[]))}
            # machine.network.interfaces names a VLAN after its parent.
            parent = name.partition(".")[0]
            if parent != name and name not in names:
                yield from self.of_name(parent, above)
            else:
                yield Choice(f"the link name {name}", name in names or bool(KERNEL_NAME.fullmatch(name)))

    def of_device(self, device: Document, above: tuple[str, ...] = ()) -> Iterator[Choice]:
        name = device.get("interface", "")
        if selector := device.get("deviceSelector"):
            yield self._of_selector(selector)
        elif not _creates(device, name):
            yield from self.of_name(name, above)
        yield from map(self._of_selector, dig(device, "bond", "deviceSelectors", default=[]))
        for kind in ("bond", "bridge"):
            for lower in dig(device, kind, "interfaces", default=[]):
                yield from self.of_name(lower, (*above, name))
        for port in _devices(self.config):
            if name and dig(port, "bridgePort", "master") == name:
                yield from self.of_device(port, (*above, name))

    def _of_selector(self, selector: Document) -> Choice:
        written = ", ".join(f"{key}: {value}" for key, value in selector.items())
        is_found = any(device_selector_matches(selector, link) for link in self.links.values())
        is_by_mac = "hardwareAddr" in selector or "permanentAddr" in selector
        return Choice(f"the deviceSelector {{{written}}}", is_found, is_by_mac)

    def _of_alias(self, alias: Document) -> Choice:
        expression = dig(alias, "selector", "match", default="")
        verdicts = [expression_matches(expression, link) for link in self.links.values() if is_physical(link)]
        place = f"{document_id(alias)} ({' '.join(expression.split())})"
        if verdicts.count(True) > 1 and "%d" not in alias["name"]:
            return Choice(f"{place}, which Talos skips since it matches several links", is_found=False)
        is_by_mac = any(address in expression for address in CEL_ADDRESSES)
        return Choice(place, True in verdicts or None in verdicts, is_by_mac)


def _creates(device: Document, name: str) -> bool:
    return device.get("interface") == name and any(key in device for key in ("bond", "bridge", "wireguard", "dummy"))


def _gives(alias: Document, name: str) -> bool:
    return re.fullmatch(re.escape(alias["name"]).replace("%d", r"\d+"), name) is not None


def _devices(config: MachineConfig) -> list[Document]:
    return [each for each in dig(config.main, "machine", "network", "interfaces", default=[]) if not each.get("ignore")]


def _link_documents(config: MachineConfig) -> list[Document]:
    return [each for each in config.documents.values() if each.get("kind") in (*LINK_KINDS, *DHCP_KINDS)]


def _device_addresses(device: Document) -> tuple[str, ...]:
    holders = [device, *dig(device, "vlans", default=[])]
    listed = (address for each in holders for address in (each.get("cidr"), *dig(each, "addresses", default=[])))
    return tuple(filter(None, listed))


def _document_addresses(document: Document) -> tuple[str, ...]:
    return tuple(entry["address"] for entry in dig(document, "addresses", default=[]))
