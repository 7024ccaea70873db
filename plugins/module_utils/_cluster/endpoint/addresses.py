"""Where the endpoint's URL leads."""

import socket
from collections.abc import Collection
from urllib.parse import urlsplit

from ..._base.errors import certain


def endpoint_addresses(endpoint: str) -> set[str]:
    """Empty for a name that only the nodes can resolve."""
    return _resolve(certain(urlsplit(endpoint).hostname))


def leads_only_to(endpoint: str, own: Collection[str]) -> bool:
    """`own` has one node's addresses and names. A name with an address for each control plane outlasts that node."""
    if urlsplit(endpoint).hostname in own:
        return True
    addresses = endpoint_addresses(endpoint)
    return bool(addresses) and addresses <= {address for name in own for address in _resolve(name)}


def _resolve(host: str) -> set[str]:
    """This also gives each IPv6 address one spelling."""
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}
    except OSError:
        return set()
