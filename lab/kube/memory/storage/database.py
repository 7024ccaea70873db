"""The store as etcd's database file, and back."""

import hashlib
import json
from typing import Any

from lab.kube.etcd import ALARM_NUMBERS
from lab.kube.memory.errors import Unsupported
from lab.kube.memory.objects.kinds import API_SERVICE, CRD, Kind
from lab.kube.memory.objects.ownership import parse_managed_fields
from lab.kube.memory.storage import bolt, protobuf
from lab.kube.memory.storage.store import Entry, Store
from lab.seam import KubeError

_FOLDERS = {"nodes": "minions", "services": "services/specs", "endpoints": "services/endpoints", "ingresses": "ingress"}
_EMPTY_BUCKETS = (b"auth", b"authRoles", b"authUsers", b"cluster", b"lease", b"members", b"members_removed")
# The fields of mvccpb.KeyValue.
_KEY, _CREATE_REVISION, _MOD_REVISION, _VERSION, _VALUE = range(1, 6)
# Each as an AlarmMember of member 1.
_ALARMS = {kind: protobuf.field(1, 1) + protobuf.field(2, number) for kind, number in ALARM_NUMBERS.items()}
_CHECKSUM_SIZE = 32
# The API server's compactor writes this key. Here it carries the last revision, which a delete may have made.
_COMPACTION = b"compact_rev_key"


def _prefix(kind: Kind) -> bytes:
    if kind.schemas or kind in (CRD, API_SERVICE):
        return f"/registry/{kind.group}/{kind.plural}/".encode()
    return f"/registry/{_FOLDERS.get(kind.plural, kind.plural)}/".encode()


def _pair(key: bytes, revision: int, value: bytes, order: int = 0) -> tuple[bytes, bytes]:
    fields: dict[int, bytes | int] = {_KEY: key, _CREATE_REVISION: revision, _MOD_REVISION: revision}
    fields |= {_VERSION: 1, _VALUE: value}
    return revision.to_bytes(8) + b"_" + order.to_bytes(8), b"".join(protobuf.field(*each) for each in fields.items())


def dump(store: Store) -> bytes:
    """Return the database as it is right after a compaction: only the last revision of each key."""
    pairs = [_pair(_COMPACTION, store.revision, b"0", order=1)]
    for kind in store.kinds.values():
        for place, entry in store.tables[kind.resource].items():
            plain = f"{entry.text}\n".encode() if kind.schemas or kind is CRD else protobuf.encode(entry)
            key = _prefix(kind) + "/".join(filter(None, place)).encode()
            pairs.append(_pair(key, int(entry.obj["metadata"]["resourceVersion"]), entry.key.seal(plain)))
    meta = [(b"consistent_index", store.revision.to_bytes(8))]
    alarms = [(alarm, b"") for kind, alarm in _ALARMS.items() if kind in store.alarms]
    return bolt.write({b"key": pairs, b"meta": meta, b"alarm": alarms, **{name: [] for name in _EMPTY_BUCKETS}})


def snapshot(store: Store) -> bytes:
    database = dump(store)
    return database + hashlib.sha256(database).digest()


def restore(store: Store, content: bytes) -> None:
    """Load a snapshot, or a member's database file, which has no checksum."""
    if len(content) % 512 == _CHECKSUM_SIZE:
        content, checksum = content[:-_CHECKSUM_SIZE], content[-_CHECKSUM_SIZE:]
        if hashlib.sha256(content).digest() != checksum:
            raise KubeError("etcd cannot restore the snapshot: its SHA-256 does not match")
    try:
        records = [protobuf.fields_of(message) for _, message in bolt.read(content, b"key")]
    except ValueError as error:
        raise KubeError(f"etcd cannot restore the snapshot: {error}") from error
    stored = [alarm for alarm, _ in bolt.read(content, b"alarm")]
    store.own_alarms = frozenset(kind for kind, alarm in _ALARMS.items() if alarm in stored)
    store.revision = max(record[_MOD_REVISION] for record in records)
    for kind in list(store.kinds.values()):
        _load(store, kind, records)
    for kind in [each for each in store.kinds.values() if each.schemas]:
        _load(store, kind, records)


def _load(store: Store, kind: Kind, records: list[dict[int, Any]]) -> None:
    prefix = _prefix(kind)
    for record in (each for each in records if each[_KEY].startswith(prefix)):
        opened = ((key, key.open(record[_VALUE])) for key in store.encryption.keys_of(kind.resource))
        key, plain = next((pair for pair in opened if pair[1]), (None, None))
        if not key or not plain:
            raise Unsupported(f"starting without the key that has encrypted {record[_KEY].decode()}")
        obj = protobuf.decode(plain) if plain.startswith(protobuf.PREFIX) else json.loads(plain)
        obj["metadata"]["resourceVersion"] = str(record[_MOD_REVISION])
        store.load(kind, Entry(obj, parse_managed_fields(obj["metadata"].pop("managedFields", ())), key))
