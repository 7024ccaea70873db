"""The keys in a snapshot or a member's database file, with no etcd to serve it: a bbolt tree of protobuf messages."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from .bbolt import Bytes, read_buckets, write_buckets

# A revision that deletes its key has one byte more.
REVISION_SIZE = 17
KEY, MOD_REVISION, VALUE = 1, 3, 5
ALARM_TYPE = 2
ALARM_NAMES = {1: "NOSPACE", 2: "CORRUPT"}
COMPACTION_MARKS = (b"scheduledCompactRev", b"finishedCompactRev")


@dataclass(frozen=True)
class Entry:
    value: bytes = field(repr=False)
    # Kubernetes shows it as the object's resourceVersion.
    revision: int


def read_keys(snapshot: bytes, prefixes: tuple[str, ...]) -> dict[str, Entry]:
    """Return the current value of each key with one of the prefixes. Raise ValueError if this is no etcd database."""
    wanted = tuple(prefix.encode() for prefix in prefixes)
    found: dict[str, Entry] = {}
    with _well_formed():
        # The tree is sorted by revision, so a key's last value is the current one.
        for revision, message in _revisions(memoryview(snapshot)):
            blobs = dict(blob_fields(message))
            if not (key := bytes(blobs[KEY])).startswith(wanted):
                continue
            if len(revision) == REVISION_SIZE:
                numbers = {number: value for number, value in fields(message) if isinstance(value, int)}
                found[key.decode()] = Entry(bytes(blobs.get(VALUE, b"")), numbers[MOD_REVISION])
            else:
                found.pop(key.decode(), None)
    return found


def replace_values(database: bytes, values: Mapping[str, bytes]) -> bytes:
    """Overwrite the current values of these keys with others of the same length, which leaves the tree as it is."""
    copy, places = bytearray(database), {}
    wanted = {key.encode(): value for key, value in values.items()}
    for _, message in _revisions(memoryview(copy)):
        blobs = dict(blob_fields(message))
        if (key := bytes(blobs[KEY])) in wanted and VALUE in blobs:
            places[key] = blobs[VALUE]
    for key, value in wanted.items():
        places[key][:] = value
    return bytes(copy)


def last_revision(snapshot: bytes) -> int:
    """Raises ValueError if this is no etcd database."""
    with _well_formed():
        return max((int.from_bytes(revision[:8]) for revision, _ in _revisions(memoryview(snapshot))), default=0)


def stored_alarms(snapshot: bytes) -> list[str]:
    """Return the alarms with which an etcd would start from this file. Raise ValueError if it is no etcd database."""
    with _well_formed():
        alarms = read_buckets(memoryview(snapshot)).get(b"alarm", ())
        kinds = {value for alarm, _ in alarms for number, value in fields(alarm) if number == ALARM_TYPE}
    return [name for kind, name in ALARM_NAMES.items() if kind in kinds]


def repaired(snapshot: bytes) -> bytes:
    """Return the database as `compact`, `defrag` and `alarm disarm` would leave it. Every current value stays."""
    with _well_formed():
        buckets = read_buckets(memoryview(snapshot))
        meta: dict[bytes, Bytes] = {bytes(key): value for key, value in buckets.get(b"meta", ())}
        # An earlier compaction may have removed the last revision, if that deleted a key.
        last = max([int.from_bytes(meta[mark][:8]) for mark in COMPACTION_MARKS if mark in meta], default=0)
        current: dict[bytes, tuple[memoryview, memoryview]] = {}
        for revision, message in buckets[b"key"]:
            last = max(last, int.from_bytes(revision[:8]))
            key = bytes(dict(blob_fields(message))[KEY])
            # A key moves to the end, so that the result is still sorted by revision.
            current.pop(key, None)
            if len(revision) == REVISION_SIZE:
                current[key] = revision, message
        meta |= dict.fromkeys(COMPACTION_MARKS, last.to_bytes(8) + b"_" + bytes(8))
        return write_buckets({**buckets, b"key": current.values(), b"meta": sorted(meta.items()), b"alarm": []})


def blob_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the strings and sub-messages of a protobuf message, each with its field number."""
    return ((number, value) for number, value in fields(message) if not isinstance(value, int))


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (struct.error, LookupError, RecursionError) as error:
        raise ValueError("its structure is not that of an etcd database") from error


def _revisions(data: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
    return read_buckets(data)[b"key"]


def fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """The messages read here have only two of protobuf's wire types: numbers, and blobs with a length."""
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, position = _varint(message, position)
        if tag & 7:
            yield tag >> 3, message[position : position + number]
            position += number
        else:
            yield tag >> 3, number


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1
