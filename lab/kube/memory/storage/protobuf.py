"""The protobuf form in which the API server stores built-in kinds.

Only the fields below are written under their numbers in `k8s.io/api`. The whole object follows as JSON, in a field that
upstream does not have, and is read back from there. So a real API server must not be given such a database.
"""

import base64
import json
from collections.abc import Iterator, Mapping
from typing import Any

from lab.kube.memory.errors import Unsupported
from lab.kube.memory.storage.store import Entry
from lab.kube.objects import Object

PREFIX = b"k8s\0"
_WHOLE_OBJECT = 1000
# By name: a field's number or, for a message, its number and its fields. A name that begins with `+` is an inlined one.
Fields = Mapping[str, Any]
_OWNER = {"kind": 1, "name": 3, "uid": 4, "apiVersion": 5, "controller": 6}
_METADATA = {"name": 1, "namespace": 3, "uid": 5, "labels": 11, "annotations": 12, "ownerReferences": (13, _OWNER)}
_REQUIREMENT = {"key": 1, "operator": 2, "values": 3}
_TERM = {"matchExpressions": (1, _REQUIREMENT), "matchFields": (2, _REQUIREMENT)}
_HOST_PATH = {"path": 1, "type": 2}
_MOUNT = {"name": 1, "readOnly": 2, "mountPath": 3, "subPath": 4}
_CONTAINER = {"name": 1, "image": 2, "volumeMounts": (9, _MOUNT)}
_POD_SOURCES = {"hostPath": (1, _HOST_PATH), "persistentVolumeClaim": (10, {"claimName": 1})}
_POD_SPEC = {
    "volumes": (1, {"name": 1, "+source": (2, _POD_SOURCES)}),
    "containers": (2, _CONTAINER),
    "nodeName": 10,
    "initContainers": (20, _CONTAINER),
}
_VOLUME_SOURCES = {
    "hostPath": (3, _HOST_PATH),
    "local": (20, {"path": 1}),
    "csi": (22, {"driver": 1, "volumeHandle": 2}),
}
_VOLUME_SPEC = {
    "+source": (2, _VOLUME_SOURCES),
    "claimRef": (4, {"kind": 1, "namespace": 2, "name": 3}),
    "nodeAffinity": (9, {"required": (1, {"nodeSelectorTerms": (1, _TERM)})}),
}
_KINDS: Mapping[str, Fields] = {
    "ConfigMap": {"data": 2, "binaryData": 3},
    "Secret": {"data": 2, "type": 3},
    "PersistentVolume": {"spec": (2, _VOLUME_SPEC)},
    "Pod": {"spec": (2, _POD_SPEC)},
}


def field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def fields_of(message: bytes) -> dict[int, Any]:
    """Return the last value of each field: bytes, or a number."""
    return dict(all_fields(message))


def all_fields(message: bytes) -> Iterator[tuple[int, Any]]:
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        number, position = _read_varint(message, position)
        yield tag >> 3, message[position : position + number] if tag & 7 else number
        position += number if tag & 7 else 0


def encode(entry: Entry) -> bytes:
    obj = dict(entry.obj)
    binary = "data" if obj["kind"] == "Secret" else "binaryData"
    if binary in obj:
        obj[binary] = {key: base64.b64decode(text) for key, text in obj[binary].items()}
    message = _message(obj, {"metadata": (1, _METADATA), **_KINDS.get(obj["kind"], {})})
    type_meta = _message(obj, {"apiVersion": 1, "kind": 2})
    return PREFIX + field(1, type_meta) + field(2, message + field(_WHOLE_OBJECT, entry.text.encode()))


def decode(stored: bytes) -> Object:
    found = fields_of(fields_of(stored.removeprefix(PREFIX))[2])
    if _WHOLE_OBJECT not in found:
        raise Unsupported("restoring what a real API server has stored")
    return dict(json.loads(found[_WHOLE_OBJECT]))


def _message(obj: Object, fields: Fields) -> bytes:
    parts = []
    for name, form in fields.items():
        value = obj if name.startswith("+") else obj.get(name, [])
        for each in value if isinstance(value, list) else [value]:
            if isinstance(form, tuple):
                parts.append(field(form[0], _message(each, form[1])))
            elif isinstance(each, dict):
                parts += [field(form, _scalar(1, key) + _scalar(2, each[key])) for key in sorted(each)]
            else:
                parts.append(_scalar(form, each))
    return b"".join(parts)


def _scalar(number: int, value: str | bytes | int) -> bytes:
    return field(number, value.encode() if isinstance(value, str) else value)


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for index in range(position, len(data)):
        number |= (data[index] & 0x7F) << 7 * (index - position)
        if data[index] < 0x80:
            return number, index + 1
    raise ValueError("a protobuf message is cut short")
