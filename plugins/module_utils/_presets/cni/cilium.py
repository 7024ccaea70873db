from collections.abc import Iterator

from ..._model.charts import Chart
from ..._model.cluster import Cluster, Role
from ..._model.errors import Problem
from ..._model.machine_config import MachineConfig
from ..._model.variables.cni import KubeProxyMode
from ..._model.versions import Minor, Version
from ..._model.yaml_text import Document
from .. import forms
from .base import CniPreset, HelmRelease, talos_cni_problems
from .cilium_values import KUBEPRISM_PORT, cilium_values

DEFAULT_VERSION = Version(1, 20, 0)
NAMESPACE = "kube-system"
AGENT = "cilium"
OPERATOR = "cilium-operator"


class Cilium(CniPreset):
    can_replace_kube_proxy = True

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return [*forms.NO_TALOS_CNI.patches(contract, role), *super().talos_patches(contract, role, kube_proxy)]

    def release(self, cluster: Cluster, kube_proxy: KubeProxyMode, running: Version | None) -> HelmRelease:
        settings = cluster.settings
        chart = Chart(
            name="cilium",
            version=settings.cilium_version or running or DEFAULT_VERSION,
            repository=settings.cilium_repo,
            variables="talos_cilium",
            archive=settings.cilium_chart,
            sha256=settings.cilium_sha256,
        )
        values = cilium_values(
            settings.cilium_values,
            kube_proxy=kube_proxy,
            tunnel=settings.cilium_tunnel,
            controlplanes=len(cluster.controlplanes),
            service_mesh=settings.linkerd_version is not None,
        )
        return HelmRelease(chart, "cilium", NAMESPACE, values)

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "cilium", needed="none")
        if kube_proxy == "replaced" and config.kubeprism_port != KUBEPRISM_PORT:
            path = "KubePrismConfig" if config.has_documents_for_kubernetes else "machine.features.kubePrism"
            cause = f"without kube-proxy, Cilium reaches the API through KubePrism on port {KUBEPRISM_PORT}"
            yield Problem(path, cause, "Leave KubePrism as it is, or set talos_kube_proxy to enabled.")
