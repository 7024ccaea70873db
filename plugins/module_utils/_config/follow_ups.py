"""What a config change leaves undone in Kubernetes, although Talos takes it at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.commands import HOST, command
from .._base.errors import Problem, name_some
from .._base.yaml_text import dig
from .._talos.links import static_addresses
from .._talos.machine_config import MachineConfig, image_version, retagged
from .compare import Difference
from .impact import concerns
from .paths import parse_all

# Pods, by their label k8s-app. Each reads the node's settings only as it starts.
COREDNS_PODS, KUBE_PROXY_PODS = "kube-dns", "kube-proxy"
# Talos's manifests, by their IDs. Talos creates their objects once, and never updates them.
FLANNEL, KUBE_PROXY, COREDNS, KUBECONFIG = "05-flannel", "10-kube-proxy", "11-core-dns", "11-kube-config-in-cluster"
PROGRAMS = {FLANNEL: "Flannel", KUBE_PROXY: "kube-proxy", COREDNS: "CoreDNS", KUBECONFIG: "kube-proxy"}

# From Talos 1.14 on, Flannel's MTU follows that of KubeSpan.
FLANNEL_SETTINGS = parse_all("cluster.network.cni.flannel KubeFlannelCNIConfig machine.network.kubespan KubeSpanConfig")
KUBE_PROXY_SETTINGS = parse_all("cluster.proxy KubeProxyConfig")
COREDNS_SETTINGS = parse_all("cluster.coreDNS KubeCoreDNSConfig")


@dataclass(frozen=True)
class FollowUps:
    # The pods to replace on this node.
    pods: frozenset[str] = frozenset()
    # The manifests whose changed objects are to be applied.
    manifests: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.pods or self.manifests)

    def __or__(self, other: "FollowUps") -> "FollowUps":
        return FollowUps(self.pods | other.pods, self.manifests | other.manifests)

    def in_words(self) -> Iterator[str]:
        if programs := sorted({PROGRAMS[manifest] for manifest in self.manifests}):
            named = " and ".join(filter(None, [", ".join(programs[:-1]), programs[-1]]))
            yield f"the changed objects of {named} are applied, which can restart their pods"
        if COREDNS_PODS in self.pods:
            yield "any CoreDNS pod on the node is restarted, for its new upstream servers"
        if KUBE_PROXY_PODS in self.pods:
            yield "any kube-proxy pod on the node is restarted, for its new way to the API server"


def follow_ups_of(running: MachineConfig, wanted: MachineConfig, differences: Sequence[Difference]) -> FollowUps:
    """Turning kube-proxy or Flannel on or off is not among them, since site.yml has steps of its own for that."""
    moves_api = _api_address(running) != _api_address(wanted)
    pods = {COREDNS_PODS: pod_nameservers(running) != pod_nameservers(wanted), KUBE_PROXY_PODS: moves_api}
    patched = [each for each in differences if not _is_new_kubernetes_version(each)]
    has_flannel = running.talos_cni == wanted.talos_cni == "flannel"
    has_proxy = running.kube_proxy_enabled and wanted.kube_proxy_enabled
    has_coredns = runs_coredns(running) and runs_coredns(wanted)
    manifests = {
        FLANNEL: has_flannel and (moves_api or any(concerns(each, FLANNEL_SETTINGS) for each in patched)),
        KUBE_PROXY: has_proxy and any(concerns(each, KUBE_PROXY_SETTINGS) for each in patched),
        KUBECONFIG: has_proxy and moves_api,
        COREDNS: has_coredns and any(concerns(each, COREDNS_SETTINGS) for each in patched),
    }
    return FollowUps(
        frozenset(name for name, is_due in pods.items() if is_due),
        frozenset(name for name, is_due in manifests.items() if is_due and wanted.is_controlplane),
    )


def unreached_warnings(running: MachineConfig, wanted: MachineConfig) -> Iterator[Problem]:
    """Warn of what a change does not reach, because it is the user's and not ours to restart, update or delete."""
    if running.forwards_dns_to_host and not wanted.forwards_dns_to_host:
        cause = "other pods on the host network or with dnsPolicy Default resolve no names until they are replaced"
        yield Problem(
            "forwardKubeDNSToHost",
            cause,
            f"Delete those pods afterwards, or reboot the nodes with {command('reboot', HOST)}.",
        )
    if gone := sorted(_own_addresses(running) - _own_addresses(wanted)):
        cause = f"the node gives up {name_some(gone)}, but the CNI and other pods on the host network may keep using it"
        yield Problem("its address", cause, f"Reboot the node afterwards with {command('reboot', HOST)}.")
    if not wanted.is_controlplane:
        return
    if runs_coredns(running) and not runs_coredns(wanted):
        yield Problem("CoreDNS", "Talos no longer renders it, and its objects stay", "Delete them with kubectl.")
    before, after = _manifest_urls(running), _manifest_urls(wanted)
    if before - after:
        cause = "Talos only creates the objects that are missing, so those of a former URL stay as they are"
        yield Problem("the extra manifests", cause, "Apply the new manifest, or delete the old objects, with kubectl.")


def _own_addresses(config: MachineConfig) -> set[str]:
    return {address.partition("/")[0] for address in static_addresses(config)}


def _manifest_urls(config: MachineConfig) -> set[str]:
    return {
        *dig(config.main, "cluster", "extraManifests", default=()),
        *(str(each.get("url")) for each in config.of_kind("KubeExternalManifestConfig")),
    }


def runs_coredns(config: MachineConfig) -> bool:
    coredns = config.section(("cluster", "coreDNS"), "KubeCoreDNSConfig")
    return bool(coredns.get("enabled", not coredns.get("disabled")))


def pod_nameservers(config: MachineConfig) -> list[Any]:
    """Return what decides the servers in the resolv.conf that the kubelet copies for a pod with the node's DNS."""
    if config.forwards_dns_to_host:
        return ["the host"]
    listed = dig(config.documents, "ResolverConfig", "nameservers", default=[])
    return [each.get("address") for each in listed] or dig(config.main, "machine", "network", "nameservers", default=[])


def _api_address(config: MachineConfig) -> int | str:
    return config.kubeprism_port or config.endpoint


def _is_new_kubernetes_version(difference: Difference) -> bool:
    """A Kubernetes upgrade applies the manifests itself, once all control planes have the new tag."""
    if difference.path[-1] != "image" or not concerns(difference, KUBE_PROXY_SETTINGS):
        return False
    version = image_version(str(difference.after))
    return version is not None and retagged(str(difference.before), version) == difference.after
