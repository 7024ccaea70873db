"""cilium_bootstrap on a running cluster: what it installs, repairs and refuses, and what it leaves to others."""

import json

import pytest

from support.lab import Lab
from support.memory.forks import Checkpoint
from support.module_pages import run_task
from support.network import SYSTEM, Network

SMALL_MTU = {"MTU": 1400}
NO_NETWORK = {"cluster": {"network": {"cni": {"name": "none"}}, "proxy": {"disabled": True}}}
STARTING_CNI = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"name": "calico-node", "namespace": "default"},
    "spec": {
        "selector": {"matchLabels": {"app": "calico"}},
        "template": {
            "metadata": {"labels": {"app": "calico"}},
            "spec": {
                "containers": [{"name": "node", "image": "calico/node"}],
                "volumes": [{"name": "config", "hostPath": {"path": "/etc/cni/net.d"}}],
            },
        },
    },
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("cilium"), controlplanes=1, workers=1, no_storage=True, in_memory=True) as lab:
        network = Network(lab)
        network.set(talos_gitops="none", talos_wait_timeout=60, **network.cilium("1.19.90"))
        network.run("site")
        yield network


@pytest.fixture(scope="module")
def in_a_copy(cluster):
    return Checkpoint(cluster.lab).run


def ensure(cluster, options=None, *arguments, **keywords):
    return run_task(cluster, "cilium_bootstrap", options, *arguments, **keywords)


def delete_agents(cluster):
    cluster.lab.kubectl("delete", "daemonset", "cilium", "--namespace", SYSTEM)


def writes(cluster):
    return cluster.lab.command("writes")


def hand_over(cluster, controller="argocd"):
    cluster.set(talos_gitops=controller)
    cluster.run("site")
    assert cluster.record()["handover"] == "done"


def test_missing_agents_come_back_once_and_in_the_version_that_ran(cluster, in_a_copy):
    def case():
        cluster.set(talos_cilium_version=None, talos_cilium_sha256=None)
        delete_agents(cluster)
        count = writes(cluster)
        predicted, _ = ensure(cluster, None, "--check")
        assert (predicted["changed"], predicted["before"]["installed"], writes(cluster)) == (True, False, count)

        result, run = ensure(cluster, hosts="all")

        assert len(run.changed) == 1
        assert result["after"] == predicted["after"]
        assert (result["after"]["ready"], cluster.running_version()) == (True, "1.19.90")

    in_a_copy(case)


@pytest.mark.parametrize(
    "task", [{"options": {"values": SMALL_MTU}}, {"vars": {"talos_cilium_values": SMALL_MTU}}], ids=["option", "vars"]
)
def test_a_tasks_own_values_do_not_change_a_running_cilium_by_default(cluster, in_a_copy, task):
    def case():
        pods = cluster.pod_uids()
        result, run = ensure(cluster, **task)
        run.says("only with state: present", "talos_cilium_values: only the task sets it")
        assert (result["changed"], result["helm_values"]["MTU"], cluster.pod_uids()) == (False, 1400, pods)

    in_a_copy(case)


@pytest.mark.extended
def test_a_preview_or_a_wait_installs_nothing_and_rolls_no_edit_of_the_inventory_out(cluster, in_a_copy):
    def case():
        cluster.set(talos_cilium_values=SMALL_MTU)
        assert not ensure(cluster, {"values": SMALL_MTU})[0]["changed"]
        delete_agents(cluster)
        for options in ({"values": {"MTU": 1300}}, {"wait": True}):
            assert "DaemonSet kube-system/cilium is missing" in ensure(cluster, options)[0]["msg"]
        assert "mtu" not in cluster.cilium_config()

    in_a_copy(case)


@pytest.mark.extended
@pytest.mark.parametrize("wait", [True, False])
def test_a_task_with_wait_rolls_no_edit_of_the_inventory_out(cluster, in_a_copy, wait):
    def case():
        cluster.set(talos_cilium_values=SMALL_MTU)
        result, _ = ensure(cluster, {"wait": wait})
        assert (result["changed"], "mtu" in cluster.cilium_config(), "after" in result) == (False, False, wait)

    in_a_copy(case)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"values": {"k8sServicePort": 7446}}, "KubePrism on port 7446"),
        ({"version": "1.18.0"}, "talos_cilium_version"),
        ({"wait": False}, "contradicts state: present"),
    ],
)
def test_an_option_gets_past_no_check_of_site(cluster, in_a_copy, options, cause):
    def case():
        count = writes(cluster)
        result, _ = ensure(cluster, {"state": "present", **options})
        assert cause in result["msg"]
        assert writes(cluster) == count

    in_a_copy(case)


@pytest.mark.extended
def test_a_tunnel_that_the_firewall_blocks_is_refused(cluster, in_a_copy):
    def rule(name, protocol, *ports):
        selector = {"ports": list(ports), "protocol": protocol}
        about = {"name": name, "portSelector": selector, "ingress": [{"subnet": "0.0.0.0/0"}]}
        return {"apiVersion": "v1alpha1", "kind": "NetworkRuleConfig", **about}

    def case():
        block = {"apiVersion": "v1alpha1", "kind": "NetworkDefaultActionConfig", "ingress": "block"}
        cluster.set(talos_patches=[block, rule("tcp", "tcp", "1-65535"), rule("vxlan", "udp", 8472)])
        cluster.run("site")
        _, run = ensure(cluster, {"state": "present", "tunnel": "geneve"}, "--check")
        run.says("6081")

    in_a_copy(case)


@pytest.mark.extended
def test_agents_that_crash_fail_the_task_with_their_cause(cluster, in_a_copy):
    def case():
        cluster.lab.fault("cni-crash", "w1")
        cluster.lab.kubectl("delete", "pods", "--namespace", SYSTEM, "--selector", "k8s-app=cilium")
        cluster.lab.sleep(10)
        ensure(cluster, None, "--check")[1].says("Cilium: it is not ready")
        result, _ = ensure(cluster)
        assert result["failed"]
        assert " on w1: " in result["msg"]
        assert "no ready agent on w1" in result["msg"]

    in_a_copy(case)


@pytest.mark.extended
def test_after_the_hand_over_it_writes_none_of_the_controllers_objects(cluster, in_a_copy):
    def case():
        hand_over(cluster)
        cluster.set(talos_cilium_values=SMALL_MTU)
        result, _ = ensure(cluster)
        assert (result["changed"], result["after"]["owner"]) == (True, "Argo CD")
        assert result["after"]["config"]["mtu"] == "1400"

        scale = json.dumps({"spec": {"replicas": 0}})
        for kind in ("statefulset", "deployment"):
            for each in cluster.lab.get(kind, namespace="argocd"):
                cluster.lab.kubectl(
                    "patch", kind, each["metadata"]["name"], "-n", "argocd", "--type=merge", "-p", scale
                )
        cluster.lab.sleep(10)
        delete_agents(cluster)
        _, run = ensure(cluster)
        run.says("DaemonSet kube-system/cilium is missing", "Argo CD owns Cilium, so this task wrote to none")
        assert "cilium" not in cluster.names("daemonsets")

        # The remedy that the message names.
        cluster.attempt("site")
        assert "cilium" in cluster.names("daemonsets")

    in_a_copy(case)


@pytest.mark.extended
def test_an_application_from_git_is_left_to_git(cluster, in_a_copy):
    def case():
        hand_over(cluster)
        cluster.commit()
        cluster.set(talos_cilium_values=SMALL_MTU)
        cluster.set("w1", talos_storage_preset="longhorn-v1", talos_storage_disk_selector="!system_disk")
        spec = cluster.application()["spec"]
        result, run = ensure(cluster)
        run.says("your Git owns it")
        assert (result["after"], cluster.application()["spec"]) == (result["before"], spec)
        assert "MTU: 1400" in cluster.exported()["spec"]["source"]["helm"]["values"]

    in_a_copy(case)


@pytest.mark.extended
def test_flux_gets_the_change_and_applies_it(cluster, in_a_copy):
    def case():
        hand_over(cluster, "flux")
        result, _ = ensure(cluster, {"state": "present", "values": SMALL_MTU})
        assert (result["after"]["owner"], result["after"]["config"]["mtu"]) == ("Flux", "1400")

    in_a_copy(case)


@pytest.mark.extended
def test_a_cluster_that_does_not_answer_is_not_taken_for_a_new_one(cluster, in_a_copy):
    def case():
        cluster.lab.fault("down", "cp1")
        result, _ = ensure(cluster)
        assert result["failed"]
        assert "state: rendered" in result["msg"]
        assert "manifest" in ensure(cluster, {"state": "rendered"})[0]

    in_a_copy(case)


@pytest.mark.extended
def test_it_installs_cilium_on_an_unmanaged_cluster_without_a_cni(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, in_memory=True) as lab:
        cluster = Network(lab)
        result, run = ensure(cluster)
        run.says("it is not bootstrapped")
        assert "manifest" in result
        assert ensure(cluster, {"state": "present"})[0]["failed"]

        cluster.set(talos_cni="unmanaged", talos_kube_proxy="replaced", talos_gitops="none", talos_patches=[NO_NETWORK])
        cluster.run("site")
        cluster.set(talos_cni="cilium")
        assert "talos_confirm_cni=cilium" in ensure(cluster)[0]["msg"]
        assert ensure(cluster, None, "--check", "-e", "talos_confirm_cni=cilium")[0]["changed"]
        (tmp_path / "calico.json").write_text(json.dumps(STARTING_CNI))
        lab.kubectl("apply", "--filename", str(tmp_path / "calico.json"))
        assert "may be a second CNI" in ensure(cluster, None, "-e", "talos_confirm_cni=cilium")[0]["msg"]
        lab.kubectl("delete", "daemonset", "calico-node", "--namespace", "default")

        result, _ = ensure(cluster, None, "-e", "talos_confirm_cni=cilium")

        assert (result["before"]["installed"], result["after"]["ready"]) == (False, True)
        cluster.run("site")
        assert not cluster.module("talos_plan")["differs"]


@pytest.mark.extended
def test_it_installs_no_second_cni(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, in_memory=True) as lab:
        cluster = Network(lab)
        cluster.set(talos_cni="unmanaged", talos_kube_proxy="enabled", talos_gitops="none")
        cluster.run("site")
        cluster.lab.sleep(30)
        cluster.set(talos_cni="cilium")
        result, _ = ensure(cluster, None, "-e", "talos_confirm_cni=cilium")
        assert "Cilium would be a second" in result["msg"]
        assert "cilium" not in cluster.names("daemonsets")
