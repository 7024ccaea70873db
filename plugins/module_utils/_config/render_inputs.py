"""What a render takes from the running cluster rather than from the inventory."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._base.versions import Version
from .._inventory.variables.cni import KubeProxyMode
from .._talos.image import BootedImage
from .._talos.machine_config import Component


@dataclass(frozen=True)
class ClusterInputs:
    kube_proxy: KubeProxyMode
    # The oldest API server's version, for which charts are rendered.
    kubernetes: Version
    inline_cni: bool = True
    # The CNI's version in its pod template, and the last one that rolled out.
    running_cni: Version | None = None
    proven_cni: Version | None = None


@dataclass(frozen=True)
class NodeInputs:
    booted: BootedImage = field(default_factory=BootedImage)
    # A component that is not named gets the cluster's version.
    components: Mapping[Component, Version] = field(default_factory=dict)
    # The Talos that has to accept the config now. Without a machine, the inventory's.
    talos: Version | None = None
