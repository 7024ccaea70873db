"""Offering data disks to Longhorn, through the label and annotation of their Nodes."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..._base.commands import again
from ..._base.errors import Problem, merge_hosts, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import NODE, Kubernetes
from ..._clients.talos_api import Query, Resource
from ..._cluster.machines.observe import EXTENSIONS, NODE_NAME
from ..._cluster.readiness import node_blockers
from ..._cluster.record.service import node_names
from ..._cluster.record.store import Records
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from . import checks
from .api import read_longhorn
from .checks import DataVolume
from .observed import Longhorn
from .preset import (
    DISK_LABEL,
    DISKS_ANNOTATION,
    MOUNT_POINT,
    PRESET,
    TAGS_ANNOTATION,
    VOLUME,
    LonghornV1,
    taint_problems,
)
from .variables import LonghornNodeVariables

VOLUME_STATUS: Query = ("volumestatus", f"u-{VOLUME}")
MOUNT_STATUS: Query = ("mountstatuses.block.talos.dev", f"u-{VOLUME}")
# Longhorn looks at its disks twice a minute.
DISK_TIMEOUT = 120


@dataclass
class Registration:
    # By host: registered, ready, ignored, waiting or skipped.
    states: dict[str, str] = field(default_factory=dict)
    # By host, the labels and annotations that were changed.
    changes: dict[str, Document] = field(default_factory=dict)
    # By host, what its Node offers to Longhorn. It is empty for a host that is skipped or waiting.
    before: dict[str, Document] = field(default_factory=dict)
    after: dict[str, Document] = field(default_factory=dict)


def register(session: Session, nodes: Sequence[Node], allow_waiting: bool) -> Registration:
    outcome = Registration({node.name: "skipped" for node in nodes})
    for node in nodes:
        outcome.before[node.name], outcome.after[node.name] = {}, {}
    with_disk = [node for node in nodes if node.settings.storage_preset == PRESET]
    nodes = _in_service(session.records, with_disk, allow_waiting)
    if not nodes:
        return outcome
    known = dict(zip(nodes, node_names(session.records, nodes), strict=True))
    volumes = _settled_volumes(session, nodes)
    pending = {node: found for node in nodes if (found := checks.pending_problem(volumes[node], node.settings))}
    fit = [node for node in nodes if node not in pending]
    waiting = [problem.on(node.name) for node, problem in pending.items()]
    faults = [each.on(node.name) for node in fit for each in checks.volume_problems(volumes[node], _variables(node))]
    refuse_if_any(faults if allow_waiting else [*waiting, *faults])
    session.warn_all(merge_hosts(waiting))
    outcome.states |= {node.name: "waiting" if node in pending else "registered" for node in nodes}

    names = {node: known[node] for node in fit}
    metadata = _metadata_of(session, names)
    outcome.changes = _label(session, names, metadata)
    for node, live in metadata.items():
        outcome.before[node.name] = _offer(live)
        outcome.after[node.name] = _offer(merged(live, outcome.changes.get(node.name, {})))
    longhorn = read_longhorn(session.kubernetes) if fit else None
    # Definitions without a node mean that Longhorn has not started yet, which is fine: disks come first.
    if longhorn and longhorn.nodes:
        refuse_if_any(taint_problems(session.kubernetes, {name: node for node, name in names.items()}))
        outcome.states |= _confirm(session, longhorn, names, volumes)
    return outcome


def _variables(node: Node) -> LonghornNodeVariables:
    return LonghornNodeVariables.of(node.settings)


def _in_service(records: Records, nodes: list[Node], allow_unknown: bool) -> list[Node]:
    record = records.read() if nodes else None
    if record is None:
        return [] if allow_unknown else nodes
    serving = [node for node in nodes if record.entry(node.name).state == "in-service"]
    return [node for node in serving if record.entry(node.name).node_name or not allow_unknown]


def _read(session: Session, nodes: Sequence[Node], *queries: Query) -> dict[tuple[Node, Query], list[Resource]]:
    proxy = session.cluster.controlplanes[0].address if nodes[1:] else None
    answers = session.talos.get_each(proxy, [(node.address, query) for node in nodes for query in queries])
    return {(node, query): answers[node.address, query] for node in nodes for query in queries}


def _settled_volumes(session: Session, nodes: Sequence[Node]) -> dict[Node, DataVolume]:
    volumes: dict[Node, DataVolume] = {}

    def unsettled() -> Iterator[str]:
        awaited = [node for node in nodes if node not in volumes]
        answers = _read(session, awaited, EXTENSIONS, VOLUME_STATUS, MOUNT_STATUS)
        for node in awaited:
            volume = DataVolume(
                extensions=[each.spec["metadata"]["name"] for each in answers[node, EXTENSIONS]],
                status=next((each.spec for each in answers[node, VOLUME_STATUS]), None),
                is_mounted=any(each.spec.get("target") == MOUNT_POINT for each in answers[node, MOUNT_STATUS]),
            )
            if volume.is_settled:
                volumes[node] = volume
            else:
                yield f"{node.name} has not mounted {MOUNT_POINT} (the volume is {dig(volume.status, 'phase')})"

    session.wait("the data volumes", unsettled, left=f"No disk was registered. Run {again('site')}.")
    return volumes


def _to_label(names: Mapping[Node, str]) -> dict[Node, str]:
    """Talos itself labels the nodes that register through their config."""
    return {node: name for node, name in names.items() if _variables(node).storage_register == "api"}


def _metadata_of(session: Session, names: Mapping[Node, str]) -> dict[Node, Document]:
    """Read the Nodes, once those that have to be labelled exist."""
    if not names:
        return {}
    live, needed = _metadata_of_nodes(session.kubernetes), list(_to_label(names).values())
    if not session.check_mode and not live.keys() >= set(needed):
        session.wait("the Nodes", lambda: node_blockers(session.kubernetes, needed, need_ready=False))
        live = _metadata_of_nodes(session.kubernetes)
    return {node: live.get(name, {}) for node, name in names.items()}


def _offer(metadata: Document) -> Document:
    """Return what a Node's label and annotations offer to Longhorn."""
    disks = (each for each in _annotated_list(metadata, DISKS_ANNOTATION) if isinstance(each, dict))
    disk = next((each for each in disks if each.get("path") == MOUNT_POINT), {})
    return {
        "registered": bool(disk) and dig(metadata, "labels", DISK_LABEL) == "config",
        "path": disk.get("path"),
        "tags": disk.get("tags", []),
        "reserved": disk.get("storageReserved", 0),
        "node_tags": _annotated_list(metadata, TAGS_ANNOTATION),
    }


def _annotated_list(metadata: Document, key: str) -> list[Any]:
    """Longhorn ignores an annotation that is no JSON list, as one that was edited by hand may be."""
    try:
        value = json.loads(dig(metadata, "annotations", key, default="[]"))
    except ValueError:
        return []
    return value if isinstance(value, list) else []


def _label(session: Session, names: Mapping[Node, str], metadata: Mapping[Node, Document]) -> dict[str, Document]:
    ours = _to_label(names)
    changes = {node: change for node in ours if (change := _change(node, metadata[node]))}
    if changes and not session.check_mode:
        refuse_if_any(_identity_problems(session, {node: ours[node] for node in changes}))
        in_parallel(lambda node: session.kubernetes.merge(NODE, ours[node], None, {"metadata": changes[node]}), changes)
    return {node.name: change for node, change in changes.items()}


def _metadata_of_nodes(kubernetes: Kubernetes) -> dict[str, Document]:
    return {each["metadata"]["name"]: each["metadata"] for each in kubernetes.find(NODE)}


def _change(node: Node, metadata: Document) -> Document:
    preset, settings = LonghornV1(), node.settings
    wanted: Document = {"labels": preset.node_labels(settings), "annotations": preset.node_annotations(settings)}
    changes = {
        part: {key: value for key, value in entries.items() if dig(metadata, part, key) != value}
        for part, entries in wanted.items()
    }
    return {part: entries for part, entries in changes.items() if entries}


def _identity_problems(session: Session, names: Mapping[Node, str]) -> Iterator[Problem]:
    """The disk that was checked must be that of the Node that is labelled."""
    for (node, _), answer in _read(session, list(names), NODE_NAME).items():
        if (found := next((each.spec["nodename"] for each in answer), "unnamed")) != names[node]:
            cause = f"the machine at {node.address} is {found}, not {names[node]}"
            yield Problem("ansible_host", cause, "Correct the address.", (node.name,))


def _confirm(
    session: Session, longhorn: Longhorn, names: Mapping[Node, str], volumes: Mapping[Node, DataVolume]
) -> dict[str, str]:
    def blockers(fault_of: Callable[[Longhorn, str], str]) -> list[str]:
        heeded = {node: name for node, name in names.items() if not checks.ignored_problem(longhorn, name)}
        return [f"{node.name}: {fault}" for node, name in heeded.items() if (fault := fault_of(longhorn, name))]

    def probe(fault_of: Callable[[Longhorn, str], str]) -> list[str]:
        nonlocal longhorn
        longhorn = read_longhorn(session.kubernetes) or longhorn
        return blockers(fault_of)

    for what, fault_of, timeout in (
        ("Longhorn on the nodes", checks.node_fault, session.settings.wait_timeout),
        ("the disks to be Ready", checks.disk_fault, min(DISK_TIMEOUT, session.settings.wait_timeout)),
    ):
        if not session.check_mode and blockers(fault_of):
            session.wait(what, partial(probe, fault_of), timeout=timeout, left="The Nodes are labelled.")

    states, warnings, faults = {}, [], []
    for node, name in names.items():
        disk = checks.own_disk(longhorn, name)
        if ignored := checks.ignored_problem(longhorn, name):
            states[node.name] = "ignored"
            warnings.append(ignored.on(node.name))
        elif disk and not disk.fault:
            states[node.name] = "ready"
            warnings += (problem.on(node.name) for problem in checks.drift_problems(disk, _variables(node)))
            if wrong := checks.size_problem(disk, volumes[node]):
                faults.append(wrong.on(node.name))
    session.warn_all(merge_hosts(warnings))
    refuse_if_any(faults)
    return states
