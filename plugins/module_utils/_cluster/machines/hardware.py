"""Asking a machine what it is."""

from collections.abc import Iterable

from ..._base.errors import TalosError
from ..._base.proxy import ProxyFailure
from ..._base.yaml_text import Document
from ..._clients.handshake import read_listener
from ..._clients.talos_api import Query, Resource, TalosApi
from ..._talos.machine import Probe
from ..record.relabel import Hardware

LINKS: Query = ("links", None)


def physical_links(talos: TalosApi, target: str | Probe) -> dict[str, Document]:
    return _physical(talos.get(target, *LINKS))


def _physical(links: Iterable[Resource]) -> dict[str, Document]:
    return {link.id: link.spec for link in links if link.spec.get("type") == "ether" and not link.spec.get("kind")}


def global_addresses(talos: TalosApi, target: str | Probe) -> list[Document]:
    """Return each `address`, with its prefix length and `linkName`, that is neither loopback nor link-local."""
    return [each.spec for each in talos.get(target, "addresses") if each.spec.get("scope") == "global"]


def mac_of(link: Document) -> str:
    return str(link.get("permanentAddr") or link["hardwareAddr"])


def macs_among(links: Iterable[Resource]) -> list[str]:
    return sorted(set(map(mac_of, _physical(links).values())))


def read_macs(talos: TalosApi, target: str | Probe) -> list[str]:
    return macs_among(talos.get(target, *LINKS))


def read_hardware(talos: TalosApi, address: str) -> Hardware | None:
    """Return None unless a member of this cluster answers at the address."""
    try:
        if not read_listener(talos.transport, address).is_signed_by(talos.ca):
            return None
        return Hardware((talos.spec(address, "systeminformation") or {}).get("uuid", ""), read_macs(talos, address))
    except ProxyFailure:
        raise
    except TalosError:
        return None
