"""Network cards that fit what a machine's patches say of them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from lab import chance
from lab.rehearsal.inventory import Host
from lab.rehearsal.patches import Patches
from lab.rehearsal.solver import changes_to_match
from lab.talos import cel
from lab.talos.config import dig
from lab.talos.links import DHCP_KINDS, LINK_KINDS, Link, usual_link

# The fields of a LinkStatus: their names in CEL, and in YAML and a `deviceSelector`.
FIELDS = {
    "hardware_addr": "hardwareAddr",
    "permanent_addr": "permanentAddr",
    "bus_path": "busPath",
    "driver": "driver",
    "pciid": "pciID",
    "product": "product",
    "product_id": "productID",
    "vendor": "vendor",
    "vendor_id": "vendorID",
}
ADDRESSES = ("hardware_addr", "permanent_addr")
VIRTUAL_KINDS = ("LinkAliasConfig", *(kind for kind in LINK_KINDS if kind != "LinkConfig"))
VIRTUAL_KEYS = {"bond", "bridge", "wireguard", "dummy"}


def links_of(host: Host, taken_macs: set[str], notes: list[str]) -> list[Link]:
    """Return a card for each name and selector, and add their MAC addresses to those that are taken."""
    patches = host.patches
    links = [_new_link(name, index) for index, name in enumerate(dict.fromkeys(_physical_names(patches)))]
    if mac := host.text("talos_machine_mac").lower().replace("-", ":"):
        links[:1] = [dataclasses.replace(links[0], mac=mac) if links else usual_link(mac)]
    for selector in dict.fromkeys(_selectors(patches)):
        try:
            if any(cel.matches(selector, {"link": _as_in_cel(link)}) for link in links):
                continue
            link = _matching(selector, links, taken_macs)
        except cel.Unsupported:
            link = None
        if link:
            links.append(link)
        else:
            notes.append(f"The lab finds no link of its own for each machine that has the selector {selector}.")
    links = links or [usual_link(_new_mac())]
    taken_macs.update(link.mac for link in links)
    return links


def _new_mac() -> str:
    return f"52:54:{bytes.fromhex(chance.token_hex(4)).hex(':')}"


def _new_link(name: str, index: int) -> Link:
    return Link(name, _new_mac(), traits={"busPath": f"0000:{index + 1:02x}:00.0"})


def _physical_names(patches: Patches) -> Iterator[str]:
    virtual = {"lo", *(document.get("name") for document in patches.of_kind(*VIRTUAL_KINDS))}
    virtual |= {entry.get("interface") for entry in patches.interfaces if entry.keys() & VIRTUAL_KEYS}
    numbered = tuple(name.partition("%d")[0] for name in virtual if name and "%d" in name)
    names = [document.get("name") for document in patches.of_kind("LinkConfig", *DHCP_KINDS)]
    for document in patches.of_kind(*LINK_KINDS, "Layer2VIPConfig"):
        names += [document.get("parent"), document.get("link"), *(document.get("links") or [])]
    for entry in patches.interfaces:
        names += [entry.get("interface"), *dig(entry, "bond.interfaces", []), *dig(entry, "bridge.interfaces", [])]
    for name in filter(None, names):
        # A VLAN is named after its parent.
        parent = name.partition(".")[0]
        if not {name, parent} & virtual and not name.startswith(numbered):
            yield parent


def _selectors(patches: Patches) -> Iterator[str]:
    for entry in patches.interfaces:
        for selector in (entry.get("deviceSelector"), *dig(entry, "bond.deviceSelectors", [])):
            terms = [
                f"glob({dig(selector, key)!r}, link.{field})" for field, key in FIELDS.items() if dig(selector, key)
            ]
            if terms:
                yield " && ".join(terms)
    for alias in patches.of_kind("LinkAliasConfig"):
        if expression := dig(alias, "selector.match"):
            yield expression


def _as_in_cel(link: Link) -> dict[str, Any]:
    status = {"hardwareAddr": link.mac, **link.hardware()}
    # 1 is the type `ether`.
    return {"type": 1, "kind": "", **{field: status.get(key, "") for field, key in FIELDS.items()}}


def _matching(selector: str, links: list[Link], taken_macs: set[str]) -> Link | None:
    names = (f"enp{number}s0" for number in itertools.count(1))
    usual = _new_link(next(name for name in names if all(name != link.name for link in links)), len(links))
    for change in changes_to_match(selector, "link", _as_in_cel(usual), {}):
        link = _changed(usual, change)
        if link.mac not in taken_macs and cel.matches(selector, {"link": _as_in_cel(link)}):
            return link
    return None


def _changed(usual: Link, change: Mapping[str, Any]) -> Link:
    # Talos writes a MAC address in lower case, so a selector in upper case matches no real card either.
    mac = next((change[field].lower() for field in ADDRESSES if field in change), usual.mac)
    traits = {FIELDS[field]: value for field, value in change.items() if field in FIELDS and field not in ADDRESSES}
    return Link(usual.name, mac, traits={**usual.traits, **traits})
