"""Giving many nodes their configs in one task. Starting talosctl is most of the cost, so they share their reads."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._base.errors import TalosError, Unreachable
from ..._base.parallel import PROCESS_WORKERS, in_parallel
from ..._clients.talos_api import Query, Resource
from ..._config.compare import compare
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..._talos.machine_config import MachineConfig
from ..diagnosis.failures import add_findings
from ..disruption.holds import is_stopped_by_pause
from ..machines.hardware import LINKS, macs_among
from ..machines.observe import CONFIG
from ..record.identity import confirm_identity, identity_problems
from ..session import Session
from ..state import ClusterState, Phase
from .converge import await_config, converge
from .plan import ConfigPlan, NodePlan

# Few enough that each machine was identified only moments before it is written to.
BATCH_SIZE = 25


def converge_all(session: Session, plan: ConfigPlan, failures: dict[str, str]) -> list[Node]:
    """Return the changed nodes. Those that restart nothing go last, side by side. None begins after a failure."""
    may_batch = plan.state.phase is Phase.RUNNING and not session.check_mode
    plain = {node: each for node, each in plan.nodes.items() if may_batch and each.is_plain}
    work = _Work(session, plan.state, failures)
    changed = [node for node, each in plan.nodes.items() if node not in plain and work.attempt(work.alone, each)]
    waiting = list(plain.values())
    while waiting and not failures and not work.is_paused_before(waiting):
        changed += work.batch(waiting[:BATCH_SIZE])
        del waiting[:BATCH_SIZE]
    return changed


@dataclass(frozen=True)
class _Work:
    session: Session
    state: ClusterState
    failures: dict[str, str]

    def attempt(self, step: Callable[[NodePlan], bool], plan: NodePlan) -> bool:
        try:
            return step(plan)
        except TalosError as error:
            add_findings(self.session, error)
            self.failures[plan.node.name] = self.session.controller.explain(error)
            return False

    def alone(self, plan: NodePlan) -> bool:
        if self.failures or (plan.has_work and self.is_paused_before([plan])):
            return False
        return converge(self.session, self.state, plan)

    def is_paused_before(self, plans: Sequence[NodePlan]) -> bool:
        hosts = [plan.node.name for plan in plans]
        # Check mode takes each node alone and writes to none, so it need not read the record again for each.
        record = self.state.record if self.session.check_mode else None
        return self.state.phase is Phase.RUNNING and is_stopped_by_pause(self.session, hosts, record)

    def batch(self, plans: Sequence[NodePlan]) -> list[Node]:
        """Change the nodes side by side. A node that the shared read does not confirm is read by itself."""
        talos, record = self.session.talos, self.state.record
        links = self._read(plans, LINKS)

        def send(plan: NodePlan) -> bool:
            if self.failures:
                return False
            macs = macs_among(links.get(plan.machine.address, ()))
            if not macs or any(identity_problems(record, plan.node, plan.machine, macs)):
                confirm_identity(talos, record, plan.node, plan.machine)
            talos.apply_config(plan.machine.probe, plan.rendered.config.text, "no-reboot")
            return True

        sent = self._side_by_side(send, plans)
        configs = self._read(sent, CONFIG)

        def confirm(plan: NodePlan) -> bool:
            running = configs.get(plan.machine.address)
            if not running or compare(MachineConfig(running[0].spec), plan.rendered.config):
                await_config(self.session, plan, plan.machine.address)
            return True

        return [plan.node for plan in self._side_by_side(confirm, sent)]

    def _side_by_side(self, step: Callable[[NodePlan], bool], plans: Sequence[NodePlan]) -> list[NodePlan]:
        workers = min(self.session.controller.forks, PROCESS_WORKERS)
        by_node = {plan.node: plan for plan in plans}
        succeeded = in_parallel(lambda node: self.attempt(step, by_node[node]), by_node, workers)
        return [plan for plan in plans if succeeded[plan.node]]

    def _read(self, plans: Sequence[NodePlan], query: Query) -> Mapping[str, Sequence[Resource]]:
        probes = self.state.probes.items()
        proxy = next(found.address for node, found in probes if node.is_controlplane and found.access is Access.MEMBER)
        with suppress(Unreachable):
            return self.session.talos.get_from_many(proxy, [plan.machine.address for plan in plans], *query)
        return {}
