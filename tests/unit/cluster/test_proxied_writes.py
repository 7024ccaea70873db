"""Guards that must also hold behind a proxy, which can fail in the middle of a call, and alone resolves names."""

import socket
from types import SimpleNamespace
from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyAddress, ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._base.waiting import wait_for
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.endpoint.restarts import sole_server
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd import bootstrap
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._operations.removal.checks import Removal, is_the_endpoint
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import restore
from support.offline import PaperCluster

PROXY = "socks5://jump.test"
CP1 = Node("cp1", "controlplane", "192.0.2.11", (), None)


@pytest.fixture
def session():
    """The proxy dies during its first call to a node, and is back for the next."""
    return SimpleNamespace(
        talos=mock.Mock(**{"call.side_effect": [ProxyFailure(ProxyAddress.parse(PROXY), "has died", ""), None]}),
        settings=SimpleNamespace(wait_timeout=60),
        wait=lambda what, look, timeout=60, left="": wait_for(what, look, timeout, print, left),
    )


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(bootstrap.clock, "sleep", lambda _: None)


def test_a_bootstrap_that_may_have_arrived_is_given_time(session, monkeypatch):
    monkeypatch.setattr(bootstrap, "has_etcd_data", mock.Mock(side_effect=[False, True]))
    monkeypatch.setattr(bootstrap, "_holdings", lambda _: bootstrap.Holdings([], [], {}))
    bootstrap._start_etcd(session, CP1)
    assert session.talos.call.call_count == 1


def test_a_snapshot_that_may_have_arrived_is_not_sent_again(session, monkeypatch):
    monkeypatch.setattr(restore, "has_etcd_data", lambda *_: True)
    with pytest.raises(TalosError, match=r"^talos_proxy: .* unknown whether the snapshot has arrived"):
        restore._send_snapshot(session, CP1, b"")
    assert session.talos.call.call_count == 1


def test_an_endpoint_that_is_the_name_of_a_control_plane_counts_as_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=socket.gaierror))
    monkeypatch.setattr(Transport, "addresses_of", lambda *_: ["192.0.2.77"])
    paper = PaperCluster(tmp_path, talos_proxy=PROXY, talos_endpoint="https://cp1.site.test:6443")
    paper.set("cp1", ansible_host="CP1.site.test")
    session = paper.context().session
    node, other = session.cluster.node("cp1"), session.cluster.node("w1")

    assert node.address == "192.0.2.77"
    assert sole_server(session, [other, node]).node is node
    removals = (Removal(each, None, None, None, None, None, None) for each in (node, other))
    assert [is_the_endpoint(session, removal) for removal in removals] == [True, False]
