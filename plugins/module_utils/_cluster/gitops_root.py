"""Why the GitOps root does not sync, and what the user can do about it."""

from pathlib import PurePosixPath

from .._base.errors import Problem
from .._contracts.gitops import GitOpsRoot, RootState
from .bootstrap_folder import FOLDER
from .repository.git import Git
from .session import Session


def goes_on_trying(site: str) -> str:
    return f"The cluster runs, and the controller goes on trying. Run {site} to see the outcome."


def root_problem(
    session: Session, root: GitOpsRoot, state: RootState, has_credential: bool, site: str
) -> Problem | None:
    """`has_credential` says whether `bootstrap/` has one, and `site` is the command that remedies name."""
    name, url = session.gitops.name, session.settings.gitops_repo
    if state.phase == "unpushed":
        cause = f"{url} does not have {session.cluster.gitops_path} yet ({state.detail})"
        return Problem(root.title, cause, _how_to_push(session, site))
    if state.phase == "rejected" and has_credential:
        cause = f"{url} does not accept the credential from {FOLDER}/ ({state.detail})"
        return Problem(root.title, cause, f"Correct the credential or talos_gitops_repo, and run {site}.")
    if state.phase == "rejected":
        cause = f"{name} has no credential that {url} accepts ({state.detail})"
        return Problem(root.title, cause, f"Put {root.credential_form} in {FOLDER}/, and run {site}.")
    if state.phase == "failed":
        return Problem(root.title, f"{name} cannot sync it from {url}: {state.detail}", goes_on_trying(site))
    return None


def _how_to_push(session: Session, site: str) -> str:
    """A plain push helps only if the checkout has the export where the root looks for it."""
    folder, wanted = session.cluster.folder.gitops, session.cluster.gitops_path
    found = Git(session.controller.environment).path_in_repository(folder)
    result = f"and {session.gitops.name} will sync it by itself. If you have, check talos_gitops_revision."
    if found is None:
        return f"Push a copy of {folder} to that path, {result}"
    if PurePosixPath(found) == PurePosixPath(wanted):
        return f"Commit and push {folder}, {result}"
    return (
        f"This checkout has the export at {found}. If it is a clone of that repository, set talos_gitops_path to"
        f" {found}, and run {site}. Otherwise push a copy of the folder to {wanted}, {result}"
    )
