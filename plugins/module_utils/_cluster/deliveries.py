"""What is said of a release in the hands of the GitOps controller."""

from .._base.errors import Problem
from .._contracts.gitops import Delivery, Ensured, GitOps
from .._contracts.release import Release
from .session import Session


def wording(gitops: GitOps, outcome: Ensured) -> str:
    return f"{gitops.name} is {outcome.value}" if outcome is Ensured.NO_CONTROLLER else outcome.value


def commit_reminder(session: Session, release: Release, delivery: Delivery) -> Problem:
    exported = session.cluster.folder.gitops / f"{release.name}.yaml"
    cause = "it differs from the inventory, and is not edited because your Git owns it"
    return Problem(
        delivery.title, cause, f"Commit {exported}, and run site.yml again once {session.gitops.name} has it."
    )
