"""Cilium's IP families, and the values that depend on a node's config."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._config.subnet_families import pod_families
from ansible_collections.bronze.talos.plugins.module_utils._contracts.network import Installation
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium import value_checks
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.values import cilium_values
from ansible_collections.bronze.talos.plugins.module_utils._presets.flannel import Flannel
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.offline import PaperCluster

PODS = {4: "10.244.0.0/16", 6: "fd00:10::/56"}
SERVICES = {4: "10.96.0.0/12", 6: "fd00:20::/112"}
IPV6_PODS = "cluster: {network: {podSubnets: ['fd00:10::/56']}}"


def network(pods, services):
    return {"podSubnets": [PODS[each] for each in pods], "serviceSubnets": [SERVICES[each] for each in services]}


def config(pods=(4,), services=(4,), role="controlplane", prism=7445):
    machine = {"type": role, "features": {"kubePrism": {"enabled": bool(prism), "port": prism}}}
    return MachineConfig(yaml.safe_dump({"machine": machine, "cluster": {"network": network(pods, services)}}))


@pytest.mark.parametrize(
    ("patches", "families"),
    [
        ("machine: {type: worker}", {4}),
        (IPV6_PODS, {6}),
        (f"{IPV6_PODS}\n---\ncluster: {{network: {{dnsDomain: a}}}}", {6}),
        (f"{IPV6_PODS}\n---\ncluster: {{network: {{podSubnets: [10.0.0.0/16]}}}}", {4}),
        (f"{IPV6_PODS}\n---\ncluster: {{network: {{podSubnets: {{$patch: delete}}}}}}", {4}),
        ("[{op: remove, path: /debug}, {op: add, path: /cluster/network/podSubnets/-, value: 'fd00::/56'}]", {4, 6}),
        ("{kind: KubeNetworkConfig, podSubnets: ['fd00::/56', 10.0.0.0/16]}", {4, 6}),
    ],
)
def test_the_last_patch_that_sets_the_pod_subnets_gives_the_families(patches, families):
    assert pod_families(parse_patches(Origin("host", "a.yaml"), patches)) == families


@pytest.mark.parametrize(("version", "stated"), [("1.19.6", {"routingMode": "native"}), ("1.20.0", {})])
def test_the_underlay_is_set_only_for_a_tunnel_that_would_take_ipv4(version, stated):
    ipv6_only = Installation(families=frozenset({6}))
    values = cilium_values(stated, version=Version.parse(version), installation=ipv6_only)
    assert "underlayProtocol" not in values


@pytest.mark.parametrize(
    ("values", "rendered", "families", "cause"),
    [
        ({}, config((4, 6), (4, 6)), {4}, None),
        ({"ipv6": {"enabled": False}}, config((4, 6), (4, 6)), {4, 6}, None),
        ({"ipv6": {"enabled": True}, "ipam": {"mode": "cluster-pool"}}, config(), {4}, None),
        ({"ipv6": {"enabled": True}}, config(), {4}, "no IPv6 subnet"),
        ({"ipv6": {"enabled": False}}, config((6, 4), (6, 4)), {4, 6}, "no IPv6 address"),
        ({}, config((6,), (4,)), {6}, "no IPv4 address"),
        ({}, config(role="worker"), {6}, "no IPv4 address"),
    ],
)
def test_families_that_contradict_the_subnets_are_refused(values, rendered, families, cause):
    problems = value_checks.family_problems(values, rendered, frozenset(families))
    assert [cause in each.cause for each in problems] == ([True] if cause else [])


def test_flannel_needs_a_pod_subnet_in_the_first_family_of_the_services():
    problems = (Flannel().config_problems(config(pods, (4,)), "controlplane", "enabled") for pods in ((6,), (6, 4)))
    assert [[each.subject for each in found] for found in problems] == [["cluster.network.serviceSubnets"], []]


def test_a_family_is_not_turned_on_while_a_node_has_no_range_of_it():
    ranges = {"old": [PODS[4]], "new": list(PODS.values())}
    nodes = [{"metadata": {"name": name}, "spec": {"podCIDRs": own}} for name, own in ranges.items()]
    values = cilium_values({"ipv6": {"enabled": True}})
    (problem,) = value_checks.pod_cidr_problems(values, frozenset({4}), lambda: nodes)
    assert "the agents on old would wait" in problem.cause
    assert not any(value_checks.pod_cidr_problems(values, frozenset({4}), lambda: nodes[1:]))


@pytest.mark.parametrize(
    ("values", "rendered", "port"),
    [
        ({}, config(), None),
        ({}, config(prism=None), "7445"),
        ({}, config(prism=7446), "7445"),
        ({"k8sServicePort": 7446}, config(prism=7446), None),
        ({"k8sServicePort": 6443}, config(), None),
        ({"k8sServicePort": 6443}, config(role="worker"), "6443"),
        ({"k8sServiceHost": "api.example", "k8sServicePort": 6443}, config(role="worker", prism=None), None),
    ],
)
def test_a_node_must_serve_the_port_at_which_cilium_looks_for_the_api_on_it(values, rendered, port):
    assert value_checks.unserved_port(values, rendered, replaces_kube_proxy=True) == port


def test_a_render_refuses_a_config_that_contradicts_the_values_and_names_the_patch(tmp_path):
    paper = PaperCluster(tmp_path, talos_cni="cilium", talos_render_stage="joined")
    paper.write("group_patches/all/prism.yaml", "machine: {features: {kubePrism: {port: 7446}}}")
    with pytest.raises(Refusal, match=r"prism.yaml: machine.features.kubePrism: .* on port 7445"):
        paper.render("w1")
