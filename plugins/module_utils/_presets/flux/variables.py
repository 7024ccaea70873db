from typing import Any

from pydantic import Field

from ..._inventory.variables.fields import FilePath, FullVersion, Sha256, Text, Url, Variables


class FluxVariables(Variables):
    """Flux"""

    flux_version: FullVersion | None = None
    """The version of the `flux2` chart. By default 2.18.3."""
    flux_values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Helm values for that install."""
    flux_namespace: Text = "flux-system"
    """The namespace of Flux and its HelmReleases."""
    flux_chart: FilePath | None = None
    """A local chart archive, instead of a download."""
    flux_repo: Url = "https://fluxcd-community.github.io/helm-charts"
    """The Helm repository, or a mirror of it."""
    flux_sha256: Sha256 | None = None
    """The digest of a chart version without a built-in pin. By default the record's, then the repository's."""
    flux_git_secret: Text | None = None
    """The name of the Secret with which Flux reads a private `talos_gitops_repo`. By default the one in `bootstrap/`
    that holds an SSH key, or that holds a password or token and has `git` in its name or is named `flux-system`."""
