from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.endpoint.restarts import sole_server
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node


def controlplane(name, address):
    return Node(name, "controlplane", address, groups=(), settings=None)


CONTROLPLANES = [controlplane(f"cp{number}", f"127.0.0.{number}") for number in (1, 2, 3)]


def session(endpoint="https://127.0.0.10:6443", allow=()):
    return SimpleNamespace(
        settings=SimpleNamespace(endpoint=endpoint), cluster=SimpleNamespace(allows=lambda name: name in allow)
    )


@pytest.mark.parametrize(
    ("endpoint", "members", "expected"),
    [
        ("https://127.0.0.10:6443", CONTROLPLANES, None),
        ("https://127.0.0.2:6443", CONTROLPLANES, "cp2"),
        ("https://127.0.0.10:6443", CONTROLPLANES[:1], "cp1"),
    ],
)
def test_the_endpoint_depends_on_the_only_control_plane_or_on_the_one_at_its_address(endpoint, members, expected):
    sole = sole_server(session(endpoint), members)
    assert (sole and sole.node.name) == expected


@pytest.mark.parametrize(("address", "endpoint"), [("localhost", "127.0.0.1"), ("::1", "[0:0::1]")])
def test_a_control_plane_is_found_at_the_endpoint_however_the_inventory_spells_its_address(address, endpoint):
    node = controlplane("cp1", address)
    assert sole_server(session(f"https://{endpoint}:6443"), [*CONTROLPLANES[1:], node]).node is node


def test_one_outage_is_announced_and_a_second_needs_consent():
    sole = sole_server(session(), CONTROLPLANES[:1])
    assert sole.announcement(["reboots"]).startswith("The API endpoint will be down when cp1 reboots")
    assert sole.confirmations(["reboots"]) == []
    (confirmation,) = sole.confirmations(["reboots", "reboots"])
    assert "2 times" in confirmation.problem.cause
    assert not confirmation.is_given(session().cluster)
    assert confirmation.is_given(session(allow=["downtime"]).cluster)
