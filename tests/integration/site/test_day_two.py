"""Cilium after the hand-over: changes, failures and the way back, first under our Application and then from Git."""

import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from lab.kube.cilium import CRASHING_CILIUM
from lab.kube.objects import dig, new
from support.lab import Lab, wait_until
from support.network import SYSTEM, TRACKING, Network
from support.objects.applications import values_of

AGENT, OPERATOR, ENVOY = "k8s-app=cilium", "name=cilium-operator", "k8s-app=cilium-envoy"
# A null, and texts that Helm's YAML would take for something else.
TEXTS = {"a": "y", "b": "1e3", "c": "0o17", "d": "off"}
VALUES = {"operator": {"affinity": None}, "extraConfig": TEXTS}
POOL = new("cilium.io/v2", "CiliumLoadBalancerIPPool", "lan", spec={"blocks": [{"cidr": "192.0.2.64/28"}]})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("day-two"), controlplanes=1, workers=0, git=True) as lab:
        network = Network(lab)
        network.set(**network.cilium("1.19.90"), talos_cilium_values=VALUES, talos_wait_timeout=120)
        network.run("site")
        yield network
        assert lab.audit() == []


def change(cluster, **values):
    cluster.set(talos_cilium_values=VALUES | values)


def push(cluster):
    cluster.module("gitops step=export")
    cluster.lab.command("commit")
    wait_until(lambda: cluster.application()["spec"] == cluster.exported()["spec"], "the root to apply the commit")


def operation(cluster):
    return cluster.application()["status"]["operationState"]


def test_a_change_restarts_the_pods_that_read_it_and_the_plan_says_which(cluster):
    pods = {selector: cluster.pod_uids(selector) for selector in (AGENT, OPERATOR, ENVOY)}
    change(cluster, l2announcements={"enabled": True})
    assert "That replaces the pods of cilium, cilium-operator." in cluster.plan_notes()
    cluster.module("cni step=sync")
    assert [cluster.pod_uids(selector) == uids for selector, uids in pods.items()] == [False, False, True]

    change(cluster, envoy={"connectTimeoutSeconds": 5})
    cluster.module("cni step=sync")
    assert cluster.pod_uids(ENVOY) != pods[ENVOY]


def test_a_null_and_ambiguous_texts_reach_the_cluster_and_the_sync_ends(cluster):
    assert "affinity" not in cluster.lab.get("deployment", "cilium-operator", SYSTEM)["spec"]["template"]["spec"]
    assert TEXTS.items() <= cluster.cilium_config().items()
    assert operation(cluster)["phase"] == "Succeeded"
    assert not cluster.module("talos_plan")["differs"]


def test_an_application_with_values_as_an_object_is_rewritten_and_no_pod_replaced(cluster):
    change(cluster, operator={})
    cluster.module("cni step=sync")
    pods, helm = cluster.pod_uids(), {"values": None, "valuesObject": values_of(cluster.application())}
    patch = json.dumps({"spec": {"source": {"helm": helm}}})
    cluster.lab.kubectl("patch", "application", "cilium", "--namespace=argocd", "--type=merge", "--patch", patch)
    cluster.wait_for_sync()
    notes = cluster.plan_notes()
    assert "its values are written anew" in notes
    assert "replaces the pods" not in notes
    assert cluster.module("cni step=sync")["changed"]
    assert "valuesObject" not in cluster.application()["spec"]["source"]["helm"]
    assert cluster.pod_uids() == pods


def test_values_that_the_api_rejects_are_drift_and_their_correction_does_not_wait_for_the_retries(cluster):
    change(cluster, podLabels={"team": "not a label"})
    with pytest.raises(DeadlineExpired):
        cluster.module("cni step=sync", talos_wait_timeout=1)
    wait_until(lambda: operation(cluster).get("retryCount"), "a retry")
    assert "its sync keeps failing" in cluster.plan_notes()
    change(cluster)
    cluster.module("cni step=sync", talos_wait_timeout=60)
    assert not cluster.module("talos_plan")["differs"]


def test_a_failed_upgrade_is_drift_and_goes_back_without_consent_even_while_argocd_is_down(cluster):
    with pytest.raises(DeadlineExpired):
        cluster.module("cni step=sync", **cluster.cilium(CRASHING_CILIUM), talos_wait_timeout=1)
    wait_until(lambda: "CrashLoopBackOff" in json.dumps(cluster.lab.get("pods", namespace=SYSTEM)), "a crash")
    assert "Cilium does not start: cilium-" in cluster.plan_notes(**cluster.cilium(CRASHING_CILIUM))

    cluster.lab.kube("argocd-pause")
    with pytest.raises(DeadlineExpired, match="has not compared this spec"):
        cluster.module("cni step=sync", talos_wait_timeout=1)
    assert cluster.running_version() == "1.19.90"
    cluster.lab.kube("argocd-resume")
    cluster.module("cni step=sync")
    assert not cluster.module("talos_plan")["differs"]


def test_a_service_monitor_is_refused_until_its_kind_is_served(cluster):
    monitored = {"talos_cilium_values": VALUES | {"prometheus": {"enabled": True, "serviceMonitor": {"enabled": True}}}}
    with pytest.raises(Refusal, match="render ServiceMonitor, which the cluster has no CRD for"):
        cluster.module("talos_plan", **monitored)


def test_ingress_without_a_pool_holds_nothing_up_and_gets_the_endpoint_that_argocd_excludes(cluster):
    change(cluster, ingressController={"enabled": True})
    assert "EndpointSlice/cilium-ingress: Argo CD excludes its kind" in cluster.warnings("cni step=sync")
    assert cluster.lab.get("endpointslice", "cilium-ingress", SYSTEM)
    assert "Service kube-system/cilium-ingress: it has no address" in cluster.warnings("cni step=apply_objects")
    assert not cluster.module("talos_plan")["differs"]

    change(cluster, ingressController={"enabled": True}, MTU=1400)
    cluster.module("cni step=sync")
    assert cluster.cilium_config()["mtu"] == "1400"
    cluster.write("cilium/pool.yaml", yaml.safe_dump(POOL))
    assert cluster.warnings("cni step=apply_objects") == ""
    wait_until(lambda: operation(cluster)["phase"] == "Succeeded", "the sync to end")


def test_the_root_application_takes_the_export_over_and_no_pod_is_replaced(cluster):
    pods = cluster.pod_uids()
    push(cluster)
    cluster.lab.kubectl("apply", "--filename", cluster.cluster_dir / "gitops" / "root.yaml")
    cluster.wait_for_sync("root")
    for live in (cluster.application(), cluster.lab.get(POOL["kind"], "lan")):
        assert live["metadata"]["annotations"][TRACKING].startswith("root:")
    cluster.wait_for_sync()
    assert cluster.run("site").changed == set()
    assert not cluster.module("talos_plan")["differs"]
    assert cluster.pod_uids() == pods


def test_a_value_and_a_pool_change_through_git(cluster):
    envoys, blocks = cluster.pod_uids(ENVOY), [{"cidr": "192.0.2.64/27"}]
    change(cluster, ingressController={"enabled": True})
    cluster.write("cilium/pool.yaml", yaml.safe_dump(POOL | {"spec": {"blocks": blocks}}))
    assert "Commit" in cluster.module("cni step=sync")["deferred"][0]
    assert "Argo CD owns CiliumLoadBalancerIPPool/lan" in cluster.module("cni step=apply_objects")["deferred"][0]
    push(cluster)
    cluster.wait_for_sync()
    assert "mtu" not in cluster.cilium_config()
    assert cluster.lab.get(POOL["kind"], "lan")["spec"]["blocks"] == blocks
    assert cluster.pod_uids(ENVOY) == envoys


def test_a_failed_upgrade_from_git_is_taken_back_by_a_commit(cluster):
    cluster.module("cni step=sync")
    cluster.set(**cluster.cilium(CRASHING_CILIUM))
    push(cluster)
    wait_until(lambda: "CrashLoopBackOff" in json.dumps(cluster.lab.get("pods", namespace=SYSTEM)), "a crash")
    cluster.set(**cluster.cilium("1.19.90"))
    push(cluster)
    assert "the sync of an earlier spec does not end" in cluster.plan_notes()
    assert cluster.module("cni step=sync")["changed"]
    assert cluster.running_version() == "1.19.90"


def test_cilium_goes_up_one_minor_version_and_by_consent_back(cluster):
    assert "upgradeCompatibility" not in values_of(cluster.exported())
    cluster.set(**cluster.cilium("1.20.90"))
    push(cluster)
    cluster.wait_for_sync()
    cluster.module("cni step=sync")
    assert cluster.running_version() == "1.20.90"
    wait_until(lambda: cluster.module("cni step=sync") and cluster.record()["cniVersion"] == "v1.20.90", "the rollout")
    assert values_of(cluster.exported())["upgradeCompatibility"] == "1.19"
    assert "envoy-xds-mode" not in cluster.cilium_config()
    assert not cluster.module("gitops step=export")["changed"]

    cluster.set(**cluster.cilium("1.19.90"))
    with pytest.raises(Refusal, match="add -e talos_allow=downgrade"):
        cluster.module("gitops step=export")
    cluster.set(talos_allow="downgrade")
    push(cluster)
    cluster.wait_for_sync()
    assert cluster.running_version() == "1.19.90"


@pytest.mark.parametrize("strips_finalizers", [True, False])
def test_a_pre_delete_hook_runs_unless_the_finalizers_are_stripped_first(cluster, strips_finalizers):
    name = f"hooked-{strips_finalizers}".lower()
    hook = new("v1", "ConfigMap", name, "default", metadata={"annotations": {"helm.sh/hook": "pre-delete"}})
    # So that the hook is still to be seen afterwards.
    hook["metadata"]["finalizers"] = ["lab.bronze.talos/witness"]
    cluster.write(f"gitops/{name}/hook.yaml", yaml.safe_dump(hook))
    cluster.lab.command("commit")
    application = cluster.exported("root")
    application["metadata"]["name"] = name
    application["spec"]["source"]["path"] += f"/{name}"
    cluster.lab.kubectl("create", "--filename=-", stdin=json.dumps(application))
    wait_until(lambda: dig(cluster.application(name), "metadata", "finalizers"), "the finalizers")
    cluster.wait_for_sync(name)
    if strips_finalizers:
        stripped = json.dumps({"metadata": {"finalizers": None}})
        cluster.lab.kube("argocd-pause")
        cluster.lab.kubectl("patch", "application", name, "--namespace=argocd", "--type=merge", "--patch", stripped)
    cluster.lab.kubectl("delete", "application", name, "--namespace=argocd", "--cascade=orphan", "--wait=false")
    cluster.lab.kube("argocd-resume")
    wait_until(lambda: not cluster.application(name) or cluster.lab.get("configmap", name, "default"), "its end")
    assert bool(cluster.lab.get("configmap", name, "default")) is not strips_finalizers
