"""Hibernating the databases for a shutdown of the whole cluster, and resuming them."""

from collections.abc import Iterator

from ..._base.commands import again, command
from ..._base.errors import Problem
from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig
from ..._cluster.session import Session
from .databases import CLUSTER, HEALTHY, Database, read_databases

HIBERNATION = "cnpg.io/hibernation"
# This annotation says that a shutdown has hibernated the database, and holds the earlier value of the other one.
OURS = "bronze.talos/hibernated"
# The field managers of Argo CD and Flux, which put back a value that differs from Git's.
GITOPS_MANAGERS = ("argocd-controller", "argocd-application-controller", "kustomize-controller", "helm-controller")


def hibernation_problems(session: Session) -> Iterator[Problem]:
    if session.cluster.allows("downtime"):
        return
    for database in read_databases(session.kubernetes):
        if manager := _held_awake_by(database):
            cause = f"the field manager {manager} owns its annotation {HIBERNATION}, and would wake it again"
            remedy = "Remove that annotation in Git, or add -e talos_allow=downtime to stop its pods like any others."
            yield Problem(str(database), cause, remedy)
        elif _cannot_begin(database):
            phase = dig(database.cluster, "status", "phase")
            remedy = "Repair it, or add -e talos_allow=downtime to stop its pods like any others."
            yield Problem(str(database), f"only a healthy one hibernates, and its phase is: {phase}", remedy)


def hibernate(session: Session) -> None:
    def still_running() -> Iterator[str]:
        for database in read_databases(session.kubernetes):
            if (_cannot_begin(database) or _held_awake_by(database)) and session.cluster.allows("downtime"):
                continue
            if _is_running(database):
                _annotate(session, database, {HIBERNATION: "on", OURS: _annotations(database).get(HIBERNATION, "")})
                yield str(database)
            elif condition(database.cluster, HIBERNATION).get("status") != "True":
                yield str(database)

    session.wait(
        "the databases to hibernate",
        still_running,
        left=f"Run {again('shutdown')}, or {command('startup')} to undo it.",
    )


def end_hibernation(session: Session) -> None:
    """Retry, since the operator's webhook judges each change and may not be running yet."""

    def attempt() -> None:
        for database in read_databases(session.kubernetes):
            if OURS in (annotations := _annotations(database)):
                _annotate(session, database, {HIBERNATION: annotations[OURS] or None, OURS: None})

    session.wait("CloudNativePG to resume its databases", attempt, left=f"Run {again('startup')}.")


def running_databases(session: Session) -> list[Database]:
    return list(filter(_is_running, read_databases(session.kubernetes)))


def _annotations(database: Database) -> Document:
    return dict(dig(database.cluster, "metadata", "annotations", default={}))


def _held_awake_by(database: Database) -> str | None:
    """`kubectl cnpg hibernate off` leaves the same annotation, but nothing defends that one."""
    if not _is_running(database):
        return None
    for each in dig(database.cluster, "metadata", "managedFields", default=[]):
        owned = dig(each, "fieldsV1", "f:metadata", "f:annotations", default={})
        if each["manager"] in GITOPS_MANAGERS and f"f:{HIBERNATION}" in owned:
            return str(each["manager"])
    return None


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
