from collections.abc import Iterator

from .._base.errors import Problem
from .._base.versions import Version
from .._base.yaml_text import dig
from .._contracts.network import Installation, Network
from .._contracts.release import PassedSource, Release
from .._inventory.cluster import Cluster
from .._inventory.variables.cni import KubeProxyMode
from .._talos.machine_config import MachineConfig, Role


class Custom(Network):
    """It knows nothing of the CNI: `talos_cni_custom` passes through to Talos and to GitOps."""

    is_managed = False
    can_replace_kube_proxy = True

    def release(
        self,
        cluster: Cluster,
        kube_proxy: KubeProxyMode,
        running: Version | None,
        proven: Version | None = None,
        installation: Installation | None = None,
    ) -> Release | None:
        custom = cluster.settings.cni_custom
        if custom is None or custom.source is None:
            return None
        return PassedSource("cni", custom.namespace, custom.source.model_dump(by_alias=True, exclude_unset=True))

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        external = dig(config.main, "cluster", "extraManifests") or list(config.of_kind("KubeExternalManifestConfig"))
        if role == "controlplane" and config.talos_cni == "none" and not (config.inline_manifests or external):
            path = "KubeFlannelCNIConfig" if config.has_documents_for_kubernetes else "cluster.network.cni"
            cause = "Talos's own CNI is off and no manifest brings up a network, which Argo CD needs to start"
            yield Problem(path, cause, "Add the CNI's manifest to talos_cni_custom.documents.")
