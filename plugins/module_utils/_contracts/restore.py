"""What a guard sees of a snapshot before etcd starts from it, and what it may change there.

Controllers act on the restored objects as soon as the API answers, before any write of ours could arrive. An object
that would make them do harm must therefore be corrected in the snapshot itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._base.errors import Problem
from .._base.yaml_text import Document
from .._clients.kubernetes import Kind

# Returns the stored objects of one kind.
StoredObjects = Callable[[Kind], list[Document]]


@dataclass(frozen=True)
class PendingRestore:
    snapshot: StoredObjects
    # What etcd held just before the restore, or else in its latest backup. None if neither can be read.
    newer: StoredObjects | None
    # Whether the restore erases this path on the Node of this name.
    is_wiped: Callable[[str, str], bool] = lambda node, path: False


@dataclass(frozen=True)
class Corrections:
    # Custom resources that replace those of the same kind and name in the snapshot.
    objects: Sequence[Document] = ()
    # What the corrections do, for check mode and the log.
    notes: Sequence[str] = ()
    # The data that is still there, and that the wipe would destroy for good.
    losses: Sequence[Problem] = ()
