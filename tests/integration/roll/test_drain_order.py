"""Draining a node that also runs what its pods' volumes need: the only worker, or the node with all OSDs."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from lab.kube.objects import new
from lab.memory.killed import Killed
from support import workloads
from support.lab import wait_until
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster
from support.workloads import (
    NFS_SERVER,
    SCRATCH,
    add_nfs_on_mayastor,
    attached,
    csi_claim,
    local_claim,
    pods_of,
    run,
    start,
)

OPERATOR = ("deployment", "rook-ceph-operator", "--namespace=rook-ceph")
ON_W1 = {"nodeSelector": {"kubernetes.io/hostname": "w1"}}
VARIABLES = BARE | {"talos_drain_timeout": 30, "talos_wait_timeout": 60}


@pytest.fixture(scope="module")
def only_worker(tmp_path_factory):
    directory = tmp_path_factory.mktemp("only-worker")
    with running_cluster(directory, VARIABLES, controlplanes=1, workers=1, in_memory=True) as cluster:
        yield cluster


def reboot(cluster, **variables):
    cluster.module("talos_upgrade", "w1", {"reboot": True}, **variables)
    assert cluster.restarted() == ["w1"]
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert cluster.lab.audit() == []


def test_storage_outlasts_its_clients_wherever_the_drain_is_killed(only_worker):
    cluster, lab = only_worker, only_worker.lab

    def drain():
        return cluster.module("node_drain", "w1", talos_storage_servers=[NFS_SERVER])

    def killed_at(write):
        lab.kill_after(write)
        try:
            drain()
        except Killed:
            lab.kill_after(0)
            lab.sleep(600)
            drain()
            was_killed = True
        else:
            was_killed = False
        assert attached(lab) == {}
        assert not [pod for pod in lab.get("pods", namespace="default") if pod["spec"].get("nodeName")]
        return was_killed

    def case():
        add_nfs_on_mayastor(lab)
        checkpoint, write = Checkpoint(lab), 1
        while checkpoint.run(killed_at, write):
            write += 1
        return write

    # The record, the cordon and four evictions.
    assert Checkpoint(lab).run(case) > 6


def test_a_named_server_with_nowhere_to_go_stays_although_its_budget_would_never_let_it_go(only_worker):
    cluster, lab = only_worker, only_worker.lab

    def case():
        server = run(lab, "nfs", local_claim(lab, "export"))
        budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "nfs"}}}
        workloads.apply(lab, new("policy/v1", "PodDisruptionBudget", "nfs", "default", spec=budget))
        cluster.module("node_drain", "w1", talos_storage_servers=NFS_SERVER)
        assert [pod["metadata"]["uid"] for pod in pods_of(lab, "nfs")] == [server["metadata"]["uid"]]

    Checkpoint(lab).run(case)


def test_a_daemon_sets_only_replica_is_refused_before_the_cordon(only_worker):
    cluster, lab = only_worker, only_worker.lab

    def case():
        name = start(lab, "agent", SCRATCH, kind="DaemonSet")
        lab.kube("longhorn-volume", f"{name}-scratch", "w1", "detached")
        wait_until(lambda: attached(lab), "the volume to attach")
        with pytest.raises(Refusal, match=f"the DaemonSet pod default/{name} keeps it attached"):
            cluster.module("talos_operation name=reboot", talos_nodes="w1", talos_allow="downtime")
        assert cluster.restarted() == []

    Checkpoint(lab).run(case)


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two-workers")
    with running_cluster(directory, VARIABLES, controlplanes=1, workers=2, in_memory=True) as cluster:
        yield cluster


def daemons(lab):
    return {pod["metadata"]["uid"] for pod in lab.get("pods", namespace="rook-ceph")}


@pytest.mark.parametrize("shape", ["only_worker", "two_workers"])
def test_the_node_with_all_osds_keeps_them_until_it_goes_down(request, shape):
    cluster = request.getfixturevalue(shape)
    lab = cluster.lab

    def case():
        lab.kube("rook-install", "w1")
        # With one worker the operator has nowhere to go. With two, it runs on the one that stays up.
        selector = {"kubernetes.io/hostname": "w2"} if shape == "two_workers" else None
        patch = json.dumps({"spec": {"template": {"spec": {"tolerations": None, "nodeSelector": selector}}}})
        lab.kubectl("patch", *OPERATOR, "--type=merge", "--patch", patch)
        lab.kubectl("rollout", "status", *OPERATOR)
        run(lab, "ctrlplugin", **ON_W1)
        needs = "server=rook-ceph-osd,rook-ceph-mon", "attacher=ctrlplugin"
        run(lab, "web", csi_claim(lab, "image", "rook-ceph.rbd.csi.ceph.com", *needs), **ON_W1)
        lab.expect("ceph-unavailable")
        before = daemons(lab)
        reboot(cluster, talos_allow="downtime")
        assert daemons(lab) == before
        assert cluster.ceph_health() == "HEALTH_OK"

    Checkpoint(lab).run(case)


@pytest.mark.parametrize("driver", ["Longhorn", "another driver"])
def test_the_ephemeral_volume_of_a_daemon_set_stays_attached(two_workers, driver):
    cluster, lab = two_workers, two_workers.lab

    def case():
        run(lab, "attacher")
        name = start(lab, "agent", SCRATCH, kind="DaemonSet", **ON_W1)
        volume = f"{name}-scratch"
        if driver == "Longhorn":
            lab.kube("longhorn-volume", volume, "w1", "w2", "detached")
            cluster.wait_for_volumes()
            # Their budgets last as long as a volume is attached.
            workloads.place_longhorns_sidecars(lab, **ON_W1)
        else:
            csi_claim(lab, volume, "csi.san.synology.com", "attacher=attacher")
        wait_until(lambda: attached(lab) == {volume: "w1"}, "the volume to attach")
        reboot(cluster)

    Checkpoint(lab).run(case)
