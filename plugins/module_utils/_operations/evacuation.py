"""Taking nodes out of service until resume.yml, for work on their hardware."""

from collections.abc import Mapping
from functools import partial

from .._base.errors import name_some
from .._cluster.disruption import guards
from .._cluster.disruption.drain import pod_problems
from .._cluster.disruption.holds import is_stopped_by_pause, pause_problems
from .._cluster.disruption.operation import EVACUATE
from .._cluster.record.service import node_names
from .._contracts.guard import Disruption
from .._contracts.plan import Plan, Step
from .._engine.maintenance import evacuate
from .._engine.operation import Operation
from .._inventory.cluster import Node


class Evacuate(Operation):
    name = "evacuate"
    needs_named_nodes = True

    def plan(self) -> Plan:
        session = self.session
        names = dict(zip(self.nodes, node_names(session.records, self.nodes), strict=True))
        problems = [*guards.problems_with(session, Disruption(names, EVACUATE)), *pod_problems(session, names)]
        problems += pause_problems(session)
        title = f"Move the replicas and pods off {name_some([node.name for node in names])}, one node at a time."
        step = Step(title, partial(self._evacuate, names), waves=lambda: [[node] for node in names])
        return Plan([step], problems, heading="Evacuation")

    def _evacuate(self, names: Mapping[Node, str]) -> bool:
        has_changed = False
        for node, name in names.items():
            if not is_stopped_by_pause(self.session, [node.name]):
                has_changed |= evacuate(self.session, Disruption({node: name}, EVACUATE))
        return has_changed
