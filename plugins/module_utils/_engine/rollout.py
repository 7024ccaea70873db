"""The one loop over nodes. Every operation that reboots nodes or upgrades kubelets does it through `rollout`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from .._base.errors import Problem
from .._base.parallel import in_parallel
from .._cluster.disruption import guards
from .._cluster.disruption.holds import hold_on, leave
from .._cluster.disruption.waves import plan_waves
from .._cluster.etcd.reading import read_etcd
from .._cluster.hook_files import hook_file_problems
from .._cluster.record.format import Record
from .._cluster.record.maintenance import maintenance_of, read_maintenance
from .._cluster.record.wave_numbers import number_waves
from .._cluster.session import Session
from .._contracts.plan import Deferred, Step, Waves
from .._inventory.cluster import Node
from .concurrency import workers_at_once
from .maintenance import NodeMaintenance, NodeWork
from .operation import Operation, Report
from .runner import run_steps


def rollout(operation: Operation, title: str, waves: Callable[[], Waves], work: Callable[[Node], NodeWork]) -> Step:
    """Return the step that takes each node through its maintenance. A playbook may run its waves instead."""
    session, hosts = operation.session, [node.name for node in operation.nodes]

    def maintain(node: Node) -> Report:
        return run_steps(session, Step.check(partial(NodeMaintenance(work(node), hosts).whole, is_prepared=True)))

    def apply() -> bool:
        has_changed, planned = False, waves()
        number_waves(session, planned)
        for number, wave in enumerate(planned, 1):
            reports = in_parallel(maintain, wave, len(wave)).values()
            has_changed |= any(report.changed for report in reports)
            if not all(report.is_finished for report in reports):
                if hold := hold_on(session):
                    leave(session, hold, [node.name for later in planned[number:] for node in later])
                raise Deferred(has_changed=has_changed)
        return has_changed

    return Step(title, apply, waves=waves)


def waves_to_pause_for(session: Session, waves: Callable[[], Waves], *, is_repair: bool = False) -> Waves | None:
    """Return None if no node could begin, since an operation that is planned again would then pause for ever."""
    left = waves()
    if left and (not hold_on(session, is_repair=is_repair) or read_maintenance(session.records, left[0][0])):
        return left
    return None


def in_waves(session: Session, record: Record, nodes: Sequence[Node], *, with_canary: bool = False) -> Waves:
    """Order the nodes: interrupted ones, then each control plane with etcd's leader last, then the workers."""
    interrupted = [node for node in nodes if maintenance_of(record.node(node.name))]
    others = {record.entry(node.name).node_name: node for node in nodes if node not in interrupted}
    controlplanes = [name for name, node in others.items() if node.is_controlplane]
    if len(controlplanes) > 1:
        etcd = read_etcd(session)
        controlplanes.sort(key=lambda name: etcd.member(name, others[name].address) == etcd.leader)
    workers, size = [name for name in others if name not in controlplanes], workers_at_once(session, record)
    # An interrupted worker goes first anyway, so it is the canary.
    lacks_canary = with_canary and all(node.is_controlplane for node in interrupted)
    canary = [workers.pop(0)] if lacks_canary and workers else []
    limits = guards.limits(session) if size > 1 and workers else []
    named = [canary, *([name] for name in controlplanes), *plan_waves(workers, limits, size)]
    waves = [interrupted, *([others[name] for name in wave] for wave in named)]
    return [wave for wave in waves if wave]


def describe_waves(waves: Waves, work: Mapping[Node, Sequence[str]]) -> str:
    """Return a rollout's title. `work` says in words what each node needs."""
    lines = ["Take the nodes through their maintenance, wave by wave."] if waves else []
    for number, wave in enumerate(waves, 1):
        alike: dict[str, list[str]] = {}
        for node in wave:
            alike.setdefault("; ".join(work[node]), []).append(node.name)
        lines += (f"   Wave {number}: {', '.join(names)}: {steps}" for steps, names in alike.items())
    return "\n".join(lines)


def hook_files(session: Session) -> dict[str, Path]:
    settings = session.settings
    hooks = {"talos_before_node_tasks": settings.before_node_tasks, "talos_after_node_tasks": settings.after_node_tasks}
    return {name: path for name, path in hooks.items() if path}


def hook_problems(session: Session) -> Iterator[Problem]:
    for name, path in hook_files(session).items():
        yield from hook_file_problems(session.controller, name, path)
