"""What applying a change does to a running node. Talos 1.14 no longer says, so we judge by path."""

from copy import deepcopy
from enum import Enum
from typing import Any

from .._base.versions import RESTARTS_FOR_MORE, Minor
from .._base.yaml_text import dig, dump_all
from .._talos.machine_config import MAIN, MachineConfig
from . import paths
from .compare import ABSENT, Difference, compare
from .encryption_keys import changes_keys
from .paths import Path, parse_all


class Impact(Enum):
    LIVE = "live"
    RESTART = "restarts a component"
    REBOOT = "needs a reboot"
    INSTALL = "takes effect only at install"


NETWORK = parse_all("""
    machine.network BlackholeRouteConfig BondConfig BridgeConfig DHCPv4Config DHCPv6Config DummyLinkConfig
    EthernetConfig HCloudVIPConfig KubeSpanConfig KubeSpanEndpointsConfig Layer2VIPConfig LinkAliasConfig LinkConfig
    NetworkDefaultActionConfig NetworkRuleConfig RoutingRuleConfig VLANConfig VRFConfig VethConfig WireguardConfig
    BGPInstanceConfig
""")
POD_SUBNETS = parse_all("cluster.network.podSubnets KubeNetworkConfig.podSubnets")
SERVICE_SUBNETS = parse_all("cluster.network.serviceSubnets KubeNetworkConfig.serviceSubnets")
# Talos renders the secrets of all three static pods together, and each pod carries their version.
POD_SECRETS = parse_all("""
    cluster.clusterName cluster.controlPlane.endpoint cluster.apiServer.certSANs cluster.aggregatorCA
    cluster.acceptedCAs machine.features.kubePrism KubeClusterConfig KubeAPIServerConfig.certExtraSANs KubePrismConfig
    KubeAPIServerCAConfig KubeAggregatorCAConfig KubeEtcdEncryptionConfig KubeServiceAccountConfig
    cluster.network.serviceSubnets KubeNetworkConfig.serviceSubnets
""")
CLOUD_PROVIDER = parse_all("cluster.externalCloudProvider.enabled")
CONTROLLER_MANAGER = parse_all("cluster.controllerManager KubeControllerManagerConfig")
SCHEDULER = parse_all("cluster.scheduler KubeSchedulerConfig")
API_SERVER_SETTINGS = parse_all("""
    cluster.apiServer cluster.controlPlane machine.controlPlane.scheduler KubeAPIServerConfig
    KubeAdmissionControlConfig KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig
""")
# The API server's pod carries the version of all the config files that Talos renders, the scheduler's among them.
API_SERVER = POD_SECRETS + CLOUD_PROVIDER + SCHEDULER + API_SERVER_SETTINGS
STATIC_PODS = {
    "kube-apiserver": API_SERVER,
    "kube-controller-manager": POD_SECRETS + CLOUD_PROVIDER + CONTROLLER_MANAGER + POD_SUBNETS,
    "kube-scheduler": POD_SECRETS + SCHEDULER,
}
# Its own settings, its way to the API server, and the taints with which it registers.
KUBELET = parse_all("""
    machine.kubelet machine.features.kubePrism cluster.allowSchedulingOnControlPlanes cluster.controlPlane.endpoint
    cluster.externalCloudProvider KubeletConfig KubeClusterConfig.endpoint KubeCredentialProviderConfig KubeNodeConfig
    KubePrismConfig cluster.network.serviceSubnets KubeNetworkConfig.serviceSubnets
""")
CONTAINERD = parse_all("CRIBaseRuntimeSpecConfig CRICustomizationConfig")
NODE_METADATA = parse_all("KubeNodeConfig.labels KubeNodeConfig.annotations")
TAINTS = parse_all("machine.nodeTaints")
HOSTNAME = parse_all("machine.network.hostname HostnameConfig")
NODE_NAME = HOSTNAME + parse_all("""
    machine.kubelet.registerWithFQDN machine.kubelet.extraArgs.hostname-override KubeNodeConfig.registerWithFQDN
    KubeletConfig.extraArgs.hostname-override
""")

WORKLOADS = parse_all("machine.controlPlane machine.pods ContainerConfig ExtensionServiceConfig KubeStaticPodConfig")
DNS_FORWARDING = parse_all("machine.features.hostDNS.forwardKubeDNSToHost ResolverConfig.hostDNS.forwardKubeDNSToHost")
OTHER_LIVE_SETTINGS = parse_all("""
    debug machine.acceptedCAs machine.certSANs machine.kernel machine.logging machine.nodeAnnotations
    machine.nodeLabels machine.registries machine.seccompProfiles machine.sysctls machine.sysfs machine.time
    machine.features.hostDNS machine.features.imageCache machine.features.kubernetesTalosAPIAccess
    machine.features.nodeAddressSortAlgorithm cluster.adminKubeconfig cluster.coreDNS
    cluster.discovery cluster.extraManifestHeaders cluster.extraManifests cluster.inlineManifests
    cluster.network.cni cluster.proxy
    DiscoveryServiceConfig EtcFileConfig EventSinkConfig FilesystemScrubConfig FilesystemTrimConfig
    HTTPProbeConfig ImageCacheConfig ImageVerificationConfig KernelModuleConfig KmsgLogConfig KubeCoreDNSConfig
    KubeExternalManifestConfig KubeFlannelCNIConfig KubeInlineManifestConfig KubeProxyConfig
    KubeTalosAPIAccessConfig OOMConfig RegistryMirrorConfig RegistryTLSConfig ResolverConfig SideroLinkConfig
    StaticHostConfig SysctlConfig SysfsConfig TCPProbeConfig TimeSyncConfig UdevRulesConfig WatchdogTimerConfig
    ZswapConfig
""")
# Services read these only as they start, and a device must not lose its driver under its users.
READ_AT_START = parse_all("""
    DiscoveryIdentityConfig EnvironmentConfig KubeNetworkConfig PCIDriverRebindConfig SecurityProfileConfig
    TrustedRootsConfig
""")

# The first match wins. A path that is not here counts as needing a reboot.
IMPACTS = (
    (Impact.INSTALL, parse_all("machine.install UnattendedInstallConfig VolumeConfig")),
    *((Impact.RESTART, prefixes) for prefixes in STATIC_PODS.values()),
    (Impact.RESTART, WORKLOADS + DNS_FORWARDING),
    (Impact.LIVE, NETWORK + HOSTNAME + NODE_METADATA + TAINTS + OTHER_LIVE_SETTINGS),
    (Impact.REBOOT, READ_AT_START),
)
KERNEL_MODULES = parse_all("machine.kernel KernelModuleConfig")
PARTITIONS = parse_all("UserVolumeConfig RawVolumeConfig SwapVolumeConfig")
DATA_VOLUMES = PARTITIONS + parse_all(
    "ExistingVolumeConfig ExternalVolumeConfig LVMLogicalVolumeConfig LVMVolumeGroupConfig RAIDArrayConfig"
)
VOLUME_TYPE = parse_all("UserVolumeConfig.volumeType")
DISK_SELECTOR = parse_all("UserVolumeConfig.provisioning.diskSelector")
VOLUME_SELECTOR = parse_all("ExistingVolumeConfig.discovery")
SYSCTLS = parse_all("machine.sysctls SysctlConfig")
CERTIFICATE_NAMES = parse_all("machine.certSANs")
REGISTRIES = parse_all("machine.registries RegistryAuthConfig RegistryMirrorConfig RegistryTLSConfig")
REGISTRY_DOCUMENTS, REGISTRY_SETTINGS = parse_all("RegistryAuthConfig"), parse_all("machine.registries.config")


def concerns(difference: Difference, prefixes: list[Path]) -> bool:
    return any(paths.starts_with(difference.path, prefix) for prefix in prefixes)


def restarts_kubelet(difference: Difference, talos: Minor) -> bool:
    """A restart of containerd counts too, since the kubelet is not healthy without it."""
    if concerns(difference, TAINTS) or _is_registry_credential(difference):
        return talos >= RESTARTS_FOR_MORE
    return concerns(difference, KUBELET + CONTAINERD) and not concerns(difference, NODE_METADATA)


def impact_of(difference: Difference, talos: Minor) -> Impact:
    """Return the change's impact on a node that runs this version of Talos."""
    # Talos changes a volume's keys as it opens the volume.
    if changes_keys(difference) or _adds_subnet(difference):
        return Impact.REBOOT
    if restarts_kubelet(difference, talos):
        return Impact.RESTART
    # Talos accepts these at once. But containerd keeps its credentials, and a module is never unloaded.
    unloads_module = concerns(difference, KERNEL_MODULES) and difference.before is not ABSENT
    if _is_registry_credential(difference) or unloads_module:
        return Impact.REBOOT
    if concerns(difference, DATA_VOLUMES):
        if concerns(difference, PARTITIONS) and "provisioning" in difference.path and not relocates_volume(difference):
            return Impact.INSTALL
        # A disk must not be pulled from under its users.
        return Impact.LIVE if difference.before is ABSENT and len(difference.path) == 1 else Impact.REBOOT
    return next((impact for impact, prefixes in IMPACTS if concerns(difference, prefixes)), Impact.REBOOT)


def relocates_volume(difference: Difference) -> bool:
    """Return whether the next boot may mount something else in a volume's place.

    Talos finds a partition again by its label, but a whole disk or an existing volume only by its selector.
    """
    if concerns(difference, VOLUME_TYPE):
        before, after = ("partition" if side is ABSENT else side for side in (difference.before, difference.after))
        return bool(before != after)
    if concerns(difference, DISK_SELECTOR):
        return difference.document.get("volumeType") == "disk"
    return concerns(difference, VOLUME_SELECTOR)


def _adds_subnet(difference: Difference) -> bool:
    """Pods get an address in a new subnet only as they start. A bad subnet is taken back without a reboot."""
    is_longer = len(_as_list(difference.after)) > len(_as_list(difference.before))
    return is_longer and concerns(difference, POD_SUBNETS + SERVICE_SUBNETS)


def _is_registry_credential(difference: Difference) -> bool:
    is_auth_setting = concerns(difference, REGISTRY_SETTINGS) and difference.path[5:6] == ("auth",)
    return is_auth_setting or concerns(difference, REGISTRY_DOCUMENTS)


def can_cut_off(difference: Difference) -> bool:
    """Return whether the change might make the node unreachable."""
    if concerns(difference, CERTIFICATE_NAMES):
        return any(name not in _as_list(difference.after) for name in _as_list(difference.before))
    if concerns(difference, SYSCTLS):
        return len(difference.path) == 1 or str(difference.path[-1]).startswith("net.")
    return concerns(difference, NETWORK) and not concerns(difference, HOSTNAME)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def with_network_of(running: MachineConfig, wanted: MachineConfig) -> MachineConfig:
    """Return the running config with those settings of `wanted` that could cut the node off, and no others."""
    documents = deepcopy(running.documents)
    for difference in filter(can_cut_off, compare(running, wanted)):
        # A document is taken whole. In v1alpha1 the unit is one setting, such as machine.network.interfaces.
        *parents, key = map(str, difference.path[: 4 if difference.path[0] == MAIN else 1])
        section = documents
        for parent in parents:
            section = section.setdefault(parent, {})
        value = dig(wanted.documents, *parents, key)
        if value is None:
            section.pop(key, None)
        else:
            section[key] = value
    return MachineConfig(dump_all(documents.values()))
