from collections.abc import Iterable, Iterator

from .._base.errors import Problem
from .._base.versions import KUBERNETES_DOCUMENTS_CONTRACT
from .._config import subnets
from .._contracts.network import Network, talos_cni_problems
from .._inventory.cluster import Cluster
from .._inventory.variables.cni import KubeProxyMode
from .._talos.firewall import FLANNEL_PORT, Port
from .._talos.machine_config import MachineConfig, Role


class Flannel(Network):
    """Talos's own default, so there is nothing to set."""

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "flannel", needed="flannel")
        pods = {subnet.version for subnet in subnets.configured(config, subnets.PODS).subnets}
        for first in subnets.service_ranges(config).subnets[:1]:
            if role == "controlplane" and first.version not in pods:
                section = "KubeNetworkConfig" if config.has_documents_for_kubernetes else "cluster.network"
                cause = f"the API's own Service is in {first}, and pods would get no IPv{first.version} address"
                yield Problem(f"{section}.{subnets.SERVICES}", cause, "Give it the families of podSubnets.")

    def peer_ports(self, cluster: Cluster, controlplane: MachineConfig | None) -> Iterable[Port]:
        # Only KubeFlannelCNIConfig can choose another port.
        if cluster.settings.config_contract < KUBERNETES_DOCUMENTS_CONTRACT:
            return [Port(FLANNEL_PORT, "udp", "Flannel")]
        return super().peer_ports(cluster, controlplane)
