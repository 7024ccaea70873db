import json
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.link_checks import link_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.link_selectors import expression_matches
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

FIRST, SECOND, TYPO = "52:54:00:aa:00:01", "52:54:00:aa:00:02", "52:54:00:aa:00:10"
NODE, OWN = SimpleNamespace(name="w1", address="192.0.2.21"), "192.0.2.21/24"
LINKS = {
    "lo": {"type": "loopback", "hardwareAddr": "00:00:00:00:00:00"},
    "eno1": {"type": "ether", "hardwareAddr": FIRST, "permanentAddr": FIRST, "driver": "igb", "altNames": ["enp1s0"]},
    "eno2": {"type": "ether", "hardwareAddr": SECOND, "permanentAddr": SECOND, "driver": "igb"},
}


def alias(name, mac=None, match=None):
    return {
        "kind": "LinkAliasConfig",
        "name": name,
        "selector": {"match": match or f'mac(link.permanent_addr) == "{mac}"'},
    }


def link(name, *addresses, kind="LinkConfig", **fields):
    return {"kind": kind, "name": name, "addresses": [{"address": each} for each in addresses], **fields}


def interfaces(*devices):
    return {"machine": {"network": {"interfaces": list(devices)}}}


def by_mac(mac, **fields):
    return {"deviceSelector": {"hardwareAddr": mac}, **fields}


def judge(documents):
    config, warnings = MachineConfig("\n---\n".join(map(json.dumps, documents))), []
    return list(map(str, link_problems(NODE, config, LINKS, warnings.append))), warnings


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        (
            [alias("lan", TYPO), link("lan", OWN)],
            f"which has eno1 ({FIRST}), eno2 ({SECOND}). The node would have no net",
        ),
        ([alias("lan", FIRST.upper()), link("lan", kind="DHCPv4Config")], "no network"),
        ([alias("lan", match='link.driver == "igb"'), link("lan", OWN)], "matches several links"),
        ([link("eno3", OWN)], "the link name eno3"),
        (
            [
                alias("a", TYPO),
                link("b", kind="BondConfig", links=["a"]),
                link("v", OWN, kind="VLANConfig", parent="b"),
            ],
            "no net",
        ),
        ([alias("lan", TYPO), link("lan", OWN), alias("san", SECOND), link("san")], "would not get its address"),
        ([interfaces(by_mac(TYPO, addresses=[OWN]))], "would not get its address"),
        ([interfaces(by_mac(TYPO, dhcp=True))], "None of the config's MAC addresses"),
        (
            [interfaces({"interface": "bond0", "bond": {"deviceSelectors": [{"driver": "ice"}]}, "cidr": OWN})],
            "its address",
        ),
        ([interfaces({"interface": "eno3", "vlans": [{"vlanId": 7, "addresses": [OWN]}]})], "its address"),
    ],
)
def test_a_config_that_would_miss_its_link_is_refused(documents, words):
    (problem,), warnings = judge(documents)
    assert words in problem
    assert not warnings


@pytest.mark.parametrize(
    "documents",
    [
        [alias("a", FIRST), alias("b", TYPO), link("bond0", OWN, kind="BondConfig", links=["a", "b"])],
        [interfaces(by_mac(TYPO, addresses=["192.0.2.22/24"]), by_mac(FIRST, addresses=[OWN]))],
        [interfaces({"deviceSelector": {"driver": "mlx5_core"}, "mtu": 9000})],
    ],
)
def test_a_selector_that_the_node_can_do_without_gets_a_warning(documents):
    problems, (warning,) = judge(documents)
    assert not problems
    assert "Talos will skip it" in warning.cause


@pytest.mark.parametrize(
    "documents",
    [
        [alias("lan", FIRST), link("lan", OWN)],
        [link("enp1s0", OWN), link("lo", "198.51.100.1/32"), link("wg0", kind="WireguardConfig")],
        [link("eth0", OWN)],
        [alias("net%d", match='link.driver == "igb"'), link("net1", OWN)],
        [alias("lan", match="link.speed_megabits > 1000"), link("lan", OWN)],
        [interfaces(by_mac("52:54:*:01", addresses=[OWN]), {"interface": "eno9", "ignore": True})],
        [interfaces({"deviceSelector": {"physical": True}, "dhcp": True})],
        [interfaces({"interface": "br0", "bridge": {}, "cidr": OWN}, by_mac(FIRST, bridgePort={"master": "br0"}))],
        [interfaces({"interface": "br0", "bridge": {"interfaces": ["eno1.7"]}, "cidr": OWN})],
    ],
)
def test_links_that_exist_or_may_exist_pass(documents):
    assert judge(documents) == ([], [])


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        (f"glob('52:54:*', mac(link.hardware_addr)) &&\n mac(link.permanent_addr) != '{SECOND}'", True),
        (f"mac(link.permanent_addr) in ['{SECOND}', '{TYPO}']", False),
        ("!link.driver.startsWith('ig') || link.driver == 'a && !b'", False),
        ("link.type == 1 && link.driver == 'ice'", False),
        ("link.type == 1 || link.driver == 'igb'", True),
        ("link.type == 1 && true", None),
        ("link.driver.matches('^i')", None),
        ("link.mtu > 1500u ? true : false", None),
    ],
)
def test_an_expression_is_judged_as_far_as_it_is_understood(expression, verdict):
    assert expression_matches(expression, LINKS["eno1"]) is verdict
