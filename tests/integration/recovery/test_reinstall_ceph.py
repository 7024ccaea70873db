"""Reinstalling nodes that have an OSD and a monitor of Ceph."""

import pytest

from support.memory.forks import Checkpoint
from support.reinstalling import EVERY_OVERRIDE, in_a_fork, order, refusal, reinstall, talos_spec
from support.rolling import BARE, running_cluster


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ceph")
    with running_cluster(directory, {"talos_cni": BARE["talos_cni"]}, controlplanes=1, storage="rook-ceph") as cluster:
        cluster.lab.kube("rook-install", "from", cluster.lab.cluster_dir / "gitops")
        yield cluster, Checkpoint(cluster.lab)


pytestmark = pytest.mark.extended


def ceph_data(cluster):
    """Return the identities of the daemons' Deployments and of the OSDs' partitions."""
    deployments = cluster.lab.get("deployments", namespace="rook-ceph")
    partitions = [talos_spec(cluster, host, "volumestatus", "r-osd")["partitionUUID"] for host in ("w1", "w2", "w3")]
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in deployments}, partitions


@in_a_fork
def test_the_osds_of_a_wiped_and_a_live_node_are_used_again_without_any_override(cluster):
    data, w2 = ceph_data(cluster), cluster.lab.address("w2")
    assert "mon-b" in cluster.project.talosctl(w2, "list", "/var/lib/rook")
    cluster.lab.fault("wipe", "w1")

    run = cluster.project.run("reinstall", **order("w1", "w2"))

    run.says("gets back osd.0", "gets back osd.1", "mon.b copies its store from the other monitors")
    assert [call["host"] for call in cluster.new_writes()] == ["w1", "w2", "w2"]
    assert "mon-b" in cluster.project.talosctl(w2, "list", "/var/lib/rook")
    assert (ceph_data(cluster), cluster.ceph_health(), cluster.lab.audit()) == (data, "HEALTH_OK", [])


@in_a_fork
def test_the_disk_of_an_osd_is_never_installed_on(cluster):
    cluster.lab.fault("pull-system-disk", "w1")
    assert "which holds the user volume r-osd" in refusal(cluster, "w1", talos_allow=EVERY_OVERRIDE)


@in_a_fork
def test_ceph_stays_degraded_without_the_old_disk(cluster):
    """This shows that the lab tells the old OSD from an empty partition."""
    cluster.lab.fault("wipe", "w1")
    cluster.lab.fault("swap-disk", "w1")
    assert "the volume r-osd: no disk of the machine has it" in refusal(cluster, "w1")
    reinstall(cluster, "w1", talos_allow="local_data", talos_ceph_ignore=["OSD_DOWN", "OSD_HOST_DOWN", "PG_DEGRADED"])
    assert cluster.ceph_health() == "HEALTH_WARN"


@in_a_fork
def test_no_override_wipes_the_last_monitor_that_has_a_store(cluster):
    """Ceph's guard has no say once the node's daemons have stopped."""
    cluster.lab.expect("Ceph-unavailable")
    for host in ("w1", "w2"):
        cluster.lab.fault("wipe", host)
    cluster.lab.sleep(90)
    cluster.lab.kubectl("cordon", "w3")
    cluster.lab.kubectl("delete", "pods", "--namespace=rook-ceph", "--field-selector=spec.nodeName=w3")
    assert "Bring mon.a, mon.b back first" in refusal(cluster, "w3", talos_allow=EVERY_OVERRIDE)


@in_a_fork
def test_no_override_wipes_the_only_monitor(cluster):
    cluster.lab.expect("Ceph-unavailable")
    cluster.lab.kubectl("delete", "deployments", "rook-ceph-mon-b", "rook-ceph-mon-c", "--namespace=rook-ceph")
    assert "the store of mon.a goes with the old system" in refusal(cluster, "w1", talos_allow=EVERY_OVERRIDE)
