"""A Kubernetes upgrade after the hand-over to Argo CD, and a cluster with one control plane."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.charts import CHART_SERIES, ChartSeries
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from support.rolling import running_cluster

pytestmark = pytest.mark.also_real
TARGET = "v1.35.2"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {"talos_kube_proxy": "enabled", "talos_admission_guard": False}
    directory = tmp_path_factory.mktemp("kubernetes")
    with running_cluster(directory, variables, controlplanes=1, workers=1, no_storage=True) as running:
        yield running


def set_handover(cluster, phase):
    patch = f'{{"data": {{"handover": "{phase}"}}}}'
    cluster.lab.kubectl("patch", "configmap", "bronze-talos", "--namespace=kube-system", "--patch", patch)


def pods(cluster, app):
    found = cluster.lab.get("pods", namespace="kube-system")
    return [pod for pod in found if pod["metadata"].get("labels", {}).get("k8s-app") == app]


def cilium(cluster):
    agents = {pod["metadata"]["uid"] for pod in pods(cluster, "cilium")}
    return agents, cluster.lab.get("daemonset", "cilium", "kube-system")["spec"]


def test_an_unfinished_handover_and_a_cilium_that_is_too_old_are_refused(cluster, monkeypatch):
    monkeypatch.setitem(CHART_SERIES["Cilium"], Minor(1, 20), ChartSeries(Minor(1, 31), Minor(1, 34), None, ""))
    set_handover(cluster, "adopted")
    try:
        with pytest.raises(Refusal, match=r"(?s)begun but not finished.*Cilium 1.20.90 is tested with"):
            cluster.module("talos_operation name=kubernetes", talos_kubernetes_version=TARGET)
    finally:
        set_handover(cluster, "done")
    assert cluster.new_writes() == []


def test_no_kubelet_goes_before_the_control_plane(cluster):
    with pytest.raises(Refusal, match=r"the control plane is not at v1.35.2 yet"):
        cluster.module("talos_maintenance phase=begin purpose=kubelet", "w1", talos_kubernetes_version=TARGET)
    run = cluster.project.run("upgrade", "--limit", "w1", talos_kubernetes_version=TARGET)
    run.says("it is deferred, since all control planes go first and this run leaves out cp1")
    assert cluster.new_writes() == []


def test_kubernetes_moves_by_a_minor_version_and_cilium_is_left_alone(cluster):
    before = cilium(cluster)
    cluster.project.set(talos_kubernetes_version=TARGET)
    cluster.project.run("upgrade").says("waiting for the drain of w1", "again when its new kubelet restarts that")

    for app in ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"):
        assert {pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in pods(cluster, app)} == {TARGET}
    assert {row["kubernetes"] for row in cluster.rows().values()} == {TARGET}
    assert cluster.restarted() == []
    assert cluster.project.run("site").changed == set()
    assert len(before[0]) == 2
    assert cilium(cluster) == before
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert cluster.lab.audit() == []


def test_an_only_control_plane_is_upgraded_with_consent_to_downtime(cluster):
    cluster.project.set(talos_version="v1.12.7")
    for module in ("talos_operation name=upgrade defer_rollouts=true", "talos_upgrade"):
        with pytest.raises(
            Refusal, match=r"the Kubernetes API is away while this node is down. Add -e talos_allow=downtime"
        ):
            cluster.module(module, "cp1")
    assert cluster.new_writes() == []

    cluster.lab.expect("quorum-lost")
    cluster.project.run("upgrade", talos_allow="downtime")
    assert cluster.restarted() == ["cp1", "w1"]
    assert {row["talos"] for row in cluster.rows().values()} == {"v1.12.7"}
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert not cluster.is_locked()
    assert cluster.lab.audit() == []
