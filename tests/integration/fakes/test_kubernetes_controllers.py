"""The controller manager, the scheduler, and evictions."""

from contextlib import contextmanager

import pytest
from integration.fakes.manifests import CONTAINERS, EVERYWHERE, refused

from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import CONFIG_MAP, NAMESPACE, NODE
from lab.kube.objects import condition_of, is_ready, name_of, new, owner_of, reference_to
from support.lab import wait_until

NEW_IMAGE = {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "registry.k8s.io/pause:3.11"}]}}}}


@contextmanager
def worker_with(space, **spec):
    space.kubernetes.merge(NODE, "w1", None, {"spec": spec})
    try:
        yield
    finally:
        space.kubernetes.merge(NODE, "w1", None, {"spec": dict.fromkeys(spec)})


def nodes_of(pods):
    return sorted(pod["spec"]["nodeName"] for pod in pods)


@pytest.mark.parametrize(
    ("kind", "spec", "owner", "updated"),
    [
        ("Deployment", {"replicas": 2}, "ReplicaSet", "updatedReplicas"),
        ("Deployment", {"replicas": 2, "strategy": {"type": "Recreate"}}, "ReplicaSet", "updatedReplicas"),
        ("StatefulSet", {"replicas": 2}, "StatefulSet", "updatedReplicas"),
        ("DaemonSet", {}, "DaemonSet", "updatedNumberScheduled"),
    ],
)
def test_a_workload_rolls_out_and_takes_its_pods_with_it(space, kind, spec, owner, updated):
    workload = space.create(space.workload(kind, {"tolerations": EVERYWHERE}, **spec))
    assert "observedGeneration" not in workload["status"]
    assert {owner_of(pod)[0] for pod in space.ready_pods(2)} == {owner}
    changed = space.merge(workload, NEW_IMAGE)
    assert changed["status"]["observedGeneration"] < changed["metadata"]["generation"] == 2
    space.status(workload, observedGeneration=2, **{updated: 2})
    assert all(pod["spec"]["containers"][0]["image"].endswith("3.11") for pod in space.ready_pods(2))
    space.delete(workload, propagationPolicy="Background")
    wait_until(lambda: not space.pods(), "the pods to go")


def test_a_daemon_set_ignores_a_cordon_but_not_a_taint(space):
    with worker_with(space, unschedulable=True):
        daemon_set = space.create(space.workload("DaemonSet"))
        assert nodes_of(space.ready_pods(1)) == ["w1"]
        space.status(daemon_set, desiredNumberScheduled=1, numberReady=1, numberAvailable=1)


def test_a_pod_waits_until_a_node_can_take_it(space):
    with worker_with(space, unschedulable=True):
        pod = space.create(space.pod("waiting"))
        verdict = wait_until(lambda: condition_of(space.live(pod)["status"], "PodScheduled"), "the scheduler")
        assert (verdict["status"], verdict["reason"]) == ("False", "Unschedulable")
        assert verdict["message"].startswith("0/2 nodes are available: 1 node(s) had untolerated taint")
    assert nodes_of(space.ready_pods(1)) == ["w1"]


def test_anti_affinity_keeps_pods_apart(space):
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "app"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    deployment = space.create(
        space.workload("Deployment", {"affinity": affinity, "tolerations": EVERYWHERE}, replicas=3)
    )
    space.status(deployment, replicas=3, readyReplicas=2, unavailableReplicas=1)
    assert nodes_of(filter(is_ready, space.pods())) == ["cp1", "w1"]


def test_a_pod_follows_its_volume_which_stays_while_it_is_claimed(space):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["cp1"]}]}
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": space.name}
    offer = {"capacity": {"storage": "1Gi"}, "local": {"path": "/var/a"}}
    offer["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    volume = space.create(new("v1", "PersistentVolume", space.name, spec=common | offer))
    wish = {"resources": {"requests": {"storage": "1Gi"}}}
    claim = space.create(new("v1", "PersistentVolumeClaim", "data", space.name, spec=common | wish))
    space.status(claim, phase="Bound")
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = space.create(space.pod("user", volumes=mounted, tolerations=EVERYWHERE))
    assert nodes_of(space.ready_pods(1)) == ["cp1"]
    for each in (volume, claim):
        space.delete(each)
        assert "deletionTimestamp" in space.live(each)["metadata"]
    space.delete(pod)
    wait_until(lambda: not space.live(claim) and not space.live(volume), "the volume to go")


def test_a_pod_on_a_node_is_deleted_gracefully(space):
    pod = space.create(space.pod("running"))
    space.ready_pods(1)
    assert space.delete(pod)["metadata"]["deletionGracePeriodSeconds"] == 30
    wait_until(lambda: not space.live(pod), "the kubelet to end it")


def test_a_no_execute_taint_evicts_the_pods_that_do_not_tolerate_it(space):
    taint = {"key": "example.com/closed", "effect": "NoExecute"}
    space.create(space.pod("leaving"))
    space.create(space.pod("staying", tolerations=[taint | {"operator": "Exists"}]))
    space.ready_pods(2)
    with worker_with(space, taints=[taint]):
        assert name_of(space.ready_pods(1)[0]) == "staying"


def test_a_budget_allows_only_so_many_evictions(space):
    space.create(space.workload("Deployment", replicas=2))
    first, second = space.ready_pods(2)
    budget = space.create(space.budget(maxUnavailable=1))
    space.status(budget, expectedPods=2, desiredHealthy=1, currentHealthy=2, disruptionsAllowed=1)
    with worker_with(space, unschedulable=True):
        space.evict(first, dryRun=["All"])
        space.evict(first)
        with refused(429, "would violate the pod's disruption budget"):
            space.evict(second)
    space.status(budget, currentHealthy=2, disruptionsAllowed=1)
    space.status(space.create(space.budget("twin", minAvailable=0)), disruptionsAllowed=2)
    with refused(500, "more than one PodDisruptionBudget"):
        space.evict(second)


def test_an_eviction_spares_a_namesake_and_ignores_the_budget_of_a_pending_pod(space):
    pod = space.create(space.pod("pending", {"labels": {"app": "app"}}, nodeSelector={"no": "such-node"}))
    space.status(space.create(space.budget(minAvailable=1)), expectedPods=1, disruptionsAllowed=0)
    with refused(409):
        space.evict(pod, preconditions={"uid": "another"})
    space.evict(pod)
    with refused(404):
        space.evict(pod)


def test_a_job_completes_and_its_template_is_fixed(space):
    template = {"spec": {"containers": CONTAINERS, "restartPolicy": "Never"}}
    job = space.create(new("batch/v1", "Job", "once", space.name, spec={"template": template}))
    wait_until(lambda: condition_of(space.live(job)["status"], "Complete"), "the Job")
    with refused(422, "field is immutable"):
        space.merge(job, NEW_IMAGE)


@pytest.mark.parametrize("policy", ["Background", "Foreground", "Orphan"])
def test_dependents_go_with_their_owner_unless_orphaned(space, policy):
    owner = space.create(space.config_map("owner"))
    dependent = space.create(space.config_map(metadata={"ownerReferences": [reference_to(owner)]}))
    space.delete(owner, propagationPolicy=policy)
    wait_until(lambda: not space.live(owner), "the owner to go")
    if policy == "Orphan":
        assert "ownerReferences" not in space.live(dependent)["metadata"]
    else:
        wait_until(lambda: not space.live(dependent), "the dependent to go")


def test_a_namespace_takes_its_content_with_it(space):
    space.create(space.config_map())
    space.kubernetes.delete(NAMESPACE, space.name)
    wait_until(lambda: not space.kubernetes.get(NAMESPACE, space.name), "the namespace to go")
    assert not space.kubernetes.find(CONFIG_MAP, space.name)
