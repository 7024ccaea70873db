"""The interface that every operation implements, and the report that the runner returns for it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from .._base.errors import Problem, name_some
from .._cluster.session import Credentials, Session
from .._cluster.unknown_nodes import UnknownNode
from .._contracts.plan import Confirmation, Plan, Step, Waves
from .._inventory.cluster import Node


@dataclass
class Report:
    """What the runner has done, or in check mode would do."""

    changes: list[Step] = field(default_factory=list)
    # False if a part of the plan was left for later, as when the maintenance window has closed.
    is_finished: bool = True
    # Set if the runner has stopped at a rollout, whose waves the playbook is to work through.
    waves: Waves | None = None
    # In check mode, what the steps would wait for.
    forecast: list[Problem] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return bool(self.changes)


class Operation(ABC):
    """Work on one cluster. `request` and `plan` only read: the write barrier refuses them any write."""

    # The name of its playbook, and of its entry in the journal.
    name: ClassVar[str]
    credentials: ClassVar[Credentials] = "any"
    # The exclusive operations which may be unfinished, because this one finishes or ends them.
    runs_during: Collection[str] = ()
    # Whether talos_nodes has to name its nodes, since it must never act on all of them by default.
    needs_named_nodes: ClassVar[bool] = False
    # Whether a run may have only one cluster, since a snapshot or a confirmation is meant for one.
    takes_one_cluster: ClassVar[bool] = False
    # Whether it has to stop if the cluster's members cannot be compared with the inventory.
    needs_every_member: ClassVar[bool] = False

    def __init__(self, session: Session, nodes: Sequence[Node]) -> None:
        """`nodes` are those that --limit and talos_nodes leave."""
        self.session, self.nodes = session, nodes
        # The module's own return values, which the plan and its steps fill in.
        self.returned: dict[str, Any] = {}

    def request(self) -> Plan:
        """Return the problems and confirmations that follow from the command alone, whatever the cluster's state."""
        return Plan()

    @abstractmethod
    def plan(self) -> Plan:
        """Return what is left to do, as read from the cluster and its journal. It may also raise a Refusal."""

    def unknown_node_problem(self, unknown: UnknownNode) -> Problem | None:
        """Return a problem if a member that the inventory lacks must stop the operation. Otherwise, warn of it."""
        self.session.warn(unknown.warning)
        return None

    def result(self, report: Report) -> dict[str, Any]:
        return self.returned

    def whole_cluster_request(self, risk: str, scope: str, needed: Sequence[Node]) -> Plan:
        """Require the cluster's name in talos_confirm, and all `needed` nodes in the run."""
        cluster, problems = self.session.cluster, []
        if left_out := [node.name for node in needed if node not in self.nodes]:
            cause = f"{scope}, and this run leaves out {name_some(left_out)}"
            problems.append(Problem(f"cluster {cluster.name}", cause, "Check --limit and talos_nodes."))
        confirmation = Confirmation.naming(cluster.name, f"{risk}, so it must name the cluster")
        return Plan(problems=problems, confirmations=[confirmation])
