"""What applying a change does to a running node. Talos 1.14 no longer says, so we judge by path."""

from enum import Enum
from typing import Any

from . import paths
from .compare import ABSENT, Difference
from .paths import Path


class Impact(Enum):
    LIVE = "live"
    RESTART = "restarts a component"
    REBOOT = "needs a reboot"
    INSTALL = "takes effect only at install"


def _paths(text: str) -> list[Path]:
    return [paths.parse(each) for each in text.split()]


NETWORK = _paths("""
    machine.network BlackholeRouteConfig BondConfig BridgeConfig DHCPv4Config DHCPv6Config DummyLinkConfig
    EthernetConfig HCloudVIPConfig KubeSpanConfig KubeSpanEndpointsConfig Layer2VIPConfig LinkAliasConfig LinkConfig
    NetworkDefaultActionConfig NetworkRuleConfig RoutingRuleConfig VLANConfig VRFConfig VethConfig WireguardConfig
    BGPInstanceConfig
""")
API_SERVER = _paths("""
    cluster.apiServer cluster.controlPlane cluster.aggregatorCA cluster.acceptedCAs KubeAPIServerConfig
    KubeAdmissionControlConfig KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig KubeClusterConfig
""")
STATIC_PODS = {
    "kube-apiserver": API_SERVER,
    "kube-controller-manager": _paths("cluster.controllerManager KubeControllerManagerConfig"),
    "kube-scheduler": _paths("cluster.scheduler KubeSchedulerConfig"),
}
KUBELET = _paths("machine.kubelet KubeletConfig")
HOSTNAME = _paths("machine.network.hostname HostnameConfig")

# The first match wins. A path that is not here counts as needing a reboot.
IMPACTS = (
    (Impact.INSTALL, _paths("machine.install UnattendedInstallConfig VolumeConfig")),
    *((Impact.RESTART, prefixes) for prefixes in STATIC_PODS.values()),
    (Impact.RESTART, KUBELET + _paths("machine.controlPlane machine.pods ExtensionServiceConfig")),
    (
        Impact.LIVE,
        NETWORK
        + HOSTNAME
        + _paths("""
            debug machine.acceptedCAs machine.certSANs machine.kernel machine.logging machine.nodeAnnotations
            machine.nodeLabels machine.nodeTaints machine.registries machine.seccompProfiles machine.sysctls
            machine.sysfs machine.time machine.features.hostDNS machine.features.imageCache machine.features.kubePrism
            machine.features.kubernetesTalosAPIAccess machine.features.nodeAddressSortAlgorithm
            cluster.adminKubeconfig cluster.allowSchedulingOnControlPlanes cluster.clusterName cluster.coreDNS
            cluster.discovery cluster.externalCloudProvider cluster.extraManifestHeaders cluster.extraManifests
            cluster.inlineManifests cluster.network.cni cluster.proxy
            DiscoveryServiceConfig EventSinkConfig ExistingVolumeConfig FilesystemTrimConfig KernelModuleConfig
            KmsgLogConfig KubeCoreDNSConfig KubeExternalManifestConfig KubeFlannelCNIConfig KubeInlineManifestConfig
            KubeNodeConfig KubePrismConfig KubeProxyConfig KubeTalosAPIAccessConfig OOMConfig RawVolumeConfig
            RegistryAuthConfig RegistryMirrorConfig RegistryTLSConfig ResolverConfig StaticHostConfig
            SwapVolumeConfig SysctlConfig SysfsConfig TimeSyncConfig TrustedRootsConfig UserVolumeConfig
            WatchdogTimerConfig ZswapConfig
        """),
    ),
)
KERNEL_MODULES = _paths("machine.kernel KernelModuleConfig")
DATA_VOLUMES = _paths("UserVolumeConfig RawVolumeConfig SwapVolumeConfig ExistingVolumeConfig")
SYSCTLS = _paths("machine.sysctls SysctlConfig")
CERTIFICATE_NAMES = _paths("machine.certSANs")


def concerns(difference: Difference, prefixes: list[Path]) -> bool:
    return any(paths.starts_with(difference.path, prefix) for prefix in prefixes)


def impact_of(difference: Difference) -> Impact:
    # Talos accepts both at once, but never unloads a module, and must not pull a disk from under its users.
    if concerns(difference, KERNEL_MODULES) and difference.before is not ABSENT:
        return Impact.REBOOT
    if concerns(difference, DATA_VOLUMES):
        if "provisioning" in difference.path:
            return Impact.INSTALL
        return Impact.LIVE if difference.before is ABSENT and len(difference.path) == 1 else Impact.REBOOT
    return next((impact for impact, prefixes in IMPACTS if concerns(difference, prefixes)), Impact.REBOOT)


def can_cut_off(difference: Difference) -> bool:
    """Whether the node might no longer be reachable afterwards."""
    if concerns(difference, CERTIFICATE_NAMES):
        return any(name not in _as_list(difference.after) for name in _as_list(difference.before))
    if concerns(difference, SYSCTLS):
        return len(difference.path) == 1 or str(difference.path[-1]).startswith("net.")
    return concerns(difference, NETWORK) and not concerns(difference, HOSTNAME)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
