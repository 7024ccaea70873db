"""Flux's resources, and how its pods are known."""

from lab.kube.api import Resource
from lab.kube.objects import Object, is_ready, labels_of

RELEASES = Resource("helm.toolkit.fluxcd.io/v2", "helmreleases")
HELM_REPOSITORIES = Resource("source.toolkit.fluxcd.io/v1", "helmrepositories")
GIT_REPOSITORIES = Resource("source.toolkit.fluxcd.io/v1", "gitrepositories")
KUSTOMIZATIONS = Resource("kustomize.toolkit.fluxcd.io/v1", "kustomizations")
KINDS = {
    "helmreleases": "HelmRelease",
    "helmrepositories": "HelmRepository",
    "gitrepositories": "GitRepository",
    "kustomizations": "Kustomization",
}


def runs(pod: Object | None, controller: str) -> bool:
    return pod is not None and labels_of(pod).get("app") == controller and is_ready(pod)
