"""The order in which upgrade.yml changes the parts of Kubernetes."""

from support.interruptions.scenarios import BY_NAME
from support.interruptions.sweep import Trial

HOSTS = ["cp1", "cp2", "cp3", "w1", "w2"]


def test_kubernetes_moves_stage_by_stage(tmp_path):
    scenario = BY_NAME["upgrade Kubernetes with three control planes and storage"]
    with scenario.shape.built(tmp_path) as cluster:
        trial = Trial(scenario, cluster)
        cluster.new_writes()

        cluster.project.run("upgrade")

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
        trial.assert_expected(trial.end_state())
