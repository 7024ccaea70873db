"""Shutting down a cluster whose workloads need more than to have their pods deleted."""

import pytest

from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster
from support.workloads import NFS_SERVER, add_nfs_on_mayastor, attached, ready_pod, run


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = BARE | {"talos_drain_timeout": 30, "talos_wait_timeout": 60}
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "in_memory": True}
    with running_cluster(tmp_path_factory.mktemp("workloads"), variables, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        yield cluster


def shut_down(cluster, **keywords):
    return cluster.module("talos_shutdown", talos_confirm="lab", **keywords)


def start_up(cluster):
    """Return the warnings."""
    warnings = []
    for host in ("cp1", "w1"):
        cluster.lab.fault("up", host)
    assert cluster.module("talos_startup", warnings=warnings)["casualties"] == []
    return warnings


def test_storage_that_runs_on_claims_stops_after_its_clients(cluster):
    lab = cluster.lab

    def case():
        add_nfs_on_mayastor(lab)
        run(lab, "media", {"name": "films", "nfs": {"server": "nfs.default.svc", "path": "/"}})

        shut_down(cluster, talos_storage_servers=[NFS_SERVER])

        assert [pod["metadata"]["labels"]["app"] for pod in lab.get("pods", namespace="default")] == ["attacher"]
        assert attached(lab) == {}
        start_up(cluster)
        for app in ("etcd", "nfs", "web", "media"):
            ready_pod(lab, app)
        assert lab.audit() == []

    Checkpoint(lab).run(case)


def test_a_storage_server_that_matches_no_pod_is_pointed_out(cluster):
    warnings = []
    shut_down(cluster, check_mode=True, warnings=warnings, talos_storage_servers=NFS_SERVER)
    assert "talos_storage_servers: its entry for the namespace default matches no pod" in " ".join(warnings)
