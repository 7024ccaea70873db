"""Taking talosctl through the proxy, by way of a relay on loopback that lasts for one call and leads to one node.

Given the proxy itself, talosctl would need the password in its environment, its errors would not tell a dead proxy from
a dead node, and before 1.13 it would speak HTTP to a SOCKS proxy in maintenance mode.
"""

import ipaddress
import secrets
import socket
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPException, parse_headers
from threading import Thread

from .._base.errors import TalosError, Unreachable
from .._base.proxy import ProxyFailure
from . import sockets
from .program import Output, Piped, Program
from .proxy import TIMEOUT, Proxy

CHUNK_SIZE = 65536


def call_through(
    proxy: Proxy, port: int, talosctl: Program, arguments: Sequence[str | Piped], timeout: float
) -> Output:
    """Run a talosctl command whose `--endpoints` is one node's address."""
    endpoint = str(arguments[arguments.index("--endpoints") + 1])
    relay = _Relay(proxy, endpoint, port)
    try:
        with proxy.suspected(Unreachable):
            output = relay.run(talosctl, arguments, timeout)
    finally:
        relay.close()
    if output.code and relay.proxy_failure:
        raise relay.proxy_failure
    if output.code:
        proxy.require_working()
    return output


class _Relay:
    """An HTTP proxy to talosctl. For a loopback address, which Go sends to no proxy, it is a forwarded port instead."""

    def __init__(self, proxy: Proxy, node: str, port: int) -> None:
        self._proxy = proxy
        self._destination = node, port
        self._forwards_port = sockets.is_address(node) and ipaddress.ip_address(node).is_loopback
        # It keeps this machine's other users out.
        self._login = f"talosctl:{secrets.token_hex(16)}"
        self._is_closed = False
        self.proxy_failure: ProxyFailure | None = None
        host = node if self._forwards_port else "127.0.0.1"
        try:
            self._listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise TalosError(f"talos_proxy needs a port on {host}, and got none: {error.strerror}") from None
        self._host, self._port = self._listener.getsockname()[:2]
        self._acceptor = Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def run(self, talosctl: Program, arguments: Sequence[str | Piped], timeout: float) -> Output:
        authority = f"[{self._host}]:{self._port}" if ":" in self._host else f"{self._host}:{self._port}"
        if not self._forwards_port:
            return talosctl.with_environment({"HTTPS_PROXY": f"http://{self._login}@{authority}"}).run(
                arguments, timeout
            )
        redirected = list(arguments)
        dialled = "--nodes" if "--insecure" in arguments else "--endpoints"
        redirected[arguments.index(dialled) + 1] = authority
        return talosctl.run(redirected, timeout)

    def close(self) -> None:
        self._is_closed = True
        # Only a connection ends the wait in accept() on every system.
        with self._listener, sockets.dial(self._host, self._port, TIMEOUT):
            self._acceptor.join()

    def _accept(self) -> None:
        while not self._is_closed:
            with suppress(ConnectionError):
                Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError, HTTPException):
            if self._is_closed or not (self._forwards_port or self._is_talosctl(client)):
                return
            try:
                node = self._proxy.dial(*self._destination, TIMEOUT)
            except ProxyFailure as error:
                self.proxy_failure = error
                return
            except OSError as error:
                self._reply(client, f"502 {error}")
                return
            with node:
                self._reply(client, "200 OK")
                node.settimeout(None)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = Thread(target=_copy, args=(node, client), daemon=True)
                replies.start()
                _copy(client, node)
                # talosctl has gone, and a node that is off would never close its side.
                with suppress(OSError):
                    node.shutdown(socket.SHUT_RDWR)
                replies.join()

    def _is_talosctl(self, client: socket.socket) -> bool:
        with client.makefile("rb") as request:
            request.readline(CHUNK_SIZE)
            given = parse_headers(request).get("Proxy-Authorization", "")
        return secrets.compare_digest(given.encode(), b"Basic " + b64encode(self._login.encode()))

    def _reply(self, client: socket.socket, status: str) -> None:
        if not self._forwards_port:
            client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())


def _copy(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK_SIZE):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
