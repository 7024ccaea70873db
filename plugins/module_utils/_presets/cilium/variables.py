from typing import Annotated, Any, Literal

from pydantic import Field

from ..._inventory.variables.fields import AnyCase, FilePath, FullVersion, Sha256, Url, Variables


class CiliumVariables(Variables):
    """Cilium"""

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
    """The chart's digest, for a version that the collection has no digest for. By default the digest that the cluster
    has recorded, or else the digest in the repository's index."""
