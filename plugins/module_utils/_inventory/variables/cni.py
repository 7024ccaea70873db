import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator
from pydantic.alias_generators import to_camel

from .fields import AnyCase, Quoted, Text, Variables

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


class CustomSource(BaseModel, alias_generator=to_camel, extra="allow", frozen=True, hide_input_in_errors=True):
    """An Argo CD source. Other keys, such as `helm`, pass through."""

    repo_url: RepositoryUrl = Field(alias="repoURL")
    chart: Text | None = None
    path: Text | None = None
    target_revision: Quoted

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.chart is None) == (self.path is None):
            raise ValueError("it needs exactly one of chart and path")
        return self


class CustomCni(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """A CNI that the collection has no preset for."""

    documents: tuple[str | dict[str, Any], ...] = Field(min_length=1, repr=False)
    source: CustomSource | None = None
    namespace: Text = "kube-system"


class CniVariables(Variables):
    """The CNI"""

    cni: Annotated[CniName, AnyCase] = "cilium"
    """The CNI preset. After the cluster is created, you can change it only with `talos_confirm_cni`."""
    confirm_cni: Annotated[CniName, AnyCase] | None = None
    """Consent for a preset to take over the running CNI of an `unmanaged` cluster. Name that preset."""
    cni_custom: CustomCni | None = None
    """For the `custom` preset: the Talos patches that bring up a network (`documents`), an Argo CD `source`, and the
    `namespace` to deploy that source to."""
    kube_proxy: Annotated[KubeProxyMode, AnyCase] | None = None
    """Whether the CNI replaces kube-proxy. By default `replaced` with Cilium and `enabled` otherwise; not enforced
    for `custom` and `unmanaged`."""
    confirm_kube_proxy: Annotated[KubeProxyMode, AnyCase] | None = None
    """Consent to change `talos_kube_proxy` on a running cluster. Name the new mode."""
    admission_guard: bool = True
    """Install an admission policy that refuses invalid edits to the ConfigMap `kube-system/bronze-talos`, the cluster's
    record."""

    @property
    def kube_proxy_mode(self) -> KubeProxyMode:
        return self.kube_proxy or ("replaced" if self.cni == "cilium" else "enabled")


class GitopsVariables(Variables):
    """GitOps"""

    gitops: Annotated[GitopsName, AnyCase] = "argocd"
    """The GitOps controller that takes over the CNI. The site playbook installs it if it is absent."""
    gitops_repo: RepositoryUrl | None = None
    """The Git repository that the root Application or Kustomization syncs. If it is unset, no root is created."""
    gitops_root: bool | None = None
    """Whether `site` creates a missing root Application or Kustomization. By default `site` creates it once, if `site`
    installed the GitOps controller or `bootstrap/` has the credential for `talos_gitops_repo`."""
    gitops_path: Text | None = None
    """The path of `gitops/` in `talos_gitops_repo`. By default `clusters/<name>/gitops`."""
    gitops_revision: Text = "HEAD"
    """The branch, tag or commit of `talos_gitops_repo` to sync. For Flux, `HEAD` means `main`, and a tag is
    `refs/tags/NAME`."""
