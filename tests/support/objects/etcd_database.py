"""A small etcd database file, laid out as bbolt does it, for tests without an etcd."""

import struct

PAGE_SIZE = 4096
LEAF, META = 2, 4


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def blob(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def database(values, *, last_commit=None):
    """Only the second header page, which is the later one, leads to the keys in `last_commit`."""
    older, newer = _tree(values), _tree({**values, **(last_commit or {})})
    pages = 2 + (len(older) + len(newer)) // PAGE_SIZE
    return _meta(2, pages, 8) + _meta(2 + len(older) // PAGE_SIZE, pages, 9) + older + newer


def _tree(values):
    """A root page with one inline bucket."""
    pairs = [
        (revision.to_bytes(8) + b"_" + bytes(8), blob(1, key.encode()) + b"\x18" + varint(revision) + blob(5, value))
        for revision, (key, value) in enumerate(values.items(), 1)
    ]
    page = _leaf([(b"key", bytes(16) + _leaf(pairs))])
    return page + bytes(-len(page) % PAGE_SIZE)


def _leaf(pairs):
    elements, content = b"", b""
    for index, (key, value) in enumerate(pairs):
        elements += struct.pack("<IIII", 0, (len(pairs) - index) * 16 + len(content), len(key), len(value))
        content += key + value
    return struct.pack("<QHHI", 0, LEAF, len(pairs), 0) + elements + content


def _meta(root, pages, transaction):
    fields = struct.pack("<IIIIQQQQQ", 0xED0CDAED, 2, PAGE_SIZE, 0, root, 0, 2**64 - 1, pages, transaction)
    checksum = 0xCBF29CE484222325
    for byte in fields:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return (struct.pack("<QHHI", 0, META, 0, 0) + fields + struct.pack("<Q", checksum)).ljust(PAGE_SIZE, b"\0")
