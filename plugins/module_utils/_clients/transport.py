"""Every connection that the collection opens. The clients are given a Transport, and open none themselves."""

import copy
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

import urllib3

from .._base.certificates import ClientIdentity
from .._base.errors import NothingArrived
from .._base.proxy import ProxyAddress
from . import relay, sockets
from .program import Output, Piped, Program
from .proxied_names import addresses_behind
from .proxy import TIMEOUT, Proxy
from .secret_paths import path_holding

TALOS_PORT = 50000
# The CAs that macOS ships. The Python from python.org has none until a script of its own has been run.
SYSTEM_CAS = Path("/etc/ssl/cert.pem")
# What a client checks of the server's certificate: its issuer and its name, only its issuer, or nothing.
Verify = Literal["name", "issuer", "nothing"]


class Transport:
    """The real network. A method that takes an address and a port raises OSError if the connection fails.

    With a proxy, every method but `web` goes through it, and raises ProxyFailure if the proxy is at fault.
    """

    _proxy: Proxy | None = None

    def through(self, proxy: ProxyAddress) -> "Transport":
        proxied = copy.copy(self)
        proxied._proxy = Proxy(proxy)
        return proxied

    def addresses_of(self, name: str) -> list[str]:
        """Ask the node that answers under a DNS name for its addresses."""
        return addresses_behind(name, lambda host: self.server_certificate(host, TALOS_PORT, TIMEOUT))

    def locate(self, node: str) -> str:
        """Return an address in place of a name that only the proxy resolves. talosctl would look it up by itself."""
        if not self._proxy or sockets.is_address(node):
            return node
        if addresses := self.addresses_of(node):
            return addresses[0]
        raise NothingArrived(f"nothing answers at {node} on port {TALOS_PORT}, through {self._proxy.address}")

    def call_talos(self, talosctl: Program, arguments: Sequence[str | Piped], timeout: float) -> Output:
        """Run a talosctl command that connects to a node."""
        if self._proxy:
            return relay.call_through(self._proxy, TALOS_PORT, talosctl, arguments, timeout)
        return talosctl.run(arguments, timeout)

    def https(self, identity: ClientIdentity, verify: Verify = "name") -> urllib3.PoolManager:
        """Return connections to API servers. An identity without a certificate only says which CAs to trust."""
        manager = _ApiConnections(
            self._proxy,
            ssl_context=_tls_context(identity, verify),
            assert_hostname=None if verify == "name" else False,
            retries=False,
            maxsize=16,
        )
        return sockets.dialling_with(self._dial, manager)

    def web(self, proxy: str | None, proxy_headers: Mapping[str, str]) -> urllib3.PoolManager:
        """Return connections to public servers, which the system's CAs vouch for."""
        own = ssl.get_default_verify_paths()
        cas = str(SYSTEM_CAS) if not (own.cafile or own.capath) and SYSTEM_CAS.is_file() else None
        if proxy:
            manager: urllib3.PoolManager = urllib3.ProxyManager(proxy, proxy_headers=proxy_headers, ca_certs=cas)
        else:
            manager = urllib3.PoolManager(ca_certs=cas)
        return sockets.dialling_with(sockets.dial, manager)

    def connect(self, address: str, port: int, timeout: float) -> None:
        """Open a TCP connection, and close it."""
        self._dial(address, port, timeout).close()

    def server_certificate(self, address: str, port: int, timeout: float) -> bytes:
        """Return the certificate that a gRPC server shows, as DER. Nothing is sent, and nothing is trusted."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        with self._grpc_connection(address, port, context, timeout) as tls:
            return tls.getpeercert(binary_form=True) or b""

    def first_reply(self, address: str, port: int, identity: ClientIdentity, request: bytes, timeout: float) -> bytes:
        """Send bytes to a gRPC server over mutual TLS. Return the first byte of its reply, or none if it hangs up."""
        with self._grpc_connection(address, port, _tls_context(identity, "issuer"), timeout) as tls:
            tls.sendall(request)
            reply = tls.recv(1)
        if self._proxy and not reply:
            self._proxy.require_working()
        return reply

    @contextmanager
    def _grpc_connection(
        self, address: str, port: int, context: ssl.SSLContext, timeout: float
    ) -> Iterator[ssl.SSLSocket]:
        context.set_alpn_protocols(["h2"])
        with (
            self._dial(address, port, timeout) as plain,
            _suspecting(self._proxy, OSError),
            context.wrap_socket(plain) as tls,
        ):
            yield tls

    def _dial(self, address: str, port: int, timeout: float) -> socket.socket:
        connection = self._proxy.dial(address, port, timeout) if self._proxy else sockets.dial(address, port, timeout)
        sockets.limit_unacknowledged_time(connection)
        return connection


class _ApiConnections(urllib3.PoolManager):
    def __init__(self, proxy: Proxy | None, **options: Any) -> None:
        super().__init__(**options)
        self._tunnel = proxy

    def urlopen(self, *arguments: Any, **options: Any) -> urllib3.BaseHTTPResponse:
        with _suspecting(self._tunnel, urllib3.exceptions.HTTPError):
            return super().urlopen(*arguments, **options)


def _suspecting(proxy: Proxy | None, error: type[Exception]) -> AbstractContextManager[None]:
    return proxy.suspected(error) if proxy else nullcontext()


def _tls_context(identity: ClientIdentity, verify: Verify) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=identity.ca.decode())
    context.check_hostname = verify == "name"
    if verify == "nothing":
        context.verify_mode = ssl.CERT_NONE
    if identity.certificate:
        with path_holding(identity.certificate) as certificate, path_holding(identity.key) as key:
            context.load_cert_chain(certificate.path, key.path)
    return context
