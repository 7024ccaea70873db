"""A machine is known by what it is. Its inventory name, under which the record keeps it, is only a label."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from ..._inventory.cluster import Node
from ..._talos.etcd import short_name
from .format import NodeEntry, Record, node_key


@dataclass(frozen=True)
class Hardware:
    uuid: str
    macs: Collection[str]

    def is_in(self, entry: NodeEntry) -> bool:
        """Cheap boards share a UUID, so a MAC address has to agree too."""
        return entry.uuid == self.uuid and (bool(set(entry.macs) & set(self.macs)) if entry.macs else bool(entry.uuid))


def relabel(
    record: Record, nodes: Sequence[Node], hosts: Collection[str], look: Callable[[Node], Hardware | None]
) -> list[tuple[str, str]]:
    """Move entries to the hosts that stand for their machines now. Return each old key with its new one.

    `hosts` is the whole inventory. `look` asks a machine, and is called only for a host whose entry may have moved.
    """
    listed = set(map(node_key, hosts))
    moves = list(_merge_twins(record, nodes, listed))
    in_use = {key: entry for key, entry in record.nodes.items() if entry.state != "removed"}
    has_orphans = not listed.issuperset(in_use)
    # These sets spare most new hosts a search of the record. Moving an entry does not change them.
    names, uuids = {short_name(each.node_name) for each in in_use.values()}, {each.uuid for each in in_use.values()}
    for node in nodes:
        key = node_key(node.name)
        own = in_use.get(key)
        if own and (not node.hostname or _is_named_for(own, node)):
            continue
        has_namesake = node.hostname is not None and short_name(node.hostname) in names
        if not own and not has_orphans and not has_namesake:
            continue
        hardware = look(node)
        is_on_record = hardware.uuid in uuids if hardware else has_namesake
        if is_on_record and (source := _source(in_use, node, listed, hardware)) and source != key:
            for entries in (record.nodes, in_use):
                _swap(entries, source, key, keeps_removed=source in listed)
            moves.append((source, key))
    return moves


def may_have_moved(record: Record, node: Node) -> bool:
    """Whether the node's entry may belong to another host now. Only the whole cluster's hosts can settle that."""
    entry = record.node(node.name)
    return entry is not None and node.hostname is not None and not _is_named_for(entry, node)


def _source(entries: dict[str, NodeEntry], node: Node, listed: set[str], hardware: Hardware | None) -> str | None:
    """An entry that another host claims moves only if the names agree: otherwise two addresses are mixed up."""
    if hardware:
        found = (key for key, entry in entries.items() if hardware.is_in(entry))
        return next((key for key in found if key not in listed or _is_named_for(entries[key], node)), None)
    # With no machine to ask, the Node's name decides, for a host that has no machine on record.
    named = (key for key, entry in entries.items() if key not in listed and _is_named_for(entry, node))
    return None if node_key(node.name) in entries else next(named, None)


def _merge_twins(record: Record, nodes: Sequence[Node], listed: set[str]) -> Iterator[tuple[str, str]]:
    """Merge two entries for one machine. The host's entry keeps all that either has to restore."""
    by_node_name: dict[str, list[str]] = {}
    for key, entry in record.nodes.items():
        if entry.node_name and entry.state != "removed":
            by_node_name.setdefault(entry.node_name, []).append(key)
    by_key = {node_key(node.name): node for node in nodes}

    def claim(key: str) -> tuple[bool, bool]:
        return key in listed, key in by_key and _is_named_for(record.nodes[key], by_key[key])

    for pair in (pair for keys in by_node_name.values() for pair in combinations(keys, 2)):
        if not record.nodes.keys() >= set(pair):
            continue
        dropped, kept = sorted(pair, key=claim)
        twin, entry = record.nodes[dropped], record.nodes[kept]
        if claim(dropped) != claim(kept) and Hardware(twin.uuid, twin.macs).is_in(entry):
            del record.nodes[dropped]
            entry.journal, entry.armed = {**entry.journal, **twin.journal}, entry.armed or twin.armed
            if twin.state == "out-of-service":
                entry.state, entry.reason, entry.operation = twin.state, twin.reason, twin.operation
            yield dropped, kept


def _is_named_for(entry: NodeEntry, node: Node) -> bool:
    return node.hostname is not None and short_name(entry.node_name) == short_name(node.hostname)


def _swap(entries: dict[str, NodeEntry], source: str, key: str, keeps_removed: bool) -> None:
    """The host's earlier entry is kept under the old key, so that no entry is ever lost."""
    displaced, entries[key] = entries.get(key), entries.pop(source)
    if displaced and (keeps_removed or displaced.state != "removed"):
        entries[source] = displaced
