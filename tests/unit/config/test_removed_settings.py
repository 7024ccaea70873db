import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config import paths
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.removed_settings import removed_settings
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import COMPONENTS, MachineConfig

MINORS = range(30, 38)


def config_with(component, fields, minor, *, as_document=False, machine=None):
    (top, section), kind = COMPONENTS[component]
    main = {"machine": {"type": "controlplane", **(machine or {})}, "cluster": {}}
    fields = {"image": f"registry.example/{component}:v1.{minor}.1", **fields}
    if as_document:
        return MachineConfig(yaml_text.dump_all([main, {"kind": kind, **fields}]))
    main[top][section] = fields
    return MachineConfig(yaml_text.dump(main))


def refused_in(component, fields, **options):
    return [minor for minor in MINORS if list(removed_settings(config_with(component, fields, minor, **options)))]


@pytest.mark.parametrize("as_document", [False, True])
@pytest.mark.parametrize(
    ("component", "flags", "first"),
    [
        ("kube-apiserver", {"feature-gates": "InPlacePodVerticalScaling=true, KMSv2=true"}, 32),
        ("kube-apiserver", {"feature-gates": ["WatchList=true", "kube:StrictCostEnforcementForVAP=true"]}, 35),
        ("kube-scheduler", {"feature-gates": "SidecarContainers=true"}, 37),
        ("kube-scheduler", {"feature-gates": "SidecarContainers=false"}, 33),
        ("kube-scheduler", {"feature-gates": "SidecarContainers=false", "emulated-version": "1.32"}, 37),
        ("kube-controller-manager", {"feature-gates": "GitRepoVolumeDriver=1"}, 36),
        ("kube-proxy", {"feature-gates": "EphemeralContainers=true"}, 30),
        ("kubelet", {"pod-infra-container-image": "pause"}, 35),
        ("kubelet", {"storage_driver_db": "a"}, 37),
        ("kube-apiserver", {"cloud-provider": "external"}, 33),
        ("kube-apiserver", {"enable-admission-plugins": "AlwaysPullImages,PersistentVolumeLabel"}, 31),
        ("kube-apiserver", {"disable-admission-plugins": "JobValidation"}, 37),
        ("kube-apiserver", {"runtime-config": "api/beta=true,scheduling.k8s.io/v1alpha1/workloads=false"}, 36),
        ("kube-controller-manager", {"cloud-provider": "external"}, 38),
        ("kubelet", {"housekeeping-interval": "30s"}, 38),
        ("kube-apiserver", {"runtime-config": "admissionregistration.k8s.io/v1alpha1=true"}, 38),
        # talosctl upgrade-k8s calls these removed, and Kubernetes still has them.
        ("kubelet", {"feature-gates": "UserNamespacesHostNetworkSupport=true,DeclarativeValidationTakeover=false"}, 38),
        ("kube-apiserver", {"feature-gates": "AllowServiceLBStatusOnNonLB=false"}, 35),
    ],
)
def test_a_setting_is_refused_from_the_version_that_exits_on_it(component, flags, first, as_document):
    assert refused_in(component, {"extraArgs": flags}, as_document=as_document) == list(range(first, 38))


@pytest.mark.parametrize(
    ("component", "key", "as_document", "place"),
    [
        ("kubelet", "extraConfig", False, "machine.kubelet.extraConfig"),
        ("kubelet", "config", True, "KubeletConfig.config"),
        ("kube-proxy", "config", True, "KubeProxyConfig.config"),
    ],
)
def test_the_gates_of_a_configuration_file_count_too(component, key, as_document, place):
    gates = {key: {"featureGates": {"MemoryManager": True, "NodeSwap": False, "GracefulNodeShutdown": False}}}
    config = config_with(component, gates, 33, as_document=as_document)
    assert list(removed_settings(config)) == []
    found = {path: problem.cause for path, problem in removed_settings(config, Version(1, 36, 0))}
    assert found == {
        paths.parse(f"{place}.featureGates.MemoryManager"): (
            f"Kubernetes v1.36 no longer has this feature gate, so {component} would not start"
        ),
        paths.parse(f"{place}.featureGates.NodeSwap"): (
            f"Kubernetes v1.36 locks this feature gate to true, so {component} would not start"
        ),
    }


def test_a_component_that_does_not_run_may_have_any_setting():
    gate = {"extraArgs": {"feature-gates": "EphemeralContainers=true"}}
    assert refused_in("kube-proxy", {**gate, "disabled": True}) == []
    assert refused_in("kube-scheduler", gate, machine={"controlPlane": {"scheduler": {"disabled": True}}}) == []
    assert refused_in("kube-scheduler", {**gate, "enabled": False}, as_document=True) == []
    assert refused_in("kube-apiserver", gate, machine={"type": "worker"}) == []
    assert refused_in("kubelet", gate, machine={"type": "worker"}) == list(MINORS)
