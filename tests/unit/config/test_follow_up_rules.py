import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.follow_ups import follow_ups_of, unreached_warnings
from ansible_collections.bronze.talos.plugins.module_utils._config.impact import Impact, impact_of
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

FORWARDING = "hostDNS: {enabled: true, forwardKubeDNSToHost: true}"
NOT_FORWARDING = "hostDNS: {enabled: true, forwardKubeDNSToHost: false}"
SERVERS = "nameservers: [{address: 192.0.2.53}]"


def config(text, role="controlplane"):
    if text.startswith("kind"):
        return MachineConfig(f"machine: {{type: {role}}}\n---\n{{{text}}}")
    return MachineConfig(f"machine: {{type: {role}}}\ncluster: {{{text}}}")


def resolver(*fields):
    return ", ".join(["kind: ResolverConfig", *fields])


@pytest.mark.parametrize(
    ("before", "after", "pods", "manifests"),
    [
        (resolver(FORWARDING), resolver(NOT_FORWARDING), {"kube-dns"}, set()),
        (resolver(NOT_FORWARDING), resolver(FORWARDING), {"kube-dns"}, set()),
        (resolver(FORWARDING), resolver(), {"kube-dns"}, set()),
        (resolver(NOT_FORWARDING), resolver(NOT_FORWARDING, SERVERS), {"kube-dns"}, set()),
        (resolver(FORWARDING), resolver(FORWARDING, SERVERS), set(), set()),
        ("proxy: {image: 'a:v1.34.3'}", "proxy: {image: 'b:v1.34.3'}", set(), {"10-kube-proxy"}),
        ("proxy: {image: 'a:v1.34.3'}", "proxy: {image: 'a:v1.35.0'}", set(), set()),
        ("coreDNS: {image: 'a:v1.12.0'}", "coreDNS: {image: 'a:v1.13.0'}", set(), {"11-core-dns"}),
        ("kind: KubeProxyConfig", "kind: KubeProxyConfig, mode: ipvs", set(), {"10-kube-proxy"}),
        ("kind: KubeProxyConfig", "kind: KubeProxyConfig, enabled: false", set(), set()),
        ("proxy: {disabled: true}", "proxy: {disabled: true, mode: ipvs}", set(), set()),
        (
            "controlPlane: {endpoint: a}",
            "controlPlane: {endpoint: b}",
            {"kube-proxy"},
            {"05-flannel", "11-kube-config-in-cluster"},
        ),
    ],
)
def test_what_follows_a_change(before, after, pods, manifests):
    for role, its_manifests in (("controlplane", manifests), ("worker", set())):
        running, wanted = config(before, role), config(after, role)
        found = follow_ups_of(running, wanted, compare(running, wanted))
        assert (found.pods, found.manifests) == (pods, its_manifests)


@pytest.mark.parametrize(
    ("before", "after", "subjects"),
    [
        (resolver(FORWARDING), resolver(NOT_FORWARDING), ["forwardKubeDNSToHost"]),
        (resolver(NOT_FORWARDING), resolver(FORWARDING), []),
        ("", "coreDNS: {disabled: true}", ["CoreDNS"]),
        ("extraManifests: [v1.yaml]", "extraManifests: [v2.yaml]", ["the extra manifests"]),
        ("extraManifests: [a.yaml]", "extraManifests: [a.yaml, b.yaml]", []),
    ],
)
def test_what_a_change_does_not_reach_is_named(before, after, subjects):
    assert [each.subject for each in unreached_warnings(config(before), config(after))] == subjects


@pytest.mark.parametrize("talos", [Minor(1, 12), Minor(1, 14)])
def test_trusted_roots_need_a_reboot_however_they_change(talos):
    first, second = (config(f"kind: TrustedRootsConfig, name: own, certificates: {text}") for text in "ab")
    without = MachineConfig("machine: {type: controlplane}")
    for running, wanted in ((without, first), (first, second), (second, without)):
        assert [impact_of(each, talos) for each in compare(running, wanted)] == [Impact.REBOOT]
