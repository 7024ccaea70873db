"""Which nodes are out of service.

Before a step changes something, it saves the earlier value under a key of its own in the node's journal. The node is
back in service when the last key is released.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._base.workloads import is_ready
from ..._clients.kubernetes import NODE, Kubernetes
from ..._inventory.cluster import Node
from ..session import Session
from .format import Record
from .store import Records

# Held from reading a gate until the node is claimed, so that two forks cannot both pass.
GATE_LOCK = "service"
# The keys of a node that was switched off, and of one whose data disk is being replaced.
POWER, DISK = "power", "disk"


def node_name(records: Records, node: Node) -> str:
    return node_names(records, [node])[0]


def node_names(records: Records, nodes: Sequence[Node]) -> list[str]:
    """Refuse rather than guess a name. Under a wrong name, a node would seem to hold nothing."""
    record = records.read()
    names = {node: record.entry(node.name).node_name if record else "" for node in nodes}
    unknown = Problem("the cluster record", "it does not know the node", f"Run {command('site')}.")
    refuse_if_any(unknown.on(node.name) for node, name in names.items() if not name)
    return list(names.values())


def is_dead(kubernetes: Kubernetes, name: str) -> bool:
    return not is_ready(kubernetes.get(NODE, name))


def dead_nodes(kubernetes: Kubernetes) -> list[str]:
    return [node["metadata"]["name"] for node in kubernetes.find(NODE) if not is_ready(node)]


def is_cordoned(kubernetes: Kubernetes, name: str) -> bool:
    return bool((kubernetes.get(NODE, name) or {}).get("spec", {}).get("unschedulable"))


def cordoned_nodes(kubernetes: Kubernetes) -> frozenset[str]:
    return frozenset(node["metadata"]["name"] for node in kubernetes.find(NODE, fields="spec.unschedulable=true"))


def set_cordon(kubernetes: Kubernetes, name: str, cordoned: bool) -> bool:
    if kubernetes.get(NODE, name) is None or is_cordoned(kubernetes, name) == cordoned:
        return False
    kubernetes.merge(NODE, name, None, {"spec": {"unschedulable": cordoned or None}})
    return True


def names_out_of_service(records: Records) -> frozenset[str]:
    return frozenset(entry.node_name for entry in records.entries().values() if entry.state == "out-of-service")


def saved(records: Records, host: str, key: str) -> dict[str, Any] | None:
    entry = records.entry(host)
    return entry.journal.get(key) if entry else None


def saved_by_any(records: Records, key: str) -> dict[str, Any] | None:
    return next((entry.journal[key] for entry in records.entries().values() if key in entry.journal), None)


def claim(session: Session, node: Node, reason: str, key: str, earlier: Mapping[str, Any], label: str = "") -> bool:
    """Call this before the change. Values that are saved already stay, since a rerun would save our own."""

    def take_out(record: Record) -> None:
        entry = record.entry(node.name)
        if entry.state == "in-service":
            entry.state, entry.reason = "out-of-service", label or reason
            entry.operation = reason
        elif reason == "remove":
            # Whatever took the node out first, it may be wiped from here on.
            entry.operation = reason
        kept = entry.journal.setdefault(key, {})
        kept |= {name: value for name, value in earlier.items() if name not in kept}

    return session.records.update(take_out)


def release(records: Records, host: str, *keys: str) -> bool:
    return records.update(lambda record: record.entry(host).end(*keys))


def read_record(session: Session) -> Record:
    if record := session.records.read():
        return record
    raise Refusal(Problem(f"cluster {session.cluster.name}", "it has no record yet", f"Run {command('site')} first."))
