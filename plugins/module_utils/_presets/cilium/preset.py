from collections.abc import Iterator, Mapping

from ..._base.charts import Chart
from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Minor, Version
from ..._base.yaml_text import Document, dig
from ..._contracts.network import CniPreset, HelmRelease, LiveNetwork, talos_cni_problems
from ..._inventory.cluster import Cluster, Role
from ..._inventory.variables.cni import KubeProxyMode
from ..._talos import forms
from ..._talos.machine_config import MachineConfig, image_version
from ..argocd.application import helm_application
from .values import KUBEPRISM_PORT, cilium_values
from .versions import step_problems

DEFAULT_VERSION = Version(1, 20, 0)
NAMESPACE = "kube-system"
AGENT = "cilium"
OPERATOR = "cilium-operator"
CONFIG = "cilium-config"
CERTIFICATE_JOB = "hubble-generate-certs"


class Cilium(CniPreset):
    can_replace_kube_proxy = True
    proof_workloads = (("DaemonSet", AGENT), ("Deployment", OPERATOR))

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
            version=chart.version,
        )
        refuse_if_any(step_problems(running, _own_image_version(values) or chart.version))
        return HelmRelease(chart, "cilium", NAMESPACE, values)

    def application(self, cluster: Cluster, kube_proxy: KubeProxyMode, running: Version | None) -> Document:
        # Cilium gives its identities the labels of the pods that they stand for, Argo CD's own marks included.
        identities = {"group": "cilium.io", "kind": "CiliumIdentity"}
        release = self.release(cluster, kube_proxy, running)
        return helm_application(release, cluster.settings.argocd_namespace, ignore_differences=[identities])

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().live_problems(live, kube_proxy)
        if "kube-flannel" in live.daemon_sets:
            yield Problem(f"DaemonSet {NAMESPACE}/kube-flannel", "a second CNI runs beside Cilium", "Delete it.")
        subject = f"ConfigMap {NAMESPACE}/{CONFIG}"
        if live.cilium_config is None:
            yield Problem(subject, "it is missing")
        elif (actual := configured_mode(live.cilium_config)) != kube_proxy:
            yield Problem(subject, f"it is set for kube-proxy {actual}, although kube-proxy is {kube_proxy}")

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "cilium", needed="none")
        if kube_proxy == "replaced" and config.kubeprism_port != KUBEPRISM_PORT:
            path = "KubePrismConfig" if config.has_documents_for_kubernetes else "machine.features.kubePrism"
            cause = f"without kube-proxy, Cilium reaches the API through KubePrism on port {KUBEPRISM_PORT}"
            yield Problem(path, cause, "Leave KubePrism as it is, or set talos_kube_proxy to enabled.")


def configured_mode(cilium_config: Mapping[str, str]) -> KubeProxyMode:
    return "replaced" if cilium_config.get("kube-proxy-replacement") in ("true", "strict") else "enabled"


def _own_image_version(values: Document) -> Version | None:
    """The running version is read from the agent's image, which values can set apart from the chart."""
    return image_version(str(dig(values, "image", "override") or f":{dig(values, 'image', 'tag')}"))
