"""The steps that a run of upgrade.yml takes: those of the route, and what has to come before and after them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from ..._base.versions import Version
from ..._cluster.record.contract import contract_move
from ..._cluster.record.maintenance import Maintenance, maintenance_of
from ..._cluster.route.route import RouteStep, Versions
from ..._cluster.route_pins import Pins
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._inventory.cluster import Node

FILE = "route-steps"

# `upgrade`: a plain upgrade with the step's pins. `chart`: the collection moves a chart. `commit`: somebody else has to
# move it, so the run ends. `wait`: they have done so, and its rollout is unfinished.
Action = Literal["upgrade", "chart", "commit", "wait"]


@dataclass(frozen=True)
class RunStep:
    title: str
    action: Action
    pins: Pins
    # For a chart: its system, the variable with its version, the name of its release, and who owns that.
    component: str = ""
    variable: str = ""
    release: str = ""
    owner: str = ""

    @property
    def chart_version(self) -> Version:
        return Version.parse(self.pins.charts[self.variable])


def run_steps_for(session: Session, state: ClusterState, route: Sequence[RouteStep]) -> list[RunStep]:
    move = contract_move(state.record, session.settings)
    # The installer judges the config that a node runs, so the contract moves last, unless its move has begun.
    contract = state.record.contract if move and not state.record.moving_to else ""
    steps = [_run_step(step, contract) for step in route]
    if route and _must_finish_first(session, state, route[0]):
        pins = pins_for(versions_before(state, route), contract)
        steps.insert(0, RunStep("Finish what an earlier run began", "upgrade", pins))
    if move and contract:
        steps.append(RunStep(f"Move from {move}", "upgrade", Pins()))
    elif not steps or steps[-1].action != "upgrade":
        steps.append(RunStep("Roll out any other change that needs a reboot", "upgrade", Pins()))
    return [replace(step, pins=replace(step.pins, snapshots=len(steps))) for step in steps]


def _run_step(step: RouteStep, contract: str) -> RunStep:
    pins = pins_for(step.after, contract)
    if step.kind != "chart":
        return RunStep(str(step), "upgrade", pins)
    action: Action = "chart"
    if step.owner:
        action = "wait" if step.is_begun else "commit"
    return RunStep(str(step), action, pins, step.component, step.variable, step.release, step.owner or "")


def pins_for(versions: Versions, contract: str) -> Pins:
    return Pins(_as_text(versions.talos), str(versions.kubernetes), _as_text(versions.charts), contract)


def _as_text(versions: Mapping[str, Version]) -> dict[str, str]:
    return {name: str(version) for name, version in versions.items()}


def versions_before(state: ClusterState, route: Sequence[RouteStep]) -> Versions:
    """Return the versions that the cluster runs. Without a route, the charts have the inventory's."""
    talos = {node.name: machine.version for node, machine in state.machines.items()}
    if not route:
        return Versions(talos, newest_kubernetes(state))
    first = route[0]
    charts = dict(first.after.charts)
    if first.kind == "chart" and not first.is_begun:
        charts[first.variable] = first.source
    return Versions({**first.after.talos, **talos}, newest_kubernetes(state), charts)


def newest_kubernetes(state: ClusterState) -> Version:
    configs = (machine.config for machine in state.machines.values() if machine.config)
    return max(version for config in configs for version in config.kubernetes_versions.values())


def _must_finish_first(session: Session, state: ClusterState, first: RouteStep) -> bool:
    """Whether a run was killed at the end of a step, when every node had its version but one was not back in service.

    The next step would take that maintenance for its own, and so give a worker the next version before the
    control planes, or move Kubernetes or a chart while that node is still out of service.
    """
    if state.record.moving_to:
        return True
    interrupted = dict(_interrupted(state))
    if first.kind == "chart":
        return bool(interrupted)
    if first.kind == "kubernetes":
        return bool(interrupted) and newest_kubernetes(state) < first.target
    return any(
        state.machines[node].version < first.after.talos[node.name] and _is_past_its_change(session, node, maintenance)
        for node, maintenance in interrupted.items()
        if node.name in first.hosts
    )


def _interrupted(state: ClusterState) -> Iterator[tuple[Node, Maintenance]]:
    for node in state.machines:
        if maintenance := maintenance_of(state.record.node(node.name)):
            yield node, maintenance


def _is_past_its_change(session: Session, node: Node, maintenance: Maintenance) -> bool:
    if maintenance.purpose == "kubelet" or maintenance.step == "changed":
        return True
    return maintenance.has_rebooted(session.talos.boot_id(node.address))


def keep_for_run(session: Session, steps: Sequence[RunStep]) -> None:
    session.run_file(FILE).write_text(json.dumps([asdict(step) for step in steps]))


def kept_steps(session: Session) -> list[RunStep]:
    stored = json.loads(session.run_file(FILE).read_text())
    return [RunStep(**{**step, "pins": Pins(**step["pins"])}) for step in stored]
