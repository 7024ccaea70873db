"""The Kubernetes objects in an etcd database, as the API would return them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.errors import TalosError
from ..._base.yaml_text import Document
from ..._clients.kubernetes import Kind
from .etcd_database import Entry, blob_fields, fields, read_keys, replace_values
from .stored_secrets import ENCRYPTED, PROTOBUF

ENVELOPE_OBJECT = 2
# Nodes are still stored under their first name.
FOLDERS = {"nodes": "minions"}


@dataclass(frozen=True)
class Many:
    """A repeated field."""

    of: Any


# A message maps field numbers to names and types. The fields of one without a name belong to its parent. A `dict` is a
# map of strings. The numbers are those of core/v1/generated.proto, and only what a restore needs is listed.
Message = Mapping[int, tuple[str, Any]]
METADATA: Message = {
    1: ("name", str),
    3: ("namespace", str),
    11: ("labels", dict),
    12: ("annotations", dict),
    13: ("ownerReferences", Many({1: ("kind", str), 6: ("controller", bool)})),
}
HOST_PATH: Message = {1: ("path", str), 2: ("type", str)}
REQUIREMENTS = Many({1: ("key", str), 2: ("operator", str), 3: ("values", Many(str))})
NODE_SELECTOR: Message = {
    1: ("nodeSelectorTerms", Many({1: ("matchExpressions", REQUIREMENTS), 2: ("matchFields", REQUIREMENTS)}))
}
VOLUME_SPEC: Message = {
    2: ("", {3: ("hostPath", HOST_PATH), 20: ("local", {1: ("path", str)}), 22: ("csi", {1: ("driver", str)})}),
    4: ("claimRef", {2: ("namespace", str), 3: ("name", str)}),
    9: ("nodeAffinity", {1: ("required", NODE_SELECTOR)}),
}
CONTAINER: Message = {9: ("volumeMounts", Many({1: ("name", str), 2: ("readOnly", bool), 4: ("subPath", str)}))}
POD_SPEC: Message = {
    1: ("volumes", Many({1: ("name", str), 2: ("", {1: ("hostPath", HOST_PATH)})})),
    2: ("containers", Many(CONTAINER)),
    10: ("nodeName", str),
    20: ("initContainers", Many(CONTAINER)),
    34: ("ephemeralContainers", Many({1: ("", CONTAINER)})),
}
MESSAGES: Mapping[str, Message] = {
    "nodes": {1: ("metadata", METADATA)},
    "persistentvolumes": {1: ("metadata", METADATA), 2: ("spec", VOLUME_SPEC)},
    "pods": {1: ("metadata", METADATA), 2: ("spec", POD_SPEC)},
}


class SnapshotObjects:
    """Reads any custom resource, which is stored as JSON, and the built-in kinds in MESSAGES."""

    def __init__(self, database: bytes) -> None:
        self._database = database
        self._entries: dict[Kind, dict[str, Entry]] = {}
        # The kinds of which `find` had to leave objects out.
        self.encrypted: set[str] = set()

    def find(self, kind: Kind) -> list[Document]:
        if kind not in self._entries:
            self._entries[kind] = read_keys(self._database, (_prefix(kind),))
        found = []
        for entry in self._entries[kind].values():
            if entry.value.startswith(ENCRYPTED):
                self.encrypted.add(kind.plural)
            elif entry.value.startswith(PROTOBUF):
                envelope = dict(blob_fields(memoryview(entry.value)[len(PROTOBUF) :]))
                found.append(_decode(envelope[ENVELOPE_OBJECT], MESSAGES[kind.plural]))
            else:
                found.append(json.loads(entry.value))
        return found

    def snapshot_with(self, replacements: Sequence[Document]) -> bytes:
        """Return a snapshot, with its checksum, in which these objects replace the ones that `find` returned."""
        values = {}
        for replacement in replacements:
            key, stored = self._stored(replacement)
            values[key] = _encode(replacement, len(stored.value))
        database = replace_values(self._database, values) if values else self._database
        return database + hashlib.sha256(database).digest()

    def _stored(self, replacement: Document) -> tuple[str, Entry]:
        place = "/".join(filter(None, map(replacement["metadata"].get, ("namespace", "name"))))
        for kind, entries in self._entries.items():
            entry = entries.get(key := _prefix(kind) + place)
            is_in_its_group = kind.api_version.partition("/")[0] == replacement["apiVersion"].partition("/")[0]
            if entry and is_in_its_group and json.loads(entry.value)["kind"] == replacement["kind"]:
                return key, entry
        raise LookupError(f"{replacement['kind']} {place} was not read from the snapshot")


def _prefix(kind: Kind) -> str:
    group = kind.api_version.rpartition("/")[0]
    return f"/registry/{group}/{kind.plural}/" if group else f"/registry/{FOLDERS.get(kind.plural, kind.plural)}/"


def _encode(replacement: Document, size: int) -> bytes:
    """The object must fill exactly the room of the old one. Leaving out its managed fields makes room."""
    metadata = {key: value for key, value in replacement["metadata"].items() if key != "managedFields"}
    encoded = json.dumps({**replacement, "metadata": metadata}, separators=(",", ":"), ensure_ascii=False).encode()
    if len(encoded) > size:
        raise TalosError(f"The snapshot has no room to correct {replacement['kind']} {metadata['name']}.")
    return encoded.ljust(size)


def _decode(data: memoryview, message: Message) -> Document:
    decoded: Document = {}
    for number, value in fields(data):
        if number not in message:
            continue
        name, form = message[number]
        if isinstance(form, Many):
            decoded.setdefault(name, []).append(_value(value, form.of))
        elif form is dict:
            pair = _value(value, {1: ("key", str), 2: ("value", str)})
            decoded.setdefault(name, {})[pair["key"]] = pair.get("value", "")
        elif name:
            decoded[name] = _value(value, form)
        else:
            decoded |= _value(value, form)
    return decoded


def _value(value: int | memoryview, form: Any) -> Any:
    if isinstance(value, int):
        return bool(value)
    return str(value, "utf-8") if form is str else _decode(value, form)
