"""The guards on the cluster record, and the switch. The lab records any moment in which a node has no service proxy."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from support.lab import Lab, wait_until
from support.network import SYSTEM, Network

pytestmark = pytest.mark.also_real

CONSENT = "bronze.talos/confirm-kube-proxy"
GUARD = "bronze-talos-record"
RECORD = ("configmap", "bronze-talos", "--namespace", SYSTEM)


def edit(data, consent=None):
    patch = {"data": data, "metadata": {"annotations": {CONSENT: consent}}}
    return ("patch", *RECORD, "--type=merge", "--patch", json.dumps(patch), "--dry-run=server")


FORBIDDEN = {
    "another CNI": (edit({"cni": "flannel"}), "preset is fixed"),
    "no CNI": (edit({"cni": None}), "preset is fixed"),
    "no data": (edit(None), "denied request"),
    "a switch without consent": (edit({"kubeProxy": "enabled"}), "needs the annotation"),
    "consent for the other mode": (edit({"kubeProxy": "enabled"}, "replaced"), "needs the annotation"),
    "no mode": (edit({"kubeProxy": None}), "needs the annotation"),
    "deleting it": (("delete", *RECORD, "--dry-run=server"), "cannot be deleted"),
    "deleting all ConfigMaps": (
        ("delete", "--raw", f"/api/v1/namespaces/{SYSTEM}/configmaps?dryRun=All"),
        "cannot be deleted",
    ),
}
ALLOWED = {
    "a switch with consent": edit({"kubeProxy": "enabled"}, "enabled"),
    "a node's entry": edit({"node.w9": "{}"}),
    "the next phase": edit({"handover": "started"}),
    "another ConfigMap": ("delete", "configmap", "cilium-config", "--namespace", SYSTEM, "--dry-run=server"),
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "talos_version": "v1.13.0"}
    with Lab(tmp_path_factory.mktemp("switch"), **options) as lab:
        network = Network(lab)
        network.set(talos_gitops="none")
        network.run("site")
        yield network


def denial(cluster, arguments):
    try:
        cluster.lab.kubectl(*arguments)
    except AssertionError as failure:
        return str(failure)
    return ""


def ask_for(cluster, mode):
    """For modules that run in process. ansible-playbook takes no consent from the inventory."""
    cluster.set(talos_kube_proxy=mode, talos_confirm_kube_proxy=mode)


def assert_runs_with(cluster, mode):
    has_proxy = mode == "enabled"
    record = cluster.lab.get("configmap", "bronze-talos", SYSTEM)
    assert record["data"]["kubeProxy"] == mode
    assert CONSENT not in record["metadata"]["annotations"]
    assert cluster.config("cp1").kube_proxy_enabled == has_proxy
    for kind in ("daemonsets", "serviceaccounts", "clusterrolebindings"):
        assert ("kube-proxy" in cluster.names(kind)) == has_proxy
    settings = cluster.cilium_config()
    assert settings["kube-proxy-replacement"] == str(not has_proxy).lower()
    assert ("kube-proxy-replacement-healthz-bind-address" in settings) != has_proxy
    agent = cluster.lab.get("daemonset", "cilium", SYSTEM)
    assert ("KUBERNETES_SERVICE_HOST" in json.dumps(agent["spec"])) != has_proxy
    assert cluster.lab.audit() == []


@pytest.mark.parametrize("case", FORBIDDEN)
def test_the_api_server_denies(cluster, case):
    arguments, reason = FORBIDDEN[case]
    assert reason in denial(cluster, arguments)


@pytest.mark.parametrize("case", ALLOWED)
def test_the_api_server_allows(cluster, case):
    assert denial(cluster, ALLOWED[case]) == ""


@pytest.mark.parametrize("damage", [("delete",), ("patch", "--type=merge", "-p", '{"spec": {"policyName": "other"}}')])
def test_a_missing_or_misnamed_binding_guards_nothing_and_is_repaired(cluster, damage):
    forbidden, reason = FORBIDDEN["another CNI"]
    cluster.lab.kubectl(*damage, "validatingadmissionpolicybinding", GUARD)
    wait_until(lambda: not denial(cluster, forbidden), "the guard to lapse")
    assert cluster.module("cni step=protect_record")["changed"]
    assert reason in denial(cluster, forbidden)


def test_the_guard_can_be_lifted(cluster):
    assert cluster.module("cni step=protect_record", talos_admission_guard=False)["changed"]
    assert denial(cluster, FORBIDDEN["deleting it"][0]) == ""
    assert cluster.module("cni step=protect_record")["changed"]
    assert not cluster.module("cni step=protect_record")["changed"]


@pytest.mark.parametrize(
    "module", ["cni step=sync", "cni step=switch_kube_proxy", "gitops step=export", "cni step=hand_over"]
)
def test_each_module_refuses_another_cni_and_a_switch_without_consent_for_that_mode(cluster, module):
    for variables in ({}, {"talos_confirm_kube_proxy": "replaced"}):
        with pytest.raises(Refusal, match="talos_confirm_kube_proxy=enabled"):
            cluster.module(module, talos_kube_proxy="enabled", talos_gitops="argocd", **variables)
    with pytest.raises(Refusal, match="talos_cni: the cluster has cilium"):
        cluster.module(module, talos_cni="flannel", talos_gitops="argocd")


def test_nothing_is_switched_in_check_mode_without_every_control_plane_or_with_one_held_back(cluster):
    pods, writes = cluster.pod_uids(), cluster.lab.writes()
    ask_for(cluster, "enabled")
    assert cluster.module("cni step=switch_kube_proxy", check_mode=True)["changed"]
    assert not cluster.module("cni step=sync")["changed"]
    assert "leaves out cp1" in cluster.module("cni step=switch_kube_proxy", limit=["w1"])["deferred"][0]
    with pytest.raises(Refusal, match="cp1 waits for a reboot"):
        cluster.module(
            "cni step=switch_kube_proxy", talos_patches=[{"machine": {"env": {"GRPC_GO_LOG_SEVERITY_LEVEL": "info"}}}]
        )
    assert (cluster.pod_uids(), cluster.lab.writes()) == (pods, writes)
    assert_runs_with(cluster, "replaced")


def test_kube_proxy_comes_back_through_interruptions_and_every_agent_restarts(cluster):
    agents = cluster.pod_uids("k8s-app=cilium")
    assert len(list(cluster.interrupted("cni step=switch_kube_proxy"))) >= 5
    assert_runs_with(cluster, "enabled")
    assert agents.isdisjoint(cluster.pod_uids("k8s-app=cilium"))


def test_consent_brings_back_a_kube_proxy_that_talos_would_skip(cluster):
    cluster.lab.kubectl("delete", "serviceaccount", "kube-proxy", "--namespace", SYSTEM)
    assert f"{SYSTEM}_kube-proxy__ServiceAccount" in cluster.talos_inventory()
    cluster.lab.kubectl("annotate", *RECORD, f"{CONSENT}=enabled")
    assert "switch is unfinished" in cluster.plan_notes()
    cluster.module("cni step=switch_kube_proxy")
    assert_runs_with(cluster, "enabled")


def test_when_an_agent_fails_kube_proxy_goes_on_serving(cluster):
    proxies = cluster.pod_uids("k8s-app=kube-proxy")
    cluster.lab.fault("cni-crash", "w1")
    ask_for(cluster, "replaced")
    with pytest.raises(DeadlineExpired, match="kube-proxy still serves every node"):
        cluster.module("cni step=switch_kube_proxy", talos_wait_timeout=4)
    assert cluster.pod_uids("k8s-app=kube-proxy") == proxies
    assert cluster.record()["kubeProxy"] == "enabled"
    assert cluster.config("cp1").kube_proxy_enabled


def test_site_finishes_the_switch_and_then_hands_over(cluster):
    cluster.lab.fault("clear", "w1")
    cluster.set(talos_gitops="argocd", talos_confirm_kube_proxy=None)
    cluster.run("site", talos_confirm_kube_proxy="replaced")
    assert_runs_with(cluster, "replaced")
    assert not [key for key in cluster.talos_inventory() if "kube-proxy" in key]
    assert cluster.record()["handover"] == "done"
    assert "never goes back" in denial(cluster, edit({"handover": "pending"}))


def test_site_brings_kube_proxy_back_although_an_agent_is_down(cluster):
    cluster.lab.fault("cni-crash", "w1")
    cluster.lab.kubectl("delete", "pods", "--namespace", SYSTEM, "--selector=k8s-app=cilium")
    cluster.set(talos_kube_proxy="enabled")
    cluster.fail("site", talos_confirm_kube_proxy="enabled", talos_wait_timeout=10).says("kube-proxy serves every node")
    cluster.lab.fault("clear", "w1")
    assert "kube-proxy" in cluster.names("daemonsets")


def test_after_the_handover_the_fields_of_the_bootstrap_go_too(cluster):
    cluster.module("cni step=switch_kube_proxy", talos_confirm_kube_proxy="enabled")
    assert_runs_with(cluster, "enabled")


def test_with_git_as_the_owner_kube_proxy_stays_until_the_commit_has_rolled_out(cluster):
    cluster.module("gitops step=export")
    cluster.commit()
    ask_for(cluster, "replaced")
    assert "Commit" in cluster.module("cni step=switch_kube_proxy")["deferred"][0]
    assert not cluster.module("gitops step=export")["changed"]
    assert "kube-proxy" in cluster.names("daemonsets")
    cluster.commit()
    assert len(list(cluster.interrupted("cni step=switch_kube_proxy"))) >= 5
    assert_runs_with(cluster, "replaced")
