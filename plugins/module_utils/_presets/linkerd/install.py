"""Having the GitOps controller install Linkerd's charts."""

from ..._base.errors import Problem
from ..._cluster.releases import commit_reminder
from ..._cluster.session import Session
from ..._contracts.gitops import Ensured
from .preset import Linkerd


def ensure_releases(session: Session) -> dict[str, Ensured]:
    """Nothing that the collection does depends on the mesh, so a run does not wait for it."""
    outcomes = {}
    for release in Linkerd().releases(session.cluster):
        gitops_release = session.gitops.gitops_release(release)
        outcome = outcomes[release.name] = gitops_release.ensure()
        if outcome is Ensured.AWAITS_COMMIT:
            session.warn(commit_reminder(session, release, gitops_release))
        elif outcome is Ensured.UNCHANGED and (blockers := list(gitops_release.blockers())):
            session.warn(Problem(gitops_release.title, "; ".join(blockers)))
    if Ensured.NO_CONTROLLER in outcomes.values():
        cause = f"Linkerd is not installed, since the namespace {session.gitops.pods[0]} has no {session.gitops.name}"
        session.warn(Problem("talos_linkerd_version", cause, "Install its charts as docs/identity.md shows."))
    return outcomes
