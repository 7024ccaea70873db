"""The keys in a snapshot or a member's database file, with no etcd to serve it: a bbolt tree of protobuf messages."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

MAGIC = 0xED0CDAED
META = struct.Struct("<16xI4xI4xQ16xQQQ")  # magic, page size, root page, number of pages, transaction, checksum
META_CHECKED = slice(16, META.size - 8)
FNV_OFFSET, FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3
PAGE = struct.Struct("<8xHH4x")  # flags, number of elements
BRANCH_ELEMENT = struct.Struct("<8xQ")  # child page
LEAF_ELEMENT = struct.Struct("<4xIII")  # offset from the element, key size, value size
BUCKET = struct.Struct("<Q8x")  # root page, or 0 if the only page follows inline
IS_BRANCH = 1
# A revision that deletes its key has one byte more.
REVISION_SIZE = 17
KEY, MOD_REVISION, VALUE = 1, 3, 5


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


def blob_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the strings and sub-messages of a protobuf message, each with its field number."""
    return ((number, value) for number, value in fields(message) if not isinstance(value, int))


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (struct.error, LookupError, RecursionError) as error:
        raise ValueError("its structure is not that of an etcd database") from error


def _root(data: memoryview) -> tuple[int, int]:
    """Return the page size and the root page. Commits go to the first two pages in turn, and the later one counts."""
    magic, page_size, *_ = META.unpack_from(data)
    if magic != MAGIC:
        raise ValueError("it does not begin like an etcd database")
    commits = []
    for page in (data, data[page_size:]):
        _, _, root, pages, transaction, checksum = META.unpack_from(page)
        if checksum == _fnv(page[META_CHECKED]):
            commits.append((transaction, root, pages))
    if not commits:
        raise ValueError("both of its header pages are damaged")
    _, root, pages = max(commits)
    if pages * page_size > len(data):
        raise ValueError(f"it is cut short: it has {len(data)} of {pages * page_size} bytes")
    return page_size, root


def _fnv(data: memoryview) -> int:
    digest = FNV_OFFSET
    for byte in data:
        digest = (digest ^ byte) * FNV_PRIME % 2**64
    return digest


def _revisions(data: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
    page_size, root = _root(data)

    def walk(page: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
        flags, count = PAGE.unpack_from(page)
        for element in range(PAGE.size, PAGE.size + count * LEAF_ELEMENT.size, LEAF_ELEMENT.size):
            if flags & IS_BRANCH:
                yield from walk(data[BRANCH_ELEMENT.unpack_from(page, element)[0] * page_size :])
            else:
                offset, key_size, value_size = LEAF_ELEMENT.unpack_from(page, element)
                pair = page[element + offset :]
                yield pair[:key_size], pair[key_size : key_size + value_size]

    bucket = {bytes(name): value for name, value in walk(data[root * page_size :])}[b"key"]
    (top,) = BUCKET.unpack_from(bucket)
    return walk(data[top * page_size :] if top else bucket[BUCKET.size :])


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
