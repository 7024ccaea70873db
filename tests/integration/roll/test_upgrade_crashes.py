"""upgrade.yml is killed after one of its writes and run again."""

from itertools import count

import pytest

from support.crashes import crash_and_rerun, points, writes_of
from support.rolling import running_cluster

pytestmark = pytest.mark.long
HOSTS = ["cp1", "cp2", "cp3", "w1", "w2"]
UPGRADED = ["cp2", "w1"]
PATCH_RELEASES = count(4)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {"talos_gitops": "none", "talos_kube_proxy": "enabled"}
    with running_cluster(tmp_path_factory.mktemp("crashes"), variables, workers=2) as running:
        running.lab.kube("longhorn-install")
        running.add_volume("db", "w1", "w2")
        yield running


def ask_for_talos(cluster):
    for host in UPGRADED:
        cluster.project.set(host, talos_schematic=cluster.new_schematic())


def ask_for_kubernetes(cluster):
    cluster.project.set(talos_kubernetes_version=f"v1.34.{next(PATCH_RELEASES)}")


def end_state(cluster):
    """Versions are given as whether they are the wanted ones, since each round asks for new ones."""
    cluster.wait_for_volumes()
    rows = cluster.rows().values()
    proxy = cluster.lab.get("daemonset", "kube-proxy", "kube-system")["spec"]["template"]["spec"]["containers"][0]
    return {
        "differs": cluster.module("talos_plan")["differs"],
        "kubernetes versions": len({row["kubernetes"] for row in rows} | {proxy["image"].rpartition(":")[2]}),
        "ready": [row["host"] for row in rows if row["ready"]],
        "left out": cluster.out_of_service() | cluster.cordoned(),
        "open to replicas": [each["spec"]["allowScheduling"] for each in cluster.lab.get("nodes.longhorn.io")],
        "locked": cluster.is_locked(),
        "harm": cluster.lab.audit(),
    }


def run_undisturbed(cluster, ask):
    """Its number of writes, and the state that it leaves."""
    ask(cluster)
    writes, state = writes_of(cluster, "upgrade"), end_state(cluster)
    assert all(state.pop("open to replicas"))
    clean = {"differs": False, "kubernetes versions": 1, "ready": HOSTS, "left out": set(), "locked": False, "harm": []}
    assert state == clean
    return writes, end_state(cluster)


def sweep(cluster, ask, reference, sample, restarted):
    writes, expected = reference
    for point in points(writes, sample):
        ask(cluster)
        if not crash_and_rerun(cluster, point, writes, "upgrade"):
            break
        assert end_state(cluster) == expected, f"after a kill at write {point}"
        assert cluster.restarted() == restarted, f"after a kill at write {point}"


def test_a_killed_talos_upgrade_ends_the_same_with_each_node_rebooted_once(cluster):
    reference = run_undisturbed(cluster, ask_for_talos)
    assert cluster.restarted() == UPGRADED
    sweep(cluster, ask_for_talos, reference, [(0.1, 0.45), (0.45, 0.8)], UPGRADED)


@pytest.mark.extended
def test_kubernetes_moves_stage_by_stage_and_a_killed_upgrade_ends_the_same(cluster):
    cluster.new_writes()
    reference = run_undisturbed(cluster, ask_for_kubernetes)
    # test_endpoint.py checks how the VIP is handed over, and the order that follows from it.
    calls = [call for call in cluster.new_writes() if call["rpc"] != "ServiceRestart"]
    writes = [(call["host"], call["detail"].get("reference", "apply")) for call in calls]
    steps = [f"{host} {what.rpartition('/')[2].partition(':')[0]}" for host, what in writes]
    stages = [["kube-apiserver"], ["kube-controller-manager", "kube-scheduler"], []]
    applied = [host for host, what in writes if what == "apply"]
    orders = [applied[:3], applied[3:6], applied[6:9]]
    assert all(sorted(hosts) == list(HOSTS[:3]) for hosts in orders)
    in_order = [
        f"{host} {step}"
        for stage, hosts in zip(stages, orders, strict=True)
        for host in hosts
        for step in (*stage, "apply")
    ]
    assert steps[: len(in_order)] == in_order
    assert [step.split()[1] for step in steps[len(in_order) :]] == ["kubelet", "apply"] * len(HOSTS)
    assert steps[-4::2] == ["w1 kubelet", "w2 kubelet"]
    sweep(cluster, ask_for_kubernetes, reference, [(0.1, 0.8)], [])
