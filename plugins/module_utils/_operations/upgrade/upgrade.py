"""The operations upgrade, reboot and rollback. Each checks the whole cluster, and then restarts nodes in waves."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation, Report
from ..._engine.rollout import describe_waves, in_waves, rollout
from ..kubernetes.upgrade import KubernetesUpgrade
from .images import pull_step
from .node import TalosWork, save_snapshot
from .survey import Survey
from .work import Aim

RETURN = "return to service without a reboot, since talos_window_end has passed"


class Upgrade(Operation):
    name = "upgrade"
    aim: ClassVar[Aim] = "upgrade"

    def plan(self) -> Plan:
        session, survey = self.session, Survey(self.session, self.nodes, self.aim)
        contract = survey.contract
        if survey.problems:
            return Plan(problems=survey.problems, confirmations=survey.confirmations)
        if contract and not contract.move.has_consent:
            return contract.proposal(session)
        self._work = {node: [RETURN] for node in survey.returning}
        self._work |= {node: each.steps for node, each in survey.works.items()}
        with_canary = bool(contract and contract.needs_canary)
        waves = in_waves(session, survey.state.record, list(self._work), with_canary=with_canary)
        afterwards = [contract.live_step(session, self.nodes)] if contract else []
        afterwards += filter(None, [survey.kubernetes])

        steps = contract.drafting(session) if contract else []
        if to_upgrade := [work.plan for work in survey.works.values() if work.upgrades]:
            steps.append(pull_step(session, to_upgrade))
        if self.aim == "upgrade" and (waves or afterwards):
            steps.append(Step("Save a snapshot of etcd.", partial(save_snapshot, session)))
        work = partial(TalosWork, session, aim=self.aim)
        step = rollout(self, describe_waves(waves, self._work), lambda: waves, work)
        covers = [f"{self.aim}-{node.name}" for node in survey.works]
        steps.append(replace(step, covers=covers, needs_lease=bool(waves), expects_change=bool(waves)))
        if self.aim == "upgrade":
            steps.append(Step.check(KubernetesUpgrade(session, self.nodes).plan, "\n   ".join(afterwards)))
        return Plan(steps, (), survey.confirmations, heading=self.name.capitalize(), notes=survey.notes)

    def result(self, report: Report) -> dict[str, Any]:
        return {"steps": {node.name: steps for node, steps in self._work.items()}}


class Reboot(Upgrade):
    name = aim = "reboot"
    needs_named_nodes = True


class RollBack(Upgrade):
    name = aim = "rollback"
    needs_named_nodes = True
