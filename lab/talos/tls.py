"""How a machine's gRPC ports treat a TLS handshake."""

from __future__ import annotations

import asyncio
import io
import ssl
from typing import Any, cast

from lab.network import Connection, Relay

RECORD_HEADER_SIZE = 5
ALPN_EXTENSION = 16


class TlsConnection(Connection):
    """Server-side TLS that tells the client why a handshake failed.

    asyncio's own drops the alert, and talosctl would then print `EOF` where a real node gives `certificate required`.
    It is a protocol to the socket, and a transport to the protocol inside.
    """

    def __init__(self, context: ssl.SSLContext, inner: asyncio.Protocol) -> None:
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._inner = inner
        self._established = False

    def data_received(self, data: bytes) -> None:
        if self.ended:
            return
        self._incoming.write(data)
        try:
            if not self._established:
                self._tls.do_handshake()
                self._established = True
                self._inner.connection_made(cast(asyncio.Transport, self))
            while not self.ended and (plain := self._tls.read(65536)):
                self._inner.data_received(plain)
        except ssl.SSLWantReadError:
            self._flush()
        except ssl.SSLError:
            self._flush()
            self.hang_up()
        else:
            self.hang_up()

    def hang_up(self) -> None:
        if not self.ended:
            super().hang_up()
            asyncio.get_running_loop().call_soon(self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended = True
        if self._established:
            self._established = False
            self._inner.connection_lost(exc)

    def _flush(self) -> None:
        if self._outgoing.pending and not self.is_closing():
            self.transport.write(self._outgoing.read())

    def write(self, data: bytes) -> None:
        if not self.ended:
            self._tls.write(data)
            self._flush()

    def is_closing(self) -> bool:
        return self.ended or self.transport.is_closing()

    def close(self) -> None:
        self.hang_up()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return {"ssl_object": self._tls}.get(name, default)


class GrpcOnlyRelay(Relay):
    """Hangs up on a client that does not offer HTTP/2 through ALPN.

    grpc-go does so right after the TLS handshake. A relay cannot see that moment, so this does it at the ClientHello.
    """

    def __init__(self, address: str, port: int) -> None:
        super().__init__(address, port)
        self._hello = b""
        self._is_admitted = False

    def data_received(self, data: bytes) -> None:
        if self._is_admitted:
            super().data_received(data)
            return
        self._hello += data
        if len(self._hello) < RECORD_HEADER_SIZE + int.from_bytes(self._hello[3:RECORD_HEADER_SIZE]):
            return
        if b"h2" in _offered_protocols(self._hello):
            self._is_admitted = True
            super().data_received(self._hello)
        else:
            self.transport.close()


def _offered_protocols(record: bytes) -> list[bytes]:
    """The ALPN names in a TLS record that holds a ClientHello (RFC 8446, section 4.1.2, and RFC 7301)."""
    hello = io.BytesIO(record[RECORD_HEADER_SIZE:])
    hello.read(4 + 2 + 32)  # the message's type and length, the version, and the random bytes
    for length_size in (1, 2, 1):  # the session ID, the cipher suites, and the compression methods
        _read_vector(hello, length_size)
    extensions = io.BytesIO(_read_vector(hello, 2))
    by_type = {}
    while extension_type := extensions.read(2):
        by_type[int.from_bytes(extension_type)] = _read_vector(extensions, 2)
    names = io.BytesIO(by_type.get(ALPN_EXTENSION, b"")[2:])
    return list(iter(lambda: _read_vector(names, 1), b""))


def _read_vector(stream: io.BytesIO, length_size: int) -> bytes:
    return stream.read(int.from_bytes(stream.read(length_size)))
