"""bbolt, the file format of etcd's database: buckets of sorted keys and values, each in a B+ tree of pages."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence

Bytes = bytes | memoryview

MAGIC, FORMAT_VERSION = 0xED0CDAED, 2
PAGE = struct.Struct("<QHHI")  # page number, flags, number of elements, number of further pages
IS_BRANCH, IS_LEAF, IS_META = 1, 2, 4
META = struct.Struct("<III4xQ8xQQQ")  # magic, version, page size, root page, free list, number of pages, transaction
CHECKSUM = struct.Struct("<Q")
FNV_OFFSET, FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3
# etcd stores no list of free pages. It finds them as it opens the file.
NO_FREE_LIST = 2**64 - 1
BRANCH_ELEMENT = struct.Struct("<IIQ")  # offset from the element, key size, child page
LEAF_ELEMENT = struct.Struct("<IIII")  # whether the value is a bucket, offset from the element, key size, value size
ELEMENT_SIZE = 16
BUCKET = struct.Struct("<Q8x")  # root page, or 0 if the only page follows inline
PAGE_SIZE = 4096
# A leaf is padded to whole pages, so a long one wastes less.
LEAF_SIZE = 16 * PAGE_SIZE
CHILDREN_PER_BRANCH = 100


def read_buckets(data: memoryview) -> dict[bytes, Iterator[tuple[memoryview, memoryview]]]:
    """Return each bucket's keys and values in order. They are views of `data`, so a value can be changed in place."""
    page_size, root = _root(data)

    def walk(page: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
        _, flags, count, _ = PAGE.unpack_from(page)
        for element in range(PAGE.size, PAGE.size + count * ELEMENT_SIZE, ELEMENT_SIZE):
            if flags & IS_BRANCH:
                _, _, child = BRANCH_ELEMENT.unpack_from(page, element)
                yield from walk(data[child * page_size :])
            else:
                _, offset, key_size, value_size = LEAF_ELEMENT.unpack_from(page, element)
                pair = page[element + offset :]
                yield pair[:key_size], pair[key_size : key_size + value_size]

    buckets = {}
    for name, bucket in walk(data[root * page_size :]):
        (top,) = BUCKET.unpack_from(bucket)
        buckets[bytes(name)] = walk(data[top * page_size :] if top else bucket[BUCKET.size :])
    return buckets


def write_buckets(buckets: Mapping[bytes, Iterable[tuple[Bytes, Bytes]]]) -> bytes:
    """Return a file without free pages. The keys of each bucket must be in order."""
    pages = bytearray(2 * PAGE_SIZE)
    tops = [(name, BUCKET.pack(_add_tree(pages, buckets[name]))) for name in sorted(buckets)]
    root = _add_leaf(pages, tops, holds_buckets=True)
    for number in (0, 1):
        meta = META.pack(MAGIC, FORMAT_VERSION, PAGE_SIZE, root, NO_FREE_LIST, len(pages) // PAGE_SIZE, number)
        page = PAGE.pack(number, IS_META, 0, 0) + meta + CHECKSUM.pack(_fnv(meta))
        pages[number * PAGE_SIZE : number * PAGE_SIZE + len(page)] = page
    return bytes(pages)


def _root(data: memoryview) -> tuple[int, int]:
    """Return the page size and the root page. Commits go to the first two pages in turn, and the later one counts."""
    magic, _, page_size, *_ = META.unpack_from(data, PAGE.size)
    if magic != MAGIC:
        raise ValueError("it does not begin like an etcd database")
    commits = []
    for meta in (data[PAGE.size :], data[page_size + PAGE.size :]):
        *_, root, _, pages, transaction = META.unpack_from(meta)
        if CHECKSUM.unpack_from(meta, META.size) == (_fnv(meta[: META.size]),):
            commits.append((transaction, root, pages))
    if not commits:
        raise ValueError("both of its header pages are damaged")
    _, root, pages = max(commits)
    if pages * page_size > len(data):
        raise ValueError(f"it is cut short: it has {len(data)} of {pages * page_size} bytes")
    return page_size, root


def _fnv(data: Bytes) -> int:
    digest = FNV_OFFSET
    for byte in data:
        digest = (digest ^ byte) * FNV_PRIME % 2**64
    return digest


def _add_tree(pages: bytearray, pairs: Iterable[tuple[Bytes, Bytes]]) -> int:
    """Append the leaves, then each level of branches above them. Return the number of the top page."""
    level = [(leaf[0][0], _add_leaf(pages, leaf)) for leaf in _leaves(pairs)]
    if not level:
        return _add_leaf(pages, [])
    while len(level) > 1:
        # The children are shared out evenly, since bbolt needs at least two in every branch.
        count = -(-len(level) // CHILDREN_PER_BRANCH)
        branches = [level[len(level) * each // count : len(level) * (each + 1) // count] for each in range(count)]
        level = [(children[0][0], _add_branch(pages, children)) for children in branches]
    return level[0][1]


def _leaves(pairs: Iterable[tuple[Bytes, Bytes]]) -> Iterator[list[tuple[Bytes, Bytes]]]:
    leaf, size = [], 0
    for key, value in pairs:
        leaf.append((key, value))
        size += ELEMENT_SIZE + len(key) + len(value)
        if size >= LEAF_SIZE:
            yield leaf
            leaf, size = [], 0
    if leaf:
        yield leaf


def _add_leaf(pages: bytearray, pairs: Sequence[tuple[Bytes, Bytes]], holds_buckets: bool = False) -> int:
    elements, offset = [], len(pairs) * ELEMENT_SIZE
    for key, value in pairs:
        elements.append(LEAF_ELEMENT.pack(holds_buckets, offset, len(key), len(value)))
        offset += len(key) + len(value) - ELEMENT_SIZE
    return _add_page(pages, IS_LEAF, elements, [part for pair in pairs for part in pair])


def _add_branch(pages: bytearray, children: Sequence[tuple[Bytes, int]]) -> int:
    elements, offset = [], len(children) * ELEMENT_SIZE
    for first_key, child in children:
        elements.append(BRANCH_ELEMENT.pack(offset, len(first_key), child))
        offset += len(first_key) - ELEMENT_SIZE
    return _add_page(pages, IS_BRANCH, elements, [first_key for first_key, _ in children])


def _add_page(pages: bytearray, flags: int, elements: Sequence[bytes], content: Sequence[Bytes]) -> int:
    number, body = len(pages) // PAGE_SIZE, b"".join([*elements, *content])
    further_pages = (PAGE.size + len(body) - 1) // PAGE_SIZE
    pages += PAGE.pack(number, flags, len(elements), further_pages) + body
    pages += bytes(-len(pages) % PAGE_SIZE)
    return number
