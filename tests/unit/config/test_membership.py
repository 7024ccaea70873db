import json
import re
from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.firewall_clients import unknown_addresses
from ansible_collections.bronze.talos.plugins.module_utils._config.membership import Membership
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.firewalls import ANYWHERE, BLOCK, LAN, recommended, rule
from support.offline import PaperCluster

KUBESPAN = {"kind": "KubeSpanConfig", "enabled": True}
ELSEWHERE = "198.51.100.0/24"
CONTROLPLANES = [f"192.0.2.{host}" for host in (11, 12, 13)]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    project = PaperCluster(tmp_path_factory.mktemp("paper"))
    for index, address in enumerate(CONTROLPLANES[1:], start=2):
        project.add_host("talos_controlplane", f"cp{index}", ansible_host=address)
    return project


@pytest.fixture
def membership(paper):
    def make(documents, host="cp1", main=None, **variables):
        session = paper.context(**variables).session
        node = session.cluster.node(host)
        own = {**(main or {}), "machine": {"type": node.role, **(main or {}).get("machine", {})}}
        config = MachineConfig("\n---\n".join(map(json.dumps, [own, *documents])))
        return Membership(session.cluster, node, config, session.network, None, holding())

    return make


def holding(*networks):
    """Each node holds its ansible_host, and the address with the same last byte in each of these /24s."""
    return lambda node: [f"{each.removesuffix('0/24')}{node.address.split('.')[-1]}/24" for each in (LAN, *networks)]


def closed(membership):
    """Each closed port, with the clients that the refusal names."""
    found = (re.fullmatch(r"it closes (\d+)/.*?\) to (.*)", problem.cause) for _, problem in membership.problems())
    return {int(match[1]): re.sub(r" \(.*?\)", "", match[2]) for match in found}


def but(name, *replacements, role="controlplane"):
    return [*(each for each in recommended(role, CONTROLPLANES) if each.get("name") != name), *replacements]


@pytest.mark.parametrize(("host", "role"), [("cp1", "controlplane"), ("w1", "worker")])
@pytest.mark.parametrize(("cni", "tunnel"), [("flannel", 4789), ("cilium", 8472)])
def test_the_rules_that_talos_recommends_pass(membership, host, role, cni, tunnel):
    found = membership(recommended(role, CONTROLPLANES, tunnel), host, talos_cni=cni)
    assert (closed(found), list(found.warnings())) == ({}, [])


def test_each_port_that_the_members_need_is_named(membership):
    rules = [BLOCK, rule("apis", [6443, 50000], *ANYWHERE)]
    assert sorted(closed(membership(rules))) == [2379, 2380, 4789, 10250, 50001]
    assert sorted(closed(membership(rules, "w1"))) == [4789, 10250]
    assert closed(membership([BLOCK]))[50000] == closed(membership([BLOCK]))[6443] == "everybody"


@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        (but("etcd", rule("etcd", ["2379-2380"], "192.0.2.11/32", "192.0.2.12/32")), {2379: "cp3", 2380: "cp3"}),
        (but("trustd", rule("trustd", [50001], "192.0.2.0/28")), {50001: "w1, w2"}),
        (but("kubelet", rule("kubelet", [10250], ELSEWHERE)), {10250: "cp2, cp3"}),
        (but("tunnel", rule("tunnel", [4789], LAN)), {4789: "the other nodes"}),
        (but("apid", rule("a", [50000], "192.0.2.12/32"), rule("b", [50000], "192.0.2.13/32")), {}),
        (but("apid", rule("apid", [50000], {"subnet": ELSEWHERE, "except": "192.0.2.13/32"}, LAN)), {50000: "cp3"}),
        # With the default action accept, a rule closes its ports to all that it does not list.
        ([rule("metrics", [9100], ELSEWHERE), rule("kubelet", [10250], LAN)], {}),
        ([rule("apid", [50000], ELSEWHERE)], {50000: "cp2, cp3"}),
        ([rule("a", [2380], "192.0.2.12/32"), rule("b", [2380], "192.0.2.13/32")], {2380: "the other nodes"}),
        ([rule("all", ["1-65535"], "::/0", protocol="udp")], {4789: "cp2, cp3, w1, w2"}),
    ],
)
def test_a_rule_must_list_each_client(membership, documents, expected):
    assert closed(membership(documents)) == expected


def test_the_api_servers_own_port_counts(membership):
    main = {"cluster": {"controlPlane": {"localAPIServerPort": 443}}}
    assert closed(membership(but(""), main=main)) == {443: "everybody"}


@pytest.mark.parametrize(
    ("variables", "ports"),
    [
        ({"talos_cni": "cilium"}, [8472]),
        ({"talos_cni": "cilium", "talos_cilium_tunnel": "geneve"}, [6081]),
        ({"talos_cni": "cilium", "talos_cilium_values": {"tunnelPort": 4789}}, [4789]),
        ({"talos_cni": "cilium", "talos_cilium_values": {"routingMode": "native"}}, []),
        (
            {"talos_cni": "cilium", "talos_cilium_values": {"encryption": {"enabled": True, "type": "wireguard"}}},
            [8472, 51871],
        ),
        ({"talos_cni": "unmanaged"}, []),
    ],
)
def test_the_network_preset_names_its_ports(membership, variables, ports):
    assert sorted(closed(membership(but("tunnel", role="worker"), "w1", **variables))) == ports


@pytest.mark.parametrize(
    ("backend", "ports"),
    [("vxlan\nbackendPort: 4790", [4790]), ("vxlan", [8472]), ("wireguard", [51820]), ("host-gw", [])],
)
def test_a_worker_needs_the_port_that_the_control_planes_give_flannel(membership, backend, ports):
    worker = membership(but("", role="worker"), "w1", talos_version="v1.14.0", talos_config_contract="v1.14")
    controlplane = MachineConfig(f"kind: KubeNetworkConfig\n---\nkind: KubeFlannelCNIConfig\nbackendType: {backend}")
    assert sorted(closed(replace(worker, controlplane=controlplane))) == ports


def test_nodes_may_use_another_network_that_the_config_names(membership):
    rules = but("etcd", rule("etcd", ["2379-2380"], "198.51.100.8/29"))
    assert sorted(closed(membership(rules))) == [2379, 2380]
    assert closed(membership([*rules, {"kind": "LinkConfig", "addresses": [{"address": "198.51.100.9/24"}]}])) == {}
    kubelet = {"machine": {"kubelet": {"nodeIP": {"validSubnets": [ELSEWHERE]}}}}
    assert closed(membership(rules, main=kubelet)) == {10250: f"the other nodes in {ELSEWHERE}"}

    advertised = {"cluster": {"etcd": {"advertisedSubnets": [ELSEWHERE]}}}
    assert closed(membership(rules, main=advertised)) == {}
    assert sorted(closed(membership(but(""), main=advertised))) == [2379, 2380]


class TestANetworkThatNoPatchNames:
    @pytest.fixture
    def found(self, membership):
        controlplanes = [address.replace("192.0.2", "198.51.100") for address in CONTROLPLANES]
        return membership(recommended("controlplane", controlplanes, lan=ELSEWHERE))

    def test_it_counts_if_the_nodes_are_on_it(self, found):
        assert sorted(closed(found)) == [2379, 2380, 4789, 10250, 50001]
        assert list(found.warnings()) == []
        on_both = replace(found, addresses_of=holding(ELSEWHERE))
        assert (closed(on_both), list(on_both.warnings())) == ({}, [])

    def test_each_client_must_be_on_it(self, found):
        but_cp3 = replace(
            found, addresses_of=lambda node: (holding() if node.name == "cp3" else holding(ELSEWHERE))(node)
        )
        assert closed(but_cp3) == dict.fromkeys([2379, 2380, 4789, 10250], "cp3")

    def test_the_node_stands_for_clients_that_cannot_be_asked(self, found):
        alone = replace(found, addresses_of=lambda node: holding(ELSEWHERE)(node) if node.name == "cp1" else None)
        assert (closed(alone), list(alone.warnings())) == ({}, [])

    def test_without_machines_it_gets_a_warning(self, found):
        offline = replace(found, addresses_of=unknown_addresses)
        (warning,) = offline.warnings()
        assert closed(offline) == {}
        assert re.findall(r"(\d+)/", warning.cause) == ["10250", "50001", "2379", "2380", "4789"]

    def test_rules_for_the_network_of_ansible_host_alone_need_no_machine(self, membership):
        found = membership(but("etcd", rule("etcd", ["2379-2380"], "192.0.2.11/32", "192.0.2.12/32")))
        offline = replace(found, addresses_of=unknown_addresses)
        assert (closed(offline), list(offline.warnings())) == ({2379: "cp3", 2380: "cp3"}, [])

    def test_nor_do_rules_that_list_only_other_nodes(self, membership):
        found = membership(but("trustd", rule("trustd", [50001], "192.0.2.21/32")))
        nodes = (replace(node, address="203.0.113.22") if node.name == "w2" else node for node in found.cluster.nodes)
        offline = replace(found, cluster=replace(found.cluster, nodes=tuple(nodes)), addresses_of=unknown_addresses)
        assert closed(offline) == {50001: "w2"}

    def test_an_address_from_the_cni_is_not_such_a_network(self, membership):
        found = membership(but("api", rule("api", [6443], "192.0.2.0/28", "10.244.0.0/16")))
        assert closed(replace(found, addresses_of=holding("10.244.0.0/24"))) == {6443: "w1, w2"}


def test_a_client_with_an_unresolved_name_needs_only_some_rule(membership):
    found = membership(but("trustd", rule("trustd", [50001], "192.0.2.21/32")))
    nodes = tuple(replace(node, address="w2.example") if node.name == "w2" else node for node in found.cluster.nodes)
    assert closed(found) == {50001: "w2"}
    assert closed(replace(found, cluster=replace(found.cluster, nodes=nodes))) == {}


def test_kubespan_carries_the_members_traffic_past_the_firewall(membership):
    apis = [KUBESPAN, BLOCK, rule("apis", [6443, 50000], *ANYWHERE)]
    opened = membership([*apis, rule("kubespan", [51820], LAN, protocol="udp")])
    assert (closed(opened), list(opened.warnings())) == ({}, [])
    (warning,) = membership(apis).warnings()
    assert "51820/udp" in warning.cause

    restricted = [rule("kubespan", [51820], "192.0.2.0/28", protocol="udp"), rule("trustd", [50001], ELSEWHERE)]
    assert closed(membership([KUBESPAN, *restricted])) == {51820: "w1, w2"}
    assert closed(membership([{**KUBESPAN, "allowDownPeerBypass": True}, *restricted])) == {50001: "w1, w2"}


def test_pods_on_a_control_plane_need_its_api_server(membership):
    rules = but("api", rule("api", [6443], LAN))
    assert closed(membership(rules, talos_schedule_on_controlplanes=True)) == {6443: "the node's own pods"}
    assert closed(membership(rules)) == {}
    assert len(list(membership(rules).warnings())) == 1
    with_pods = but("api", rule("api", [6443], LAN, "10.244.0.0/16"))
    assert closed(membership(with_pods, talos_schedule_on_controlplanes=True)) == {}


@pytest.mark.parametrize(
    ("variables", "is_refused"),
    [
        ({"talos_cni": "cilium"}, True),
        ({"talos_cni": "cilium", "talos_cilium_values": {"ipam": {"mode": "cluster-pool"}}}, False),
        ({"talos_cni": "unmanaged"}, False),
    ],
)
def test_a_small_pod_subnet_is_refused_only_if_the_cni_uses_it(membership, variables, is_refused):
    main = {"cluster": {"network": {"podSubnets": ["10.244.0.0/22"], "cni": {"name": "none"}}}}
    assert any(membership([], main=main, **variables).problems()) is is_refused
