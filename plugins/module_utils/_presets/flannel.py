from collections.abc import Iterator

from ..._model.cluster import Role
from ..._model.errors import Problem
from ..._model.machine_config import MachineConfig
from ..._model.variables.cni import KubeProxyMode
from .base import CniPreset, talos_cni_problems


class Flannel(CniPreset):
    """Talos's own default, so there is nothing to set."""

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "flannel", needed="flannel")
