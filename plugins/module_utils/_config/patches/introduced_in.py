"""The Talos release that first knew a kind of document or a key. An older talosctl takes them for misspellings."""

from collections.abc import Iterable, Iterator

from ..._base.versions import RELATIVE_SIZES, Minor
from ..._talos.machine_config import MachineConfig
from .. import paths

INTRODUCED_IN = {
    Minor(1, 11): """
        ExistingVolumeConfig RawVolumeConfig SwapVolumeConfig ZswapConfig
        UserVolumeConfig.encryption.keys.lockToState UserVolumeConfig.filesystem.projectQuotaSupport
        VolumeConfig.encryption
    """,
    Minor(1, 12): """
        BondConfig BridgeConfig DHCPv4Config DHCPv6Config DummyLinkConfig HCloudVIPConfig HostnameConfig Layer2VIPConfig
        LinkAliasConfig LinkConfig OOMConfig RegistryAuthConfig RegistryMirrorConfig RegistryTLSConfig ResolverConfig
        StaticHostConfig TimeSyncConfig VLANConfig WireguardConfig
        EthernetConfig.wakeOnLan RawVolumeConfig.encryption.keys.tpm.options
        SwapVolumeConfig.encryption.keys.tpm.options UserVolumeConfig.encryption.keys.tpm.options
        UserVolumeConfig.volumeType VolumeConfig.encryption.keys.tpm.options machine.install.grubUseUKICmdline
        machine.network.kubespan.filters.excludeAdvertisedNetworks
    """,
    Minor(1, 13): """
        BlackholeRouteConfig EnvironmentConfig ExternalVolumeConfig ImageVerificationConfig KubeSpanConfig
        RoutingRuleConfig TCPProbeConfig VRFConfig

        ExistingVolumeConfig.mount.disableAccessTime ExistingVolumeConfig.mount.secure
        OOMConfig.strictCgroupClassOrdering UserVolumeConfig.mount VolumeConfig.mount
        cluster.network.cni.flannel.kubeNetworkPoliciesEnabled
    """,
    Minor(1, 14): """
        BGPInstanceConfig CRIBaseRuntimeSpecConfig CRICustomizationConfig ContainerConfig DiscoveryIdentityConfig
        DiscoveryServiceConfig EtcFileConfig FilesystemScrubConfig FilesystemTrimConfig HTTPProbeConfig ImageCacheConfig
        KernelModuleConfig KubeAPIServerCAConfig KubeAPIServerConfig KubeAdmissionControlConfig KubeAggregatorCAConfig
        KubeAuditPolicyConfig KubeAuthenticationConfig KubeAuthorizerConfig KubeClusterConfig
        KubeControllerManagerConfig KubeCoreDNSConfig KubeCredentialProviderConfig KubeEtcdEncryptionConfig
        KubeExternalManifestConfig KubeFlannelCNIConfig KubeInlineManifestConfig KubeNetworkConfig KubeNodeConfig
        KubePrismConfig KubeProxyConfig KubeSchedulerConfig KubeServiceAccountConfig KubeStaticPodConfig
        KubeTalosAPIAccessConfig KubeletConfig LVMLogicalVolumeConfig LVMVolumeGroupConfig RAIDArrayConfig
        SecurityProfileConfig SysctlConfig SysfsConfig UdevRulesConfig UnattendedInstallConfig VethConfig

        DHCPv4Config.ignoreRoutes ExistingVolumeConfig.scrub ExistingVolumeConfig.trim
        RawVolumeConfig.encryption.allowDiscards ResolverConfig.hostDNS ResolverConfig.nameservers.protocol
        ResolverConfig.nameservers.tlsServerName SwapVolumeConfig.encryption.allowDiscards TimeSyncConfig.ntp.useNTS
        UserVolumeConfig.encryption.allowDiscards UserVolumeConfig.filesystem.xfs UserVolumeConfig.scrub
        UserVolumeConfig.trim VolumeConfig.encryption.allowDiscards VolumeConfig.filesystem
        VolumeConfig.mount.disableAccessTime VolumeConfig.scrub VolumeConfig.trim
    """,
}
FIRST_KNOWN = {paths.parse(name): release for release, names in INTRODUCED_IN.items() for name in names.split()}
# Before it, a flag in extraArgs has one value.
FLAG_LISTS = Minor(1, 13)


def release_needed(target: str, keys: Iterable[paths.Path], client: Minor) -> Minor | None:
    """Return the release that these keys of one document need, or None if the client knows them all."""
    places = [(target, *(step for step in key if isinstance(step, str))) for key in keys]
    releases = (since for known, since in FIRST_KNOWN.items() for place in places if paths.starts_with(place, known))
    return max((since for since in releases if since > client), default=None)


def unknown_to(config: MachineConfig, talos: Minor) -> Iterator[str]:
    """Yield the places in a config for which that version would reject it."""
    for identity, document in config.documents.items():
        for key, value in paths.leaves(document):
            place = (identity, *(step for step in key if isinstance(step, str)))
            known = (each for each, since in FIRST_KNOWN.items() if since > talos and paths.starts_with(place, each))
            is_flag_list = talos < FLAG_LISTS and "extraArgs" in key[-3:-2] and isinstance(key[-1], paths.Item)
            is_share = talos < RELATIVE_SIZES and key[-1] == "maxSize" and str(value).endswith("%")
            if found := next(known, place if is_flag_list or is_share else None):
                yield paths.show(found)
