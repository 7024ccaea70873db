from typing import Any

from pydantic import Field

from ..._base.versions import Version
from ..._inventory.variables.fields import FullVersion, Url, Variables


class RookVariables(Variables):
    """Rook"""

    rook_export: bool = True
    """Export Rook's releases when a node has its preset. Turn it off if you install it yourself."""
    rook_version: FullVersion = Version.parse("1.20.6")
    """The version of the charts `rook-ceph` and `rook-ceph-cluster`."""
    rook_repo: Url = "https://charts.rook.io/release"
    """Their repository."""
    rook_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the operator."""
    rook_cluster_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the cluster, merged over those that give it the preset's partitions."""
    rook_csi_version: FullVersion = Version.parse("1.0.4")
    """The version of the chart `ceph-csi-drivers`, which Rook needs from 1.20 on."""
    rook_csi_repo: Url = "https://ceph.github.io/ceph-csi-operator"
    """Its repository."""
    rook_csi_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the drivers, merged over those that Rook needs."""
