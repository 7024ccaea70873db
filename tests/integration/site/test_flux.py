"""Cilium under Flux: the hand-over, changes, failures, deletion, and then Git."""

import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._presets.flux import status
from lab.kube.cilium import CRASHING_CILIUM
from support.gitops_contract import assert_gitops_contract
from support.lab import Lab, wait_until
from support.network import SYSTEM, Network
from support.real_charts import real_cilium_chart

ONE_MACHINE = {"controlplanes": 1, "workers": 0, "gitops": "flux"}
FLUX = "--namespace=flux-system"
VALUES = {"operator": {"affinity": None}, "extraConfig": {"a": "y"}}
REJECTED = VALUES | {"podLabels": {"team": "not a label"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("flux"), git=True, **ONE_MACHINE) as lab:
        network = Network(lab)
        network.set(**network.cilium("1.19.90"), talos_cilium_values=VALUES, talos_wait_timeout=120)
        network.run("site", talos_gitops="none", talos_gitops_repo=None)
        yield network


def release(cluster):
    return cluster.lab.get("helmrelease", "cilium", "flux-system")


def exported(cluster, name="cilium"):
    return list(yaml.safe_load_all((cluster.cluster_dir / "gitops" / f"{name}.yaml").read_text()))


def apply(cluster, documents):
    cluster.lab.kubectl(
        "apply", "--server-side", "--force-conflicts", "--filename=-", stdin=yaml.safe_dump_all(documents)
    )


def settle(cluster):
    wait_until(lambda: not any(status.blockers(release(cluster))), "Flux to release")


def test_flux_is_installed_and_takes_cilium_over_with_the_same_pods(cluster):
    pods = cluster.pod_uids()
    assert "The hand-over of Cilium to Flux is pending" in cluster.plan_notes()
    cluster.run("site", "--check")
    assert cluster.lab.get("namespace", "flux-system") is None
    cluster.run("site")
    assert (cluster.record()["handover"], cluster.pod_uids()) == ("done", pods)
    assert "cni" not in cluster.config("cp1").inline_manifests
    agents = json.loads(cluster.lab.kubectl("get", "ds/cilium", "-n", SYSTEM, "-ojson", "--show-managed-fields"))
    assert "talos" not in {each["manager"] for each in agents["metadata"]["managedFields"]}
    assert not cluster.module("talos_plan")["differs"]
    assert not cluster.module("cni step=sync")["changed"]


def test_it_keeps_the_contract_of_a_gitops_preset(cluster):
    assert_gitops_contract(cluster.lab, {"labels": {status.KUSTOMIZATION: "root"}})
    cluster.lab.kubectl("delete", "helmrelease", "sample", FLUX)


def test_a_value_comes_and_goes_and_what_is_no_longer_rendered_is_named(cluster):
    cluster.module("cni step=sync", talos_cilium_values=VALUES | {"MTU": 1400, "ingressController": {"enabled": True}})
    assert cluster.cilium_config()["mtu"] == "1400"
    assert "no longer render Service/cilium-ingress" in cluster.warnings("cni step=sync")
    assert "mtu" not in cluster.cilium_config()
    assert "affinity" not in cluster.lab.get("deployment", "cilium-operator", SYSTEM)["spec"]["template"]["spec"]


def test_a_failed_upgrade_goes_back_even_while_flux_is_down(cluster):
    with pytest.raises(DeadlineExpired):
        cluster.module("cni step=sync", **cluster.cilium(CRASHING_CILIUM), talos_wait_timeout=1)
    wait_until(lambda: "CrashLoopBackOff" in json.dumps(cluster.lab.get("pods", namespace=SYSTEM)), "a crash")
    settle(cluster)
    cluster.lab.kube("flux-pause")
    with pytest.raises(DeadlineExpired):
        cluster.module("cni step=sync", talos_wait_timeout=1)
    assert cluster.running_version() == "1.19.90"
    assert (
        cluster.lab.get("daemonset", "cilium", SYSTEM)["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
    )
    cluster.lab.kube("flux-resume")
    cluster.module("cni step=sync")
    assert not cluster.module("talos_plan")["differs"]


def test_neither_a_deleted_release_nor_a_failed_install_uninstalls_cilium(cluster):
    agents = cluster.pod_uids("k8s-app=cilium")
    cluster.lab.kubectl("delete", "helmrelease", "cilium", FLUX)
    assert "HelmRelease flux-system/cilium: it is missing" in cluster.plan_notes()
    with pytest.raises(DeadlineExpired):
        cluster.module("cni step=sync", talos_cilium_values=REJECTED, talos_wait_timeout=1)
    wait_until(lambda: "not a label" in str(status.failure(release(cluster))), "the install to fail")
    assert "install failed" in cluster.plan_notes(talos_cilium_values=REJECTED)
    cluster.lab.kubectl("delete", "helmrelease", "cilium", FLUX)
    cluster.module("cni step=sync")
    assert not cluster.module("talos_plan")["differs"]
    assert (cluster.pod_uids("k8s-app=cilium"), cluster.lab.audit()) == (agents, [])


def test_a_second_release_of_the_chart_is_named(cluster):
    cluster.module("gitops step=export")
    twin = exported(cluster)[-1]
    apply(
        cluster, [twin | {"metadata": {"name": "twin", "namespace": SYSTEM}, "spec": twin["spec"] | {"suspend": True}}]
    )
    assert "HelmRelease kube-system/twin installs the same chart" in cluster.warnings("talos_plan")
    cluster.lab.kubectl("delete", "helmrelease", "twin", "--namespace", SYSTEM)


def test_git_takes_the_export_over_and_a_change_then_waits_for_its_commit(cluster):
    pods = cluster.pod_uids()
    cluster.module("gitops step=export")
    cluster.lab.command("commit")
    apply(cluster, exported(cluster, "root"))
    wait_until(lambda: not status.is_ours(release(cluster)), "the Kustomization to adopt it")
    settle(cluster)
    assert not cluster.module("talos_plan")["differs"]
    assert cluster.pod_uids() == pods

    cluster.set(**cluster.cilium("1.20.90"))
    assert "Commit" in cluster.module("cni step=sync")["deferred"][0]
    assert cluster.running_version() == "1.19.90"
    cluster.lab.command("commit")
    wait_until(lambda: cluster.running_version() == "1.20.90", "the upgrade")
    settle(cluster)
    cluster.module("cni step=sync")
    assert not cluster.module("talos_plan")["differs"]


def test_the_other_releases_are_exported_with_their_namespaces_and_order(cluster):
    disk = {"talos_storage_disk_selector": "!system_disk"}
    cluster.module("gitops step=export", talos_storage_preset="longhorn-v1", talos_linkerd_version="2026.1.4", **disk)
    namespace, *_, longhorn = exported(cluster, "longhorn")
    assert namespace["metadata"]["labels"] == {"pod-security.kubernetes.io/enforce": "privileged"}
    assert longhorn["spec"]["uninstall"] == {"disableHooks": True}
    documents = [longhorn, *exported(cluster, "linkerd-crds"), *exported(cluster, "linkerd-control-plane")]
    cluster.module("gitops step=export", talos_storage_preset="rook-ceph", **disk)
    earlier = exported(cluster, "rook-ceph-cluster")[-1]["spec"]["dependsOn"]
    assert earlier == [{"name": "rook-ceph"}, {"name": "ceph-csi-drivers"}]
    documents += exported(cluster, "rook-ceph-cluster")
    cluster.lab.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", stdin=yaml.safe_dump_all(documents))
    with pytest.raises(Refusal, match="Flux takes only a URL"):
        cluster.module("gitops step=export", talos_gitops_repo="git@example.com:a/b.git")


def test_a_release_of_the_users_that_cannot_be_compared_is_left_alone_and_its_danger_named(cluster):
    cluster.lab.kubectl("delete", "kustomization", "root", FLUX)
    cluster.lab.kubectl("create", "configmap", "values", FLUX, "--from-literal=values.yaml={}")
    own = {"spec": {"commonMetadata": None, "valuesFrom": [{"kind": "ConfigMap", "name": "values"}]}}
    cluster.lab.kubectl("patch", "helmrelease", "cilium", FLUX, "--type=merge", "--patch", json.dumps(own))
    settle(cluster)
    assert "Flux owns Cilium" in cluster.module("cni step=sync", talos_cilium_values={"MTU": 1})["deferred"][0]
    assert "deleting it would uninstall it all" in cluster.warnings("talos_plan")
    # Which is what the export guards against.
    cluster.lab.kubectl("delete", "helmrelease", "cilium", FLUX)
    assert cluster.lab.get("daemonset", "cilium", SYSTEM) is None


@pytest.mark.parametrize("version", ["1.18.0", "1.20.0"])
def test_the_real_chart_is_handed_over_with_the_same_pods(tmp_path, version):
    with Lab(tmp_path, cilium_chart=real_cilium_chart(version), **ONE_MACHINE) as lab:
        cluster = Network(lab)
        cluster.run("site", talos_gitops="none")
        pods = cluster.pod_uids()
        cluster.run(cluster.play([{"ansible.builtin.import_role": {"name": "bronze.talos.gitops"}}]))
        assert (cluster.record()["handover"], cluster.pod_uids()) == ("done", pods)
        assert not cluster.module("talos_plan")["differs"]
