"""A cluster at a glance. It reads only what a reader's credentials may."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..._base.errors import Problem, Unreachable, Unreadable
from ..._base.parallel import in_parallel, read_each
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, ApiError
from ..._cluster.configure.leaders import leader_problems
from ..._cluster.endpoint.restarts import endpoint_problem
from ..._cluster.endpoint.vip import vip_holders
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.machines.observe import observe_all, probe_all, probe_problem
from ..._cluster.record.format import Record
from ..._cluster.record.unfinished import left_out_problems
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import warn_of_unknown_nodes
from ..._inventory.cluster import Node
from ..._talos.etcd import Etcd, alarm_problem
from ..._talos.machine import Access, Machine, Probe
from .cluster_warnings import unfinished_operation_problems

HEADINGS = {key: key.upper() for key in "host role stage talos schematic kubernetes ready etcd api service".split()}
SHORT_ID = 12


def read_status(session: Session, nodes: Sequence[Node]) -> list[dict[str, Any]]:
    """Return a row for each node, with None for what could not be read."""
    probes = probe_all(session, list(dict.fromkeys([*session.cluster.controlplanes, *nodes])))
    machines = _read_machines(session, probes)
    registered: dict[str, Document] = {}
    etcd, record = None, None
    if members := [node for node in session.cluster.controlplanes if probes[node].access is Access.MEMBER]:
        with suppress(Unreadable):
            etcd = read_etcd(session, members)
        try:
            registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
            record = session.records.read()
        except Unreadable as error:
            session.warn(Problem(f"cluster {session.cluster.name}", str(error)))
    unfinished = unfinished_operation_problems(session) if record else []
    session.warn_all(map(alarm_problem, etcd.alarms if etcd else ()))
    if record:
        session.warn_all(unfinished or left_out_problems(record, nodes))
        warn_of_unknown_nodes(session)
        session.warn_all(problem for guard in session.guards for problem in guard.leftovers())
    session.warn_all(_credential_problems(session, {node: probes[node] for node in nodes}, bool(members), record))
    session.warn_all(probe_problem(session, node, probes[node]) for node in nodes if probes[node].remedy)
    rows = [_row(node, probes[node], machines.get(node), registered, etcd, record) for node in nodes]
    api_blockers = in_parallel(session.api_server_blocker, [node for node in members if node in nodes])
    for node, row in zip(nodes, rows, strict=True):
        row["api"] = None
        if node in api_blockers:
            row["api"] = "down" if api_blockers[node] else "ready"
        if row["armed"] and record and (armed := record.entry(row["host"]).armed):
            session.warn(Problem("its other boot slot", str(armed), armed.remedy, (row["host"],)))
    return rows


def _read_machines(session: Session, probes: dict[Node, Probe]) -> dict[Node, Machine]:
    """Read the machines. A node that has gone down since its probe becomes unreachable in `probes`."""
    with suppress(Unreachable):
        return observe_all(session, probes, with_config=False)

    def read_alone(node: Node) -> Machine | None:
        try:
            return observe_all(session, {node: probes[node]}, with_config=False).get(node)
        except Unreachable as error:
            probes[node] = Probe(Access.UNREACHABLE, probes[node].address, detail=str(error))
            return None

    return read_each(read_alone, probes)


def read_endpoint(session: Session) -> dict[str, Any]:
    """Our own client falls back to each API server, so the rows do not show whether the endpoint answers."""
    problem = endpoint_problem(session)
    if problem:
        session.warn(problem)
    return {
        "url": session.settings.endpoint,
        "ready": problem is None,
        "problem": str(problem) if problem else None,
        "vip": [node.name for node in vip_holders(session.talos, session.cluster.controlplanes)],
    }


def endpoint_line(endpoint: Mapping[str, Any]) -> str:
    holders = f", and {', '.join(endpoint['vip'])} holds the VIP" if endpoint["vip"] else ""
    return f"The API endpoint {endpoint['url']} is {'ready' if endpoint['ready'] else 'down'}{holders}."


def _credential_problems(
    session: Session, probes: Mapping[Node, Probe], has_members: bool, record: Record | None
) -> Iterator[Problem]:
    if untrusted := [node for node, found in probes.items() if found.access is Access.UNTRUSTED]:
        remedy = "Check the address, and give this cluster's bundle, or talos_talosconfig and talos_kubeconfig."
        if session.has_bundle:
            remedy = f"Check the address. {session.bundle_check.untrusted_remedy(probes[untrusted[0]].address)}"
        hosts = tuple(node.name for node in untrusted)
        yield Problem("the Talos API", "this run has no credentials for it", remedy, hosts)
    with suppress(Unreadable):
        if has_members and (problem := session.bundle_problem(ask_api=record is not None)):
            yield problem


def _row(
    node: Node,
    found: Probe,
    machine: Machine | None,
    registered: dict[str, Document],
    etcd: Etcd | None,
    record: Record | None,
) -> dict[str, Any]:
    entry = record.node(node.name) if record else None
    name = (machine.node_name if machine else None) or (entry.node_name if entry else None) or node.hostname
    resource = registered.get(name or "")
    # From the Node, since a reader may not ask the machine for its boot ID.
    armed = entry.armed_in(dig(resource, "status", "nodeInfo", "bootID")) if entry else None
    return {
        "host": node.name,
        "role": node.role,
        "address": found.address,
        "stage": machine.stage if machine else found.access.value,
        "talos": str(machine.version) if machine else None,
        "schematic": machine.booted.schematic_id if machine else None,
        "kubernetes": dig(resource, "status", "nodeInfo", "kubeletVersion"),
        "ready": is_ready(resource) if resource else None,
        "etcd": _etcd_role(etcd, node, name) if etcd and node.is_controlplane else None,
        "service": entry.state if entry else None,
        "armed": str(armed) if armed else None,
    }


def _etcd_role(etcd: Etcd, node: Node, name: str | None) -> str:
    member = etcd.member(name, node.address)
    if member is None:
        return "absent"
    if member.learner:
        return "learner"
    if etcd.problem_with(member):
        return "unhealthy"
    return "leader" if member == etcd.leader else "follower"


def as_table(rows: Sequence[dict[str, Any]], headings: Mapping[str, str] = HEADINGS) -> str:
    cells = [list(headings.values()), *([_cell(key, row[key]) for key in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(key: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "-"
    return value[:SHORT_ID] if key == "schematic" else str(value)


def health_blockers(session: Session, rows: Sequence[dict[str, Any]], endpoint: Mapping[str, Any]) -> Iterator[str]:
    """Say why the cluster is not healthy, from the status. What cannot be read counts against it."""
    if endpoint["problem"]:
        yield endpoint["problem"]
    for row in (row for row in rows if row["service"] != "removed"):
        is_voter = row["etcd"] in ("leader", "follower")
        faults = {
            f"it is {row['stage']}": row["stage"] != "running",
            "its Node is not Ready": not row["ready"],
            f"its etcd member is {row['etcd'] or 'unknown'}": row["role"] == "controlplane" and not is_voter,
            "its API server is down": row["api"] == "down",
            "it is out of service": row["service"] == "out-of-service",
        }
        if found := [fault for fault, holds in faults.items() if holds]:
            yield f"{row['host']}: {', and '.join(found)}"

    def cluster_problems() -> Iterator[str]:
        yield from map(str, unfinished_operation_problems(session))
        if problem := session.bundle_problem(ask_api=True):
            yield str(problem)

    def missing_leaders() -> Iterator[str]:
        return map(str, leader_problems(session))

    for ask in (cluster_problems, missing_leaders, *(guard.unrecovered for guard in session.guards)):
        try:
            yield from ask()
        except Unreadable as error:
            # A reader may not see Leases, volumes or databases.
            if not (isinstance(error, ApiError) and error.status == 403 and session.uses_given_credentials):
                yield str(error)
