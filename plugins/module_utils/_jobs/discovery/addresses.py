"""The addresses that the user has named, and no others."""

from collections.abc import Sequence
from ipaddress import ip_interface

from ..._base.errors import Problem, Refusal, collecting, refuse_if_any

VARIABLE = "talos_addresses"
# A /20.
MOST_ADDRESSES = 4096


def expand(written: Sequence[str]) -> list[str]:
    if not written:
        raise Refusal(Problem(VARIABLE, "it is required and not set", f"Add -e {VARIABLE}=192.0.2.0/24."))
    problems: list[Problem] = []
    addresses: dict[str, None] = {}
    for text in written:
        with collecting(problems):
            addresses |= dict.fromkeys(_hosts_of(text))
    refuse_if_any(problems)
    if len(addresses) > MOST_ADDRESSES:
        raise Refusal(
            Problem(VARIABLE, f"it names {len(addresses)} addresses, which is more than a /20", "Name fewer.")
        )
    return list(addresses)


def _hosts_of(text: str) -> list[str]:
    try:
        interface = ip_interface(text)
    except ValueError:
        remedy = "Write 192.0.2.11 or 192.0.2.0/24, with commas between several."
        raise Refusal(Problem(VARIABLE, f"{text!r} is neither an IP address nor a subnet", remedy)) from None
    network = interface.network
    if network.num_addresses > MOST_ADDRESSES:
        raise Refusal(Problem(VARIABLE, f"{text} is larger than a /20", "Name a smaller subnet."))
    if interface.ip != network.network_address:
        remedy = f"Write {interface.ip} for that machine, or {network} for its subnet."
        raise Refusal(Problem(VARIABLE, f"{text} could mean one machine or many", remedy))
    if network.is_multicast or interface.ip.is_unspecified:
        raise Refusal(Problem(VARIABLE, f"{text} is no machine's address"))
    return list(map(str, network.hosts()))
