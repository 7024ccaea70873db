"""CloudNativePG's say in stopping a node. A cordon alone makes it switch a primary over."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._base.yaml_text import Document
from ..._clients.kubernetes import POD
from ..._cluster.disruption.judging import Finding, JudgingGuard, Question
from ..._cluster.record.service import is_dead
from ..._contracts import finding
from ..._contracts.guard import Disruption, DrainTerms, Limit
from . import health
from .ca_rotation import ca_problems
from .databases import CLUSTER, COMMITS_HANG, DEFINITION, INSTANCES, Database, database_of, findings, read_databases
from .hibernation import end_hibernation, hibernate, hibernation_problems, running_databases


class CloudNativePgGuard(JudgingGuard):
    system, definition = "CloudNativePG", DEFINITION

    def findings(self) -> Iterator[finding.Finding]:
        for database in running_databases(self._session):
            yield from health.findings(database)

    def limits(self) -> Iterator[Limit]:
        for database in read_databases(self._session.kubernetes):
            yield Limit(str(database), 1, {each.node: 1 for each in database.instances if each.node})

    def judge(self, question: Question) -> Iterator[Finding]:
        kubernetes = self._session.kubernetes
        for database in (each for each in read_databases(kubernetes) if each.on(question.name)):
            yield from findings(database, question, is_dead(kubernetes, question.name))

    def drain_terms(self, disruption: Disruption) -> DrainTerms:
        super().drain_terms(disruption)
        for database in read_databases(self._session.kubernetes):
            if database.lives_only_on(disruption.name):
                cause = "it has no instance on another node, and is down until its pod runs again"
                self._session.warn(Problem(str(database), cause, hosts=(disruption.node.name,)))
            elif database.blocks_commits_without(disruption.name):
                self._session.warn(Problem(str(database), COMMITS_HANG, hosts=(disruption.node.name,)))
        return DrainTerms(holds=self._switchover)

    def quiesce_problems(self) -> Iterator[Problem]:
        return hibernation_problems(self._session)

    def pause(self) -> None:
        hibernate(self._session)

    def unpause(self) -> None:
        end_hibernation(self._session)

    def unrecovered(self) -> Iterator[str]:
        return (each.cause for each in self.findings())

    def kubernetes_ca_problems(self) -> Iterator[Problem]:
        for database in read_databases(self._session.kubernetes):
            yield from ca_problems(database)

    def _switchover(self, pod: Document) -> str | None:
        """Without a PodDisruptionBudget, nothing else keeps the eviction from overtaking the switchover."""
        kubernetes, (namespace, name) = self._session.kubernetes, database_of(pod)
        if not name or not (cluster := kubernetes.get(CLUSTER, name, namespace)):
            return None
        database = Database.of(cluster, kubernetes.find(POD, namespace, labels=INSTANCES))
        is_held = pod["metadata"]["name"] in database.primaries and not database.lives_only_on(pod["spec"]["nodeName"])
        return f"{database} has yet to switch over from {pod['metadata']['name']}" if is_held else None
