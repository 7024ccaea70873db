"""The labels and taints that a worker may not give itself, set through the API. The record says which are ours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._base.errors import Problem, name_some, refuse_if_any
from ..._base.workloads import tolerates
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD
from ..._cluster.disruption.drain_rules import MIRROR, full_name, is_finished
from ..._cluster.record.format import NodeEntry, Record
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.forms import as_taints, is_restricted


@dataclass(frozen=True)
class Metadata:
    node: Node
    entry: NodeEntry
    live: Document

    @property
    def labels(self) -> dict[str, str]:
        written = {} if self.node.is_controlplane else self.node.settings.node_labels
        return {key: value for key, value in written.items() if is_restricted(key)}

    @property
    def taints(self) -> list[Document]:
        return [] if self.node.is_controlplane else as_taints(self.node.settings.node_taints)

    @property
    def wanted(self) -> dict[str, str]:
        return _by_name(self.labels, self.taints)

    @property
    def present(self) -> dict[str, str]:
        return _by_name(dig(self.live, "metadata", "labels", default={}), dig(self.live, "spec", "taints", default=[]))

    @property
    def changes(self) -> list[str]:
        wanted, present = self.wanted, self.present
        gained = [f"gets the {name}" for name, value in wanted.items() if present.get(name) != value]
        return gained + [f"loses the {name}" for name in self.entry.managed if name in present and name not in wanted]

    def __str__(self) -> str:
        return f"The Node of {self.node.name} {', and '.join(self.changes)}"

    def applied_to(self, live: Document | None) -> Document | None:
        if live is None:
            return None
        ours = {*self.entry.managed, *self.wanted}
        labels = {key: value for key, value in live["metadata"]["labels"].items() if f"label {key}" not in ours}
        taints = [each for each in dig(live, "spec", "taints", default=[]) if _taint_name(each) not in ours]
        metadata = {**live["metadata"], "labels": labels | self.labels}
        return {**live, "metadata": metadata, "spec": {**live["spec"], "taints": [*taints, *self.taints]}}


def metadata_changes(session: Session, record: Record, nodes: Sequence[Node]) -> list[Metadata]:
    return [each for each in _read(session, record, nodes) if each.changes]


def eviction_problems(session: Session, record: Record, nodes: Sequence[Node]) -> Iterator[Problem]:
    """A new NoExecute taint ends pods at once, past every PodDisruptionBudget and guard."""
    if session.cluster.allows("downtime"):
        return
    for each in _read(session, record, nodes):
        for taint in as_taints(each.node.settings.node_taints):
            if taint["effect"] != "NoExecute" or each.present.get(_taint_name(taint)) == taint.get("value", ""):
                continue
            pods = session.kubernetes.find(POD, fields=f"spec.nodeName={each.entry.node_name}")
            if victims := [full_name(pod) for pod in pods if _is_evicted(pod, taint)]:
                cause = f"{taint['key']}:NoExecute would end {name_some(victims)} at once, whatever their budgets"
                remedy = "Use NoSchedule, or evacuate the node and add -e talos_allow=downtime."
                yield Problem("talos_node_taints", cause, remedy, (each.node.name,))


def align_metadata(session: Session, nodes: Sequence[Node]) -> list[Metadata]:
    """Return the Nodes that changed. A managed label is recorded before it is set, and forgotten once it is gone."""
    record = session.records.read()
    if record is None:
        return []
    refuse_if_any(eviction_problems(session, record, nodes))
    found = _read(session, record, nodes)
    changed = [each for each in found if each.changes]
    if found and not session.check_mode:
        _record_managed(session, {each.node: {*each.entry.managed, *each.wanted} for each in found})
        for each in changed:
            session.kubernetes.update(NODE, each.entry.node_name, None, each.applied_to)
        _record_managed(session, {each.node: set(each.wanted) for each in found})
    return changed


def _read(session: Session, record: Record, nodes: Sequence[Node]) -> list[Metadata]:
    entries = {}
    for node in nodes:
        entry = record.node(node.name)
        is_wanted = node.settings.node_taints or any(map(is_restricted, node.settings.node_labels))
        if entry and entry.state != "removed" and (entry.managed or is_wanted):
            entries[node] = entry
    live = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)} if entries else {}
    return [Metadata(node, entry, live[entry.node_name]) for node, entry in entries.items() if entry.node_name in live]


def _record_managed(session: Session, managed: dict[Node, set[str]]) -> None:
    def change(record: Record) -> None:
        for node, own in managed.items():
            record.entry(node.name).managed = sorted(own)

    session.records.update(change)


def _by_name(labels: dict[str, str], taints: list[Document]) -> dict[str, str]:
    """Return the value of each label and taint, by its name in the record."""
    named = {f"label {key}": value for key, value in labels.items()}
    return named | {_taint_name(taint): taint.get("value", "") for taint in taints}


def _taint_name(taint: Document) -> str:
    return f"taint {taint['key']}:{taint['effect']}"


def _is_evicted(pod: Document, taint: Document) -> bool:
    stays = is_finished(pod) or MIRROR in dig(pod, "metadata", "annotations", default={})
    return not stays and not any(tolerates(each, taint) for each in dig(pod, "spec", "tolerations", default=[]))
