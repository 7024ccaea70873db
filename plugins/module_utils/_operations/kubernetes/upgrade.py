"""The second half of upgrade.yml, which follows the nodes' new images."""

from functools import partial
from typing import Any

from ..._base.versions import Version
from ..._base.workloads import is_ready
from ..._clients.kubernetes import NODE
from ..._cluster.record.contract import is_settled
from ..._cluster.record.format import Record
from ..._cluster.record.maintenance import maintenance_of
from ..._cluster.record.service import read_record
from ..._cluster.state import observe_running
from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation, Report
from ..._engine.rollout import describe_waves, in_waves, rollout
from ..._inventory.cluster import Node
from ..contract.move import END_MOVE, MoveContract
from .control_plane import control_plane_has_moved, kubelet_version, plan_control_plane
from .kubelet import KubeletWork
from .stages import STAGES


class KubernetesUpgrade(Operation):
    name = "kubernetes"

    def plan(self) -> Plan:
        """Each part is planned only when it is reached, because replicas and pods move meanwhile."""
        self._contract, self._upgraded = MoveContract(self.session, self.nodes), set[Node]()
        control_plane = partial(plan_control_plane, self.session, [node.name for node in self.nodes], self._upgraded)
        return Plan([Step.check(self._contract.plan), Step.check(control_plane), Step.check(self._plan_kubelets)])

    def result(self, report: Report) -> dict[str, Any]:
        moved = self._contract.returned.get("moved", [])
        changed = [node.name for node in self.nodes if node in self._upgraded or node.name in moved]
        if report.changed and not changed:
            # Only the cluster's own objects or its record changed, for which its first host stands.
            changed = [self.nodes[0].name]
        stages = list(dict.fromkeys(step.id for step in report.changes if step.id in STAGES))
        return {"stages": stages, "changed_hosts": changed}

    def _plan_kubelets(self) -> Plan:
        session, record = self.session, read_record(self.session)
        if not is_settled(record, session.settings) and not session.assumes_done(END_MOVE):
            return Plan()
        target, versions = session.settings.kubernetes_version, self._old_kubelets(record)
        if not versions or not control_plane_has_moved(session, observe_running(session)):
            return Plan()
        waves = in_waves(session, record, list(versions))
        title = describe_waves(waves, {node: [f"kubelet {running} to {target}"] for node, running in versions.items()})
        return Plan([rollout(self, title, lambda: waves, partial(KubeletWork, session))], heading="Kubelets")

    def _old_kubelets(self, record: Record) -> dict[Node, Version | None]:
        registered = {each["metadata"]["name"]: each for each in self.session.kubernetes.find(NODE)}
        versions = {}
        for node in self.nodes:
            entry = record.node(node.name)
            resource = registered.get(entry.node_name) if entry and entry.state != "removed" else None
            running = kubelet_version(resource)
            is_off = entry is not None and entry.state == "out-of-service" and not is_ready(resource)
            if maintenance_of(entry) or (running and running < self.session.settings.kubernetes_version and not is_off):
                versions[node] = running
        return versions
