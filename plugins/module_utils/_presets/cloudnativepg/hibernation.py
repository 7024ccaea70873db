"""Putting databases to sleep for a shutdown. A mark on each says that it is ours to wake."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig
from ..._cluster.session import Session
from .databases import CLUSTER, HEALTHY, Database, read_databases

HIBERNATION = "cnpg.io/hibernation"
# Holds what the other annotation was before.
OURS = "bronze.talos/hibernated"


def hibernation_problems(session: Session) -> Iterator[Problem]:
    for database in () if session.cluster.allows("downtime") else read_databases(session.kubernetes):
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
                _annotate(session, database, {HIBERNATION: "on", OURS: _notes(database).get(HIBERNATION, "")})
                yield str(database)
            elif condition(database.cluster, HIBERNATION).get("status") != "True":
                yield str(database)

    session.wait("the databases to hibernate", still_running, left="Run shutdown.yml again, or startup.yml to undo it.")


def resume(session: Session) -> None:
    """In a wait, since the operator's webhook judges each change, and may not run yet."""

    def attempt() -> None:
        for database in read_databases(session.kubernetes):
            if OURS in (notes := _notes(database)):
                _annotate(session, database, {HIBERNATION: notes[OURS] or None, OURS: None})

    session.wait("CloudNativePG to wake its databases", attempt, left="Run startup.yml again.")


def unhealthy(session: Session) -> Iterator[str]:
    for database in filter(_is_running, read_databases(session.kubernetes)):
        if (ready := sum(each.is_ready for each in database.instances)) < database.wanted:
            yield f"{database} has {ready} of {database.wanted} instances ready"


def _notes(database: Database) -> Document:
    return dict(dig(database.cluster, "metadata", "annotations", default={}))


def _cannot_begin(database: Database) -> bool:
    if _is_running(database):
        return bool(dig(database.cluster, "status", "phase") != HEALTHY)
    return condition(database.cluster, HIBERNATION).get("reason") == "WaitingForHealthy"


def _is_running(database: Database) -> bool:
    return _notes(database).get(HIBERNATION) != "on"


def _annotate(session: Session, database: Database, notes: Document) -> None:
    metadata = database.cluster["metadata"]
    session.kubernetes.merge(CLUSTER, metadata["name"], metadata["namespace"], {"metadata": {"annotations": notes}})
