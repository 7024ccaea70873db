"""What a guard answers. A guard is anything that has a say in stopping a node.

A guard finds its system by itself, and agrees if the cluster does not have it. What it cannot read blocks. The
questions stand in the order of a node's maintenance. Every operation asks them through `_cluster/disruption/guards.py`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from .._base.errors import Problem
from .._base.versions import Version
from .._base.yaml_text import Document
from .._clients.kubernetes import Kind
from .._inventory.cluster import Node
from .finding import Finding
from .plan import Step

# Returns the stored objects of one kind.
StoredObjects = Callable[[Kind], list[Document]]

# Whether the Node comes back under its name, with its disks.
DisruptionKind = Literal["reboot", "removal"]
# `last` pods serve the others, and their system lifts their PodDisruptionBudgets. `bound` ones ignore a cordon.
PodPlace = Literal["last", "bound"] | None


@dataclass(frozen=True)
class PendingRestore:
    """Controllers act on restored objects before any write of ours could arrive, so guards correct the snapshot."""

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


@dataclass(frozen=True)
class Disruption:
    # Each with the name of its Node, which is empty if it has none.
    nodes: Mapping[Node, str]
    # The operation that stops them: upgrade, reboot, kubelet or remove; any other means that someone may pull the
    # nodes' plugs. Only the collection's own code sets it.
    reason: str
    for_good: Collection[Node] = ()
    # The user's own words for it. They are stored and shown, and decide nothing.
    label: str = ""
    # In the plan of a rollback, the versions of Talos that the nodes go back to.
    rolls_back_to: Collection[Version] = ()

    @property
    def node(self) -> Node:
        """Only `problems_with` is asked about more than one node."""
        return next(iter(self.nodes))

    @property
    def name(self) -> str:
        return self.nodes[self.node]

    @property
    def is_rolling(self) -> bool:
        return self.reason in ("upgrade", "reboot", "kubelet")

    @property
    def is_together(self) -> bool:
        return not self.is_rolling and self.reason != "remove"

    def kind_for(self, node: Node) -> DisruptionKind:
        return "removal" if node in self.for_good else "reboot"


@dataclass(frozen=True, eq=False)
class Limit:
    """A limit on how much of something may be down at once, such as the pods of a PodDisruptionBudget.

    A node whose own share is over the limit can still go, without the others: its drain takes one pod at a time.
    """

    name: str
    allowed: int
    shares: Mapping[str, int]

    @classmethod
    def of_volume(cls, name: str, holders: Iterable[str]) -> "Limit":
        return cls(f"volume {name}", 1, dict.fromkeys(holders, 1))


@dataclass(frozen=True)
class DrainTerms:
    # The pods that are left where they are.
    spares: Callable[[Document], bool] = lambda pod: False
    # Why a pod must wait for what the cordon starts, such as a switchover. Until then a refused eviction is expected.
    holds: Callable[[Document], str | None] = lambda pod: None
    # Asked when only `last` pods are left, with those: why the drain may not go on, or is not done.
    blockers: Callable[[Sequence[Document]], Iterable[str]] = lambda pods: ()
    # For check mode, what it would wait for.
    forecast: Sequence[str] = ()


class Guard:
    """By default, every method allows the disruption."""

    # Under which `prepare` saves in the node's record what `restore` puts back.
    key = ""
    # A pod with this label serves volumes, so its own claims do not make it a client.
    server_label = ""
    # What messages call the system. Without a name, a diagnosis does not ask for its `findings`.
    system = ""

    def findings(self) -> Iterable[Finding]:
        """Return what is wrong with the system now. It neither writes nor waits. The hosts are names of Nodes."""
        return ()

    def leftovers(self) -> Iterable[Problem]:
        """Report the cluster-wide changes that a killed run has left behind."""
        return ()

    def tidy(self) -> None:
        """Undo the `leftovers`. Every playbook that takes the Lease begins with this."""

    def limits(self) -> Iterable[Limit]:
        """Return the limits on which nodes may be down together."""
        return ()

    def problems_with(self, disruption: Disruption) -> Iterable[Problem]:
        """Return why these nodes may not stop. This is asked before any change, so it only reads."""
        return ()

    def admit(self, disruption: Disruption) -> None:
        """Wait until the node's maintenance may begin, or refuse. This only reads."""

    def prepare(self, disruption: Disruption) -> Sequence[Step]:
        """Return the steps that must come before the drain. It only reads, and may refuse."""
        return ()

    def place_of(self, pod: Document) -> PodPlace:
        return None

    def drain_terms(self, disruption: Disruption) -> DrainTerms:
        """Wait until the node may be drained, or refuse. Return how to drain it."""
        return DrainTerms()

    def clear(self, disruption: Disruption) -> None:
        """Wait until the node may stop at this very moment, or refuse. This only reads."""

    def health_blockers(self, disruption: Disruption) -> Iterable[str]:
        """Return what is not yet healthy, now that the node is back."""
        return ()

    def restore(self, node: Node, wait: bool) -> bool:
        """Undo `prepare`, and with `wait` see the repair through. Return whether that changed anything."""
        return False

    def removal_steps(self, name: str) -> Iterable[str]:
        """Describe, for a plan, what removing this Node would do."""
        return ()

    def losses(self, disruption: Disruption) -> Iterable[Problem]:
        """Return what would be lost if the Node were removed at this moment."""
        return ()

    def forget(self, name: str) -> None:
        """Clean up after the Node has been deleted."""

    # The rest is asked in this order, as the whole cluster goes off and comes on. Each step may be repeated.

    def quiesce_problems(self) -> Iterable[Problem]:
        """Return why the system cannot be quiesced. This only reads."""
        return ()

    def pause(self) -> None:
        """Prepare for the pods with volumes to be stopped."""

    def quiesce(self) -> None:
        """Quiesce the system, once those pods have stopped and every Node is cordoned."""

    def resume_blockers(self, names: Mapping[str, datetime | None]) -> Iterable[str]:
        """Return why pods with volumes may not start yet. `names` has each Node with the time it went off."""
        return ()

    def unpause(self) -> None:
        """Undo `pause`, and nothing else."""

    def unrecovered(self) -> Iterable[str]:
        """Return what has not recovered from the shutdown."""
        return ()

    # These two are asked for a shutdown of some nodes too.

    def manual_workloads(self) -> Mapping[str, Sequence[str]]:
        """By Node, name what runs there and may not start again by itself. The record keeps the names."""
        return {}

    def not_restarted(self, manual_workloads: Collection[str]) -> Iterable[Problem]:
        """Return what is off and waits for the user. After a power cut, no names were kept."""
        return ()

    def kubernetes_ca_problems(self) -> Iterable[Problem]:
        """Return why the system would hold up the drains that follow a rotation of the Kubernetes CA."""
        return ()

    # These two are asked when etcd is restored from a snapshot.

    def correct_snapshot(self, pending: PendingRestore) -> Corrections:
        """Correct the snapshot's objects that no longer match the machines. The API may be down; this only reads."""
        return Corrections()

    def after_restore(self) -> Iterable[Problem]:
        """The API is back. Restart what caches the old state, and return what the operator still has to repair."""
        return ()


class GuardPreset(Protocol):
    """The class of a `Guard`."""

    @property
    def system(self) -> str: ...

    def __call__(self, session: Any) -> Guard: ...
