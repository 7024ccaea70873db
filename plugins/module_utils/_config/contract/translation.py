"""A main document, or a patch for one, in the form of a later contract.

Only what the later contract's generated config would reject or ignore is moved. All else stays where it is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from ..._base.versions import HOSTNAME_DOCUMENT_CONTRACT, KUBERNETES_DOCUMENTS_CONTRACT, Minor
from ..._base.yaml_text import Document, dig, merged
from ..._talos.disks import DiskSelector
from ..._talos.forms import DELETE, disk_expression
from ..._talos.machine_config import MachineConfig
from . import api_server
from .rewriting import Rewriting, Unclear, expect, is_true, pem

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
GENERATED_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
DISCOVERY = "DiscoveryServiceConfig/default"
FLANNEL = {"backendType": "vxlan", "backendPort": 4789}

COMPONENTS = {
    "cluster.apiServer": "KubeAPIServerConfig",
    "cluster.controllerManager": "KubeControllerManagerConfig",
    "cluster.scheduler": "KubeSchedulerConfig",
}
# Settings that a document must have, so that a patch can only change them.
REQUIRED = {
    "machine.install.image": "UnattendedInstallConfig.installer.image",
    "machine.install.wipe": "UnattendedInstallConfig.provisioning.wipe",
    "machine.kubelet.image": "KubeletConfig.image",
    "cluster.id": "DiscoveryIdentityConfig.clusterID",
    "cluster.secret": "DiscoveryIdentityConfig.clusterSecret",
    "cluster.clusterName": "KubeClusterConfig.clusterName",
    "cluster.controlPlane.endpoint": "KubeClusterConfig.endpoint",
    "cluster.proxy.image": "KubeProxyConfig.image",
    **{f"{section}.image": f"{kind}.image" for section, kind in COMPONENTS.items()},
    **{f"cluster.network.{key}": f"KubeNetworkConfig.{key}" for key in ("dnsDomain", "podSubnets", "serviceSubnets")},
}
OPTIONAL = {
    "machine.kubelet.extraArgs": "KubeletConfig.extraArgs",
    "machine.kubelet.extraConfig": "KubeletConfig.config",
    "machine.kubelet.clusterDNS": "KubeletConfig.clusterDNS",
    "machine.kubelet.defaultRuntimeSeccompProfileEnabled": "KubeletConfig.defaultRuntimeSeccompProfileEnabled",
    "machine.kubelet.credentialProviderConfig": "KubeCredentialProviderConfig.configuration",
    "machine.kubelet.nodeIP": "KubeNodeConfig.nodeIP",
    "machine.kubelet.registerWithFQDN": "KubeNodeConfig.registerWithFQDN",
    "machine.kubelet.skipNodeRegistration": "KubeNodeConfig.skipNodeRegistration",
    "machine.nodeAnnotations": "KubeNodeConfig.annotations",
    "machine.features.hostDNS": "ResolverConfig.hostDNS",
    "machine.network.searchDomains": "ResolverConfig.searchDomains.domains",
    "machine.network.disableSearchDomain": "ResolverConfig.searchDomains.disableDefault",
    "cluster.controlPlane.localAPIServerPort": "KubeAPIServerConfig.apiPort",
    "cluster.apiServer.certSANs": "KubeAPIServerConfig.certExtraSANs",
    "cluster.controllerManager.extraArgs": "KubeControllerManagerConfig.extraArgs",
    "cluster.scheduler.extraArgs": "KubeSchedulerConfig.extraArgs",
    "cluster.scheduler.config": "KubeSchedulerConfig.config",
    "cluster.proxy.mode": "KubeProxyConfig.mode",
    "cluster.coreDNS.image": "KubeCoreDNSConfig.image",
    **{f"{section}.{key}": f"{kind}.{key}" for section, kind in COMPONENTS.items() for key in ("env", "resources")},
}
SWITCHES = {
    "machine.controlPlane.controllerManager.disabled": "KubeControllerManagerConfig",
    "machine.controlPlane.scheduler.disabled": "KubeSchedulerConfig",
    "cluster.proxy.disabled": "KubeProxyConfig",
    "cluster.coreDNS.disabled": "KubeCoreDNSConfig",
}
# With a config file, kube-proxy ignores all flags but those for logging and its node's name.
PROXY_FLAGS_THAT_STAY = ("v", "vmodule", "hostname-override")
PROXY_SETTINGS = {
    "bind-address": "bindAddress",
    "cluster-cidr": "clusterCIDR",
    "healthz-bind-address": "healthzBindAddress",
    "ipvs-scheduler": "ipvs.scheduler",
    "ipvs-strict-arp": "ipvs.strictARP",
    "metrics-bind-address": "metricsBindAddress",
    "nodeport-addresses": "nodePortAddresses",
    "proxy-mode": "mode",
}
# Talos 1.12 and later no longer read these.
IDLE = ("machine.features.rbac", "machine.features.apidCheckExtKeyUsage", "cluster.apiServer.disablePodSecurityPolicy")
HOSTNAME_SETTINGS = ("machine.network.hostname", "machine.features.stableHostname")
REJECTED_SECTIONS = """
    machine.install machine.kubelet machine.controlPlane machine.features.kubePrism cluster.controlPlane cluster.network
    cluster.apiServer cluster.controllerManager cluster.scheduler cluster.proxy cluster.coreDNS cluster.discovery
    cluster.ca cluster.aggregatorCA cluster.serviceAccount
""".split()
OTHER_SETTINGS = """
    machine.nodeLabels machine.nodeTaints machine.network.nameservers cluster.acceptedCAs
    cluster.allowSchedulingOnControlPlanes cluster.allowSchedulingOnMasters
""".split()


@dataclass(frozen=True)
class Crossing:
    source: Minor
    target: Minor
    # The encryption keys that the generated config has, by their paths in the main document.
    keys: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # The configs of the nodes that get the patch, for settings that another patch makes idle.
    readers: Sequence[MachineConfig] = ()

    @property
    def is_named(self) -> bool:
        return bool(self.readers) and all(config.hostname for config in self.readers)

    @property
    def selects_disk(self) -> bool:
        return bool(self.readers) and all(dig(each.main, "machine", "install", "diskSelector") for each in self.readers)

    def passes(self, contract: Minor) -> bool:
        return self.source < contract <= self.target

    @property
    def moved(self) -> list[str]:
        """Return the paths that a translation may touch."""
        moved: list[str] = []
        if self.passes(HOSTNAME_DOCUMENT_CONTRACT):
            moved += [*IDLE, *HOSTNAME_SETTINGS]
        if self.passes(KUBERNETES_DOCUMENTS_CONTRACT):
            moved += [*REQUIRED, *OPTIONAL, *api_server.PROVIDERS, *REJECTED_SECTIONS, *OTHER_SETTINGS]
        return moved


def translate(main: Document, crossing: Crossing) -> Rewriting:
    rewriting = Rewriting(main)
    if crossing.passes(HOSTNAME_DOCUMENT_CONTRACT):
        _move_hostname(rewriting, crossing.is_named)
        for path in IDLE:
            rewriting.take(path)
    if crossing.passes(KUBERNETES_DOCUMENTS_CONTRACT):
        _move_plain_settings(rewriting)
        _move_install(rewriting, crossing.selects_disk)
        for move in (_move_node, _move_network, _move_discovery, _move_keys, _move_proxy_flags):
            move(rewriting)
        api_server.move_encryption(rewriting, crossing.keys)
        for move in (api_server.move_flags, api_server.move_admission, api_server.move_authorizers):
            move(rewriting)
        for section in REJECTED_SECTIONS:
            rewriting.give_up(section)
    return rewriting


def _move_hostname(rewriting: Rewriting, is_named: bool) -> None:
    # Without the document, Talos names a node after its address.
    if rewriting.take("machine.features.stableHostname") in (False, DELETE) and not is_named:
        rewriting.drop("HostnameConfig")
    if hostname := rewriting.take_value("machine.network.hostname", str):
        rewriting.add("HostnameConfig", {"auto": "off", "hostname": hostname})


def _move_plain_settings(rewriting: Rewriting) -> None:
    for path, place in {**REQUIRED, **OPTIONAL}.items():
        if (value := rewriting.take(path)) != DELETE or path in OPTIONAL:
            kind, _, within = place.partition(".")
            rewriting.put(kind, within, value)
    for path, kind in SWITCHES.items():
        if (disabled := rewriting.take(path)) is not None:
            rewriting.put(kind, "enabled", disabled == DELETE or not expect(disabled, bool, path))
    rewriting.take("cluster.apiServer.disablePodSecurityPolicy")
    rewriting.put("KubeAuditPolicyConfig", "configuration", rewriting.take_value("cluster.apiServer.auditPolicy", dict))
    # The documents have these switched on for good.
    for path in ("machine.kubelet.disableManifestsDirectory", "machine.install.grubUseUKICmdline"):
        if rewriting.take_value(path, bool) is False:
            rewriting.lost[path] = False


def _move_install(rewriting: Rewriting, selects_disk: bool) -> None:
    path = rewriting.take_value("machine.install.disk", str)
    # A selector used to win over a path, in whichever patch it stood.
    disk: str | DiskSelector | None = None if selects_disk else path
    if selector := rewriting.take_value("machine.install.diskSelector", dict):
        try:
            disk = DiskSelector.model_validate(selector)
        except ValidationError:
            raise Unclear("machine.install.diskSelector") from None
    if disk:
        rewriting.put("UnattendedInstallConfig", "provisioning.diskSelector.match", disk_expression(disk))
    # Talos no longer reads it.
    rewriting.take("machine.install.bootloader")


def _move_node(rewriting: Rewriting) -> None:
    # A control plane's own label and taint now stand among the others, and must outlive a deletion of those.
    labels = rewriting.take("machine.nodeLabels")
    rewriting.put("KubeNodeConfig", "labels", {GENERATED_LABEL: DELETE} if labels == DELETE else labels)
    rewriting.put("KubeNodeConfig", "taints", rewriting.take_value("machine.nodeTaints", dict))
    stated = [rewriting.take_value(f"cluster.allowSchedulingOn{name}", bool) for name in ("ControlPlanes", "Masters")]
    if next((each for each in stated if each is not None), False):
        rewriting.put("KubeNodeConfig", "taints", {CONTROL_PLANE: DELETE})


def _move_network(rewriting: Rewriting) -> None:
    path = "machine.network.nameservers"
    if (servers := rewriting.take(path)) not in (None, DELETE):
        servers = [{"address": expect(each, str, path)} for each in expect(servers, list, path)]
    rewriting.put("ResolverConfig", "nameservers", servers)

    port = rewriting.take_value("machine.features.kubePrism.port", object)
    enabled = rewriting.take("machine.features.kubePrism.enabled")
    if enabled in (False, DELETE):
        rewriting.drop("KubePrismConfig")
    elif port or enabled:
        expect(enabled or False, bool, "machine.features.kubePrism.enabled")
        rewriting.put("KubePrismConfig", "port", port or 7445)

    name = rewriting.take_value("cluster.network.cni.name", str)
    flannel = rewriting.take_value("cluster.network.cni.flannel", dict) or {}
    if name in ("none", "custom"):
        rewriting.drop("KubeFlannelCNIConfig")
    elif name not in (None, "flannel"):
        raise Unclear("cluster.network.cni.name")
    elif name or flannel:
        rewriting.add("KubeFlannelCNIConfig", {**FLANNEL, **flannel})
    # Talos fetches both lists alike.
    if urls := rewriting.take_value("cluster.network.cni.urls", list):
        others = rewriting.take_value("cluster.extraManifests", list) or []
        rewriting.rest = merged(rewriting.rest, {"cluster": {"extraManifests": [*others, *urls]}})


def _move_discovery(rewriting: Rewriting) -> None:
    registries = "cluster.discovery.registries"
    enabled = rewriting.take("cluster.discovery.enabled")
    through_kubernetes = rewriting.take(f"{registries}.kubernetes.disabled") in (False, DELETE)
    is_service_off = rewriting.take_value(f"{registries}.service.disabled", bool)
    endpoint = rewriting.take_value(f"{registries}.service.endpoint", str)
    rewriting.take(registries)
    is_off = enabled == DELETE or (enabled is not None and not expect(enabled, bool, "cluster.discovery.enabled"))
    if through_kubernetes and not is_off:
        rewriting.lost[f"{registries}.kubernetes"] = {"disabled": False}
    if is_off or is_service_off:
        rewriting.drop(DISCOVERY)
    elif enabled or endpoint:
        rewriting.put(DISCOVERY, "endpoint", endpoint or "https://discovery.talos.dev/")


def _move_keys(rewriting: Rewriting) -> None:
    accepted = rewriting.take_value("cluster.acceptedCAs", list) or []
    for path, kind in (("cluster.ca", "KubeAPIServerCAConfig"), ("cluster.aggregatorCA", "KubeAggregatorCAConfig")):
        pair = rewriting.take_value(path, dict) or {}
        if pair.get("key"):
            rewriting.put(kind, "issuingCA", {"cert": pem(pair.get("crt"), path), "key": pem(pair["key"], path)})
        elif pair and path == "cluster.ca":
            # A worker has only the list.
            accepted.insert(0, pair)
    certificates = [pem(dig(each, "crt"), "cluster.acceptedCAs") for each in accepted]
    rewriting.put("KubeAPIServerCAConfig", "acceptedCAs", certificates or None)
    if key := rewriting.take_value("cluster.serviceAccount.key", str):
        rewriting.put("KubeServiceAccountConfig", "issuer.privateKey", pem(key, "cluster.serviceAccount.key"))


def _move_proxy_flags(rewriting: Rewriting) -> None:
    path = "cluster.proxy.extraArgs"
    for flag, value in (rewriting.take_value(path, dict) or {}).items():
        if flag in PROXY_FLAGS_THAT_STAY:
            rewriting.put("KubeProxyConfig", "extraArgs", {flag: value})
        elif flag in PROXY_SETTINGS:
            rewriting.put("KubeProxyConfig", f"config.{PROXY_SETTINGS[flag]}", _proxy_setting(flag, value))
        elif value != DELETE:
            rewriting.lost[f"{path}.{flag}"] = value


def _proxy_setting(flag: str, value: Any) -> Any:
    if value == DELETE:
        return value
    if flag == "ipvs-strict-arp":
        return is_true(value, f"cluster.proxy.extraArgs.{flag}")
    return value.split(",") if flag == "nodeport-addresses" and isinstance(value, str) else value
