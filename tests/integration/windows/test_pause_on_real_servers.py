"""The pause against the real API server: its admission policy, its RBAC, and a run in another process."""

import pytest

from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended


def test_an_admin_kubeconfig_alone_pauses_a_run_and_a_reader_is_refused(tmp_path):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True, "in_memory": False}
    with running_cluster(tmp_path, BARE, **options) as cluster:
        folder = cluster.lab.cluster_dir
        cluster.project.run("credentials", talos_credentials_user="on-call")
        elsewhere = {"talos_cluster_dir": str(tmp_path / "another-checkout")}
        reader = {**elsewhere, "talos_kubeconfig": str(folder / "out" / "credentials" / "on-call" / "kubeconfig")}
        cluster.project.fail("pause", **reader).says("may update the ConfigMap kube-system/bronze-talos")

        pressed, hook = tmp_path / "pressed", tmp_path / "wait.yml"
        hook.write_text(f"- ansible.builtin.wait_for: {{path: '{pressed}'}}\n")
        with cluster.started("reboot", talos_nodes="w1,w2", talos_before_node_tasks=str(hook)) as process:
            next(line for line in process.stdout if "wait_for" in line)
            pause = cluster.project.run("pause", **elsewhere, talos_kubeconfig=str(folder / "out" / "kubeconfig"))
            pressed.touch()
            output = process.stdout.read()
            assert process.wait() == 0, output

        pause.says("is running reboot. It finishes w1, and begins no further node.")
        assert (cluster.restarted(), cluster.cordoned(), cluster.is_locked()) == (["w1"], set(), False)
        cluster.project.run("status").says("The cluster is paused by")
        assert cluster.lab.audit() == []
