"""The subjects that a diagnosis reads once it knows the machines, etcd and the Nodes."""

from ..._contracts.presets import Presets
from .source import Source

SOURCES: tuple[Source, ...] = ()


def sources_of(presets: Presets) -> list[Source]:
    return list(SOURCES)
