"""A node's addresses against the families of the service subnets."""

from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.kubelet_certificates.approval import (
    _reserved_against,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.node_ips import (
    SecondFamily,
    problems_on_machine,
    problems_without_machine,
)
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.in_process import run_module
from support.offline import PaperCluster

IPV4, IPV6 = "192.0.2.11", "2001:db8::11"
SERVICES = {4: "10.96.0.0/12", 6: "fd00:20::/112"}
DHCP4 = {"kind": "DHCPv4Config", "name": "eth0"}
DHCP6 = {"dhcp": True, "dhcpOptions": {"ipv6": True}}


def link(address):
    return {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": address}]}


def node(address, role="controlplane", platform=None):
    return Node("n", role, address, (), SimpleNamespace(platform=platform, schematic=None))


def config(families, *documents, **machine):
    main = {"machine": machine, "cluster": {"network": {"serviceSubnets": [SERVICES[each] for each in families]}}}
    return MachineConfig(yaml.safe_dump_all([main, *documents]))


def verdicts(problems):
    return ["second" if isinstance(each, SecondFamily) else "first" for each in problems]


@pytest.mark.parametrize(
    ("address", "rendered", "held", "wanted"),
    [
        (IPV6, config([6]), [], []),
        (IPV6, config([4]), [], ["first"]),
        (IPV6, config([4]), [f"{IPV4}/24"], []),
        (IPV6, config([4]), ["169.254.0.7/16"], ["first"]),
        (IPV6, config([4], DHCP4), [], []),
        (IPV6, config([4], link(f"{IPV4}/24")), [], []),
        (IPV4, config([6]), ["fe80::1/64"], ["first"]),
        (IPV4, config([4, 6]), [], ["second"]),
        (IPV4, config([6, 4]), [], ["first"]),
        (IPV4, config([6], network={"interfaces": [{"dhcp": True}]}), [], ["first"]),
        (
            IPV4,
            config([6], network={"interfaces": [{"vlans": [DHCP6]}]}),
            [],
            [],
        ),
    ],
)
def test_a_machine_needs_an_address_in_each_family(address, rendered, held, wanted):
    assert verdicts(problems_on_machine(node(address), rendered, held)) == wanted


@pytest.mark.parametrize(
    ("host", "rendered", "wanted"),
    [
        (node(IPV6), config([4]), []),
        (node(IPV6), config([4], link(f"{IPV6}/64")), ["first"]),
        (node(IPV6, platform="nocloud"), config([4], link(f"{IPV6}/64")), []),
        (node(IPV6), config([4], link(f"{IPV6}/64"), DHCP4), []),
        (node(IPV4), config([6], link(f"{IPV4}/24")), []),
    ],
)
def test_without_a_machine_only_a_family_that_has_no_source_is_missed(host, rendered, wanted):
    assert verdicts(problems_without_machine(host, rendered)) == wanted


@pytest.mark.parametrize(
    ("role", "stated", "cause"),
    [
        ("controlplane", ["100.64.0.0/10"], None),
        ("controlplane", ["192.0.2.0/24", "::/0"], None),
        ("controlplane", ["::/0", "192.0.2.0/24"], "the API server would exit"),
        ("controlplane", ["fd77::/64", "192.0.2.0/24"], None),
        ("worker", ["::/0", "192.0.2.0/24"], None),
        ("worker", ["::/0", "!192.0.2.10"], "admits no IPv4 address"),
    ],
)
def test_a_filter_of_the_users_own_must_fit_the_first_service_subnet(role, stated, cause):
    rendered = config([4, 6], kubelet={"nodeIP": {"validSubnets": stated}})
    problems = problems_on_machine(node(IPV4, role), rendered, [IPV6])
    assert [cause in each.cause for each in problems] == ([True] if cause else [])


def test_validate_refuses_a_static_ipv6_node_with_the_default_subnets(tmp_path):
    paper = PaperCluster(tmp_path)
    paper.set("w1", ansible_host=IPV6, talos_patches=[link(f"{IPV6}/64")])
    with pytest.raises(Refusal, match=r"^w1: serviceSubnets: 10.96.0.0/12 is IPv4, .* kubelet would never start"):
        run_module(tmp_path, "talos_validate")


def test_no_worker_gets_a_certificate_for_the_endpoint_in_another_spelling(tmp_path):
    session = PaperCluster(tmp_path, talos_endpoint="https://[2001:db8:0::0010]:6443").context().session
    assert _reserved_against(session, session.cluster.node("w1"), None)["2001:db8::10"] == "the Kubernetes API"


def test_two_spellings_of_an_address_are_one_address(tmp_path):
    paper = PaperCluster(tmp_path)
    paper.set("w1", ansible_host="2001:DB8:0::11")
    paper.set("w2", talos_maintenance_address="2001:0db8::0011")
    with pytest.raises(Refusal, match=f"several hosts have the address {IPV6}"):
        run_module(tmp_path, "talos_validate")
