from typing import Annotated, Any, Literal

from pydantic import Field

from .fields import AnyCase, FilePath, FullVersion, Sha256, Text, Url, Variables

CniName = Literal["cilium", "flannel", "custom", "unmanaged"]
KubeProxyMode = Literal["replaced", "enabled"]


class CniVariables(Variables):
    """The CNI"""

    cni: Annotated[CniName, AnyCase] = "cilium"
    """The CNI preset. Fixed when the cluster is created."""
    cni_custom: dict[str, Any] | None = None
    """For the `custom` preset: Talos `documents` that bring up a network, and an Argo CD `source`."""
    kube_proxy: Annotated[KubeProxyMode, AnyCase] | None = None
    """Whether the CNI replaces kube-proxy. By default `replaced` with Cilium and `enabled` otherwise; not enforced
    for `custom` and `unmanaged`."""
    confirm_kube_proxy: Annotated[KubeProxyMode, AnyCase] | None = None
    """Consent to switch a running cluster, naming the target mode."""
    cilium_version: FullVersion | None = None
    """The Cilium chart version. By default what the cluster runs, else 1.20.0."""
    cilium_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values, merged over the preset's defaults."""
    cilium_tunnel: Annotated[Literal["vxlan", "geneve"], AnyCase] | None = None
    """The tunnel protocol. By default the chart's, which is `vxlan`."""
    cilium_chart: FilePath | None = None
    """A local chart archive, instead of a download."""
    cilium_repo: Url = "https://helm.cilium.io"
    """The Helm repository, or a mirror of it."""
    cilium_sha256: Sha256 | None = None
    """The digest of a chart version that has no built-in pin."""
    admission_guard: bool = True
    """Have the API server refuse edits to the cluster record that the modules would refuse."""

    @property
    def kube_proxy_mode(self) -> KubeProxyMode:
        return self.kube_proxy or ("replaced" if self.cni == "cilium" else "enabled")


class GitopsVariables(Variables):
    """Argo CD and GitOps"""

    argocd_enabled: bool = True
    """Install Argo CD if it is absent, and hand the CNI over to it."""
    argocd_version: FullVersion | None = None
    """The version of the `argo-cd` chart. By default 10.1.1."""
    argocd_values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Helm values for that install."""
    argocd_namespace: Text = "argocd"
    """The namespace of Argo CD and its Applications."""
    argocd_chart: FilePath | None = None
    """A local chart archive, instead of a download."""
    argocd_repo: Url = "https://argoproj.github.io/argo-helm"
    """The Helm repository, or a mirror of it."""
    argocd_sha256: Sha256 | None = None
    """The digest of a chart version that has no built-in pin."""
    gitops_repo: Text | None = None
    """The Git repository of the root Application. Without it, none is exported."""
    gitops_path: Text | None = None
    """Where `gitops/` is in that repository. By default `clusters/<name>/gitops`."""
    gitops_revision: Text = "HEAD"
    """The branch, tag or commit that the root Application follows."""
