"""The operations upgrade, reboot and rollback. Each checks the whole cluster, and then restarts nodes in waves."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation
from ..._engine.rollout import describe_waves, in_waves, rollout
from ..kubernetes.upgrade import KubernetesUpgrade
from .images import pull_step
from .node import TalosWork, save_snapshot
from .preflight import Preflight
from .work import Aim

RETURN = "return to service without a reboot, since no node may begin now"


class Upgrade(Operation):
    name = "upgrade"
    aim: ClassVar[Aim] = "upgrade"

    def plan(self) -> Plan:
        session, found = self.session, Preflight(self.session, self.nodes, self.aim)
        if found.problems:
            return Plan(problems=found.problems, confirmations=found.confirmations)
        if found.contract and not found.contract.move.has_consent:
            return found.contract.proposal(session)
        steps = found.contract.drafting(session) if found.contract else []
        if to_upgrade := [work.plan for work in found.works.values() if work.installs]:
            steps.append(pull_step(session, to_upgrade))
        if self.aim == "upgrade" and (found.works or found.returning or found.afterwards):
            steps.append(Step("Save a snapshot of etcd.", partial(save_snapshot, session)))
        steps.append(self._rollout(found))
        if self.aim == "upgrade":
            steps.append(Step.check(KubernetesUpgrade(session, self.nodes).plan, "\n   ".join(found.afterwards)))
        # An empty plan would be printed as "Nothing to do".
        is_shown = not found.is_held_back or any(step.title for step in steps)
        heading = self.name.capitalize() if is_shown else ""
        return Plan(steps, (), found.confirmations, heading=heading, notes=found.notes)

    def _rollout(self, found: Preflight) -> Step:
        work = {node: [RETURN] for node in found.returning} | {node: each.steps for node, each in found.works.items()}
        self.returned["steps"] = {node.name: steps for node, steps in work.items()}
        with_canary = bool(found.contract and found.contract.needs_canary)
        waves = in_waves(self.session, found.state.record, list(work), with_canary=with_canary)
        step = rollout(self, describe_waves(waves, work), lambda: waves, partial(TalosWork, self.session, aim=self.aim))
        covers = [f"{self.aim}-{node.name}" for node in found.works]
        return replace(step, covers=covers, needs_lease=bool(waves), expects_change=bool(waves))


class Reboot(Upgrade):
    name = aim = "reboot"
    needs_named_nodes = True


class RollBack(Upgrade):
    name = aim = "rollback"
    needs_named_nodes = True
