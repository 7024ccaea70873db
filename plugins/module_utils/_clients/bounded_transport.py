"""A transport for reading a cluster that may be broken in any way, within a fixed time."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import urllib3

from .._base import clock
from .._base.certificates import ClientIdentity
from .._base.errors import Unreachable
from .program import Output, Piped, Program
from .transport import Transport, Verify

# Linux repeats a lost SYN after one second and after three.
CONNECT_SECONDS = 4
CALL_SECONDS = 6
SECONDS_FOR_EACH_NODE = 0.1
OUT_OF_TIME = "the time for reading has run out"


class BoundedTransport(Transport):
    """It shortens every timeout, and ends all calls by one deadline."""

    def __init__(self, transport: Transport, seconds: float) -> None:
        self._transport = transport
        self._deadline = clock.monotonic() + seconds
        # Calls to these addresses fail at once, so that a dead machine costs its timeout only once.
        self.given_up: set[str] = set()

    @property
    def seconds_left(self) -> float:
        return self._deadline - clock.monotonic()

    def addresses_of(self, name: str) -> list[str]:
        return self._transport.addresses_of(name)

    def locate(self, node: str) -> str:
        return node if node in self.given_up else self._transport.locate(node)

    def call_talos(self, talosctl: Program, arguments: Sequence[str | Piped], timeout: float) -> Output:
        nodes = str(arguments[arguments.index("--nodes") + 1])
        try:
            seconds = self._allowed(min(timeout, CALL_SECONDS + SECONDS_FOR_EACH_NODE * nodes.count(",")), nodes)
        except TimeoutError as error:
            raise Unreachable(str(error)) from None
        return self._transport.call_talos(talosctl, arguments, seconds)

    def https(self, identity: ClientIdentity, verify: Verify = "name") -> urllib3.PoolManager:
        return cast("urllib3.PoolManager", _BoundedConnections(self._transport.https(identity, verify), self))

    def web(self, proxy: str | None, proxy_headers: Mapping[str, str]) -> urllib3.PoolManager:
        return cast("urllib3.PoolManager", _BoundedConnections(self._transport.web(proxy, proxy_headers), self))

    def connect(self, address: str, port: int, timeout: float) -> None:
        self._transport.connect(address, port, self._allowed(min(timeout, CONNECT_SECONDS), address))

    def server_certificate(self, address: str, port: int, timeout: float) -> bytes:
        return self._transport.server_certificate(address, port, self._allowed(min(timeout, CONNECT_SECONDS), address))

    def first_reply(self, address: str, port: int, identity: ClientIdentity, request: bytes, timeout: float) -> bytes:
        seconds = self._allowed(min(timeout, CONNECT_SECONDS), address)
        return self._transport.first_reply(address, port, identity, request, seconds)

    def _allowed(self, seconds: float, address: str) -> float:
        if address in self.given_up:
            raise TimeoutError(f"{address} does not answer")
        if (left := self.seconds_left) <= 0:
            raise TimeoutError(OUT_OF_TIME)
        return min(seconds, left)


class _BoundedConnections:
    """As much of `urllib3.PoolManager` as the clients use."""

    def __init__(self, pool: urllib3.PoolManager, transport: BoundedTransport) -> None:
        self._pool = pool
        self._transport = transport

    def __enter__(self) -> Self:
        self._pool.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._pool.__exit__(*error)

    def request(self, method: str, url: str, **options: Any) -> urllib3.BaseHTTPResponse:
        if (left := self._transport.seconds_left) <= 0:
            raise urllib3.exceptions.TimeoutError(OUT_OF_TIME)
        options["timeout"] = urllib3.Timeout(connect=min(CONNECT_SECONDS, left), read=min(CALL_SECONDS, left))
        return self._pool.request(method, url, **options)
