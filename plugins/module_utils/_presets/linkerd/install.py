"""Linkerd's Applications in the cluster."""

from ..._base.errors import Problem
from ..._cluster.session import Session
from ..argocd.delivery import Ensured, commit_reminder, ensure_application, live_application, title
from ..argocd.status import sync_blockers
from .preset import linkerd_applications


def ensure_applications(session: Session) -> dict[str, Ensured]:
    """Nothing that the collection does depends on the mesh, so a run does not wait for it."""
    outcomes = {}
    for wanted in linkerd_applications(session.cluster):
        outcome = outcomes[wanted["metadata"]["name"]] = ensure_application(session, wanted)
        if outcome is Ensured.AWAITS_COMMIT:
            session.warn(commit_reminder(session, wanted))
        elif outcome is Ensured.UNCHANGED and (blockers := list(sync_blockers(live_application(session, wanted)))):
            session.warn(Problem(title(wanted), "; ".join(blockers)))
    if Ensured.NO_ARGOCD in outcomes.values():
        cause = f"Linkerd is not installed, since the namespace {session.settings.argocd_namespace} has no Argo CD"
        session.warn(Problem("talos_linkerd_version", cause, "Install its charts as docs/identity.md shows."))
    return outcomes
