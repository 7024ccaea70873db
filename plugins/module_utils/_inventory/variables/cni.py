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
    admission_guard: bool = True
    """Have the API server refuse edits to the cluster record that the modules would refuse."""

    @property
    def kube_proxy_mode(self) -> KubeProxyMode:
        return self.kube_proxy or ("replaced" if self.cni == "cilium" else "enabled")


class GitopsVariables(Variables):
    """GitOps"""

    gitops: Annotated[GitopsName, AnyCase] = "argocd"
    """The controller that is installed if it is absent, and that the CNI is handed over to."""
    gitops_repo: RepositoryUrl | None = None
    """The Git repository of the root Application or Kustomization. Without it, there is no root."""
    gitops_root: bool | None = None
    """Whether `site` creates the root when it is missing. By default it does so once: on a cluster whose controller it
    installs, or whose `bootstrap/` has the credential for `talos_gitops_repo`."""
    gitops_path: Text | None = None
    """Where `gitops/` is in that repository. By default `clusters/<name>/gitops`."""
    gitops_revision: Text = "HEAD"
    """The branch, tag or commit that the root follows. For Flux `HEAD` means `main`, and a tag is `refs/tags/NAME`."""
