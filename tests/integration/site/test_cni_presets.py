"""Each preset on a cluster of one machine, and Cilium with its real charts."""

import json

import pytest
import yaml

from support.lab import Lab
from support.network import SYSTEM, Network
from support.real_charts import real_cilium_chart

ONE_MACHINE = {"controlplanes": 1, "workers": 0}
LABELS = {"app": "acme-net"}
ACME = {
    "apiVersion": "apps/v1",
    "kind": "DaemonSet",
    "metadata": {"name": "acme-net", "namespace": SYSTEM},
    "spec": {
        "selector": {"matchLabels": LABELS},
        "template": {
            "metadata": {"labels": LABELS},
            "spec": {
                "hostNetwork": True,
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"name": "agent", "image": "registry.example/acme-net:v1"}],
                "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}],
            },
        },
    },
}


@pytest.mark.parametrize("version", ["1.18.0", "1.20.0"])
def test_the_real_chart_is_handed_over_with_the_same_pods(tmp_path, version):
    with Lab(tmp_path, cilium_chart=real_cilium_chart(version), **ONE_MACHINE) as lab:
        cluster = Network(lab)
        cluster.run("site", talos_gitops="none")
        pods = cluster.pod_uids()
        assert not cluster.module("cni step=sync")["changed"]
        cluster.run(cluster.play([{"ansible.builtin.import_role": {"name": "bronze.talos.gitops"}}]))
        assert cluster.record()["handover"] == "done"
        assert cluster.pod_uids() == pods
        assert lab.get("deployment", "cilium-operator", SYSTEM)["spec"]["replicas"] == 1
        assert not cluster.module("talos_plan")["differs"]

        cluster.module("cni step=switch_kube_proxy", talos_kube_proxy="enabled", talos_confirm_kube_proxy="enabled")
        assert "KUBERNETES_SERVICE_HOST" not in json.dumps(lab.get("daemonset", "cilium", SYSTEM)["spec"])
        assert lab.audit() == []


def test_a_custom_cni_gets_its_application_and_keeps_its_documents(tmp_path):
    inline = [{"name": "acme", "contents": yaml.safe_dump(ACME)}]
    documents = [{"cluster": {"network": {"cni": {"name": "none"}}, "inlineManifests": inline}}]
    source = {"repoURL": "https://git.example/net.git", "path": "acme", "targetRevision": "main"}
    with Lab(tmp_path, **ONE_MACHINE) as lab:
        cluster = Network(lab)
        cluster.set(talos_cni="custom", talos_cni_custom={"documents": documents, "source": source})
        cluster.run("site")
        assert cluster.names("daemonsets") == {"acme-net", "kube-proxy"}
        assert cluster.application("cni")["spec"]["source"] == cluster.exported("cni")["spec"]["source"] == source
        assert list(cluster.config("cp1").inline_manifests) == ["acme"]
        assert not cluster.module("talos_plan")["differs"]


def test_flannel_is_left_to_talos_and_a_missing_kube_proxy_is_drift(tmp_path):
    with Lab(tmp_path, **ONE_MACHINE) as lab:
        cluster = Network(lab)
        cluster.set(talos_cni="flannel", talos_gitops="none")
        cluster.run("site")
        assert cluster.names("daemonsets") == {"kube-flannel", "kube-proxy"}
        assert not cluster.module("talos_plan")["differs"]
        lab.kubectl("delete", "daemonset", "kube-proxy", "--namespace", SYSTEM)
        assert "kube-proxy: it is missing" in cluster.plan_notes()
