"""Applications in the cluster. One that the user's Git owns is only ever read."""

import json
from enum import Enum

from ..._base.errors import Problem, TalosError
from ..._base.yaml_text import Document
from ..._clients.kubernetes import FIELD_MANAGER, NAMESPACE, ApiError, Kind
from ..._cluster.session import Session
from .application import API_VERSION
from .status import OUR_LABEL, as_stored, has_given_up, is_ours, sync_blockers

APPLICATION = Kind(API_VERSION, "applications")
ATTEMPTS = 20


class Ensured(Enum):
    NO_ARGOCD = "Argo CD is not installed"
    UNCHANGED = "up to date"
    CREATED = "created"
    UPDATED = "updated"
    AWAITS_COMMIT = "owned by Git, where it differs from the inventory"

    @property
    def changed(self) -> bool:
        return self in (Ensured.CREATED, Ensured.UPDATED)


def serves_applications(session: Session) -> bool:
    try:
        resources = session.kubernetes.request("GET", f"/apis/{API_VERSION}")["resources"]
    except ApiError as error:
        if error.status == 404:
            return False
        raise
    return any(each["name"] == APPLICATION.plural for each in resources)


def live_application(session: Session, wanted: Document) -> Document | None:
    return session.kubernetes.get(APPLICATION, wanted["metadata"]["name"], wanted["metadata"]["namespace"])


def verdict_on(live: Document | None, wanted: Document) -> Ensured:
    """What ensuring it would come to. In Git, the project and the sync policy are the user's to choose."""
    if live is None:
        return Ensured.CREATED
    # As the server has it, where every key is text.
    spec = json.loads(json.dumps(wanted["spec"]))
    if is_ours(live):
        return Ensured.UNCHANGED if live["spec"] == spec else Ensured.UPDATED
    has_same_source = as_stored(live["spec"].get("source")) == as_stored(spec["source"])
    return Ensured.UNCHANGED if has_same_source else Ensured.AWAITS_COMMIT


def ensure_application(session: Session, wanted: Document) -> Ensured:
    """Does not wait for a sync. In check mode it only predicts."""
    for _ in range(ATTEMPTS):
        live = live_application(session, wanted)
        if live is None and not _has_home(session, wanted):
            return Ensured.NO_ARGOCD
        verdict = verdict_on(live, wanted)
        if session.check_mode or not verdict.changed:
            return verdict
        session.before_write()
        try:
            if live is None:
                session.kubernetes.create(
                    APPLICATION, {**wanted, "metadata": {**wanted["metadata"], "labels": OUR_LABEL}}
                )
            else:
                # With its resourceVersion, so that one which Git has adopted meanwhile is not overwritten.
                session.kubernetes.replace(APPLICATION, {**live, "spec": wanted["spec"]})
            return verdict
        except ApiError as error:
            if error.status != 409:
                raise
    raise TalosError(f"{title(wanted)} keeps changing under this run")


def retry_failed_sync(session: Session, live: Document) -> bool:
    """Whether one was started, or in check mode would be."""
    is_due = is_ours(live) and has_given_up(live)
    if is_due and not session.check_mode:
        # An operation does not inherit the options of the sync policy.
        sync = {"syncOptions": live["spec"]["syncPolicy"].get("syncOptions", [])}
        session.before_write()
        place = live["metadata"]["name"], live["metadata"]["namespace"]
        session.kubernetes.merge(
            APPLICATION, *place, {"operation": {"initiatedBy": {"username": FIELD_MANAGER}, "sync": sync}}
        )
    return is_due


def wait_until_synced(session: Session, wanted: Document, left: str = "") -> None:
    session.wait(title(wanted), lambda: sync_blockers(live_application(session, wanted)), left=left)


def commit_reminder(session: Session, wanted: Document, live: Document | None = None) -> Problem:
    exported = session.cluster.folder.gitops / f"{wanted['metadata']['name']}.yaml"
    cause = "it differs from the inventory, and is not edited because your Git owns it"
    return Problem(title(live or wanted), cause, f"Commit {exported}, and run site.yml again once Argo CD has it.")


def title(application: Document) -> str:
    return f"Application {application['metadata']['namespace']}/{application['metadata']['name']}"


def _has_home(session: Session, wanted: Document) -> bool:
    return serves_applications(session) and bool(session.kubernetes.get(NAMESPACE, wanted["metadata"]["namespace"]))
