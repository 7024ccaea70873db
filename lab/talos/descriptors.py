"""Talos's gRPC schema, read from the descriptors that the talosctl binary carries."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
import sys
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from lab import programs
from lab.layout import LabError

ROOT_FILES = ("machine/machine.proto", "storage/storage.proto", "v1alpha1/state.proto", "v1alpha1/meta.proto")
# A talosctl carries these from 1.13 on.
NEWER_FILES = ("machine/image.proto", "machine/lifecycle.proto")
LENGTH_DELIMITED = 2
DEPENDENCY_INDEX_FIELDS = (10, 11)
SYNTAX_FIELD = 12


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position


def _start(data: mmap.mmap, name: str) -> int:
    return data.find(b"\n" + bytes([len(name)]) + name.encode() + b"\x12")


def _cut(data: mmap.mmap, name: str) -> descriptor_pb2.FileDescriptorProto:
    """No length is stored, so a descriptor ends where its fields stop coming in order."""
    start = end = _start(data, name)
    if start < 0:
        raise LabError(f"this talosctl does not carry the descriptor of {name}")
    previous = 0
    while previous != SYNTAX_FIELD:
        tag, position = _varint(data, end)
        field, wire_type = divmod(tag, 8)
        expected_type = 0 if field in DEPENDENCY_INDEX_FIELDS else LENGTH_DELIMITED
        if not previous <= field <= SYNTAX_FIELD or wire_type != expected_type:
            break
        length, position = _varint(data, position)
        end, previous = position + (length if wire_type else 0), field
    return descriptor_pb2.FileDescriptorProto.FromString(data[start:end])


def _extract(binary: Path) -> bytes:
    files: dict[str, descriptor_pb2.FileDescriptorProto] = {}
    with binary.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:

        def add(name: str) -> None:
            if name not in files:
                file = _cut(data, name)
                for dependency in file.dependency:
                    add(dependency)
                files[name] = file

        for root in (*ROOT_FILES, *(name for name in NEWER_FILES if _start(data, name) >= 0)):
            add(root)
    return descriptor_pb2.FileDescriptorSet(file=files.values()).SerializeToString()


def _cached(binary: Path) -> bytes:
    identity = binary.stat()
    cache = Path(sys.prefix, "var", f"talosctl-{identity.st_size}-{identity.st_mtime_ns}.descriptors")
    if cache.exists():
        return cache.read_bytes()
    descriptors = _extract(binary)
    with contextlib.suppress(OSError):
        cache.parent.mkdir(exist_ok=True)
        partial = cache.with_suffix(f".{os.getpid()}")
        partial.write_bytes(descriptors)
        partial.replace(cache)
    return descriptors


@functools.cache
def pool() -> Any:
    result: Any = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(_cached(programs.newest_talosctl_binary())).file:
        result.Add(file)
    return result


@functools.cache
def message(name: str) -> Any:
    """The class of a message, by its full name."""
    return message_factory.GetMessageClass(pool().FindMessageTypeByName(name))
