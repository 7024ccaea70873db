from collections.abc import Iterator

from .._base.errors import Problem
from .._contracts.network import Network, talos_cni_problems
from .._inventory.variables.cni import KubeProxyMode
from .._talos.machine_config import MachineConfig, Role


class Flannel(Network):
    """Talos's own default, so there is nothing to set."""

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "flannel", needed="flannel")
