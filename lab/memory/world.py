"""A whole lab in memory, and the ways in that an outside client has."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from aiohttp import web
from cryptography.hazmat.primitives.serialization import Encoding

from lab import chance, clock, control, downloads, git
from lab.journal import Journal
from lab.layout import Layout
from lab.memory import memo, tls
from lab.memory.loop import VirtualLoop
from lab.memory.network import NUMBER, MemoryBlock
from lab.memory.scheduler import Scheduler
from lab.memory.talosctl import main as talosctl
from lab.memory.talosctl.client import Door
from lab.network import Relay
from lab.site import Site
from lab.talos.endpoint.gateway import ETCD_PORT
from lab.talos.pki import Identity, issue

# The status, the headers and the body.
Response = tuple[int, Mapping[str, str], bytes]
# The first byte of an HTTP/2 server's SETTINGS frame.
HTTP2_GREETING = b"\0"


@dataclass(frozen=True)
class TlsClient:
    """All in PEM. `verify` says what it checks of a server's certificate."""

    authorities: bytes
    certificate: bytes
    verify: Literal["name", "issuer", "nothing"]


class MemoryJournal(Journal):
    """Keeps its entries in lists, and kills a process of the scheduler."""

    def __init__(self, layout: Layout, kill: Callable[[], None]) -> None:
        super().__init__(layout)
        self.entries: dict[Path, list[dict[str, Any]]] = {layout.calls: [], layout.harms: []}
        self._kill_writer = kill
        # Each is called right after a write, with its description.
        self.observers: list[Callable[[str], None]] = []

    def wrote(self, what: str) -> None:
        super().wrote(what)
        for observer in self.observers:
            observer(what)

    def _append(self, path: Path, entry: dict[str, Any]) -> None:
        self.entries[path].append(entry)

    def _kill(self, what: str) -> None:
        self._kill_writer()


@dataclass(frozen=True)
class _WebRequest:
    """As much of aiohttp's request as the lab's handlers use."""

    match_info: Mapping[str, str]
    body: bytes
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(default_factory=dict)

    async def read(self) -> bytes:
        return self.body


class World:
    """Run its coroutines through `scheduler.run`. Like sockets, they raise OSError if a connection fails."""

    def __init__(self, options: dict[str, Any], seed: int = 0, beside: World | None = None) -> None:
        """The options are those of `lab up`. Beside another lab, it shares that one's time and takes the next block."""
        chance.SOURCE.seed(seed)
        self.layout = Layout(options["directory"])
        self.layout.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.loop: VirtualLoop = beside.loop if beside else VirtualLoop()
        self.scheduler: Scheduler = beside.scheduler if beside else Scheduler(self.loop)
        self.block = MemoryBlock(options["network"], NUMBER + 1 if beside else NUMBER)
        self.journal = MemoryJournal(self.layout, lambda: self.scheduler.current.kill())
        self.site = self.scheduler.run(self._build(options))
        self._routes = [*self.site.factory.routes(), *downloads.routes(), *git.Repository(self.layout).routes()]

    async def _build(self, options: dict[str, Any]) -> Site:
        site = Site(self.layout, self.block, options["reboot_seconds"], self.journal, in_memory=True)
        site.kubernetes.locate = self._locate
        control.populate(site, options, Door)
        return site

    def _locate(self, url: str) -> Path | None:
        """Return the chart repository's file, or the bare Git repository, that this URL stands for."""
        parts = urlsplit(url)
        if parts.netloc != self.block.http_authority:
            return None
        if parts.path.rstrip("/") == git.PATH:
            return self.layout.git
        folder, _, name = parts.path.rpartition("/")
        return self.layout.charts / name if folder == "/charts" else None

    def close(self) -> None:
        self.loop.run_until_complete(self.site.kubernetes.stop())
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.advance(0)
        self.loop.close()

    async def talosctl(self, program: Path, argv: Sequence[str], piped: Mapping[str, bytes]) -> memo.Outcome:
        return await talosctl.run(self.site, self.block, program, argv, piped)

    async def connect(self, address: str, port: int) -> None:
        if f"{address}:{port}" != self.block.http_authority:
            await self.block.reach(address, port)

    async def talos_certificate(self, address: str, port: int) -> bytes:
        """Return, as DER, the certificate that a machine's Talos API shows."""
        door = (await self.block.reach(address, port)).accept()
        assert isinstance(door, Door)
        return door.machine.api_identity(self.site.authorities).certificate.public_bytes(Encoding.DER)

    async def etcd_greeting(self, address: str, client: TlsClient) -> bytes:
        """Return the first byte that etcd sends to an HTTP/2 client. It has the CAs that the one real etcd would."""
        await self.block.reach(address, ETCD_PORT)
        trust = self.site.etcd_trust
        server = issue(
            Identity.from_pem(trust.issuer.encode(), trust.key.encode()), "etcd", names=[address]
        ).certificate_pem
        _verify_server(server, client, address)
        if flaw := tls.flaw_of(client.certificate, trust.file, clock.now()):
            raise flaw.of_client()
        return HTTP2_GREETING

    async def kubernetes(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, client: TlsClient
    ) -> Response:
        """One HTTPS request to the VIP or a control plane."""
        parts, cluster = urlsplit(url), self.site.kubernetes
        address = parts.hostname or ""
        listener = await self.block.reach(address, parts.port or 443)
        relay = listener.accept()
        if not isinstance(relay, Relay) or relay.target[1] != cluster.port:
            raise ConnectionResetError(104, "Connection reset by peer")
        async with listener.exchange():
            _verify_server(cluster.serving_certificate, client, address)
            # A request that has arrived is carried out, even if its sender is gone.
            return await asyncio.shield(cluster.serve(method, url, headers, body, client.certificate or None))

    async def web(self, method: str, url: str, body: bytes) -> Response:
        """One request to the Image Factory, the chart repository or Git. No other web server exists."""
        parts = urlsplit(url)
        if (parts.scheme, parts.netloc) != ("http", self.block.http_authority):
            raise ConnectionRefusedError(111, "Connection refused")
        if (file := self._locate(url)) and file.is_file():
            return 200, {}, file.read_bytes()
        for route in self._routes:
            match = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", route.path), parts.path)
            if match and route.method == method.replace("HEAD", "GET"):
                handler: Any = route.handler
                try:
                    response = await handler(_WebRequest(match.groupdict(), body, dict(parse_qsl(parts.query))))
                except web.HTTPException as refusal:
                    response = refusal
                return response.status, dict(response.headers), response.body
        return 404, {}, b"404: Not Found"


def _verify_server(certificate: bytes, client: TlsClient, address: str) -> None:
    if client.verify == "nothing":
        return
    if flaw := tls.flaw_of(certificate, client.authorities, clock.now(), address if client.verify == "name" else None):
        raise flaw.of_server()
