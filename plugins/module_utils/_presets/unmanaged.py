from collections.abc import Iterator

from ..._model.cluster import Role
from ..._model.errors import Problem
from ..._model.machine_config import MachineConfig
from ..._model.variables.cni import KubeProxyMode
from ..._model.versions import Minor
from ..._model.yaml_text import Document
from .base import CniPreset, LiveNetwork


class Unmanaged(CniPreset):
    """The user's patches say all there is to say about the CNI and kube-proxy."""

    can_replace_kube_proxy = True

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return []

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        return iter(())

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        return iter(())
