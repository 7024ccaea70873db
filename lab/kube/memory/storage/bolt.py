"""bbolt's file format, version 2: buckets of sorted keys and values, each in a B+ tree of pages."""

import struct
from collections.abc import Iterator, Mapping

PAGE_SIZE = 4096
Pairs = list[tuple[bytes, bytes]]
_MAGIC, _NO_FREELIST = 0xED0CDAED, 2**64 - 1
_BRANCH, _LEAF, _META = 1, 2, 4
_HEADER = struct.Struct("<QHHI")  # page number, flags, elements, further pages
_LEAF_ELEMENT = struct.Struct("<IIII")  # whether it is a bucket, offset, key size, value size
_BRANCH_ELEMENT = struct.Struct("<IIQ")  # offset, key size, child page
_META_FIELDS = struct.Struct("<IIIIQQQQQ")  # magic, version, page size, flags, root, sequence, freelist, pages, commit
_ELEMENT_SIZE, _PER_PAGE = 16, 64


def write(buckets: Mapping[bytes, Pairs]) -> bytes:
    pages = bytearray(2 * PAGE_SIZE)

    def add_page(flags: int, elements: list[bytes], content: list[bytes]) -> int:
        number, body = len(pages) // PAGE_SIZE, b"".join(elements + content)
        further = (_HEADER.size + len(body) - 1) // PAGE_SIZE
        pages.extend(
            (_HEADER.pack(number, flags, len(elements), further) + body).ljust((further + 1) * PAGE_SIZE, b"\0")
        )
        return number

    def add_leaf(pairs: Pairs, are_buckets: bool = False) -> int:
        elements, offset = [], len(pairs) * _ELEMENT_SIZE
        for key, value in pairs:
            elements.append(_LEAF_ELEMENT.pack(are_buckets, offset, len(key), len(value)))
            offset += len(key) + len(value) - _ELEMENT_SIZE
        return add_page(_LEAF, elements, [key + value for key, value in pairs])

    def add_tree(pairs: Pairs) -> int:
        if len(pairs) <= _PER_PAGE:
            return add_leaf(pairs)
        chunks = [pairs[start : start + _PER_PAGE] for start in range(0, len(pairs), _PER_PAGE)]
        elements, offset = [], len(chunks) * _ELEMENT_SIZE
        for chunk in chunks:
            elements.append(_BRANCH_ELEMENT.pack(offset, len(chunk[0][0]), add_leaf(chunk)))
            offset += len(chunk[0][0]) - _ELEMENT_SIZE
        return add_page(_BRANCH, elements, [chunk[0][0] for chunk in chunks])

    roots = [(name, struct.pack("<QQ", add_tree(sorted(buckets[name])), 0)) for name in sorted(buckets)]
    root = add_leaf(roots, are_buckets=True)
    for number in (0, 1):
        fields = _META_FIELDS.pack(_MAGIC, 2, PAGE_SIZE, 0, root, 0, _NO_FREELIST, len(pages) // PAGE_SIZE, number + 2)
        meta = _HEADER.pack(number, _META, 0, 0) + fields + struct.pack("<Q", _checksum(fields))
        pages[number * PAGE_SIZE : number * PAGE_SIZE + len(meta)] = meta
    return bytes(pages)


def read(database: bytes, bucket: bytes) -> Pairs:
    """Raises ValueError if the file is damaged."""

    def walk(start: int) -> Iterator[tuple[bytes, bytes]]:
        _, flags, count, _ = _HEADER.unpack_from(database, start)
        for element in range(start + _HEADER.size, start + _HEADER.size + count * _ELEMENT_SIZE, _ELEMENT_SIZE):
            if flags == _BRANCH:
                yield from walk(_BRANCH_ELEMENT.unpack_from(database, element)[2] * PAGE_SIZE)
            else:
                _, offset, key_size, value_size = _LEAF_ELEMENT.unpack_from(database, element)
                key_end = element + offset + key_size
                yield database[element + offset : key_end], database[key_end : key_end + value_size]

    try:
        magic, _, _, _, root, _, _, pages, _ = _META_FIELDS.unpack_from(database, _HEADER.size)
        if magic != _MAGIC or len(database) < pages * PAGE_SIZE:
            raise ValueError("it is not a whole bbolt file")
        return list(walk(struct.unpack_from("<Q", dict(walk(root * PAGE_SIZE))[bucket])[0] * PAGE_SIZE))
    except (struct.error, KeyError, RecursionError) as error:
        raise ValueError("its pages are damaged") from error


def _checksum(data: bytes) -> int:
    """FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in data:
        value = ((value ^ byte) * 0x100000001B3) & (2**64 - 1)
    return value
