"""Releases in the hands of the GitOps controller, or of another tool."""

from .._base.errors import Problem
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import Kubernetes
from .._contracts.gitops import Delivery, Ensured, GitOps
from .._contracts.release import HelmRelease, Release
from .session import Session

# Flux drives Helm, so its marks come first.
OWNER_MARKS = {
    "helm.toolkit.fluxcd.io/name": "Flux",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "meta.helm.sh/release-name": "Helm",
}


def wording(gitops: GitOps, outcome: Ensured) -> str:
    return f"{gitops.name} is {outcome.value}" if outcome is Ensured.NO_CONTROLLER else outcome.value


def commit_reminder(session: Session, release: Release, delivery: Delivery) -> Problem:
    exported = session.cluster.folder.gitops / f"{release.name}.yaml"
    cause = "it differs from the inventory, and is not edited because your Git owns it"
    return Problem(
        delivery.title, cause, f"Commit {exported}, and run site.yml again once {session.gitops.name} has it."
    )


def sensed_apis(kubernetes: Kubernetes, release: HelmRelease) -> list[str]:
    """Those of the kinds that the chart looks for which the cluster serves."""
    return [api for api in release.sensed_apis if kubernetes.serves(*api.rsplit("/", 1))]


def other_owner(gitops: GitOps, live: Document | None) -> str | None:
    """Who manages an object, if that is neither Talos nor the collection."""
    marks = {**dig(live, "metadata", "labels", default={}), **dig(live, "metadata", "annotations", default={})}
    controllers = (
        each["kind"] for each in dig(live, "metadata", "ownerReferences", default=()) if each.get("controller")
    )
    owners = {gitops.mark: gitops.name, **OWNER_MARKS}
    return next((owner for mark, owner in owners.items() if mark in marks), None) or next(controllers, None)
