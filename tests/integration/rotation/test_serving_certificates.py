"""A kubelet loses its serving certificate when it drops the old CA, and serves no logs until it has a new one."""

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import assert_settled, calling_after, rotate

from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import passes
from support.lab import wait_until
from support.rolling import BARE, running_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_kubelet_serving_certs": True, "talos_wait_timeout": 120}
    options = {"controlplanes": 1, "workers": 2, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("serving"), variables, **options) as running:
        running.lab.expect("quorum-lost", *rotating.GAPS)
        yield running


def without_certificate(cluster):
    lacking = []
    for host in ("cp1", "w1", "w2"):
        files = cluster.project.talosctl(cluster.lab.address(host), "list", rotating.KUBELET_PKI)
        if "kubelet-server-current.pem" not in files:
            lacking.append(host)
    return lacking


def test_each_kubelet_has_its_certificate_before_the_next_node_is_changed_even_after_an_interruption(
    cluster, monkeypatch
):
    change_node, lacking = passes._change_node, {}

    def change_and_stop_at_the_last_worker(rotation, step, node):
        lacking[step.name, node.name] = without_certificate(cluster)
        change_node(rotation, step, node)
        if (step.name, node.name) == ("rejoin", "w2"):
            raise rotating.Interrupted

    monkeypatch.setattr(passes, "_change_node", change_and_stop_at_the_last_worker)
    with pytest.raises(rotating.Interrupted):
        rotate(cluster, "kubernetes_ca")
    assert lacking["rejoin", "w2"] == []
    wait_until(lambda: any(not request["status"] for request in cluster.lab.get("csr")), "the request of w2")
    assert without_certificate(cluster) == ["w2"]

    def change_node_of_resumed_run(rotation, step, node):
        wait_until(lambda: not without_certificate(cluster), f"the certificates before {step.name}", seconds=5)
        change_node(rotation, step, node)

    monkeypatch.setattr(passes, "_change_node", change_node_of_resumed_run)
    with calling_after("drop", lambda: lacking.update(after_drop=without_certificate(cluster))):
        assert rotate(cluster, "kubernetes_ca")["finished"]
    assert lacking["after_drop"] == []
    assert_settled(cluster)
