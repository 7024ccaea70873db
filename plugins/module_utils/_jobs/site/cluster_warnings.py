"""What is amiss in a running cluster, whatever its nodes' configs are."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem, Unreadable
from ..._cluster.record.journal import exclusive_operations
from ..._cluster.record.unfinished import left_out_problems
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._inventory.cluster import Node
from ..._talos.etcd import alarm_problem
from ..._talos.machine import Access
from .node_metadata import metadata_changes


def cluster_warnings(session: Session, state: ClusterState, nodes: Sequence[Node]) -> Iterator[str]:
    yield from (f"The record will follow the machine of {old} to its name {new}." for old, new in session.records.moves)
    unfinished = exclusive_operations(session.records.journal()).values()
    yield from map(str, unfinished or left_out_problems(state.record, nodes))
    yield from map(str, _alarm_problems(session, state))
    yield from (str(problem) for guard in session.guards for problem in guard.leftovers())
    yield from (f"{change}." for change in metadata_changes(session, state.record, nodes))
    entries = ((state.record.node(node.name), node) for node in nodes)
    serving = {entry.node_name: node for entry, node in entries if entry and entry.state == "in-service"}
    for storage in session.presets.storages.values():
        own = {name: node for name, node in serving.items() if session.presets.storage(node.settings) is storage}
        yield from map(str, storage.live_problems(session.kubernetes, own))


def _alarm_problems(session: Session, state: ClusterState) -> list[Problem]:
    causes = []
    for node in (node for node in session.cluster.controlplanes if state.probes[node].access is Access.MEMBER):
        try:
            return list(map(alarm_problem, session.talos.etcd_alarms(state.probes[node].address)))
        except Unreadable as error:
            causes.append(str(error))
    return [Problem("etcd", f"its alarms cannot be read: {'; '.join(causes)}")]
