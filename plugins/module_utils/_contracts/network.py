"""What a CNI preset answers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from .._base.errors import Problem
from .._base.versions import Minor, Version
from .._base.yaml_text import Document
from .._inventory.cluster import Cluster, Role
from .._inventory.variables.cni import KubeProxyMode
from .._presets.argocd.application import HelmRelease as HelmRelease
from .._talos import forms
from .._talos.machine_config import MachineConfig


@dataclass(frozen=True)
class LiveNetwork:
    """What a running cluster has in its system namespace."""

    daemon_sets: Collection[str]
    cilium_config: Mapping[str, str] | None


class CniPreset:
    """The answers of a CNI that Talos runs by itself. A preset overrides those that differ."""

    can_replace_kube_proxy = False
    # Kind and name of what must be healthy, and keep its pods, through a hand-over.
    proof_workloads: tuple[tuple[str, str], ...] = ()

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return forms.NO_KUBE_PROXY.patches(contract, role) if kube_proxy == "replaced" else []

    def release(self, cluster: Cluster, kube_proxy: KubeProxyMode, running: Version | None) -> HelmRelease | None:
        """The chart behind the bootstrap manifest, if there is one. `running` is the version that the cluster has."""
        return None

    def application(self, cluster: Cluster, kube_proxy: KubeProxyMode, running: Version | None) -> Document | None:
        """The Argo CD Application, if there is one."""
        return None

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        """Where the running cluster contradicts the preset."""
        if ("kube-proxy" in live.daemon_sets) != (kube_proxy == "enabled"):
            cause = f"it {'is missing' if kube_proxy == 'enabled' else 'exists'}, although kube-proxy is {kube_proxy}"
            remedy = (
                f"Run site.yml with -e talos_confirm_kube_proxy={kube_proxy}." if self.can_replace_kube_proxy else ""
            )
            yield Problem("DaemonSet kube-system/kube-proxy", cause, remedy)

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
