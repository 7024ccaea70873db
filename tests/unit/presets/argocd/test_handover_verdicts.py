from copy import deepcopy

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.references import Reference
from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import has_room, rollout_blocker
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import merged
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.objects import (
    pod_differences,
    replacement,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.argocd.status import (
    OUR_LABEL,
    TRACKING,
    hangs_on_another_source,
    has_given_up,
    is_catching_up,
    is_ours,
    leftovers,
    meaning,
    sync_blockers,
)

SPEC = {
    "source": {"chart": "cilium", "targetRevision": "1.20.0", "helm": {"valuesObject": {"debug": {"enabled": False}}}},
    "destination": {"namespace": "kube-system"},
}
SYNCED = {
    "metadata": {"labels": OUR_LABEL},
    "spec": SPEC,
    "status": {"sync": {"status": "Synced", "comparedTo": deepcopy(SPEC)}, "health": {"status": "Healthy"}},
}
AGENT = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"name": "cilium", "generation": 2},
    "spec": {"template": {"spec": {"containers": [{"name": "agent", "env": [{"name": "HOST", "value": "a"}]}]}}},
    "status": {"observedGeneration": 2, "desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberAvailable": 3},
}


def values(**given):
    return {"spec": {"source": {"helm": {"valuesObject": given}}}}


def out_of_sync(**resource):
    return {"status": {"sync": {"status": "OutOfSync"}, "resources": [{"status": "OutOfSync", **resource}]}}


@pytest.mark.parametrize(
    ("change", "blocker"),
    [
        ({}, None),
        (values(dropped=None), None),
        (out_of_sync(requiresPruning=True), None),
        (values(MTU=1400), "not compared"),
        (values(hubble={"enabled": False}), "not compared"),
        (out_of_sync(), "OutOfSync"),
        ({"operation": {"sync": {}}}, "a sync is running"),
        ({"status": {"health": {"status": "Progressing"}}}, "Progressing"),
        ({"status": {"conditions": [{"type": "ComparisonError", "message": "no chart"}]}}, "no chart"),
    ],
)
def test_an_application_is_done_only_when_synced_and_healthy_for_this_spec(change, blocker):
    assert [blocker in each for each in sync_blockers(merged(SYNCED, change))] == ([True] if blocker else [])


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        {"annotations": {TRACKING: "root"}},
        {"labels": {"app.kubernetes.io/instance": "root"}},
        {"ownerReferences": [{"kind": "ApplicationSet"}]},
    ],
)
def test_an_application_that_another_tool_applies_is_not_ours(metadata):
    assert is_ours(SYNCED)
    assert not is_ours(merged(SYNCED, {"metadata": metadata}))


def test_an_interrupted_change_is_waited_for_and_a_repository_outage_is_not():
    assert is_catching_up(merged(SYNCED, out_of_sync()))
    assert not is_catching_up(merged(SYNCED, {"status": {"sync": {"status": "Unknown"}}}))
    assert not is_catching_up(SYNCED)


def test_a_hook_is_no_leftover():
    assert leftovers(out_of_sync(requiresPruning=True))
    assert not leftovers(out_of_sync(requiresPruning=True, hook=True))


def test_a_failed_sync_is_retried_only_while_something_is_out_of_sync():
    failed = merged(SYNCED, {"status": {"operationState": {"phase": "Failed"}}})
    assert not has_given_up(failed)
    assert has_given_up(merged(failed, out_of_sync()))


def test_only_a_pod_template_counts_as_a_difference_and_secrets_in_it_are_hidden():
    assert pod_differences([AGENT], [merged(AGENT, {"metadata": {"annotations": {TRACKING: "cilium"}}})]) == []
    assert pod_differences([AGENT], []) == ["DaemonSet/cilium: it is not rendered"]
    other = deepcopy(AGENT)
    other["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "API_TOKEN", "value": "marker"}]
    gone, added = pod_differences([AGENT], [other])
    assert gone.endswith('env[HOST]: {"name": "HOST", "value": "a"} -> (absent)')
    assert "API_TOKEN" in added
    assert "marker" not in added


def test_an_update_does_not_undo_a_restart_by_hand():
    mark = {"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "noon"}}}}}
    restarted = merged(AGENT, mark)
    assert replacement(AGENT, restarted)["spec"] == restarted["spec"]


@pytest.mark.parametrize("status", [{"observedGeneration": 1}, {"updatedNumberScheduled": 2}, {"numberAvailable": 2}])
def test_a_rollout_needs_every_pod_updated_and_available(status):
    assert rollout_blocker(AGENT) is None
    assert rollout_blocker(merged(AGENT, {"status": status}))


def test_a_role_has_the_inventory_key_that_talos_gives_it():
    role = Reference("rbac.authorization.k8s.io/v1", "ClusterRole", "", "system:cilium")
    assert role.inventory_keys == {"_system__cilium_rbac.authorization.k8s.io_ClusterRole"}


def test_argocd_has_room_on_a_control_plane_only_if_it_tolerates_the_taint():
    taint = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}
    node = {"spec": {"taints": [taint]}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert not has_room([node], {})
    assert has_room([node], {"tolerations": [taint]})


def running(source=SPEC["source"], **state):
    operation = {"sync": {"source": source}}
    return {"operation": operation, "status": {"operationState": {"phase": "Running", "operation": operation, **state}}}


def test_a_sync_that_awaits_only_an_address_holds_nothing_up():
    for awaited, is_done in (("/Service/cilium-ingress", True), ("apps/DaemonSet/cilium", False)):
        live = merged(SYNCED, running(message=f"waiting for healthy state of {awaited}"))
        assert any(sync_blockers(live, need_health=False)) is not is_done


@pytest.mark.parametrize(
    ("state", "hangs"),
    [
        ({"retryCount": 1}, True),
        ({"message": "waiting for healthy state of apps/DaemonSet/cilium"}, True),
        ({"message": "waiting for completion of hook batch/Job/certs"}, False),
    ],
)
def test_only_a_sync_that_hangs_on_an_earlier_source_is_ended(state, hangs):
    assert hangs_on_another_source(merged(SYNCED, running({"chart": "cilium"}, **state))) is hangs
    assert not hangs_on_another_source(merged(SYNCED, running(**state)))


def test_values_mean_the_same_as_text_and_as_an_object_and_a_null_counts():
    as_text = meaning({"helm": {"values": "operator: {affinity: null}"}})
    assert as_text == meaning({"helm": {"valuesObject": {"operator": {"affinity": None}}}})
    assert as_text != meaning({"helm": {"valuesObject": {"operator": {}}}})
