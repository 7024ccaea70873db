"""A hand-over on a cluster whose owner has a hand in it: an Argo CD and an Application of their own."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired
from support.lab import Lab, wait_until
from support.network import SYSTEM, Network

APPLICATION = ("application", "my-cni", "--namespace", "argocd")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("detours"), controlplanes=1, workers=0) as lab:
        network = Network(lab)
        network.set(talos_cilium_values={"MTU": 1400})
        network.run("site", talos_gitops="none")
        yield network
        assert lab.audit() == []


def set_spec(cluster, spec):
    patch = [{"op": "replace", "path": "/spec", "value": spec}]
    cluster.lab.kubectl("patch", *APPLICATION, "--type=json", "--patch", json.dumps(patch))


def test_the_users_argocd_is_left_alone_after_an_install_of_ours_came_to_nothing(cluster):
    prepared = cluster.module("gitops step=prepare_install")
    cluster.lab.helm_install(prepared["helm"]["chart_ref"], "mine", "argocd")
    assert "helm" not in cluster.module("gitops step=prepare_install")
    assert "installing" not in json.dumps(cluster.lab.get("configmap", "bronze-talos", SYSTEM))
    assert not (cluster.cluster_dir / "out" / "argocd-values.json").exists()


def test_the_export_takes_the_name_of_the_users_application(cluster):
    cluster.module("gitops step=export")
    own = cluster.exported()
    own["metadata"]["name"], own["spec"]["project"] = "my-cni", "gone"
    cluster.lab.kubectl("create", "--filename", "-", stdin=json.dumps(own))
    cluster.module("gitops step=export")
    assert cluster.exported()["metadata"] == {"name": "my-cni", "namespace": "argocd"}


def test_a_spec_that_argocd_rejects_is_named_as_the_blocker(cluster):
    wait_until(lambda: cluster.application("my-cni").get("status"), "Argo CD to look at it")
    with pytest.raises(DeadlineExpired, match=r"InvalidSpecError: .*project gone which does not exist"):
        cluster.module("cni step=hand_over", talos_wait_timeout=3)


def test_a_value_that_is_removed_in_the_middle_of_the_handover_leaves_cilium(cluster):
    set_spec(cluster, cluster.exported()["spec"])
    wait_until(lambda: cluster.application("my-cni")["status"]["sync"]["status"] == "Synced", "the first sync")
    assert cluster.record()["handover"] == "started"
    cluster.set(talos_cilium_values={})
    assert cluster.module("cni step=sync")["deferred"]
    set_spec(cluster, cluster.exported()["spec"])
    wait_until(lambda: "mtu" not in cluster.cilium_config(), "the value to go", 60)
    wait_until(lambda: not cluster.application("my-cni").get("operation"), "the sync to end")
    cluster.module("cni step=hand_over")
    assert cluster.record()["handover"] == "done"


def test_a_change_that_argocd_cannot_fetch_stays_a_warning_and_drift(cluster):
    assert cluster.module("cni step=sync")["deferred"] == []
    spec = cluster.exported()["spec"]
    spec["source"]["repoURL"] += "/gone"
    set_spec(cluster, spec)
    cluster.set(talos_cilium_repo=spec["source"]["repoURL"])
    wait_until(lambda: cluster.application("my-cni")["status"].get("conditions"), "the comparison to fail")
    jobs = cluster.names("jobs")
    assert all(each["requiresPruning"] for each in cluster.application("my-cni")["status"]["resources"])
    assert "ComparisonError" in cluster.module("cni step=sync")["deferred"][0]
    assert cluster.names("jobs") == jobs != set()
    assert "ComparisonError" in cluster.plan_notes()
