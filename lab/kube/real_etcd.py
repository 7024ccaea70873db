"""The real etcd's Maintenance service. etcdctl cannot raise an alarm, and takes too long for every status."""

import re
import ssl
from collections.abc import Collection
from typing import Any

from grpclib import GRPCError
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import StreamTerminatedError

from lab.kube.etcd import ALARM_NUMBERS, Database
from lab.kube.memory.storage.protobuf import all_fields, field, fields_of
from lab.seam import KubeError

PORT = 2379
# The member ID under which a fault's alarm is raised, so that lifting the fault leaves etcd's own alarms standing.
FAULTY_MEMBER = 1
# The actions of an AlarmRequest, and the fields of a StatusResponse.
_ACTIVATE, _DEACTIVATE = 1, 2
_SIZE, _ERRORS, _IN_USE = 3, 8, 9
_ALARM = re.compile(rb"memberID:(\d+)\s+alarm:(\w+)")


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class Maintenance:
    def __init__(self, address: str, tls: ssl.SSLContext) -> None:
        tls.set_alpn_protocols(["h2"])
        self._address, self._tls = address, tls

    async def database(self) -> Database:
        status = await self._call("Status")
        own = frozenset(kind for member, kind in _alarms(status) if member != FAULTY_MEMBER)
        return Database(fields_of(status)[_SIZE], fields_of(status)[_IN_USE], own)

    async def defragment(self) -> None:
        await self._call("Defragment")

    async def disarm(self) -> None:
        for member, kind in _alarms(await self._call("Status")):
            await self._alarm(_DEACTIVATE, member, kind)

    async def inject(self, kinds: Collection[str]) -> None:
        for kind in ALARM_NUMBERS:
            await self._alarm(_ACTIVATE if kind in kinds else _DEACTIVATE, FAULTY_MEMBER, kind)

    async def _alarm(self, action: int, member: int, kind: str) -> None:
        await self._call("Alarm", field(1, action) + field(2, member) + field(3, ALARM_NUMBERS[kind]))

    async def _call(self, method: str, request: bytes = b"") -> bytes:
        try:
            async with Channel(self._address, PORT, ssl=self._tls, codec=_Bytes()) as channel:
                call = UnaryUnaryMethod(channel, f"/etcdserverpb.Maintenance/{method}", bytes, bytes)
                return await call(request, timeout=60)
        except (OSError, GRPCError, StreamTerminatedError) as error:
            raise KubeError(f"the real etcd failed at {method}: {error}") from error


def _alarms(status: bytes) -> list[tuple[int, str]]:
    errors = b",".join(value for number, value in all_fields(status) if number == _ERRORS)
    return [(int(member), kind.decode()) for member, kind in _ALARM.findall(errors)]
