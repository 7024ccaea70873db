"""CloudNativePG's say in stopping a node. A cordon alone makes it switch a primary over."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD
from ..._cluster.disruption.judging import Finding, JudgingGuard, Question
from ..._cluster.record.service import is_dead
from ..._cluster.session import Session
from ..._contracts.guard import Disruption, DrainTerms, Limit
from .databases import CLUSTER, DEFINITION, HEALTHY, INSTANCES, Database, database_of, findings, read_databases

HIBERNATION = "cnpg.io/hibernation"
# This annotation says that a shutdown has hibernated the database, and holds the earlier value of the other one.
OURS = "bronze.talos/hibernated"


class CloudNativePgGuard(JudgingGuard):
    system, definition = "CloudNativePG", DEFINITION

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
        return DrainTerms(holds=self._switchover)

    def quiesce_problems(self) -> Iterator[Problem]:
        return hibernation_problems(self._session)

    def pause(self) -> None:
        hibernate(self._session)

    def unpause(self) -> None:
        end_hibernation(self._session)

    def unrecovered(self) -> Iterator[str]:
        return unhealthy(self._session)

    def _switchover(self, pod: Document) -> str | None:
        """Without a PodDisruptionBudget, nothing else keeps the eviction from overtaking the switchover."""
        kubernetes, (namespace, name) = self._session.kubernetes, database_of(pod)
        if not name or not (cluster := kubernetes.get(CLUSTER, name, namespace)):
            return None
        database = Database.of(cluster, kubernetes.find(POD, namespace, labels=INSTANCES))
        is_held = pod["metadata"]["name"] in database.primaries and not database.lives_only_on(pod["spec"]["nodeName"])
        return f"{database} has yet to switch over from {pod['metadata']['name']}" if is_held else None


def hibernation_problems(session: Session) -> Iterator[Problem]:
    if session.cluster.allows("downtime"):
        return
    for database in read_databases(session.kubernetes):
        if _cannot_begin(database):
            phase = dig(database.cluster, "status", "phase")
            remedy = "Repair it, or add downtime to talos_allow to stop its pods like any others."
            yield Problem(str(database), f"only a healthy one hibernates, and its phase is: {phase}", remedy)


def hibernate(session: Session) -> None:
    def still_running() -> Iterator[str]:
        for database in read_databases(session.kubernetes):
            if _cannot_begin(database) and session.cluster.allows("downtime"):
                continue
            if _is_running(database):
                _annotate(session, database, {HIBERNATION: "on", OURS: _annotations(database).get(HIBERNATION, "")})
                yield str(database)
            elif condition(database.cluster, HIBERNATION).get("status") != "True":
                yield str(database)

    session.wait("the databases to hibernate", still_running, left="Run shutdown.yml again, or startup.yml to undo it.")


def end_hibernation(session: Session) -> None:
    """Retry, since the operator's webhook judges each change and may not be running yet."""

    def attempt() -> None:
        for database in read_databases(session.kubernetes):
            if OURS in (annotations := _annotations(database)):
                _annotate(session, database, {HIBERNATION: annotations[OURS] or None, OURS: None})

    session.wait("CloudNativePG to resume its databases", attempt, left="Run startup.yml again.")


def unhealthy(session: Session) -> Iterator[str]:
    for database in filter(_is_running, read_databases(session.kubernetes)):
        if (ready := sum(each.is_ready for each in database.instances)) < database.wanted:
            yield f"{database} has {ready} of {database.wanted} instances ready"


def _annotations(database: Database) -> Document:
    return dict(dig(database.cluster, "metadata", "annotations", default={}))


def _cannot_begin(database: Database) -> bool:
    if _is_running(database):
        return bool(dig(database.cluster, "status", "phase") != HEALTHY)
    return condition(database.cluster, HIBERNATION).get("reason") == "WaitingForHealthy"


def _is_running(database: Database) -> bool:
    return _annotations(database).get(HIBERNATION) != "on"


def _annotate(session: Session, database: Database, annotations: Document) -> None:
    metadata = database.cluster["metadata"]
    session.kubernetes.merge(
        CLUSTER, metadata["name"], metadata["namespace"], {"metadata": {"annotations": annotations}}
    )
