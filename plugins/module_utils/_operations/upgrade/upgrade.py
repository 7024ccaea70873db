"""The preflight of a roll over a whole cluster, and the order in which its nodes go."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..._base.errors import Problem, collecting, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.workloads import is_ready
from ..._clients.kubernetes import NODE
from ..._cluster.configure.plan import plan_nodes
from ..._cluster.disruption import guards
from ..._cluster.disruption.waves import plan_waves
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.record.contract import is_settled
from ..._cluster.record.format import Record
from ..._cluster.record.maintenance import turn_of
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import warn_of_unknown_nodes
from ..._engine.concurrency import is_still_up, warn_of_closed_window, window_has_closed, workers_at_once
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..contract.plan import plan_contract_move
from ..kubernetes.control_plane import (
    control_plane_has_moved,
    digest_notes,
    is_behind,
    kubelet_version,
    left_out_problem,
    observe_running,
    versions_of,
)
from .preflight import endpoint_outages, observe_for_roll, preflight_problems, pull_problems
from .work import Aim, Work, work_for

RETURN = "return to service without a reboot, since talos_window_end has passed"


@dataclass(frozen=True)
class Roll:
    # What each node needs, in words.
    steps: Mapping[Node, Sequence[str]] = field(default_factory=dict)
    waves: Sequence[list[Node]] = ()
    # Set when Kubernetes moves after the waves.
    kubernetes: str = ""
    notes: Sequence[str] = ()
    # Set when a move to another contract goes on, or ends, after the waves.
    contract: str = ""

    def lines(self) -> Iterator[str]:
        yield from self.notes
        for number, wave in enumerate(self.waves, 1):
            alike: dict[str, list[str]] = {}
            for node in wave:
                alike.setdefault("; ".join(self.steps[node]), []).append(node.name)
            yield from (f"Wave {number}: {', '.join(names)}: {steps}" for steps, names in alike.items())
        afterwards = [step for step in (self.contract, self.kubernetes) if step]
        yield from (f"{'Then ' if self.waves or index else ''}{step}" for index, step in enumerate(afterwards))
        if not (self.waves or afterwards):
            yield "Nothing to do."


def plan_roll(session: Session, nodes: Sequence[Node], aim: Aim) -> Roll:
    """Raises one Refusal with every problem."""
    target, hosts = session.settings.kubernetes_version, [node.name for node in nodes]
    is_closed = window_has_closed(session)
    state = observe_for_roll(session, nodes)
    warn_of_unknown_nodes(session)
    new = [node for node in nodes if state.probes[node].access is Access.MAINTENANCE]
    notes = [f"Skipped {name_some([node.name for node in new])}: not installed, which site.yml does."] if new else []
    problems: list[Problem] = []
    works: dict[Node, Work] = {}
    contract = plan_contract_move(session, state.record) if aim == "upgrade" else None
    with collecting(problems):
        plan = contract.plan if contract else plan_nodes(session, state, [node for node in nodes if node not in new])
        notes += (f"Skipped {node.name}: {reason}." for node, reason in plan.skipped.items() if node in nodes)
        planned = [node for node in plan.nodes if node in nodes]
        works = in_parallel(lambda node: work_for(session, state, plan.nodes[node], aim), planned)

    moves = aim == "upgrade" and any(_awaits_kubernetes(session, work) for work in works.values())
    if moves and (problem := left_out_problem(state, hosts, target)):
        session.warn(problem)
        moves = False
    if idle := [node.name for node, work in works.items() if work.rollback and not work.rolls_back]:
        notes.append(f"Skipped {name_some(idle)}: on the image from before the last upgrade already.")
    works = {node: work for node, work in works.items() if work.steps}
    if moves and all(_is_kubelet_turn(work) and len(work.steps) == 1 for work in works.values()):
        # The kubelets' own roll begins with them.
        works = {}
    if is_closed and (works or moves):
        warn_of_closed_window(session, "all that is not begun")
        works, moves = {node: work for node, work in works.items() if work.turn}, False
    returning = [
        node for node, work in works.items() if is_closed and work.turn and is_still_up(session, node, work.turn)
    ]
    works = {node: work for node, work in works.items() if node not in returning}
    # A node that the move has harmed must not stand in the way back.
    if works or moves or (contract and not contract.move.goes_back):
        problems += preflight_problems(session, state, nodes, works, moves_kubernetes=moves)
    if outages := endpoint_outages(session, state, works, contract, nodes, moves_kubernetes=moves):
        sole, occasions = outages
        notes.append(sole.announcement(occasions))
        problems += sole.consent_problems(session, occasions)
    refuse_if_any(problems or pull_problems(session, works))
    if contract:
        contract.write_files(session)
        notes += contract.lines(session)
    oldest = min(
        (version for each in state.machines.values() for version in versions_of(each).values()), default=target
    )
    kubernetes = f"Kubernetes {oldest} to {target}: the control plane in stages, then the kubelets." if moves else ""
    if moves:
        notes += digest_notes(state.machines.values())
    steps = {node: [RETURN] for node in returning} | {node: work.steps for node, work in works.items()}
    waves = _waves(session, state.record, list(steps), with_canary=bool(contract and contract.needs_canary))
    return Roll(steps, waves, kubernetes, notes, contract.live_step(session, nodes) if contract else "")


def plan_kubelet_roll(session: Session, nodes: Sequence[Node]) -> Roll:
    """Planned only once the control plane has moved, as replicas move too."""
    target, record = session.settings.kubernetes_version, read_record(session)
    if not is_settled(record, session.settings) and not session.check_mode:
        return Roll()
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    steps = {}
    for node in nodes:
        entry = record.node(node.name)
        resource = registered.get(entry.node_name) if entry and entry.state != "removed" else None
        running = kubelet_version(resource)
        is_off = entry is not None and entry.state == "out-of-service" and not is_ready(resource)
        if turn_of(entry) or (running and running < target and not is_off):
            steps[node] = [f"kubelet {running} to {target}"]
    if not steps or (not session.check_mode and not control_plane_has_moved(observe_running(session), target)):
        return Roll()
    return Roll(steps, _waves(session, record, list(steps)))


def _awaits_kubernetes(session: Session, work: Work) -> bool:
    return is_behind(work.plan.machine, session.settings.kubernetes_version) or _is_kubelet_turn(work)


def _is_kubelet_turn(work: Work) -> bool:
    return work.turn is not None and work.turn.purpose == "kubelet"


def _waves(session: Session, record: Record, nodes: Sequence[Node], *, with_canary: bool = False) -> list[list[Node]]:
    """Those whose turn was interrupted, then each control plane with the etcd leader last, then the workers."""
    interrupted = [node for node in nodes if turn_of(record.node(node.name))]
    rest = {record.entry(node.name).node_name: node for node in nodes if node not in interrupted}
    leading = [name for name, node in rest.items() if node.is_controlplane]
    if len(leading) > 1:
        etcd = read_etcd(session)
        leading.sort(key=lambda name: etcd.member(name, rest[name].address) == etcd.leader)
    workers, size = [name for name in rest if name not in leading], workers_at_once(session, record)
    canary, workers = ([workers[:1]], workers[1:]) if with_canary else ([], workers)
    planned = plan_waves(workers, guards.limits(session) if size > 1 and workers else [], size)
    waves = [
        interrupted,
        *([rest[name] for name in wave] for wave in (*canary, *([name] for name in leading), *planned)),
    ]
    return [wave for wave in waves if wave]
