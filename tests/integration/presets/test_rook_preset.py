"""A cluster with no variable beyond the Rook preset's, whose Rook is installed from its own export."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from lab.kube.operators.rook_charts import cluster_spec, read_release
from support.lab import wait_until
from support.memory.forks import Checkpoint
from support.rolling import running_cluster

WORKERS = ["w1", "w2", "w3"]
CEPH = ("cephcluster", "rook-ceph", "--namespace=rook-ceph")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("rook"), {}, controlplanes=1, storage="rook-ceph") as running:
        running.lab.kube("rook-install", "from", running.lab.cluster_dir / "gitops")
        yield running


def ceph_codes(cluster):
    return set(cluster.lab.get("cephcluster", "rook-ceph", "rook-ceph")["status"]["ceph"].get("details", ()))


def set_mutes(cluster, policy, codes):
    spec = {"healthCheck": {"muteHealthWarning": {code: {"policy": policy} for code in codes}}}
    cluster.lab.kubectl("patch", *CEPH, "--type=merge", "--patch", json.dumps({"spec": spec}))


def test_a_cluster_from_the_preset_is_healthy_and_can_be_rolled(cluster):
    def case():
        assert "AUTH_INSECURE_CLIENT_KEY_TYPE" in ceph_codes(cluster)
        cluster.project.run("reboot", talos_nodes=",".join(WORKERS))
        assert cluster.restarted() == WORKERS
        assert cluster.ceph_health() == "HEALTH_OK"
        assert cluster.lab.audit() == []

    Checkpoint(cluster.lab).run(case)


def test_a_cluster_without_the_mutes_can_be_rolled_too(cluster):
    def case():
        set_mutes(cluster, "unmute", ceph_codes(cluster))
        wait_until(lambda: cluster.ceph_health() == "HEALTH_WARN", "the warnings")
        cluster.module("talos_upgrade", "w1", {"reboot": True})
        assert cluster.restarted() == ["w1"]

    Checkpoint(cluster.lab).run(case)


def test_muted_degradation_still_holds_a_node_back(cluster):
    def case():
        set_mutes(cluster, "mute", ["PG_DEGRADED"])
        cluster.lab.fault("slow-rebuild", "w1")
        wait_until(lambda: "PG_DEGRADED" in ceph_codes(cluster) and cluster.ceph_health() == "HEALTH_OK", "the mute")
        with pytest.raises(DeadlineExpired, match=r"A mute does not excuse PG_DEGRADED"):
            cluster.module("talos_upgrade", "w3", {"reboot": True}, talos_wait_timeout=5)
        assert cluster.restarted() == []

    Checkpoint(cluster.lab).run(case)


def test_the_export_stays_as_it_is_once_rook_runs_and_the_plan_refuses_a_downgrade(cluster):
    assert not cluster.module("gitops step=export")["changed"]
    with pytest.raises(Refusal, match=r"runs Rook 1\.20\.6 and the inventory says 1\.19\.10"):
        cluster.module("talos_plan", talos_rook_version="1.19.10")


def test_the_export_follows_the_rook_and_the_ceph_that_run(cluster):
    def case():
        export = cluster.lab.cluster_dir / "gitops"
        cluster.module("gitops step=export", options={"offline": True}, talos_rook_version="1.19.10")
        cluster.lab.kube("rook-install", "from", export)
        cluster.module("gitops step=export")
        assert read_release(export)[0] == "1.19.10"
        cluster.module("gitops step=export", talos_rook_version="1.20.6")
        assert cluster_spec(*read_release(export))["cephVersion"] == {"image": "quay.io/ceph/ceph:v19.2.6"}

    Checkpoint(cluster.lab).run(case)
