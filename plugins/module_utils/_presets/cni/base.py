"""What a CNI preset answers."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..._model.charts import Chart
from ..._model.cluster import Cluster, Role
from ..._model.errors import Problem
from ..._model.machine_config import MachineConfig
from ..._model.variables.cni import KubeProxyMode
from ..._model.versions import Minor, Version
from ..._model.yaml_text import Document
from .. import forms


@dataclass(frozen=True)
class HelmRelease:
    """The one description from which both the bootstrap manifest and the Argo CD Application are made."""

    chart: Chart
    name: str
    namespace: str
    values: Document


class CniPreset:
    """The answers of a CNI that Talos runs by itself. A preset overrides those that differ."""

    can_replace_kube_proxy = False

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return forms.NO_KUBE_PROXY.patches(contract, role) if kube_proxy == "replaced" else []

    def release(self, cluster: Cluster, kube_proxy: KubeProxyMode, running: Version | None) -> HelmRelease | None:
        """The chart behind the bootstrap manifest, if there is one. `running` is the version that the cluster has."""
        return None

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        """Where patches contradict the preset. Each subject is the config path at fault."""
        if role == "controlplane" and config.kube_proxy_enabled != (kube_proxy == "enabled"):
            path = "KubeProxyConfig.enabled" if config.has_documents_for_kubernetes else "cluster.proxy.disabled"
            yield Problem(path, f"it contradicts the kube-proxy mode {kube_proxy}", "Use talos_kube_proxy instead.")


def talos_cni_problems(config: MachineConfig, role: Role, preset: str, needed: str) -> Iterator[Problem]:
    if role == "controlplane" and config.talos_cni != needed:
        path = "KubeFlannelCNIConfig" if config.has_documents_for_kubernetes else "cluster.network.cni"
        cause = f"it sets Talos's own CNI to {config.talos_cni}, and the preset {preset} needs {needed}"
        yield Problem(path, cause, "Use talos_cni instead.")
