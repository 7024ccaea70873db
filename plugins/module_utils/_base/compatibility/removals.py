"""What each minor version of Kubernetes has removed.

The keys are the minor versions of Kubernetes 1. The oldest, 30, also has well-known names that went before it.
The gates are from `versioned_feature_list.yaml` of each release, which has Go's names where the two differ. The rest
is from the components' options, `pkg/kubeapiserver/options/plugins.go` and `pkg/apis`.

Source: https://github.com/kubernetes/kubernetes, at each minor version's tag.
"""

from collections.abc import Mapping

from ..versions import Minor


def _by_name(names: Mapping[int, str]) -> dict[str, Minor]:
    return {name: Minor(1, minor) for minor, text in names.items() for name in text.split()}


# fmt: off
GATES = _by_name({
    30: """
        APISelfSubjectReview AdvancedAuditing CSIInlineVolume CSIMigration CSIMigrationGCE CSIStorageCapacity
        CSIVolumeFSGroupPolicy ConfigurableFSGroupPolicy ControllerManagerLeaderMigration CronJobTimeZone
        DaemonSetUpdateSurge DelegateFSGroupToCSIDriver DevicePlugins DisableAcceleratorUsageMetrics
        DownwardAPIHugePages DynamicKubeletConfig EndpointSliceTerminatingCondition EphemeralContainers ExpandCSIVolumes
        ExpandInUsePersistentVolumes ExpandPersistentVolumes ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
        GRPCContainerProbe IPTablesOwnershipCleanup IPv6DualStack IdentifyPodOS JobTrackingWithFinalizers
        KubeletCredentialProviders KubeletPodResources KubeletPodResourcesGetAllocatable LocalStorageCapacityIsolation
        MinimizeIPTablesRestore MixedProtocolLBService NetworkPolicyEndPort PodDisruptionBudget PodSecurity
        ProxyTerminatingEndpoints RemoveSelfLink SeccompDefault SelectorIndex ServiceIPStaticSubrange
        ServiceInternalTrafficPolicy StatefulSetMinReadySeconds TTLAfterFinished TopologyManager
        WindowsHostProcessContainers
    """,
    31: """
        APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
        CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
        InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
        InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
        ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE
    """,
    32: """
        CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
        LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
        NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
        ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares
    """,
    33: """
        APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
        DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
        KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime
        RemainingItemCount VolumeCapacityPriority WatchBookmark
    """,
    34: """
        DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions StatefulSetStartOrdinal
    """,
    35: """
        AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
        ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
        StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards
    """,
    36: """
        CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
        InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
        TopologyAwareHints WatchFromStorageWithoutResourceVersion
    """,
    37: """
        APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
        AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
        JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
        PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation
        ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SidecarContainers
        StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration
        WorkloadAwarePreemption
    """,
})
# A gate is locked to its default for a few versions before it is removed.
LOCKED_ON = _by_name({
    30: """
        APIListChunking APIPriorityAndFairness AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint CPUManager
        CSINodeExpandSecret CloudDualStackNodeIPs ConsistentHTTPGetHandlers CustomResourceValidationExpressions
        EfficientWatchResumption HPAContainerMetrics JobReadyPods KMSv2 KMSv2KDF LegacyServiceAccountTokenCleanUp
        MinDomainsInPodTopologySpread NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PodHostIPs
        PodSchedulingReadiness ReadWriteOncePod RemainingItemCount ServerSideApply ServerSideFieldValidation
        ServiceNodePortStaticSubrange StableLoadBalancerNodeSet ValidatingAdmissionPolicy WatchBookmark
        ZeroLimitedNominalConcurrencyShares
    """,
    31: """
        AppArmor AppArmorFields DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
        ElasticIndexedJob JobPodFailurePolicy KubeProxyDrainingTerminatingNodes LogarithmicScaleDown
        PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime PodDisruptionConditions
        StatefulSetStartOrdinal
    """,
    32: """
        ComponentSLIs CronJobsScheduledAnnotation CustomResourceFieldSelectors LoadBalancerIPMode MemoryManager
        PodIndexLabel RetryGenerateName ServiceAccountTokenJTI ServiceAccountTokenNodeBindingValidation
        ServiceAccountTokenPodNodeInfo SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
        StrictCostEnforcementForWebhooks StructuredAuthorizationConfiguration
    """,
    33: """
        AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx
        HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity NFTablesProxyMode
        NodeInclusionPolicyInPodTopologySpread RecursiveReadOnlyMounts ServiceAccountTokenNodeBinding
        ServiceTrafficDistribution SidecarContainers TopologyAwareHints
    """,
    34: """
        APIServerTracing AnonymousAuthConfigurableEndpoints AuthorizeNodeWithSelectors AuthorizeWithSelectors
        ConsistentListFromCache JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing
        MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion PodLifecycleSleepAction
        PodLifecycleSleepActionAllowZero ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure
        RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization
        SchedulerQueueingHints SeparateTaintEvictionController StreamingCollectionEncodingToJSON
        StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration WinDSR WinOverlay
    """,
    35: """
        AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DynamicResourceAllocation ExecProbeTimeout
        ImageMaximumGCAge InPlacePodVerticalScaling JobManagedBy PodObservedGenerationTracking
        PreferSameTrafficDistribution SupplementalGroupsPolicy SystemdWatchdog
    """,
    36: """
        CSIServiceAccountTokenSecrets DRAAdminAccess DeclarativeValidation DisableNodeKubeProxyVersion
        ExternalServiceAccountTokenSigner ImageVolume KubeletFineGrainedAuthz KubeletPSI
        KubeletPodResourcesDynamicResources KubeletPodResourcesGet MutableCSINodeAllocatableCount NodeLogQuery
        ProcMountType SELinuxChangePolicy SELinuxMountReadWriteOncePod TopologyManagerPolicyOptions
        UserNamespacesSupport VolumeAttributesClass
    """,
    37: """
        DRAExtendedResource DRAPrioritizedList DRAResourceClaimDeviceStatus DisableCPUQuotaWithExclusiveCPUs
        HPAConfigurableTolerance HostnameOverride InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures
        PLEGOnDemandRelist PodReadyToStartContainersCondition RelaxedServiceNameValidation
        WatchCacheInitializationPostStartHook
    """,
})
LOCKED_OFF = _by_name({
    32: "AllowServiceLBStatusOnNonLB",
    33: "WatchFromStorageWithoutResourceVersion",
    35: "AllowOverwriteTerminationGracePeriodSeconds",
    36: "GitRepoVolumeDriver SeparateCacheWatchRPC",
    37: "DeclarativeValidationTakeover",
})
FLAGS: dict[str, dict[str, Minor]] = {
    "kube-apiserver": _by_name({
        30: "master-service-namespace service-account-api-audiences",
        31: "cloud-provider-gce-l7lb-src-cidrs cloud-provider-gce-lb-src-cidrs",
        33: "cloud-config cloud-provider",
    }),
    "kube-controller-manager": _by_name({
        30: "deleting-pods-burst deleting-pods-qps enable-taint-manager pod-eviction-timeout register-retry-count",
        31: """
            cloud-provider-gce-lb-src-cidrs horizontal-pod-autoscaler-downscale-delay
            horizontal-pod-autoscaler-upscale-delay volume-host-allow-local-loopback volume-host-cidr-denylist
        """,
    }),
    "kube-proxy": _by_name({31: "proxy-port-range"}),
    "kubelet": _by_name({
        30: "master-service-namespace",
        31: "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
        34: "cloud-config register-schedulable",
        35: "pod-infra-container-image",
        37: """
            application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace
            enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval
            log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host
            storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
        """,
    }),
}
ADMISSION_PLUGINS = _by_name({
    30: "PodSecurityPolicy SecurityContextDeny",
    31: "PersistentVolumeLabel",
    37: "JobValidation PodGroupWorkloadExists",
})
# The API server no longer knows these, so `runtime-config` may not name them. One that is only not served is fine.
API_VERSIONS = _by_name({
    31: "resource.k8s.io/v1alpha2",
    32: "coordination.k8s.io/v1alpha1",
    34: "networking.k8s.io/v1alpha1",
    35: "storagemigration.k8s.io/v1alpha1",
    36: "scheduling.k8s.io/v1alpha1",
    37: "scheduling.k8s.io/v1alpha2",
})
# The version before stores these resources in a form that the API server can no longer read.
STORED_RESOURCES = _by_name({
    31: """
        resource.k8s.io/v1alpha2/podschedulingcontexts resource.k8s.io/v1alpha2/resourceclaimparameters
        resource.k8s.io/v1alpha2/resourceclaims resource.k8s.io/v1alpha2/resourceclaimtemplates
        resource.k8s.io/v1alpha2/resourceclasses resource.k8s.io/v1alpha2/resourceclassparameters
        resource.k8s.io/v1alpha2/resourceslices
    """,
    32: "coordination.k8s.io/v1alpha1/leasecandidates resource.k8s.io/v1alpha3/podschedulingcontexts",
    35: """
        certificates.k8s.io/v1alpha1/podcertificaterequests storagemigration.k8s.io/v1alpha1/storageversionmigrations
    """,
    36: "scheduling.k8s.io/v1alpha1/workloads",
    37: "scheduling.k8s.io/v1alpha2/podgroups scheduling.k8s.io/v1alpha2/workloads",
})
# fmt: on
