"""Rollouts on three workers that hold Ceph and databases, and the user's own gates."""

import json
from dataclasses import replace

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.lab import wait_until
from support.rolling import BARE, running_cluster

WORKERS = ["w1", "w2", "w3"]
ROOK, DATABASES = "--namespace=rook-ceph", "clusters.postgresql.cnpg.io"
CEPH_IS_WELL = {
    "name": "ceph",
    "api_version": "ceph.rook.io/v1",
    "kind": "CephCluster",
    "that": "object.status.ceph.health == 'HEALTH_OK'",
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = BARE | {"talos_wait_timeout": 120, "talos_drain_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("ceph"), variables, controlplanes=1, storage="rook-ceph") as cluster:
        cluster.lab.kube("rook-install", *WORKERS)
        cluster.lab.kube("cnpg-database", "db", "w1", "w2", "local")
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    settle(running)
    assert running.out_of_service() == running.cordoned() == set()


def settle(cluster):
    wait_until(lambda: (cluster.ceph_health(), cluster.database("db")["readyInstances"]) == ("HEALTH_OK", 2), "health")


def reboot(cluster, host, without=None, **variables):
    presets = replace(PRESETS, guards=[each for each in PRESETS.guards if each.__name__ != without])
    return cluster.module("talos_upgrade", host, {"reboot": True}, presets=presets, **variables)


def patch(cluster, *target, **changes):
    cluster.lab.kubectl("patch", *target, "--type=merge", "--patch", json.dumps(changes))


def primarys_node(cluster):
    return cluster.lab.get("pod", cluster.database("db")["currentPrimary"], "default")["spec"]["nodeName"]


def test_the_preset_makes_a_raw_partition_and_exports_rook_for_just_that(cluster):
    found = cluster.project.talosctl(cluster.lab.address("w1"), "get", "volumestatus", "r-osd", "--output", "json")
    assert json.loads(found)["spec"]["parentLocation"] == "/dev/nvme0n1"
    cluster.module("gitops step=export", talos_gitops="argocd")
    exported = yaml.safe_load((cluster.lab.cluster_dir / "gitops" / "rook-ceph-cluster.yaml").read_text())
    storage = yaml.safe_load(exported["spec"]["source"]["helm"]["values"])["cephClusterSpec"]["storage"]
    assert (storage["useAllDevices"], storage["devices"]) == (False, [{"name": "/dev/disk/by-partlabel/r-osd"}])


def test_a_rollout_goes_one_failure_domain_at_a_time_and_does_no_harm(cluster):
    variables = {"talos_nodes": ",".join(WORKERS), "talos_max_unavailable": 3, "talos_gates": [CEPH_IS_WELL]}
    assert "would wait" not in cluster.project.run("reboot", "--check", **variables).text
    cluster.project.run("reboot", **variables)
    assert cluster.restarted() == WORKERS
    assert cluster.ceph_health() == "HEALTH_OK"
    assert cluster.lab.audit() == []


def test_two_storage_nodes_are_never_out_together_and_none_is_removed(cluster):
    cluster.project.fail("evacuate", talos_nodes="w2,w3").says("osd.4 is on w3, which is out of service")
    with pytest.raises(Refusal, match=r"the node has mon\.c, osd\.4, osd\.5\. A drain moves no data"):
        cluster.module("talos_operation name=remove defer_rollouts=true", talos_nodes="w3", talos_confirm="w3")

    cluster.project.run("evacuate", talos_nodes="w3", talos_gates=[CEPH_IS_WELL])
    with pytest.raises(Refusal, match="is on w3, which is out of service"):
        cluster.module("node_drain", "w2")
    wait_until(lambda: cluster.ceph_health() == "HEALTH_WARN", "Ceph to miss the node")
    reboot(cluster, "w3", talos_gates=[CEPH_IS_WELL], talos_wait_timeout=30)
    cluster.project.run("resume", talos_nodes="w3")
    assert cluster.ceph_health() == "HEALTH_OK"


def test_a_lingering_warning_holds_a_node_back_until_its_code_is_ignored(cluster):
    cluster.lab.kubectl("annotate", "cephcluster", "rook-ceph", ROOK, "lab.bronze.talos/warnings=RECENT_CRASH")
    wait_until(lambda: cluster.ceph_health() == "HEALTH_WARN", "the warning")
    with pytest.raises(DeadlineExpired, match=r"RECENT_CRASH.*talos_ceph_ignore"):
        reboot(cluster, "w3", talos_wait_timeout=1)
    assert cluster.module("node_guards", "w3", talos_wait_timeout=5, talos_ceph_ignore="recent_crash")
    cluster.lab.kubectl("annotate", "cephcluster", "rook-ceph", ROOK, "lab.bronze.talos/warnings-")


def test_health_that_the_operator_has_not_renewed_counts_for_nothing(cluster):
    cluster.lab.kubectl("scale", "deployment", "rook-ceph-operator", ROOK, "--replicas=0")
    cluster.lab.kubectl("wait", "pods", ROOK, "--selector=app=rook-ceph-operator", "--for=delete", check=False)
    cluster.lab.kubectl("delete", "pods", ROOK, "--selector=ceph_daemon_id=0")
    cluster.lab.kubectl("rollout", "status", "deployment", "rook-ceph-osd-0", ROOK)
    with pytest.raises(DeadlineExpired, match="its health dates from"):
        reboot(cluster, "w3", talos_wait_timeout=3)
    assert (cluster.ceph_health(), cluster.restarted()) == ("HEALTH_OK", [])
    checked = cluster.lab.get("cephcluster", "rook-ceph", "rook-ceph")["status"]
    cluster.lab.kubectl("scale", "deployment", "rook-ceph-operator", ROOK, "--replicas=1")
    wait_until(lambda: cluster.lab.get("cephcluster", "rook-ceph", "rook-ceph")["status"] != checked, "the operator")


def test_a_single_instance_is_refused_before_the_cordon_until_its_owner_accepts_downtime(cluster):
    cluster.lab.kube("cnpg-database", "solo", "w3")
    cluster.project.fail("reboot", talos_nodes="w3").says("database default/solo", "enablePDB", "nodeMaintenanceWindow")
    with pytest.raises(Refusal, match="would hold the drain up for ever"):
        cluster.module("node_drain", "w3")
    assert cluster.cordoned() == set()
    patch(cluster, DATABASES, "solo", spec={"nodeMaintenanceWindow": {"inProgress": True}})
    warnings = []
    cluster.module("node_drain", "w3", check_mode=True, warnings=warnings)
    assert "is down until its pod runs again" in " ".join(warnings)
    cluster.lab.kubectl("delete", DATABASES, "solo")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"that": "object.status.ceph.health == 'HEALTH_WARN'"},
            "for CephCluster rook-ceph/rook-ceph, it does not hold",
        ),
        ({"that": "object.status.helth == 'HEALTH_OK'"}, "it cannot be judged: .* no attribute 'helth'"),
        ({"selector": "team=none"}, "no CephCluster matches"),
        ({"namespace": "default"}, "no CephCluster matches"),
        ({"selector": "not a selector"}, "Kubernetes refused"),
        ({"kind": "Ceph"}, "does not serve it"),
    ],
)
def test_a_gate_that_is_false_broken_or_empty_blocks_and_says_why(cluster, changes, message):
    with pytest.raises(DeadlineExpired, match=f"gate ceph: .*{message}"):
        reboot(cluster, "w3", talos_gates=[CEPH_IS_WELL | changes | {"timeout": 1}])
    assert cluster.restarted() == []


def test_a_cordon_by_hand_is_refused_and_a_dead_node_is_not_held_by_a_gate(cluster):
    cluster.lab.kubectl("cordon", "w3")
    with pytest.raises(Refusal, match="would not start again"):
        reboot(cluster, "w3")
    cluster.lab.kubectl("uncordon", "w3")
    with cluster.fault("kubelet-down", "w3"):
        cluster.lab.kubectl("wait", "node/w3", "--for=condition=Ready=Unknown")
        cluster.module("node_guards", "w3", talos_gates=CEPH_IS_WELL | {"that": "false", "timeout": 1})
    cluster.lab.kubectl("wait", "node/w3", "--for=condition=Ready")


def test_a_gate_may_accept_that_nothing_matches_and_an_unknown_kind_is_refused_in_the_plan(cluster):
    gate = CEPH_IS_WELL | {"selector": "team=none", "may_be_empty": True, "timeout": 1}
    assert not cluster.module("node_guards", "w3", talos_gates=gate)["changed"]
    with pytest.raises(Refusal, match="gate ceph: the API does not serve Ceph as"):
        cluster.module(
            "talos_operation name=evacuate defer_rollouts=true", talos_nodes="w3", talos_gates=[gate | {"kind": "Ceph"}]
        )


def test_without_budgets_only_the_guard_waits_for_the_switchover(cluster):
    patch(cluster, DATABASES, "db", spec={"enablePDB": False})
    wait_until(lambda: not cluster.lab.get("pdb", "db-primary", "default"), "the budget to go")
    reboot(cluster, primarys_node(cluster))
    assert cluster.lab.audit() == []
    settle(cluster)
    reboot(cluster, primarys_node(cluster), without="CloudNativePgGuard")
    assert {harm["kind"] for harm in cluster.lab.audit()} == {"database without a primary"}


def test_without_budgets_only_the_guard_waits_for_cephs_recovery(cluster):
    def outages():
        return [harm for harm in cluster.lab.audit() if harm["kind"] == "Ceph unavailable"]

    patch(cluster, "cephcluster", "rook-ceph", ROOK, spec={"disruptionManagement": {"managePodBudgets": False}})
    cluster.lab.kubectl("delete", "pdb", "--all", ROOK)
    with cluster.fault("slow-rebuild", "w1"):
        wait_until(lambda: cluster.ceph_health() == "HEALTH_WARN", "Ceph to degrade")
        with pytest.raises(DeadlineExpired, match="PG_DEGRADED"):
            reboot(cluster, "w3", talos_wait_timeout=2)
        assert outages() == []
        reboot(cluster, "w3", without="RookGuard")
    assert outages()
