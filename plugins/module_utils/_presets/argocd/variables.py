from typing import Any

from pydantic import Field

from ..._inventory.variables.fields import FilePath, FullVersion, Sha256, Text, Url, Variables


class ArgoCdVariables(Variables):
    """Argo CD"""

    argocd_version: FullVersion | None = None
    """The version of the `argo-cd` chart. By default 10.1.1."""
    argocd_values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Helm values for installing Argo CD."""
    argocd_namespace: Text = "argocd"
    """The namespace of Argo CD and its Applications."""
    argocd_chart: FilePath | None = None
    """A local chart archive, instead of a download."""
    argocd_repo: Url = "https://argoproj.github.io/argo-helm"
    """The Helm repository, or a mirror of it."""
    argocd_sha256: Sha256 | None = None
    """The chart's digest, for a version that the collection has no digest for. By default the digest that the cluster
    has recorded, or else the digest in the repository's index."""
