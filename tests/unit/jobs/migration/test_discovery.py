from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.discovery import missing_controlplanes
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import EtcdMember


def test_an_etcd_member_that_was_not_found_stops_the_adoption():
    etcd = [EtcdMember("1", "a", (), False), EtcdMember("2", "b", (), False)]
    first, second = (SimpleNamespace(name=name, role="controlplane") for name in "ab")
    [problem] = missing_controlplanes(etcd, [first, SimpleNamespace(name="w", role="worker")])
    assert problem.cause == "its members are a, b, but the control planes that answer are a"
    assert not list(missing_controlplanes(etcd, [first, second]))
