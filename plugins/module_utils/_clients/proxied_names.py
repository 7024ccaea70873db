"""Finding the address of a node whose DNS name only the proxy can resolve.

Neither SOCKS nor HTTP tells what a name resolved to. But a node's certificate lists every address that the node has
had, and those that show the same certificate are still its own.
"""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address

from cryptography import x509

from .._base.parallel import read_each
from .._base.proxy import ProxyFailure

LOCALHOST = ("127.0.0.1", "::1")


def addresses_behind(name: str, certificate_at: Callable[[str], bytes]) -> list[str]:
    """Return the machine's IPv4 addresses, or else its IPv6 addresses, or none if no Talos machine answers."""
    try:
        certificate = certificate_at(name)
        listed = _listed_addresses(certificate)
    except (OSError, ValueError, x509.ExtensionNotFound):
        return []

    def is_same_machine(address: str) -> bool:
        with suppress(OSError):
            try:
                return certificate_at(address) == certificate
            except ProxyFailure:
                # The proxy may be forbidden to reach the machine's other networks. If it has died, this raises again.
                certificate_at(name)
        return False

    for family in (4, 6):
        if own := read_each(is_same_machine, [str(address) for address in listed if address.version == family]):
            return list(own)
    return []


def _listed_addresses(certificate: bytes) -> list[IPv4Address | IPv6Address]:
    extensions = x509.load_der_x509_certificate(certificate).extensions
    listed = extensions.get_extension_for_class(x509.SubjectAlternativeName).value.get_values_for_type(x509.IPAddress)
    addresses = (each for each in listed if isinstance(each, IPv4Address | IPv6Address))
    return [each for each in addresses if str(each) not in LOCALHOST and not each.is_link_local]
