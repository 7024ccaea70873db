from typing import Any

from pydantic import Field

from ..._inventory.variables.fields import FilePath, FullVersion, Sha256, Text, Url, Variables


class FluxVariables(Variables):
    """Flux"""

    flux_version: FullVersion | None = None
    """The version of the `flux2` chart. By default 2.18.3."""
    flux_values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Helm values for installing Flux."""
    flux_namespace: Text = "flux-system"
    """The namespace of Flux and its HelmReleases."""
    flux_chart: FilePath | None = None
    """A local chart archive, instead of a download."""
    flux_repo: Url = "https://fluxcd-community.github.io/helm-charts"
    """The Helm repository, or a mirror of it."""
    flux_sha256: Sha256 | None = None
    """The chart's digest, for a version that the collection has no digest for. By default the digest that the cluster
    has recorded, or else the digest in the repository's index."""
    flux_git_secret: Text | None = None
    """The name of the Secret with which Flux reads a private `talos_gitops_repo`. By default the Secret in `bootstrap/`
    that holds an SSH key. A Secret with a password or token also counts, if its name contains `git` or is
    `flux-system`."""
