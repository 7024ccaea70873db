"""Every connection that the collection opens. The clients are given a Transport, and open none themselves."""

import socket
import ssl
from collections.abc import Mapping, Sequence
from typing import Literal

import urllib3
from urllib3.connection import HTTPConnection

from .._base.certificates import ClientIdentity
from .program import Output, Piped, Program, descriptor_holding

# How long a request may go unacknowledged. A machine that is switched off leaves its connections open, and without
# this limit the next request on one of them would wait for the whole read timeout.
ACKNOWLEDGEMENT_TIMEOUT = 10
# What a client checks of the server's certificate: its issuer and its name, only its issuer, or nothing.
Verify = Literal["name", "issuer", "nothing"]


class Transport:
    """The real network. A method that takes an address and a port raises OSError if the connection fails."""

    def call_talos(self, talosctl: Program, arguments: Sequence[str | Piped], timeout: float) -> Output:
        """Run a talosctl command that connects to a node."""
        return talosctl.run(arguments, timeout)

    def https(self, identity: ClientIdentity, verify: Verify = "name") -> urllib3.PoolManager:
        """Return connections to API servers. An identity without a certificate only says which CAs to trust."""
        options = list(HTTPConnection.default_socket_options)
        # Only Linux has this option.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            options.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, ACKNOWLEDGEMENT_TIMEOUT * 1000))
        return urllib3.PoolManager(
            ssl_context=_tls_context(identity, verify),
            assert_hostname=None if verify == "name" else False,
            retries=False,
            maxsize=16,
            socket_options=options,
        )

    def web(self, proxy: str | None, proxy_headers: Mapping[str, str]) -> urllib3.PoolManager:
        """Return connections to public servers, which the system's CAs vouch for."""
        return urllib3.ProxyManager(proxy, proxy_headers=proxy_headers) if proxy else urllib3.PoolManager()

    def connect(self, address: str, port: int, timeout: float) -> None:
        """Open a TCP connection, and close it."""
        socket.create_connection((address, port), timeout).close()

    def server_certificate(self, address: str, port: int, timeout: float) -> bytes:
        """Return the certificate that a gRPC server shows, as DER. Nothing is sent, and nothing is trusted."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
        with socket.create_connection((address, port), timeout) as plain, context.wrap_socket(plain) as tls:
            return tls.getpeercert(binary_form=True) or b""

    def first_reply(self, address: str, port: int, identity: ClientIdentity, request: bytes, timeout: float) -> bytes:
        """Send bytes to a gRPC server over mutual TLS. Return the first byte of its reply, or none if it hangs up."""
        context = _tls_context(identity, "issuer")
        context.set_alpn_protocols(["h2"])
        with socket.create_connection((address, port), timeout) as plain, context.wrap_socket(plain) as tls:
            tls.sendall(request)
            return tls.recv(1)


def _tls_context(identity: ClientIdentity, verify: Verify) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=identity.ca.decode())
    context.check_hostname = verify == "name"
    if verify == "nothing":
        context.verify_mode = ssl.CERT_NONE
    if identity.certificate:
        with descriptor_holding(identity.certificate) as certificate, descriptor_holding(identity.key) as key:
            context.load_cert_chain(f"/dev/fd/{certificate}", f"/dev/fd/{key}")
    return context
