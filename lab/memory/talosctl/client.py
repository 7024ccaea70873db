"""One talosctl process: its connection to an endpoint, and what it has printed."""

from __future__ import annotations

import asyncio
import base64
import functools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from google.protobuf import message_factory
from grpclib import GRPCError, Status

from lab import clock
from lab.memory import tls
from lab.memory.network import MemoryBlock, MemoryListener
from lab.memory.talosctl.arguments import Arguments, NotSimulatedError
from lab.network import Connection
from lab.site import Site
from lab.talos import descriptors
from lab.talos.apid import DIAL_SECONDS, Addressees, Apid, describe, dial_error
from lab.talos.call import Reply
from lab.talos.machine import API_PORT, Machine

MACHINE_SERVICE = "machine.MachineService"
# From this minor version on, talosctl calls each node on its own, and names the node in its errors.
CALLS_EACH_NODE = 14
FROM_NODE = "error from node {node}"
GO_ALERTS = {
    tls.Flaw.MISSING: "certificate required",
    tls.Flaw.UNKNOWN_ISSUER: "unknown certificate authority",
    tls.Flaw.NOT_YET_VALID: "expired certificate",
    tls.Flaw.EXPIRED: "expired certificate",
}


class CommandError(Exception):
    """What talosctl prints before it exits with 1."""


class Door(Connection):
    """Stands for a connection to a machine's Talos API."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine


@dataclass(frozen=True)
class Talosconfig:
    authorities: bytes = b""
    certificate: bytes = b""
    endpoints: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Command:
    handler: Callable[[Client], Awaitable[None]]
    flags: frozenset[str]


COMMANDS: dict[tuple[str, ...], Command] = {}
Handler = Callable[["Client"], Awaitable[None]]


def command(name: str, *flags: str) -> Callable[[Handler], Handler]:
    """Register a command with the flags that it simulates."""

    def register(handler: Handler) -> Handler:
        COMMANDS[tuple(name.split())] = Command(handler, frozenset({"talosconfig", "endpoints", "nodes", *flags}))
        return handler

    return register


@contextmanager
def failing_as(prefix: str) -> Iterator[None]:
    lead = f"{prefix}: " if prefix else ""
    try:
        yield
    except GRPCError as error:
        raise CommandError(f"{lead}{describe(error)}") from None
    except CommandError as error:
        raise CommandError(f"{lead}{error}") from None


def multi_error(errors: Sequence[str]) -> CommandError:
    """As hashicorp/go-multierror prints them."""
    heading = "1 error" if len(errors) == 1 else f"{len(errors)} errors"
    return CommandError(f"{heading} occurred:\n" + "".join(f"\t* {each}\n" for each in errors) + "\n")


class Client:
    def __init__(self, site: Site, block: MemoryBlock, program: Path, version: str, arguments: Arguments) -> None:
        self.program = program
        self.version = version
        self.minor = int(version.split(".")[1])
        self.arguments = arguments
        self.stdout = bytearray()
        self.stderr = ""
        # What fails the command once it has printed the rest.
        self.late_errors: list[str] = []
        self._site = site
        self._block = block
        self._is_insecure = arguments.switch("insecure")
        self._config = Talosconfig() if self._is_insecure else _parse(arguments.read(arguments.text("talosconfig")))
        self.nodes = arguments.items("nodes") or list(self._config.nodes)
        self._endpoints = arguments.items("endpoints") or list(self._config.endpoints)
        self.first_node = next(iter(self.nodes), "")
        self.calls_each_node = self.minor >= CALLS_EACH_NODE
        # The maintenance client dials the nodes themselves, and names none in its calls.
        if self._is_insecure:
            self._endpoints, self.nodes = self.nodes, []
        self._connection: tuple[MemoryListener, Machine] | None = None
        self.peer = ""

    def print(self, text: str) -> None:
        self.stdout += f"{text}\n".encode()

    def print_table(self, rows: Sequence[Sequence[object]], padding: int = 3) -> None:
        """As Go's tabwriter aligns them: the last cell of a row is not padded."""
        cells = [[str(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) + padding for column in zip(*cells, strict=True)]
        for row in cells:
            self.print("".join(map(str.ljust, row[:-1], widths)) + row[-1])

    def node_of(self, message: Any) -> str:
        return self.first_node if self.calls_each_node else str(message.metadata.hostname or self.peer)

    def failing_as(self, older: str, newer: str = FROM_NODE) -> AbstractContextManager[None]:
        """Word an error as this client does. `newer` is for one that calls each node."""
        return failing_as(newer.format(node=self.first_node) if self.calls_each_node else older)

    async def replies(self, name: str, request: Any, node: str | None = None) -> list[Reply]:
        """Make a call to all the nodes, or to one. `request` is its fields, or a list of those for an upload."""
        method = descriptors.pool().FindMethodByName(name if "." in name else f"{MACHINE_SERVICE}.{name}")
        kind: Any = message_factory.GetMessageClass(method.input_type)
        message = [kind(**each) for each in request] if method.client_streaming else kind(**request)
        listener, machine = self.connect()
        roles = tls.facts(self._config.certificate).organisations if machine.trusted else frozenset()
        if node is None and self.calls_each_node:
            if len(self.nodes) > 1:
                raise NotSimulatedError(f"{name} on several nodes with talosctl {self.version}")
            node = "".join(self.nodes)
        addressees = Addressees(node or None, self.nodes if node is None else [])
        gathered: list[Reply] = []

        async def deliver(reply: Reply) -> None:
            gathered.append(reply)

        try:
            async with listener.exchange():
                await Apid(self._site, machine).call(method, message, roles, addressees, deliver)
        except ConnectionResetError:
            raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF") from None
        return gathered

    async def call(self, name: str, request: Any = None) -> list[Any]:
        """Return each node's message. An error of any node is raised."""
        replies = await self.replies(name, request or {})
        failed = [each["metadata"] for each in replies if "error" in each.get("metadata", {})]
        if failed:
            raise multi_error([f"{each['hostname']}: {each['error']}" for each in failed])
        return [_message(name, each) for each in replies]

    async def call_many(self, name: str, failure: str) -> list[tuple[str, Any]]:
        """Return the message of each node that answers. The others are a warning, and from 1.14 on fail the command."""
        if len(self.nodes) < 2:
            with self.failing_as(failure):
                return [(self.node_of(each), each) for each in await self.call(name)]
        if not self.calls_each_node:
            with failing_as(failure):
                replies = await self.replies(name, {})
                failed = [each["metadata"] for each in replies if "error" in each["metadata"]]
                errors = multi_error([f"{each['hostname']}: {each['error']}" for each in failed])
                if len(failed) == len(replies):
                    raise errors
            self.stderr += f"WARNING: {errors}" if failed else ""
            answered = (each for each in replies if "error" not in each["metadata"])
            return [(each["metadata"]["hostname"], _message(name, each)) for each in answered]

        async def ask(node: str) -> list[tuple[str, Any]]:
            try:
                return [(node, _message(name, each)) for each in await self.replies(name, {}, node)]
            except GRPCError as error:
                self.late_errors.append(f"{FROM_NODE.format(node=node)}: {describe(error)}")
                return []

        return [each for answer in await asyncio.gather(*map(ask, self.nodes)) for each in answer]

    async def check_version(self) -> None:
        """Many commands first ask for the version, to warn of an older server. From 1.14 on, no answer is fatal."""
        replies: list[Reply] = []
        errors = []
        if not self.calls_each_node:
            with suppress(GRPCError):
                replies = await self.replies("Version", {})
        else:
            for node in self.nodes or [""]:
                name = node or self.first_node
                try:
                    (reply,) = await self.replies("Version", {}, node)
                except GRPCError as error:
                    errors.append(f"{name}: error getting server version: {describe(error)}")
                else:
                    replies.append({**reply, "metadata": {"hostname": name}})
        older = [
            f"{each.get('metadata', {}).get('hostname', '')}: server version {each['version']['tag'][1:]}"
            f" is older than client version {self.version[1:]}"
            for each in replies
            if "version" in each and _numbers(each["version"]["tag"]) < _numbers(self.version)
        ]
        if older:
            self.stderr += f"WARNING: {', '.join(older)}\n"
        if errors:
            raise CommandError("\n".join(errors))

    async def wait_for_silent_endpoints(self) -> None:
        """Where packets are dropped, only the dial's own timeout ends it."""
        addresses = {endpoint.removesuffix(f":{API_PORT}") for endpoint in self._endpoints}
        if addresses and addresses <= self._block.silent:
            await asyncio.sleep(DIAL_SECONDS)

    def connect(self) -> tuple[MemoryListener, Machine]:
        """A streaming command calls this first, because it words a failure to connect differently."""
        if self._connection and not self._connection[0].is_closed:
            return self._connection
        if not self._endpoints:
            raise CommandError("error constructing client: failed to determine endpoints")
        for endpoint in self._endpoints:
            self.peer = endpoint.removesuffix(f":{API_PORT}")
            if not (problem := self._dial(self.peer)):
                assert self._connection
                return self._connection
        raise GRPCError(Status.UNAVAILABLE, f'connection error: desc = "{problem}"')

    def _dial(self, address: str) -> str | None:
        """Connect, or return why that failed, in grpc-go's words."""
        try:
            listener = self._block.dial(address, API_PORT)
        except OSError:
            return f"transport: {dial_error(address, address in self._block.silent)}"
        door = listener.accept()
        assert isinstance(door, Door)
        machine = door.machine
        if problem := self._judge_server(machine, address):
            return f"transport: authentication handshake failed: {problem}"
        if machine.trusted and (flaw := tls.flaw_of(self._config.certificate, _pem(machine.trusted), clock.now())):
            return f"error reading server preface: remote error: tls: {GO_ALERTS[flaw]}"
        self._connection = listener, machine
        return None

    def _judge_server(self, machine: Machine, address: str) -> str | None:
        identity = machine.api_identity(self._site.authorities)
        if self._is_insecure:
            wanted = self.arguments.items("cert-fingerprint")
            if wanted and identity.fingerprint not in wanted:
                return f"leaf peer certificate doesn't match the provided fingerprints: [{' '.join(wanted)}]"
            return None
        pem, now = identity.certificate_pem, clock.now()
        facts, invalid = tls.facts(pem), f"certificate has expired or is not yet valid: current time {now:%FT%TZ}"
        match tls.flaw_of(pem, self._config.authorities, now, address):
            case None:
                return None
            case tls.Flaw.NOT_YET_VALID:
                problem = f"{invalid} is before {facts.not_before:%FT%TZ}"
            case tls.Flaw.EXPIRED:
                problem = f"{invalid} is after {facts.not_after:%FT%TZ}"
            case tls.Flaw.WRONG_NAME:
                problem = f"certificate is valid for {', '.join(facts.names)}, not {address}"
            case _:
                problem = "certificate signed by unknown authority"
        return f"tls: failed to verify certificate: x509: {problem}"


def _message(method: str, reply: Reply) -> Any:
    output = descriptors.pool().FindMethodByName(f"{MACHINE_SERVICE}.{method}").output_type
    kind: Any = message_factory.GetMessageClass(output.fields_by_name["messages"].message_type)
    return kind(**reply)


@functools.lru_cache(maxsize=64)
def _parse(text: bytes) -> Talosconfig:
    document = yaml.load(text, yaml.CSafeLoader)
    context = document["contexts"][document["context"]]
    authorities, certificate = (base64.b64decode(context.get(key, "")) for key in ("ca", "crt"))
    return Talosconfig(authorities, certificate, *(tuple(context.get(key) or ()) for key in ("endpoints", "nodes")))


@functools.lru_cache(maxsize=64)
def _pem(authorities: tuple[str, ...]) -> bytes:
    return b"\n".join(map(base64.b64decode, authorities))


def _numbers(version: str) -> tuple[object, ...]:
    """In the order of semantic versions: a pre-release comes before its release."""
    release, _, pre_release = version[1:].partition("-")
    return (*map(int, release.split(".")), not pre_release, pre_release)
