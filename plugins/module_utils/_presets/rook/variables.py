from typing import Any

from pydantic import Field

from ..._base.versions import Version
from ..._inventory.variables.fields import FullVersion, Url, Variables


class RookVariables(Variables):
    """Rook"""

    rook_export: bool = True
    """Write Rook's releases to `gitops/` if a node has the Rook preset. Turn this off if you install Rook yourself."""
    rook_version: FullVersion | None = None
    """The version of the charts `rook-ceph` and `rook-ceph-cluster`. By default what the cluster runs, else 1.20.6."""
    rook_repo: Url = "https://charts.rook.io/release"
    """The Helm repository of Rook's charts."""
    rook_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the operator."""
    rook_cluster_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the cluster, merged over the preset's. Ceph keeps its image unless you set `cephImage`."""
    rook_csi_version: FullVersion = Version.parse("1.0.4")
    """The version of the chart `ceph-csi-drivers`, which Rook needs from 1.20 on."""
    rook_csi_repo: Url = "https://ceph.github.io/ceph-csi-operator"
    """The Helm repository of `ceph-csi-drivers`."""
    rook_csi_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the drivers, merged over those that Rook needs."""
