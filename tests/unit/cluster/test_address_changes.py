from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import Resource
from ansible_collections.bronze.talos.plugins.module_utils._cluster import api_servers
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.address_changes import (
    address_change_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config.follow_ups import unreached_warnings
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

VIP, OLD, NEW, PEER = "192.0.2.10", "192.0.2.11", "192.0.2.71", "192.0.2.12"
SUBNETS = "advertisedSubnets: [192.0.2.0/24]"


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    is_controlplane: bool = True
    settings = SimpleNamespace(maintenance_address=OLD)


def config(*addresses, endpoint=VIP, etcd=""):
    listed = ", ".join(f"{{address: {each}/24}}" for each in addresses)
    cluster = f"cluster: {{controlPlane: {{endpoint: 'https://{endpoint}:6443'}}, etcd: {{{etcd}}}}}"
    return MachineConfig(f"{cluster}\n---\nkind: LinkConfig\nname: lan\naddresses: [{listed}]")


def causes(*, keeps=(), endpoint=VIP, etcd="", peer_goes_to=PEER, peer_listens_on="0.0.0.0"):
    """cp1 moves from OLD to NEW. Nothing is dialled."""
    process = (
        f"/usr/local/bin/etcd --cert-file=/system/secrets/etcd/x --listen-peer-urls=https://{peer_listens_on}:2380"
    )
    talos = SimpleNamespace(
        call=lambda *_, **__: SimpleNamespace(stdout=process),
        get=lambda *_: [Resource("lan", {"address": f"{PEER}/24", "scope": "global"})],
    )
    present = {Host("cp1", NEW): OLD, Host("cp2", peer_goes_to): PEER}
    machines = {
        host: SimpleNamespace(address=address, config=config(address, etcd=etcd), is_new=False)
        for host, address in present.items()
    }
    wanted = {host: config(host.address, *keeps, endpoint=endpoint, etcd=etcd) for host in present}
    problems = address_change_problems(SimpleNamespace(talos=talos), machines, wanted)
    return [f"{problem.cause}. {problem.remedy}" for problem in problems]


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"endpoint": NEW},
        {"endpoint": OLD, "keeps": [OLD]},
        {"peer_goes_to": "192.0.2.72"},
        {"etcd": SUBNETS, "peer_listens_on": PEER},
        {"etcd": SUBNETS, "peer_listens_on": "[::]"},
        {"etcd": "advertisedSubnets: [198.51.100.0/24]", "peer_goes_to": "192.0.2.72"},
    ],
)
def test_a_move_that_breaks_nothing_passes(case):
    assert causes(**case) == []


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"endpoint": OLD}, f"it leads only to {OLD}"),
        ({"endpoint": OLD}, "until you have moved the endpoint to a VIP"),
        ({"etcd": "listenSubnets: [192.0.2.0/26]"}, f"{NEW} is outside its subnets"),
        ({"etcd": f"listenSubnets: [192.0.2.0/24, '!{NEW}']"}, f"{NEW} is outside its subnets"),
        ({"etcd": "listenSubnets: [0.0.0.0/0], advertisedSubnets: [192.0.2.0/26]"}, f"{NEW} is outside its subnets"),
        ({"etcd": SUBNETS, "peer_goes_to": "192.0.2.72"}, "until that node reboots"),
        ({"etcd": SUBNETS, "peer_listens_on": "192.0.2.99"}, "on cp2 it still listens on 192.0.2.99"),
    ],
)
def test_a_move_that_would_break_the_endpoint_or_etcd_is_refused(case, words):
    (cause,) = causes(**case)
    assert words in cause


@pytest.mark.parametrize(("members", "expected"), [([], [NEW]), ([NEW, OLD], [NEW]), ([OLD], [NEW, OLD])])
def test_a_maintenance_address_is_used_only_while_the_control_plane_is_still_there(monkeypatch, members, expected):
    def read_listener(_, address):
        if address not in members:
            raise Unreachable("nothing answers") if address == NEW else ProxyFailure("a proxy", "refuses", "")
        return SimpleNamespace(is_signed_by=lambda _: True)

    monkeypatch.setattr(api_servers, "read_listener", read_listener)
    node = Host("cp1", NEW)
    servers = api_servers.ApiServers([node], lambda: SimpleNamespace(transport=None, ca=None, get=lambda *_, **__: []))
    assert list(servers.addresses([node])) == expected
    assert servers.urls() == [f"https://{each}:6443" for each in expected]


def test_only_an_address_that_the_node_gives_up_calls_for_a_reboot():
    (warning,) = unreached_warnings(config(OLD), config(NEW))
    assert f"gives up {OLD}" in warning.cause
    assert not list(unreached_warnings(config(OLD), config(OLD, NEW)))
