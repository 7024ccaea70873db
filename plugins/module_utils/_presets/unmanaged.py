from collections.abc import Iterator

from .._base.errors import Problem
from .._base.versions import Minor
from .._base.yaml_text import Document
from .._contracts.network import CniPreset, LiveNetwork
from .._inventory.cluster import Role
from .._inventory.variables.cni import KubeProxyMode
from .._talos.machine_config import MachineConfig


class Unmanaged(CniPreset):
    """The user's patches say all there is to say about the CNI and kube-proxy."""

    can_replace_kube_proxy = True

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return []

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        return iter(())

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        return iter(())
