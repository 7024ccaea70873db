"""Server-side TLS that tells the client why a handshake failed.

asyncio's own drops the alert, and talosctl would then print `EOF` where a real node gives `certificate required`.
"""

from __future__ import annotations

import asyncio
import ssl
from typing import Any, cast

from lab.network import Connection


class TlsConnection(Connection):
    """A protocol to the socket, and a transport to the protocol inside."""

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
