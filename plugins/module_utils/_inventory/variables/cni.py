import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from .fields import AnyCase, FilePath, FullVersion, Quoted, Sha256, Text, Url, Variables

CniName = Literal["cilium", "flannel", "custom", "unmanaged"]
GitopsName = Literal["argocd", "flux", "none"]
KubeProxyMode = Literal["replaced", "enabled"]

# Over SSH, a user name alone is no secret.
URL_WITH_CREDENTIALS = re.compile(r"(?<!ssh)://[^/\s@]+@|://[^/\s@:]*:(?!\d+/)[^\s@]+@", re.IGNORECASE)


def _without_credentials(url: str) -> str:
    if URL_WITH_CREDENTIALS.search(url):
        raise ValueError(
            "the URL holds credentials, which would end up in Git. Give them to the controller as a Secret"
        )
    return url


RepositoryUrl = Annotated[Text, AfterValidator(_without_credentials)]


class CustomSource(BaseModel):
    """An Argo CD source. Other keys, such as `helm`, pass through."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow", frozen=True, hide_input_in_errors=True)

    repo_url: RepositoryUrl = Field(alias="repoURL")
    chart: Text | None = None
    path: Text | None = None
    target_revision: Quoted

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.chart is None) == (self.path is None):
            raise ValueError("it needs exactly one of chart and path")
        return self


class CustomCni(BaseModel):
    """A CNI that the collection has no preset for."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    documents: tuple[str | dict[str, Any], ...] = Field(min_length=1, repr=False)
    source: CustomSource | None = None
    namespace: Text = "kube-system"


class CniVariables(Variables):
    """The CNI"""

    cni: Annotated[CniName, AnyCase] = "cilium"
    """The CNI preset. Fixed when the cluster is created, but for `talos_confirm_cni`."""
    confirm_cni: Annotated[CniName, AnyCase] | None = None
    """Consent to take the running CNI of an `unmanaged` cluster under a preset, naming that."""
    cni_custom: CustomCni | None = None
    """For the `custom` preset: Talos `documents` that bring up a network, and an Argo CD `source` with the `namespace`
    that it goes to."""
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
    """The digest of a chart version without a built-in pin. By default the record's, then the repository's."""
    admission_guard: bool = True
    """Have the API server refuse edits to the cluster record that the modules would refuse."""

    @property
    def kube_proxy_mode(self) -> KubeProxyMode:
        return self.kube_proxy or ("replaced" if self.cni == "cilium" else "enabled")


class GitopsVariables(Variables):
    """Argo CD, Flux and GitOps"""

    gitops: Annotated[GitopsName, AnyCase] = "argocd"
    """The controller that is installed if it is absent, and that the CNI is handed over to."""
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
    """The digest of a chart version without a built-in pin. By default the record's, then the repository's."""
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
    """The name of the Secret with which Flux reads a private `talos_gitops_repo`."""
    gitops_repo: RepositoryUrl | None = None
    """The Git repository of the root Application or Kustomization. Without it, none is exported."""
    gitops_path: Text | None = None
    """Where `gitops/` is in that repository. By default `clusters/<name>/gitops`."""
    gitops_revision: Text = "HEAD"
    """The branch, tag or commit that the root follows. For Flux `HEAD` means `main`, and a tag is `refs/tags/NAME`."""
