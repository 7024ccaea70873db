"""What others do to the cluster between one step and the next."""

from datetime import UTC, datetime
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption import drain
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Record
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import DrainTerms
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn import evacuate
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.api import read_longhorn
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.guard import LonghornGuard, drain_blockers
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.observed import (
    EVICT_LAST_ON_CORDON,
    HOLD_LAST,
)
from support.objects.longhorn import Objects

INSTANCE_MANAGER = {
    "metadata": {
        "name": "manager",
        "namespace": "longhorn-system",
        "uid": "1",
        "labels": {"longhorn.io/component": "instance-manager"},
        "ownerReferences": [{"kind": "InstanceManager", "controller": True}],
    }
}


def session_with(objects, policy):
    record = Record(contract="v1.12", cni="cilium", kube_proxy="replaced")
    found = {
        "settings": [policy],
        "instancemanagers": objects.managers,
        "replicas": objects.replicas,
        "volumes": objects.volumes,
        "pods": [INSTANCE_MANAGER],
    }

    def find(kind, *_, **__):
        is_longhorn_node = kind == ("longhorn.io/v1beta2", "nodes")
        return list(objects.nodes.values()) if is_longhorn_node else found.get(kind.plural, [])

    session = Mock(wait=lambda _, probe, **__: probe())
    session.settings.storage_servers = ()
    session.kubernetes.configure_mock(find=find, get=lambda *_: {}, merge=lambda *call: policy.update(call[-1]))
    session.records.configure_mock(read=lambda: record, entries=lambda: record.nodes, entry=record.node)
    session.records.update = lambda change: change(record)
    return session


@pytest.fixture
def policy():
    return {"metadata": {"name": "node-drain-policy", "namespace": "longhorn-system"}, "value": HOLD_LAST}


def borrow(session, host):
    evacuate._start_moving_last_replicas(
        session, SimpleNamespace(name=host), host, "test", read_longhorn(session.kubernetes)
    )


def give_back(session, host):
    evacuate.stop_moving_last_replicas(session, host, host)


@pytest.mark.parametrize("order", [("w1", "w2"), ("w2", "w1")], ids=" then ".join)
def test_the_drain_policy_comes_back_after_two_killed_runs(policy, order):
    session = session_with(Objects("w1", "w2"), policy)
    borrow(session, "w1")
    borrow(session, "w2")
    assert policy["value"] == EVICT_LAST_ON_CORDON
    give_back(session, order[0])
    assert policy["value"] == HOLD_LAST
    give_back(session, order[1])
    assert policy["value"] == HOLD_LAST


def test_a_drain_policy_that_was_chosen_after_a_killed_run_stays(policy):
    session = session_with(Objects("w1"), policy)
    borrow(session, "w1")
    policy["value"] = "always-allow"
    give_back(session, "w1")
    assert policy["value"] == "always-allow"


@pytest.mark.parametrize(
    ("replicas", "blocker", "evicted"),
    [
        ("w1 w2", "pod longhorn-system/manager is stopping", ["longhorn-system/manager"]),
        ("w1 w2:failed", "volume a now has its last healthy replica here", []),
    ],
)
def test_the_instance_manager_stays_if_the_other_replica_fails_during_the_drain(policy, replicas, blocker, evicted):
    session = session_with(Objects("w1", "w2", "w3").volume("a", replicas, on="w3"), policy)
    session.guards = [LonghornGuard(session)]
    terms = DrainTerms(blockers=partial(drain_blockers, session, "w1", [], []))
    eviction = drain._Eviction(session, "w1", datetime.now(UTC), [terms])
    assert (eviction.advance(), eviction.evicted) == ([blocker], evicted)
