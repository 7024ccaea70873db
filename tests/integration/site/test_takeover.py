"""The Cilium that an unmanaged cluster runs, brought under the preset."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.values import cilium_values
from support.lab import BIN, Lab, wait_until
from support.network import SYSTEM, Network

NO_NETWORK = {"cluster": {"network": {"cni": {"name": "none"}}, "proxy": {"disabled": True}}}
OWN = {"MTU": 1400}
# As Talos's guide has them: the preset's settings, without its marks on the pods.
BY_HAND = cilium_values(OWN, controlplanes=1) | {"podAnnotations": {}, "rollOutCiliumPods": False}
CONSENT = {"talos_confirm_cni": "cilium"}


@contextmanager
def unmanaged(directory):
    with Lab(directory, controlplanes=1, workers=0) as lab:
        cluster = Network(lab)
        cluster.set(talos_cni="unmanaged", talos_kube_proxy="replaced", talos_gitops="none", talos_patches=[NO_NETWORK])
        yield cluster
        assert lab.audit() == []


def chart_of(cluster):
    return cluster.directory / "lab" / "charts" / "cilium-1.20.90.tgz"


def rendered_by_hand(cluster):
    command = [BIN / "helm", "template", "cilium", chart_of(cluster), "--namespace", SYSTEM, "--values=-", "--no-hooks"]
    return subprocess.run(command, input=json.dumps(BY_HAND), text=True, check=True, capture_output=True).stdout


def install_by_hand(cluster):
    values = cluster.directory / "by-hand.json"
    values.write_text(json.dumps(BY_HAND))
    cluster.lab.helm_install(chart_of(cluster), "cilium", SYSTEM, [values])
    cluster.lab.kubectl("rollout", "status", "deployment", "cilium-operator", "--namespace", SYSTEM)
    wait_until(lambda: cluster.lab.get("daemonset", "cilium", SYSTEM)["status"].get("numberAvailable"), "Cilium")


def test_an_inline_cilium_keeps_its_settings_and_the_plan_names_the_pods_that_restart(tmp_path):
    with unmanaged(tmp_path) as cluster:
        inline = {"cluster": {"inlineManifests": [{"name": "mine", "contents": rendered_by_hand(cluster)}]}}
        cluster.set(talos_patches=[NO_NETWORK, inline])
        cluster.run("site")
        wait_until(lambda: cluster.lab.get("pods", namespace=SYSTEM) and cluster.module("cni step=wait"), "Cilium")
        settings, operator = cluster.cilium_config(), cluster.pod_uids("name=cilium-operator")

        cluster.set(talos_cni="cilium", talos_gitops="argocd")
        with pytest.raises(Refusal, match="-e talos_confirm_cni=cilium"):
            cluster.module("talos_plan")
        with pytest.raises(Refusal, match="the manifest mine holds a Cilium of its own"):
            cluster.module("talos_plan", **CONSENT)
        cluster.set(talos_patches=[])
        writes = cluster.lab.command("writes")
        cluster.fail("site", **CONSENT).says('cilium-config.mtu: "1400" -> (absent)')
        cluster.set(talos_cilium_values=OWN)
        with pytest.raises(Refusal, match="Give talos_kube_proxy the mode"):
            cluster.module("talos_plan", talos_kube_proxy="enabled", **CONSENT)
        with pytest.raises(Refusal, match="must be that of the running Cilium"):
            cluster.module("talos_plan", **cluster.cilium("1.20.91"), **CONSENT)
        cluster.run("site", "--check", **CONSENT).says("That replaces the pods of cilium.")
        assert cluster.lab.command("writes") == writes

        assert "Delete it with kubectl" not in cluster.run("site", **CONSENT).text
        assert (cluster.record()["cni"], cluster.record()["handover"]) == ("cilium", "done")
        assert (cluster.cilium_config(), cluster.pod_uids("name=cilium-operator")) == (settings, operator)
        assert not cluster.module("talos_plan")["differs"]


def test_a_cilium_that_helm_owns_is_not_written_to_and_its_version_is_still_judged(tmp_path):
    with unmanaged(tmp_path) as cluster:
        cluster.run("site")
        with pytest.raises(Refusal, match="no DaemonSet kube-system/cilium to take over"):
            cluster.module("talos_plan", talos_cni="cilium", **CONSENT)
        install_by_hand(cluster)
        agents, pods = cluster.lab.get("daemonset", "cilium", SYSTEM), cluster.pod_uids()

        cluster.set(talos_cni="cilium", talos_cilium_version="", talos_cilium_sha256="")
        assert (
            "Helm owns Cilium, so the inventory's version and values do not reach it. No pod restarts."
            in cluster.plan_notes(**CONSENT)
        )
        listed = "--from-literal=kube-system_cilium_apps_DaemonSet="
        cluster.lab.kubectl("create", "configmap", "talos-bootstrap-manifests-inventory", "-n", SYSTEM, listed)
        cluster.run("site", **CONSENT)
        assert "kube-system_cilium_apps_DaemonSet" not in cluster.talos_inventory()
        assert not cluster.module("talos_plan")["differs"]
        assert cluster.lab.get("daemonset", "cilium", SYSTEM)["metadata"] == agents["metadata"]
        assert (cluster.pod_uids(), cluster.config("cp1").inline_manifests) == (pods, {})
        assert "Cilium 1.20.90 is tested with" in cluster.warnings(
            "talos_plan", talos_kubernetes_version="v1.37.0", talos_version="v1.14.0"
        )
