"""One cluster's way from Talos owning Cilium to Argo CD owning it. Talos 1.13 keeps a bootstrap inventory."""

import gzip
import hashlib
import json
import subprocess
from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from support.lab import BIN, Lab, lab_in, wait_until
from support.network import SYSTEM, Network
from support.objects.applications import values_of

pytestmark = pytest.mark.also_real

CONTROLPLANES = ("cp1", "cp2")
MARKER = "marker-7f3a9c"
ARGOCD_VALUES = {"configs": {"cm": {"url": MARKER}}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 2, "workers": 1, "no_storage": True, "talos_version": "v1.13.0"}
    with Lab(tmp_path_factory.mktemp("handover"), **options) as lab:
        network = Network(lab)
        network.set(**network.cilium("1.19.90"), talos_argocd_values=ARGOCD_VALUES)
        network.run("site", talos_gitops="none")
        yield network
        assert lab.audit() == []


def releases(cluster):
    secrets = cluster.lab.get("secrets", namespace="argocd")
    return [each["metadata"]["labels"]["status"] for each in secrets if each["type"].startswith("helm.sh/")]


@contextmanager
def no_room(cluster):
    cluster.lab.kubectl("taint", "node", "w1", "full:NoSchedule")
    yield
    cluster.lab.kubectl("taint", "node", "w1", "full-")


def gitops_role(cluster):
    role = {"ansible.builtin.import_role": {"name": "bronze.talos.gitops"}}
    return cluster.play([role], hosts="cp1")


def test_without_argocd_nothing_is_installed_or_exported(cluster):
    assert cluster.lab.get("namespace", "argocd") is None
    assert not (cluster.cluster_dir / "gitops").exists()
    assert not cluster.module("talos_plan", talos_gitops="none")["differs"]


def test_changed_values_show_as_drift_and_check_mode_leaves_them(cluster):
    values = {"talos_cilium_values": {"MTU": 1400}}
    assert 'ConfigMap/cilium-config.data.mtu: (absent) -> "1400"' in cluster.plan_notes(**values)
    assert cluster.module("cni step=sync", check_mode=True, **values)["changed"]
    assert "mtu" not in cluster.cilium_config()


def test_before_the_handover_values_are_added_to_live_cilium_and_removed_from_it(cluster):
    agents = cluster.pod_uids("k8s-app=cilium")
    assert cluster.module("cni step=sync", talos_cilium_values={"MTU": 1400, "envoy": {"enabled": False}})["changed"]
    assert cluster.cilium_config()["mtu"] == "1400"
    assert "cilium-envoy" not in cluster.names("daemonsets")
    assert f"{SYSTEM}_cilium-envoy_apps_DaemonSet" not in cluster.talos_inventory()
    assert agents.isdisjoint(cluster.pod_uids("k8s-app=cilium"))
    assert cluster.module("cni step=sync")["changed"]
    assert "mtu" not in cluster.cilium_config()
    assert "cilium-envoy" in cluster.names("daemonsets")
    assert not cluster.module("cni step=sync")["changed"]


def test_a_skipped_minor_is_refused_and_the_next_one_rolls_out(cluster):
    with pytest.raises(Refusal, match=r"one minor version at a time: go to 1\.20 first"):
        cluster.module("talos_plan", talos_cilium_version="1.21.0")
    cluster.set(talos_cilium_version="1.20.90", talos_cilium_sha256=None)
    assert cluster.module("cni step=sync")["changed"]
    assert "v1.20.90" in json.dumps(cluster.lab.get("daemonset", "cilium", SYSTEM)["spec"])


def test_a_chart_without_a_pin_keeps_the_digest_that_its_index_first_gave(cluster):
    key, first = "chart.cilium-1.20.90.tgz", cluster.cilium("1.20.90")["talos_cilium_sha256"]
    assert cluster.record()[key] == first
    index = next((cluster.directory / "lab").rglob("index.yaml"))
    archive = index.with_name("cilium-1.20.90.tgz")
    listing, original = index.read_text(), archive.read_bytes()
    replaced = gzip.compress(gzip.decompress(original), mtime=1)
    second = hashlib.sha256(replaced).hexdigest()
    (cluster.home / ".cache" / "bronze-talos" / "charts" / archive.name).unlink()
    archive.write_bytes(replaced)
    index.write_text(listing.replace(first, second))
    try:
        for module in ("talos_plan", "cni step=sync"):
            with pytest.raises(Refusal, match=f"must have {first}.*set talos_cilium_sha256"):
                cluster.module(module)
        assert not cluster.module("cni step=sync", talos_cilium_sha256=second)["changed"]
        assert cluster.record()[key] == second
    finally:
        archive.write_bytes(original)
        index.write_text(listing)
        cluster.module("cni step=sync", talos_cilium_sha256=first)


@pytest.mark.parametrize("module", ["talos_plan", "cni step=sync", "gitops step=export"])
def test_a_downgrade_needs_consent(cluster, module):
    with pytest.raises(Refusal, match=r"runs Cilium 1\.20\.90 .* add -e talos_allow=downgrade"):
        cluster.module(module, **cluster.cilium("1.19.90"))


def test_argocd_and_the_handover_are_deferred_while_no_node_takes_its_pods(cluster):
    with no_room(cluster):
        for module in ("gitops step=prepare_install", "cni step=hand_over"):
            assert cluster.module(module)["deferred"] == ["no node can run Argo CD's pods yet"]


def test_a_failed_install_tells_the_cause_without_the_values(cluster):
    run = cluster.fail(gitops_role(cluster), "-vvvv", talos_argocd_values={"server": {"replicas": MARKER}})
    run.says("helm did not install Argo CD", "replicas")
    # Ansible itself echoes its command line.
    assert not [line for line in run.output.splitlines() if MARKER in line and "extra_vars" not in line]


def leave_install_pending(cluster):
    prepared = cluster.module("gitops step=prepare_install")
    if lab_in(cluster.directory):
        # The real helm cannot reach a lab in memory, so this leaves what it would have left.
        cluster.lab.helm_install(prepared["helm"]["chart_ref"], "argocd", "argocd")
        cluster.lab.kubectl("label", "secrets", "-nargocd", "-lowner=helm", "--overwrite", "status=pending-install")
        return
    command = [BIN / "helm", "install", "argocd", prepared["helm"]["chart_ref"], "-n", "argocd", "--create-namespace"]
    # With a pod that never starts, helm waits until it is killed.
    stuck = ["--wait", "--timeout", "20m"]
    environment = {**cluster.environment, **prepared["helm_environment"]}
    with no_room(cluster), subprocess.Popen([*command, *stuck], env=environment) as helm:
        try:
            wait_until(lambda: cluster.lab.get("deployment", "argocd-server", "argocd"), "Argo CD's server")
        finally:
            helm.kill()


def test_an_install_that_a_kill_left_pending_is_finished_without_showing_the_values(cluster):
    leave_install_pending(cluster)
    assert releases(cluster) == ["pending-install"]

    run = cluster.run(gitops_role(cluster), "-vvvv", "--diff")
    assert releases(cluster) == ["deployed"]
    assert cluster.lab.get("configmap", "argocd-cm", "argocd")["data"]["url"] == MARKER
    assert MARKER not in run.output
    assert not (cluster.home / ".kube").exists()
    folders = (cluster.cluster_dir, cluster.temporary, cluster.home)
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files if MARKER.encode() in path.read_bytes()]
    run.says("the hand-over to Argo CD is deferred", "this run leaves out cp2")


def test_an_argocd_that_is_present_is_left_alone(cluster):
    assert cluster.module("gitops step=prepare_install", talos_argocd_values={"server": {"replicas": 3}}) == {
        "changed": False,
        "deferred": [],
    }
    with pytest.raises(Refusal, match="already runs in the namespace argocd"):
        cluster.module("gitops step=prepare_install", talos_argocd_namespace="gitops")


def test_the_handover_is_deferred_while_a_control_plane_waits_for_a_reboot(cluster):
    result = cluster.module(
        "cni step=hand_over", talos_patches=[{"machine": {"env": {"GRPC_GO_LOG_SEVERITY_LEVEL": "info"}}}]
    )
    assert "cp1 waits for a reboot" in result["deferred"][0]
    assert cluster.application() is None


def test_the_handover_is_deferred_while_an_operator_cannot_be_scheduled(cluster):
    crowded = {"talos_cilium_values": {"operator": {"replicas": 4}}}
    cluster.module("cni step=sync", **crowded)
    (reason,) = cluster.module("cni step=hand_over", **crowded)["deferred"]
    assert "cilium-operator" in reason
    assert "cannot be scheduled" in reason
    cluster.module("cni step=sync")


def test_a_users_application_that_lacks_kubeprism_is_refused_with_the_difference(cluster):
    own = cluster.exported()
    own["metadata"]["name"] = "my-cni"
    del own["spec"]["syncPolicy"]
    own["spec"]["source"]["helm"] = {"releaseName": "cilium", "valuesObject": values_of(own) | {"k8sServiceHost": ""}}
    cluster.lab.kubectl("create", "--filename", "-", stdin=json.dumps(own))
    with pytest.raises(Refusal, match=r"(?s)argocd/my-cni.*KUBERNETES_SERVICE_HOST.*Talos keeps its manifest"):
        cluster.module("cni step=hand_over")
    assert cluster.record()["handover"] == "pending"
    assert "cni" in cluster.config("cp1").inline_manifests
    assert cluster.application() is None
    cluster.lab.kubectl("delete", "application", "my-cni", "--namespace", "argocd")


def test_a_live_cilium_that_differs_from_the_render_is_refused(cluster):
    with pytest.raises(Refusal, match="checksum"):
        cluster.module("cni step=hand_over", talos_cilium_values={"MTU": 1400})


def test_check_mode_predicts_the_handover(cluster):
    assert cluster.module("cni step=hand_over", check_mode=True) == {
        "changed": True,
        "changed_hosts": ["cp1", "cp2"],
        "deferred": [],
        "phase": "pending",
    }
    assert cluster.application() is None


def test_a_handover_that_is_interrupted_after_each_step_ends_with_the_same_pods(cluster):
    pods, phases = cluster.pod_uids(), []
    assert any("cilium" in key for key in cluster.talos_inventory())
    # The last writes are the same for each of Cilium's objects.
    for _ in cluster.interrupted("cni step=hand_over", writes=lambda attempt: 1 if attempt < 7 else 20):
        phases.append(cluster.record()["handover"])
        if phases[-1] != "adopted":
            assert all("cni" in cluster.config(host).inline_manifests for host in CONTROLPLANES)
    assert list(dict.fromkeys(phases)) == ["pending", "started", "adopted"]
    assert cluster.record()["handover"] == "done"
    assert cluster.pod_uids() == pods
    assert not cluster.lab.calls("Reboot")


def test_talos_has_nothing_left_with_which_to_revert_or_prune_cilium(cluster):
    assert not any(cluster.config(host).inline_manifests for host in CONTROLPLANES)
    listed = cluster.talos_inventory()
    assert not [key for key in listed if "cilium" in key or "hubble" in key]
    assert f"{SYSTEM}_coredns_apps_Deployment" in listed
    assert "owning-inventory" not in json.dumps(cluster.lab.get("daemonset", "cilium", SYSTEM))


def test_the_application_is_the_exported_one_and_cannot_delete_cilium(cluster):
    live = cluster.application()
    assert live["spec"] == cluster.exported()["spec"]
    assert live["spec"]["syncPolicy"] == {"automated": {"selfHeal": True}, "syncOptions": ["ServerSideApply=true"]}
    assert live["spec"]["ignoreDifferences"] == [{"group": "cilium.io", "kind": "CiliumIdentity"}]
    assert "finalizers" not in live["metadata"]


def test_a_second_run_changes_nothing(cluster):
    pods = cluster.pod_uids()
    assert cluster.run("site").changed == set()
    assert cluster.pod_uids() == pods
    assert not cluster.module("talos_plan")["differs"]


def test_a_kubernetes_upgrade_neither_replaces_nor_takes_back_cilium(cluster):
    pods = cluster.pod_uids()
    # A new minor version would drain the nodes, which moves the operator.
    cluster.set(talos_kubernetes_version="v1.34.4")
    cluster.run("upgrade")
    assert {str(each) for each in cluster.config("cp1").kubernetes_versions.values()} == {"v1.34.4"}
    assert cluster.pod_uids() == pods
    assert not cluster.config("cp1").inline_manifests
    assert not [key for key in cluster.talos_inventory() if "cilium" in key]


def test_synced_and_healthy_from_the_previous_spec_is_not_success(cluster):
    cluster.lab.kube("argocd-pause")
    cluster.set(talos_cilium_values={"debug": {"enabled": True}})
    for _ in ("the run that edits the Application", "the next"):
        with pytest.raises(DeadlineExpired, match="has not compared this spec"):
            cluster.module("cni step=sync", talos_wait_timeout=1)
    status = cluster.application()["status"]
    assert (status["sync"]["status"], status["health"]["status"]) == ("Synced", "Healthy")
    assert cluster.cilium_config()["debug"] == "false"


def test_the_certificate_job_of_the_old_values_is_removed_and_the_wait_ends(cluster):
    old = cluster.names("jobs")
    cluster.lab.kube("argocd-resume")
    cluster.module("cni step=sync")
    assert cluster.cilium_config()["debug"] == "true"
    (job,) = cluster.names("jobs")
    assert job not in old


def test_values_that_render_a_secret_reach_neither_argocd_nor_git(cluster):
    before = cluster.application()["spec"], cluster.exported()
    for module in ("talos_plan", "cni step=sync", "gitops step=export"):
        with pytest.raises(Refusal, match="put the Secret"):
            cluster.module(module, talos_cilium_values={"hubble": {"tls": {"auto": {"method": "helm"}}}})
    assert (cluster.application()["spec"], cluster.exported()) == before


def test_a_deleted_application_leaves_cilium_running_and_comes_back(cluster):
    pods = cluster.pod_uids()
    cluster.lab.kubectl("delete", "application", "cilium", "--namespace", "argocd")
    assert "Application argocd/cilium: it is missing" in cluster.plan_notes()
    assert cluster.module("cni step=sync")["changed"]
    assert cluster.application()
    assert cluster.pod_uids() == pods


def test_an_application_that_git_owns_is_exported_and_never_edited(cluster):
    cluster.module("gitops step=export")
    cluster.commit()
    spec = cluster.application()["spec"]
    cluster.set(talos_cilium_values={"MTU": 1400})
    (reason,) = cluster.module("cni step=sync")["deferred"]
    assert f"Commit {cluster.cluster_dir}/gitops/cilium.yaml" in reason
    assert cluster.application()["spec"] == spec
    assert "values.MTU: (absent) -> 1400" in cluster.plan_notes()
    cluster.commit()
    assert cluster.module("cni step=sync")["deferred"] == []
    wait_until(lambda: cluster.cilium_config().get("mtu") == "1400", "Argo CD to apply the commit")
