"""A machine's network cards, and the addresses that a config gives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lab.talos.config import Config

LINK_KINDS = ("LinkConfig", "BondConfig", "BridgeConfig", "VLANConfig", "DummyLinkConfig", "WireguardConfig")
DHCP_KINDS = ("DHCPv4Config", "DHCPv6Config")


@dataclass(frozen=True)
class Link:
    name: str
    mac: str
    alternative_names: tuple[str, ...] = ()
    # The fields of Talos's LinkStatus in which it differs from the lab's usual card.
    traits: Mapping[str, str] = field(default_factory=dict)

    def hardware(self) -> dict[str, Any]:
        usual = {"busPath": "0000:01:00.0", "driver": "igb"}
        return {"permanentAddr": self.mac, "altNames": list(self.alternative_names), **usual, **self.traits}


def usual_link(mac: str) -> Link:
    return Link("eth0", mac, ("enp1s0",))


def addresses_of_interface(entry: Mapping[str, Any]) -> list[str]:
    """Return the addresses of an entry of `machine.network.interfaces`, with those of its VLANs."""
    holders = [entry, *(entry.get("vlans") or [])]
    return [address for each in holders for address in (each.get("cidr"), *(each.get("addresses") or [])) if address]


class Addressing:
    """How a config addresses a machine with these cards. Every selector counts as a match."""

    def __init__(self, config: Config, links: Iterable[Link]) -> None:
        derived = config.of_kind("LinkAliasConfig", "BondConfig", "BridgeConfig", "VLANConfig")
        self._config = config
        self._names = {name for link in links for name in (link.name, *link.alternative_names)}
        # An alias such as `net%d` numbers the links that it selects.
        self._names |= {document["name"].replace("%d", "0") for document in derived}
        self._interfaces = [
            entry
            for entry in config.get("machine.network.interfaces", [])
            if entry.get("interface") in self._names or entry.keys() & {"deviceSelector", "bond", "bridge"}
        ]

    @property
    def static_addresses(self) -> list[str]:
        """In CIDR form. An address on a link that the machine lacks is never assigned."""
        links = [link for link in self._config.of_kind(*LINK_KINDS) if link["name"] in self._names]
        modern = [entry["address"] for link in links for entry in link.get("addresses") or []]
        return modern + [address for entry in self._interfaces for address in addresses_of_interface(entry)]

    @property
    def uses_dhcp(self) -> bool:
        asked = any(document["name"] in self._names for document in self._config.of_kind("DHCPv4Config"))
        holders = (each for entry in self._interfaces for each in (entry, *(entry.get("vlans") or [])))
        if asked or any(each.get("dhcp") for each in holders):
            return True
        return not self._interfaces and not self._config.of_kind(*LINK_KINDS, *DHCP_KINDS)
