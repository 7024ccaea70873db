"""The lab's LAN: a block of loopback addresses, and listeners that can be unplugged."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import logging
import random
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, cast

from lab.layout import LabError

log = logging.getLogger(__name__)

HTTP_PORT = 18080
HOSTS_PER_SUBNET = 250
RETRY_SECONDS = 2
LINGER_SECONDS = 5.0
# The IP versions of each kind of LAN. The VIP and the inventory's addresses have the first.
NETWORKS = {"ipv4": (4,), "ipv6": (6,), "dual-stack": (4, 6)}
IPV6_BLOCKS = "fd00:1ab::/32"


class Closable(Protocol):
    def close(self) -> None: ...


def authority(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Block(ABC):
    """The addresses 127.N.0.0/16 and fd00:1ab:N::/64. The lab's own servers always listen on the former."""

    # Without a VIP that the control planes elect, `vip` is the address of a load balancer.
    has_vip = True
    vip_port = 6443

    def __init__(self, number: int, network: str) -> None:
        ipv4, ipv6 = ipaddress.ip_network(f"127.{number}.0.0/16"), ipaddress.ip_network(f"fd00:1ab:{number}::/64")
        self._networks = [ipv4 if version == 4 else ipv6 for version in NETWORKS[network]]
        self.http_authority = f"{ipv4[1]}:{HTTP_PORT}"
        self.api_server = str(ipv4[2])
        self.vip = str(self._networks[0][10])
        # The addresses at which packets are dropped.
        self.silent: set[str] = set()
        self._drains: list[Closable] = []
        self._prefixes = tuple(f"127.{number}." if each is ipv4 else f"fd00:1ab:{number}:" for each in self._networks)

    def __contains__(self, address: str) -> bool:
        return address.startswith(self._prefixes)

    def address(self, first_subnet: int, index: int) -> str:
        subnet, host = divmod(index, HOSTS_PER_SUBNET)
        return str(self._networks[0][(first_subnet + subnet) * 256 + host + 1])

    def offered(self, lease: str, *, with_dhcp: bool) -> list[str]:
        """Return the prefixes that the LAN gives to the holder of this lease: IPv4 by DHCP, and IPv6 by SLAAC."""
        place = int(ipaddress.ip_address(lease)) - int(self._networks[0].network_address)
        return [f"{each[place]}/{each.prefixlen}" for each in self._networks if with_dhcp or each.version == 6]

    def follow_endpoint(self, endpoint: str, vips: Sequence[str], own_addresses: Iterable[str]) -> None:
        """Learn the endpoint, the configs' VIPs and the machines' addresses. The lab's own VIP stays where it is."""
        return

    def drop_packets(self, addresses: Iterable[str], ports: Sequence[int]) -> None:
        """From now on, a connection to these ports of exactly these addresses is neither accepted nor refused."""
        while self._drains:
            self._drains.pop().close()
        self.silent = set(addresses)
        self._drains = [each for address in self.silent for port in ports for each in self._drain(address, port)]

    def _drain(self, address: str, port: int) -> list[Closable]:
        """Linux drops a SYN while the listener's queue is full, and one connection fills this one."""
        server = socket.create_server((address, port), family=_family(address), backlog=0)
        return [server, socket.create_connection((address, port))]

    @abstractmethod
    def listen(self, address: str, port: int, accept: Callable[[], Connection]) -> Closable:
        """Raises OSError if the port is in use."""


class LoopbackBlock(Block):
    """A block of the real loopback interface, which is ours for as long as we listen on its HTTP port."""

    def __init__(self, network: str = "ipv4") -> None:
        if 6 in NETWORKS[network]:
            _require_ipv6_blocks()
        for number in random.sample(range(16, 250), k=234):
            with contextlib.suppress(OSError):
                self.http_socket = socket.create_server((f"127.{number}.0.1", HTTP_PORT))
                break
        else:
            raise LabError(f"no block of loopback addresses has port {HTTP_PORT} free")
        super().__init__(number, network)

    def listen(self, address: str, port: int, accept: Callable[[], Connection]) -> Closable:
        return Listener(address, port, accept)


def _require_ipv6_blocks() -> None:
    """IPv6 has only one loopback address, so the lab's must be routed to `lo` where that disturbs nobody."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        with contextlib.suppress(OSError), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            address = str(ipaddress.ip_network(IPV6_BLOCKS)[1])
            probe.bind((address, 0))
            # This sends nothing, and fails without a route.
            probe.connect((address, HTTP_PORT))
            return
    raise LabError(
        "IPv6 needs a network namespace that has only loopback: unshare --map-root-user --net, and then "
        f"ip link set lo up, ip route add local {IPV6_BLOCKS} dev lo, and echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind"
    )


class Connection(asyncio.Protocol):
    """An accepted connection, which its listener hangs up when it closes."""

    transport: asyncio.Transport
    ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def hang_up(self) -> None:
        # Closing outright would send a reset, which can overtake our last words.
        self.ended = True
        with contextlib.suppress(OSError):
            self.transport.write_eof()
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.transport.abort)


class Listener:
    """A listening socket that opens and closes at once, so that no state change has to wait for it."""

    def __init__(self, address: str, port: int, accept: Callable[[], Connection]) -> None:
        self._accept = accept
        self._socket = socket.create_server((address, port), family=_family(address), backlog=512)
        self._socket.setblocking(False)
        self._connections: list[Connection] = []
        self._starting: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._readable)

    def _readable(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            task = self._loop.create_task(self._serve(self._socket.accept()[0]))
            self._starting.add(task)
            task.add_done_callback(self._starting.discard)

    async def _serve(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _, connection = await self._loop.connect_accepted_socket(self._accept, client)
        self._connections = [*(c for c in self._connections if not c.transport.is_closing()), connection]
        if self._socket.fileno() < 0:
            connection.hang_up()

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        for connection in self._connections:
            if not connection.transport.is_closing():
                connection.hang_up()


class Port:
    """One port, open on a changing set of the block's addresses."""

    def __init__(self, block: Block, number: int, accept: Callable[[], Connection]) -> None:
        self._block = block
        self.number = number
        self._accept = accept
        self.listeners: dict[str, Closable] = {}
        self._retry: asyncio.TimerHandle | None = None

    def open_on(self, addresses: Iterable[str]) -> None:
        wanted = {address for address in addresses if address in self._block}
        if self._retry:
            self._retry.cancel()
        for address in self.listeners.keys() - wanted:
            self.listeners.pop(address).close()
        for address in wanted - self.listeners.keys():
            try:
                self.listeners[address] = self._block.listen(address, self.number, self._accept)
            except OSError as error:
                log.warning("cannot listen on %s:%d: %s", address, self.number, error)
        # Talos's port is among those that Linux lends to outgoing connections.
        if wanted - self.listeners.keys():
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self.open_on, wanted)

    def close(self) -> None:
        self.open_on([])


class _RelayEnd(Connection):
    peer: _RelayEnd | None = None

    def data_received(self, data: bytes) -> None:
        if self.peer and not self.peer.ended:
            self.peer.transport.write(data)

    def pause_writing(self) -> None:
        if self.peer:
            self.peer.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.peer:
            self.peer.transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended = True
        if self.peer:
            self.peer.transport.close()

    def hang_up(self) -> None:
        self.ended = True
        self.transport.abort()


class Relay(_RelayEnd):
    """Passes a connection's bytes to and from another address."""

    def __init__(self, address: str, port: int) -> None:
        self.target = (address, port)
        # What arrives while it dials. Early releases of Python 3.11 cannot pause reading in connection_made.
        self._early = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._dialling = asyncio.create_task(self._dial())

    def data_received(self, data: bytes) -> None:
        if self.peer:
            super().data_received(data)
        else:
            self._early += data

    async def _dial(self) -> None:
        far_end = _RelayEnd()
        far_end.peer = self
        try:
            await asyncio.get_running_loop().create_connection(lambda: far_end, *self.target)
        except OSError:
            self.hang_up()
            return
        self.peer = far_end
        if self.ended:
            far_end.hang_up()
        else:
            self.data_received(self._early)
