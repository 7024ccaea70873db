"""Shutting down a cluster whose workloads need more than to have their pods deleted."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from lab.kube.objects import new
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster
from support.workloads import NFS_SERVER, add_nfs_on_mayastor, attached, local_claim, ready_pod, run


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


def test_a_database_that_git_keeps_awake_is_refused_and_one_that_was_woken_by_hand_is_not(cluster):
    lab, databases, hibernation = cluster.lab, "clusters.postgresql.cnpg.io", "cnpg.io/hibernation"

    def case():
        lab.kube("cnpg-database", "db", "w1")
        lab.kubectl("annotate", databases, "db", f"{hibernation}=off")
        assert shut_down(cluster, check_mode=True)["changed"]

        awake = {"annotations": {hibernation: "off"}}
        manifest = json.dumps(new("postgresql.cnpg.io/v1", "Cluster", "db", "default", metadata=awake))
        lab.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "--filename=-", stdin=manifest)
        with pytest.raises(Refusal, match=f"default/db: the field manager kustomize-controller owns .* {hibernation}"):
            shut_down(cluster)

        shut_down(cluster, talos_allow="downtime")
        assert lab.get(databases, "db", "default")["metadata"]["annotations"][hibernation] == "off"

    Checkpoint(lab).run(case)


@pytest.mark.parametrize(
    ("event", "named"),
    [
        ("the whole cluster is shut down", ["diskless", "manual", "once", "rerun"]),
        ("the worker is shut down", ["diskless", "manual", "once", "rerun"]),
        ("a power cut", ["diskless", "manual", "once"]),
    ],
)
def test_startup_names_the_virtual_machines_that_stay_off(cluster, event, named):
    lab, instances = cluster.lab, "virtualmachineinstances.kubevirt.io"
    strategies = {"always": "Always", "rerun": "RerunOnFailure", "manual": "Manual", "once": "Once"}

    def running():
        return {each["metadata"]["name"] for each in lab.get(instances) if each["status"]["phase"] == "Running"}

    def case():
        for name, strategy in strategies.items():
            lab.kube("kubevirt-machine", name, strategy, local_claim(lab, name)["name"])
        for name in ("diskless", "stopped"):
            lab.kube("kubevirt-machine", name, "Manual")
        lab.kubectl("delete", instances, "stopped")

        if event == "a power cut":
            for host in ("w1", "cp1"):
                lab.fault("down", host)
        elif event == "the worker is shut down":
            cluster.module("talos_shutdown", talos_nodes="w1")
        else:
            shut_down(cluster)
        warnings = start_up(cluster)

        assert [each.partition(":")[0] for each in warnings] == [f"virtual machine default/{name}" for name in named]
        lab.sleep(10)
        assert running() == {"diskless", *strategies} - set(named)

    Checkpoint(lab).run(case)
