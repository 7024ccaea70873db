"""Connections through a SOCKS5 or HTTP proxy, which tell a failure of the destination from one of the proxy."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import Any

from python_socks import ProxyError, ProxyType
from python_socks.sync import Proxy as Handshake

from .._base.proxy import ProxyAddress, ProxyFailure
from . import sockets

PROXY_TYPES = {"http": ProxyType.HTTP, "socks5": ProxyType.SOCKS5}
TIMEOUT = 10
# Timeouts are chosen for a LAN, and the way to a proxy adds round trips.
EXTRA_SECONDS = 3
# A proxy queues the clients beyond its limit, often 100, and their timeouts would pass for machines that are off.
MOST_HANDSHAKES = 32
# The replies with which a working proxy reports on the destination. tinyproxy's is 500.
DESTINATION_REPLIES = {
    "socks5": {3: "Network is unreachable", 4: "No route to host", 5: "Connection refused", 6: "timed out"},
    "http": {500: "status 500", 502: "status 502", 503: "status 503", 504: "status 504"},
}
SOCKS_GENERAL_FAILURE = 1
# How a request begins (RFC 1928, section 4). A greeting without credentials is these three bytes alone.
SOCKS_CONNECT = bytes([5, 1, 0])
# No status at all, or a demand for credentials.
HTTP_REJECTIONS = (None, 401, 407)
# Nothing can listen on port 0, so a working proxy refuses this at once, and no packet leaves its machine.
CLOSED_PORT = ("127.0.0.1", 0)
CHECK_PROXY = "Start or repair it, and run again."


class Proxy:
    def __init__(self, address: ProxyAddress) -> None:
        self.address = address
        self._handshakes = BoundedSemaphore(MOST_HANDSHAKES)

    def dial(self, host: str, port: int, timeout: float) -> socket.socket:
        """Raise OSError only if the proxy works and the destination does not answer, and otherwise ProxyFailure."""
        sockets.require_dns_name(host)
        with self._handshakes:
            try:
                return self._ask(host, port, timeout + EXTRA_SECONDS)
            except ProxyError as error:
                cause = self._explain(error, f"{host} on port {port}")
            except OSError as error:
                self.require_working()
                cause = "timed out" if isinstance(error, TimeoutError) else str(error.strerror)
        raise OSError(f"{cause}, through {self.address}")

    def require_working(self) -> int | None:
        """Raise ProxyFailure unless the proxy still answers requests. Return its code for a closed port, if it has one.

        An `ssh -D` whose tunnel has stalled still accepts connections and greets, so only a request can tell.
        """
        try:
            self._ask(*CLOSED_PORT, TIMEOUT).close()
        except ProxyError as error:
            return error.error_code
        except TimeoutError:
            cause = f"accepts connections, but has not answered a request within {TIMEOUT} s"
            raise ProxyFailure(self.address, cause, CHECK_PROXY) from None
        except OSError as error:
            raise ProxyFailure(self.address, f"drops its connections ({error.strerror})", CHECK_PROXY) from None
        return None

    @contextmanager
    def suspected(self, *errors: type[Exception]) -> Iterator[None]:
        """A connection also breaks when the proxy dies, so these errors count only if the proxy still works."""
        try:
            yield
        except errors:
            self.require_working()
            raise

    def _ask(self, host: str, port: int, timeout: float) -> socket.socket:
        """Raise ProxyError or OSError only for what follows the request. What precedes it is the proxy's fault."""
        proxy = self.address
        try:
            connection = sockets.dial(proxy.host, proxy.port, TIMEOUT)
        except OSError as error:
            raise ProxyFailure(proxy, f"cannot be reached ({error.strerror or error})", CHECK_PROXY) from None
        connection.settimeout(timeout)
        watched: Any = _Watched(connection)
        credentials = proxy.user or None, proxy.password or None
        handshake = Handshake(PROXY_TYPES[proxy.scheme], proxy.host, proxy.port, *credentials, forward=watched)
        try:
            handshake.connect(host, port, timeout)
        except (ProxyError, OSError) as error:
            if proxy.scheme == "socks5" and not watched.has_sent_socks_request:
                raise self._rejection(error) from None
            if isinstance(error, ProxyError) and proxy.scheme == "http" and error.error_code in HTTP_REJECTIONS:
                raise self._rejection(error) from None
            raise
        return connection

    def _explain(self, error: ProxyError, destination: str) -> str:
        """Return why the destination does not answer, or raise ProxyFailure if the reply is about the proxy."""
        code = error.error_code
        if code in DESTINATION_REPLIES[self.address.scheme]:
            return DESTINATION_REPLIES[self.address.scheme][code]
        if code is None:
            self.require_working()
            return "closed without a reply, as ssh does for a closed port and for forbidden forwarding"
        if self.address.scheme == "socks5" and code == SOCKS_GENERAL_FAILURE:
            # Some proxies have no other code for a closed port.
            if self.require_working() == code:
                return "no connection"
            remedy = "Check its log, and that it can resolve that name if it is one."
        else:
            remedy = "Allow that destination in its configuration."
        raise ProxyFailure(self.address, f"does not connect to {destination} ({_printable(error)})", remedy)

    def _rejection(self, error: Exception) -> ProxyFailure:
        kind = "a SOCKS5" if self.address.scheme == "socks5" else "an HTTP"
        remedy = f"Check that it is {kind} proxy, and the user and password that it needs."
        return ProxyFailure(self.address, f"does not accept this client ({_printable(error)})", remedy)


class _Watched:
    """A connection to the proxy that notes how far the handshake got. python-socks takes it for a chain's first hop."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self.recv, self.close = connection.recv, connection.close
        self.has_sent_socks_request = False

    def connect(self, **_: Any) -> "_Watched":
        return self

    def sendall(self, data: bytes) -> None:
        self._connection.sendall(data)
        self.has_sent_socks_request = data.startswith(SOCKS_CONNECT) and data != SOCKS_CONNECT


def _printable(error: Exception) -> str:
    return "".join(filter(str.isprintable, str(error)))[:100]
