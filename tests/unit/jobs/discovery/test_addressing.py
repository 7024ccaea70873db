"""The variables of a static address, from resources in the form of Talos's source."""

from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.addressing import (
    Addressing,
    has_remote_gateway,
)


def route(family, dst="", gateway="", priority=1024):
    return {"family": f"inet{family}", "dst": dst, "gateway": gateway, "priority": priority}


def test_both_families_get_their_own_preferred_gateway_and_no_passing_address():
    addressing = Addressing(
        link={"mtu": 9000},
        addresses=[
            {"address": "192.0.2.11/25", "flags": "permanent"},
            {"address": "2001:db8::9/64", "flags": "temporary"},
            {"address": "2001:db8::11/64", "flags": "mngmtmpaddr"},
        ],
        routes=[
            route(4, "198.51.100.0/24", "192.0.2.3", 1),
            route(4, gateway="192.0.2.2", priority=2048),
            route(4, gateway="192.0.2.1"),
            route(6, gateway="fe80::1"),
        ],
        nameservers=["192.0.2.53"],
        time_servers=["time.cloudflare.com"],
    )
    assert addressing.variables("192.0.2.11") == {
        "prefix_length": 25,
        "gateway": "192.0.2.1",
        "second_address": "2001:db8::11/64",
        "second_gateway": "fe80::1",
        "nameservers": ["192.0.2.53"],
        "mtu": 9000,
    }


def test_a_lease_of_dhcpv6_gets_the_prefix_length_of_the_advertised_subnet():
    routes = [route(6, "2001:db8::11/128"), route(6, "2001:db8::/64"), route(6, "2001:db8::/48", "fe80::1")]
    addressing = Addressing(addresses=[{"address": "2001:db8::11/128"}], routes=routes)
    assert addressing.variables("2001:db8::11") == {"prefix_length": 64}


def test_what_a_machine_says_is_dropped_unless_it_is_an_address_or_a_name():
    words = ["{{ 1 + 1 }}", "fe80::1%{{ 2 }}"]
    addressing = Addressing(
        link={"mtu": "{{ 3 }}"},
        addresses=[{"address": "192.0.2.11/24"}, {"address": "2001:db8::1%{{ 4 }}/64"}],
        routes=[route(4, gateway=each) for each in words],
        nameservers=words,
        time_servers=[*words, "ntp.example"],
    )
    assert addressing.variables("192.0.2.11") == {"prefix_length": 24, "time_servers": ["ntp.example"]}


def test_a_gateway_outside_the_subnet_is_noticed():
    assert has_remote_gateway("192.0.2.11", {"prefix_length": 32, "gateway": "198.51.100.1"})
    assert not has_remote_gateway("192.0.2.11", {"prefix_length": 24, "gateway": "192.0.2.1"})
    assert not has_remote_gateway("2001:db8::11", {"prefix_length": 64, "gateway": "fe80::1"})
