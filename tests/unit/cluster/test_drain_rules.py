from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.drain import read_budgets
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.drain_rules import (
    budget_blocker,
    budgets_of,
    eviction_problems,
    must_leave,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.guard import LonghornGuard


def pod(owner="ReplicaSet", node="w1", phase="Running", ready=True, tolerations=(), **metadata):
    return {
        "metadata": {
            "name": "web",
            "namespace": "shop",
            "labels": {"app": "web"},
            "creationTimestamp": "2026-01-02T00:00:00Z",
            "ownerReferences": [{"kind": owner, "controller": True}],
            **metadata,
        },
        "spec": {"nodeName": node, "tolerations": list(tolerations)},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


def budget(selector, allowed=0, healthy=1, **spec):
    status = {"disruptionsAllowed": allowed, "currentHealthy": healthy, "desiredHealthy": 1}
    return {
        "metadata": {"name": "guard", "namespace": "shop"},
        "spec": {"selector": selector, **spec},
        "status": status,
    }


def expression(operator, key="app", *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def test_daemon_set_mirror_and_finished_pods_stay():
    mirror = pod("Node", annotations={"kubernetes.io/config.mirror": "1"})
    assert list(map(must_leave, [pod(), pod("DaemonSet"), mirror, pod(phase="Succeeded")])) == [
        True,
        False,
        False,
        False,
    ]


def test_a_backing_image_manager_is_evicted_once():
    manager = pod(owner="BackingImageManager", labels={"longhorn.io/component": "backing-image-manager"})
    place = LonghornGuard(None).place_of(manager)
    assert must_leave(manager, datetime(2026, 1, 3, tzinfo=UTC), place)
    assert not must_leave(manager, datetime(2026, 1, 1, tzinfo=UTC), place)


def test_a_pod_that_tolerates_the_cordon_is_evicted_once():
    before, after = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 3, tzinfo=UTC)
    tolerant = pod(tolerations=[{"operator": "Exists"}])
    assert must_leave(tolerant, cordoned_since=after)
    assert not must_leave(tolerant, cordoned_since=before)
    assert must_leave(pod(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]), cordoned_since=before)


@pytest.mark.parametrize(
    ("selector", "selects"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "web", "tier": "front"}}, False),
        (expression("In", "app", "db", "web"), True),
        (expression("NotIn", "app", "web"), False),
        (expression("NotIn", "tier", "front"), True),
        (expression("Exists"), True),
        (expression("DoesNotExist"), False),
    ],
    ids=str,
)
def test_budgets_select_as_kubernetes_does(selector, selects):
    assert bool(budgets_of(pod(), [budget(selector)])) == selects
    assert not budgets_of(pod(namespace="other"), [budget(selector)])


def test_only_a_budget_that_would_refuse_is_a_blocker():
    assert budget_blocker(pod(), [budget({})]) == "pod shop/web is held by budget shop/guard (1 healthy, 1 needed)"
    assert budget_blocker(pod(ready=False), [budget({}, healthy=0)])
    assert not budget_blocker(pod(), [budget({}, allowed=1)])
    assert not budget_blocker(pod(phase="Pending"), [budget({})])
    assert not budget_blocker(pod(ready=False), [budget({}, healthy=0, unhealthyPodEvictionPolicy="AlwaysAllow")])


def test_budgets_count_only_the_workloads_that_a_drain_evicts():
    manager = pod(labels={"longhorn.io/component": "instance-manager"})
    pods = [pod(), pod(), pod(node="w2"), pod("DaemonSet"), pod(node=None), manager]
    kubernetes = SimpleNamespace(find=lambda kind: pods if kind == POD else [budget({}, allowed=2)])
    (limit,) = read_budgets(SimpleNamespace(kubernetes=kubernetes, guards=[LonghornGuard(None)]))
    assert (limit.name, limit.allowed, limit.shares) == ("budget shop/guard", 2, {"w1": 2, "w2": 1})


@pytest.mark.parametrize(("owners", "is_refused"), [("aa", False), ("ab", True), ("a ", True), ("  ", True)])
def test_two_budgets_are_refused_unless_one_operator_is_swapping_them(owners, is_refused):
    budgets = [budget({}), budget({})]
    for number, (each, owner) in enumerate(zip(budgets, owners, strict=True)):
        references = [{"uid": owner, "controller": True}] if owner.strip() else []
        each["metadata"] |= {"name": f"guard-{number}", "ownerReferences": references}
    assert bool(list(eviction_problems([pod()], budgets, allows_ownerless=False))) is is_refused
