"""The front door of the Talos API: authorises each call, and forwards it to the nodes that it names."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import empty_pb2, json_format, message_factory
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from lab.network import Connection
from lab.site import Site
from lab.talos import descriptors
from lab.talos.call import METHODS, Call, Method, Reply
from lab.talos.machine import API_PORT, Machine
from lab.talos.rpc import config as rpc_config
from lab.talos.rpc import containers as rpc_containers
from lab.talos.rpc import etcd as rpc_etcd
from lab.talos.rpc import images as rpc_images
from lab.talos.rpc import logs as rpc_logs
from lab.talos.rpc import resources as rpc_resources
from lab.talos.rpc import storage as rpc_storage
from lab.talos.rpc import system as rpc_system
from lab.talos.tls import TlsConnection

# Importing these fills the table of methods.
HANDLER_MODULES = (rpc_config, rpc_containers, rpc_etcd, rpc_images, rpc_logs, rpc_resources, rpc_storage, rpc_system)
COSI = rpc_resources.SERVICE
# How long grpc-go tries to connect.
DIAL_SECONDS = 20
MAINTENANCE_ROLES = frozenset({"os:reader"})
# What the journal puts before a method's name, which alone would be ambiguous.
PREFIXES = {COSI: "Resource", "machine.ImageService": "Image", "machine.LifecycleService": "Lifecycle"}
CARDINALITIES = {(kind.client_streaming, kind.server_streaming): kind for kind in Cardinality}


class Addressees(NamedTuple):
    """A call's metadata. `node` is answered as if called directly; `nodes` get one tagged reply each."""

    node: str | None
    nodes: list[str]


def describe(error: GRPCError) -> str:
    """As Go prints a gRPC error."""
    return f"rpc error: code = {error.status.name.title().replace('_', '')} desc = {error.message}"


def dial_error(address: str, is_silent: bool) -> str:
    cause = "i/o timeout" if is_silent else "connect: connection refused"
    return f"Error while dialing: dial tcp {address}:{API_PORT}: {cause}"


class Apid:
    """One machine's gRPC service."""

    def __init__(self, site: Site, machine: Machine) -> None:
        self._site = site
        self._machine = machine

    def __mapping__(self) -> dict[str, Handler]:
        mapping = {}
        for name in METHODS:
            try:
                method = descriptors.pool().FindMethodByName(name)
            except KeyError:
                # No talosctl at hand knows it, so none can call it.
                continue
            mapping[f"/{method.containing_service.full_name}/{method.name}"] = Handler(
                functools.partial(self._serve, method),
                CARDINALITIES[method.client_streaming, method.server_streaming],
                message_factory.GetMessageClass(method.input_type),
                message_factory.GetMessageClass(method.output_type),
            )
        return mapping

    async def _serve(self, method: Any, stream: Any) -> None:
        request = [message async for message in stream] if method.client_streaming else await stream.recv_message()
        subject = (stream.peer.cert() or {}).get("subject", ())
        roles = frozenset(value for part in subject for key, value in part if key == "organizationName")
        reply_type: Any = message_factory.GetMessageClass(method.output_type)
        wrapped = "messages" in method.output_type.fields_by_name
        gathered: list[Reply] = []

        async def deliver(reply: Reply) -> None:
            if wrapped:
                gathered.append(reply)
            else:
                await stream.send_message(reply_type(**reply))

        addressees = Addressees(stream.metadata.get("node"), stream.metadata.getall("nodes", []))
        await self.call(method, request, roles, addressees, deliver)
        if wrapped:
            await stream.send_message(reply_type(messages=gathered))

    async def call(
        self,
        method: Any,
        request: Any,
        roles: frozenset[str],
        addressees: Addressees,
        deliver: Callable[[Reply], Awaitable[None]],
    ) -> None:
        """Answer one call of a client whose certificate has these roles."""
        node, nodes = self._addressees(method, addressees)

        async def ask(target: str | None, metadata: Reply) -> None:
            if target in self._site.block.silent:
                await asyncio.sleep(DIAL_SECONDS)
            async for reply in self._answer(method, self._target(target), request, roles):
                await deliver(reply | metadata)

        async def ask_among_many(target: str) -> None:
            try:
                await ask(target, {"metadata": {"hostname": target}})
            except GRPCError as error:
                status = {"code": error.status.value, "message": error.message}
                await deliver({"metadata": {"hostname": target, "error": describe(error), "status": status}})

        if len(nodes) > 1:
            await asyncio.gather(*map(ask_among_many, nodes))
        else:
            await (ask_among_many(nodes[0]) if nodes else ask(node, {}))

    def _addressees(self, method: Any, asked: Addressees) -> tuple[str | None, list[str]]:
        machine = self._machine
        node, nodes = asked
        if not machine.config:
            return None, []
        if not machine.is_controlplane:
            if any(target not in (*machine.addresses, machine.hostname) for target in ([node] if node else nodes)):
                raise GRPCError(Status.PERMISSION_DENIED, "no request forwarding")
            return None, []
        if node:
            return node, []
        if nodes and method.containing_service.full_name == COSI:
            raise GRPCError(Status.INVALID_ARGUMENT, f"one-2-many proxying is not supported for {method.full_name}")
        return None, nodes

    def _target(self, node: str | None) -> Machine:
        if node is None:
            return self._machine
        host = node.removesuffix(f":{API_PORT}")
        target, origin = self._site.answering_at(host), self._machine.config
        if not target or not origin:
            problem = dial_error(host, host in self._site.block.silent)
        elif not target.boot.has_certificate or target.boot.api_authorities[0] not in origin.accepted_authorities:
            problem = (
                "authentication handshake failed: tls: failed to verify certificate: "
                "x509: certificate signed by unknown authority"
            )
        elif origin.authority not in target.boot.api_authorities:
            problem = "error reading server preface: remote error: tls: unknown certificate authority"
        else:
            return target
        raise GRPCError(Status.UNAVAILABLE, f'connection error: desc = "transport: {problem}"')

    async def _answer(self, method: Any, target: Machine, request: Any, roles: frozenset[str]) -> AsyncIterator[Reply]:
        known, journal = METHODS[method.full_name], self._site.journal
        service = method.containing_service.full_name
        if target.minor < known.since:
            raise GRPCError(Status.UNIMPLEMENTED, f"unknown service {service}")
        name = PREFIXES.get(service, "") + method.name
        journal.call(target.name, name, known.write, _detail(method, request))
        while "hung-api" in target.faults:
            await asyncio.sleep(1)
        _authorise(target, known, roles)
        call = Call(self._site, target, request, roles if target.config else MAINTENANCE_ROLES)
        try:
            if method.server_streaming:
                async for reply in known.handler(call):
                    yield reply
                return
            reply = await known.handler(call)
        finally:
            if known.write:
                journal.wrote(f"{name} {target.name}")
        yield reply


def _authorise(target: Machine, method: Method, roles: frozenset[str]) -> None:
    if not target.config and method.in_maintenance:
        return
    if not target.config and target.minor < 13:
        raise GRPCError(Status.UNIMPLEMENTED, "API is not implemented in maintenance mode")
    if not method.roles & (roles if target.config else MAINTENANCE_ROLES):
        raise GRPCError(Status.PERMISSION_DENIED, "not authorized")


class _Methods(dict[str, Handler]):
    """grpclib's own answer to an unknown method lacks the content type, and talosctl would not see Unimplemented."""

    def get(self, path: str, _: Any = None) -> Any:
        async def refuse(_: Any) -> None:
            service, _, method = path.strip("/").partition("/")
            raise GRPCError(Status.UNIMPLEMENTED, f"unknown method {method} for service {service}")

        return super().get(path) or Handler(refuse, Cardinality.STREAM_STREAM, empty_pb2.Empty, empty_pb2.Empty)


def _detail(method: Any, request: Any) -> dict[str, Any]:
    """The request's fields for the journal, without a config or a snapshot."""
    if method.client_streaming:
        return {}
    if method.name == "ApplyConfiguration":
        return {"mode": rpc_config.mode_name(request), "dry_run": request.dry_run}
    return _fields(request.__class__, request.SerializeToString())


@lru_cache(maxsize=1024)
def _fields(kind: Any, message: bytes) -> dict[str, Any]:
    fields = json_format.MessageToDict(kind.FromString(message), preserving_proto_field_name=True)
    return {name: value for name, value in fields.items() if name != "options"}


class Doorman:
    """Gives each new connection to its machine's service, behind that machine's current TLS settings."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._servers: dict[Machine, Server] = {}

    def __call__(self, machine: Machine) -> Connection:
        if machine not in self._servers:
            server = self._servers[machine] = Server([Apid(self._site, machine)])
            server._mapping = _Methods(server._mapping)
        # grpclib has no public way to serve a connection that it did not accept itself.
        protocol = self._servers[machine]._protocol_factory()
        return TlsConnection(machine.tls_context(self._site.authorities), protocol)
