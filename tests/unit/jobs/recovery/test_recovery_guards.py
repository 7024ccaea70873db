"""Guards of removal and restore, in situations that the lab does not stage."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.waiting import wait_for
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.reading import member_of
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines import wipe
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._operations.removal import checks as removal
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import restore
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe

CP1, CP2 = (Node(f"cp-{n}", "controlplane", f"192.0.2.{n}", (), None) for n in (1, 2))


def session_with(endpoint="https://192.0.2.10:6443", allow=(), ready=(CP1, CP2), **talos):
    warnings = []
    return SimpleNamespace(
        talos=SimpleNamespace(**talos),
        settings=SimpleNamespace(endpoint=endpoint, wait_timeout=0.02),
        cluster=SimpleNamespace(controlplanes=[CP1, CP2], allows=lambda name: name in allow),
        api_server_blocker=lambda node: None if node in ready else "down",
        wait=lambda what, probe, timeout=3, left="": wait_for(what, probe, timeout, print, left),
        warnings=warnings,
        warn=warnings.append,
    )


def etcd_with(hostname):
    """Its peers use a network that the inventory does not know."""
    names = enumerate((hostname, "cp-2"), 1)
    return Etcd(tuple(EtcdMember(f"{n}", name, (f"https://198.51.100.{n}:2380",), False) for n, name in names), {})


def api_objections(session, machine="alive"):
    addresses = [{"type": "InternalIP", "address": "198.51.100.1"}, {"type": "Hostname", "address": "cp-1"}]
    leaving = removal.Removal(CP1, None, None, machine, "cp-1", {"status": {"addresses": addresses}}, None)
    return [problem.subject for problem in removal.api_problems(session, leaving, etcd_with("cp-3"))]


@pytest.mark.parametrize("host", ["192.0.2.1", "198.51.100.1", "cp-1"])
@pytest.mark.parametrize("ready", [(CP1, CP2), (CP2,)])
def test_the_control_plane_that_is_the_endpoint_goes_only_with_consent_or_dead(host, ready):
    endpoint = f"https://{host}:6443"
    assert api_objections(session_with(endpoint, ready=ready)) == ["talos_endpoint"]
    assert api_objections(session_with(endpoint, ["downtime"], ready)) == []
    assert api_objections(session_with(endpoint, ready=ready), machine=None) == []


@pytest.mark.parametrize(
    ("records", "refused"), [(["192.0.2.1"], ["talos_endpoint"]), (["192.0.2.1", "192.0.2.2"], [])]
)
def test_an_endpoint_whose_dns_name_leads_only_to_this_control_plane_counts_as_its_own(monkeypatch, records, refused):
    def resolve(host, *_, **__):
        return [(None, None, None, "", (address, 0)) for address in (records if host == "api.example" else [host])]

    monkeypatch.setattr("socket.getaddrinfo", resolve)
    assert api_objections(session_with("https://api.example:6443")) == refused


def test_the_only_working_api_server_stays_even_with_consent():
    assert api_objections(session_with(allow=["downtime"], ready=[CP1])) == ["the Kubernetes API"]
    assert api_objections(session_with()) == []


def test_a_member_is_found_although_its_node_spells_the_hostname_differently():
    assert member_of(session_with().talos, etcd_with("CP_1"), CP1, "cp-1", {"cp-2"}, answers=False).id == "1"


def test_a_member_under_another_name_and_address_is_found_by_asking_the_machine():
    session = session_with(etcd_status=lambda *_: EtcdStatus("1", "2", ""))
    assert member_of(session.talos, etcd_with("old-name"), CP1, "cp-1", {"cp-2"}, answers=True).id == "1"


def test_another_host_s_member_is_never_taken():
    assert member_of(session_with().talos, etcd_with("CP_1"), CP1, "cp-1", {"cp-1", "cp-2"}, answers=True) is None


def test_a_machine_that_was_silent_for_a_moment_does_not_pass_for_wiped(monkeypatch):
    answers = iter([Access.UNREACHABLE])
    monkeypatch.setattr(wipe, "probe", lambda *_: Probe(next(answers, Access.MEMBER), CP1.address))
    with pytest.raises(TalosError, match="was not wiped"):
        wipe.await_maintenance(session_with(boot_id=lambda _: "same"), CP1, CP1, "same", "")


@pytest.mark.parametrize(
    ("failure", "uploads"), [("error uploading snapshot: connection reset", 2), ("error executing bootstrap: EOF", 1)]
)
def test_a_snapshot_is_sent_again_only_if_it_did_not_arrive(monkeypatch, failure, uploads):
    sent, looks = [], iter([False, False, True])

    def call(*arguments, **options):
        sent.append(arguments)
        if len(sent) == 1:
            raise Unreachable(failure)

    monkeypatch.setattr(restore, "has_etcd_data", lambda *_: next(looks))
    restore._send_snapshot(session_with(call=call), CP1, b"")
    assert len(sent) == uploads
