"""The subjects that a diagnosis reads once it knows the machines, etcd and the Nodes."""

from .source import Source

SOURCES: tuple[Source, ...] = ()
