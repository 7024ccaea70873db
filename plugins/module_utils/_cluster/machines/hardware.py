"""Asking a machine what it is."""

from ..._base.errors import TalosError
from ..._clients.handshake import greet
from ..._clients.talos_api import TalosApi
from ..._talos.machine import Contact
from ..record.relabel import Hardware


def read_macs(talos: TalosApi, target: str | Contact) -> list[str]:
    links = (resource.spec for resource in talos.get(target, "links"))
    physical = (link for link in links if link.get("type") == "ether" and not link.get("kind"))
    return sorted({link.get("permanentAddr") or link["hardwareAddr"] for link in physical})


def read_hardware(talos: TalosApi, address: str) -> Hardware | None:
    """None unless a member of this cluster answers there."""
    try:
        if not greet(address).is_signed_by(talos.ca):
            return None
        return Hardware((talos.spec(address, "systeminformation") or {}).get("uuid", ""), read_macs(talos, address))
    except TalosError:
        return None
