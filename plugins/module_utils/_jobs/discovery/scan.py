"""Reading the machines that wait in maintenance mode. It needs no credentials, and can write nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any

from ..._base.errors import Unreachable, Unreadable
from ..._base.parallel import in_parallel
from ..._base.versions import Version
from ..._base.yaml_text import Document
from ..._clients.handshake import read_listener
from ..._clients.talos_api import TalosApi
from ..._clients.talosctl_choice import NodeClients, Talosctls
from ..._clients.transport import Transport
from ..._cluster.machines.hardware import global_addresses, mac_of, physical_links
from ..._cluster.machines.observe import SYSTEM, classify, observe_blank, read_disks
from ..._talos.bundle import Bundle
from ..._talos.disks import Disk
from ..._talos.machine import Access, Machine, Probe
from .addressing import Addressing

# A machine on the LAN answers within milliseconds, and most addresses never do.
PATIENCE, AT_ONCE = 3, 128


@dataclass(frozen=True)
class Link:
    name: str
    mac: str
    is_up: bool
    driver: str
    addresses: Sequence[str]

    def has(self, address: str) -> bool:
        return any(each.partition("/")[0] == address for each in self.addresses)

    def __str__(self) -> str:
        details = [self.mac, self.driver, "up" if self.is_up else "down", *self.addresses]
        return f"{self.name} ({', '.join(filter(None, details))})"


@dataclass(frozen=True)
class Blank:
    machine: Machine
    product: str
    serial: str
    disks: Sequence[Disk]
    links: Sequence[Link]
    addressing: Addressing = field(default_factory=Addressing)

    @property
    def uplink(self) -> Link | None:
        """Return the physical link that has the address at which the machine was found."""
        return next((link for link in self.links if link.has(self.machine.address)), None)

    def lines(self) -> Iterator[str]:
        machine = self.machine
        kept = f", and has Talos on {machine.kept_disk}" if machine.kept_disk else ""
        yield f"{machine.address}: {self.product or 'a machine'} that booted Talos {machine.version}{kept}"
        yield f"  identity  serial {self.serial or '?'}, UUID {machine.uuid or '?'}"
        yield f"  console   fingerprint {machine.probe.fingerprint}"
        for disk in self.disks:
            yield f"  disk      {disk}" if disk.is_blank else f"  disk      {disk}, not blank: it holds {disk.summary}"
        yield from (f"  link      {link}" for link in self.links)

    def as_result(self) -> dict[str, Any]:
        machine = self.machine
        return {
            "address": machine.address,
            "talos": str(machine.version),
            "uuid": machine.uuid,
            "fingerprint": machine.probe.fingerprint,
            "installed_on": machine.kept_disk,
            "product": self.product,
            "serial": self.serial,
            "disks": [{**asdict(disk), "partition_labels": disk.partition_labels} for disk in self.disks],
            "links": list(map(asdict, self.links)),
            "network": self.addressing.variables(machine.address),
        }


def scan(
    transport: Transport, talosctls: Talosctls, addresses: Sequence[str], expected: Version | None
) -> tuple[list[Blank], dict[str, str]]:
    """Return the machines in maintenance mode, and why each other one that listens was not read."""
    probes = in_parallel(lambda address: _probe(transport, address), addresses, AT_ONCE)
    if not (listening := list(filter(None, probes.values()))):
        return [], {}
    # talosctl wants a config even where it shows no certificate.
    talosctl = talosctls.for_secrets(expected)
    authority = Bundle.stand_in(talosctl.generate_secrets(talosctl.version.series)).talos_ca
    identity = authority.issue("bronze-talos", "os:reader", timedelta(hours=1))
    versions = dict.fromkeys(addresses, expected) if expected else None
    talos = TalosApi(transport, NodeClients(talosctls, versions), identity, None)
    found = in_parallel(lambda probe: _read(talos, probe), listening)
    others = {probe.address: each for probe, each in found.items() if isinstance(each, str)}
    return [each for each in found.values() if isinstance(each, Blank)], others


def _probe(transport: Transport, address: str) -> Probe | None:
    try:
        return Probe(Access.UNTRUSTED, address, read_listener(transport, address, PATIENCE).fingerprint)
    except Unreachable:
        return None


def _read(talos: TalosApi, untrusted: Probe) -> Blank | str:
    found = classify(talos, untrusted)
    if not found.is_readable:
        return f"{found.detail}. {found.remedy}".strip() if found.detail else "it is not in maintenance mode"
    try:
        system = talos.spec(found, *SYSTEM) or {}
        links, addresses = physical_links(talos, found), global_addresses(talos, found)
        blank = Blank(
            machine=observe_blank(talos, found),
            product=" ".join(filter(None, map(system.get, ("manufacturer", "productName")))),
            serial=system.get("serialnumber", ""),
            disks=[disk for disk in read_disks(talos, found) if disk.is_physical],
            links=list(_links(links, addresses)),
        )
        if blank.uplink is None:
            return blank
        return replace(blank, addressing=_addressing(talos, found, blank.uplink.name, links, addresses))
    except Unreadable as error:
        return str(error)


def _addressing(
    talos: TalosApi, found: Probe, name: str, links: Mapping[str, Document], addresses: Sequence[Document]
) -> Addressing:
    routes = (each.spec for each in talos.get(found, "routes"))
    return Addressing(
        link=links[name],
        addresses=[each for each in addresses if each["linkName"] == name],
        routes=[each for each in routes if each.get("outLinkName") == name and each.get("table") == "main"],
        nameservers=(talos.spec(found, "resolvers") or {}).get("dnsServers") or (),
        time_servers=(talos.spec(found, "timeservers") or {}).get("timeServers") or (),
    )


def _links(links: Mapping[str, Document], addresses: Sequence[Document]) -> Iterator[Link]:
    for name, link in links.items():
        own = [each["address"] for each in addresses if each["linkName"] == name]
        yield Link(name, mac_of(link), bool(link.get("linkState")), link.get("driver", ""), own)
