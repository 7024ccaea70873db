"""The lab's LAN as a table of who listens where."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from lab.network import Block, Closable, Connection

# Always the same, so that configs repeat and the memo knows them. No real lab takes this block.
NUMBER = 10
# How long Linux repeats a SYN that nobody answers.
SYN_SECONDS = 127


class MemoryListener:
    def __init__(self, accept: Callable[[], Connection], unregister: Callable[[], object]) -> None:
        self.accept = accept
        self.is_closed = False
        self._unregister = unregister
        self._exchanges: list[asyncio.Timeout] = []

    def close(self) -> None:
        self.is_closed = True
        self._unregister()
        for exchange in self._exchanges:
            if not exchange.expired():
                exchange.reschedule(0)

    @asynccontextmanager
    async def exchange(self) -> AsyncIterator[None]:
        """One request and its reply. Raises ConnectionResetError if the listener closes in the meantime."""
        if self.is_closed:
            raise _error(errno.ECONNRESET)
        try:
            async with asyncio.timeout(None) as hang_up:
                self._exchanges.append(hang_up)
                try:
                    yield
                finally:
                    self._exchanges.remove(hang_up)
        except TimeoutError:
            if not hang_up.expired():
                raise
            raise _error(errno.ECONNRESET) from None


class MemoryBlock(Block):
    def __init__(self, network: str, number: int = NUMBER) -> None:
        super().__init__(number, network)
        self._listeners: dict[tuple[str, int], MemoryListener] = {}

    def listen(self, address: str, port: int, accept: Callable[[], Connection]) -> MemoryListener:
        if (address, port) in self._listeners:
            raise _error(errno.EADDRINUSE)
        self._listeners[address, port] = MemoryListener(accept, lambda: self._listeners.pop((address, port)))
        return self._listeners[address, port]

    def _drain(self, address: str, port: int) -> list[Closable]:
        return []

    async def reach(self, address: str, port: int) -> MemoryListener:
        """Like `dial`, but it waits where packets are dropped."""
        if address in self.silent:
            await asyncio.sleep(SYN_SECONDS)
            raise _error(errno.ETIMEDOUT)
        return self.dial(address, port)

    def dial(self, address: str, port: int) -> MemoryListener:
        """Raises ConnectionRefusedError if nothing listens, as a loopback address does."""
        if (address, port) not in self._listeners:
            raise _error(errno.ECONNREFUSED)
        return self._listeners[address, port]


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
