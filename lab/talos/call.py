"""A request as one machine receives it, and the table of the methods that machines answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from grpclib import GRPCError, Status

from lab.site import Site
from lab.talos.config import Config
from lab.talos.machine import Machine

ADMIN = frozenset({"os:admin"})
OPERATOR = ADMIN | {"os:operator"}
READER = OPERATOR | {"os:reader"}
BACKUP = frozenset({"os:etcd:backup"})

Reply = dict[str, Any]
Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    site: Site
    machine: Machine
    request: Any
    roles: frozenset[str]

    @property
    def config(self) -> Config:
        if not self.machine.config:
            raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF")
        return self.machine.config

    def require_controlplane(self, what: str) -> None:
        if not self.config.is_controlplane:
            raise GRPCError(Status.UNIMPLEMENTED, f"{what} is only available on control plane nodes")


@dataclass(frozen=True)
class Method:
    """The handler is a coroutine that returns a reply's fields, or, for a stream, an async generator of them."""

    handler: Callable[[Call], Any]
    roles: frozenset[str]
    write: bool
    # Whether 1.12's small server for maintenance mode has it. Later versions serve all to a reader.
    in_maintenance: bool
    # The first minor version that has it.
    since: int


METHODS: dict[str, Method] = {}


def rpc(
    name: str,
    roles: frozenset[str],
    *,
    write: bool = False,
    in_maintenance: bool = False,
    service: str = "machine.MachineService",
    since: int = 0,
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        METHODS[f"{service}.{name}"] = Method(handler, roles, write, in_maintenance, since)
        return handler

    return register
