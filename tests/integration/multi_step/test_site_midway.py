"""What site.yml does while the cluster is still several steps behind its inventory."""

import pytest

from support.lab import Lab, needs_talosctl
from support.network import Network
from support.rolling import BARE, Rolling
from support.routes import FOLLOW, steps_begun

pytestmark = pytest.mark.extended


@needs_talosctl(13, 14)
def test_a_new_node_is_not_installed_in_a_talos_that_the_cluster_is_not_ready_for(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, spare=1, no_storage=True) as lab:
        cluster = Rolling(lab)
        project = cluster.project
        project.set(**BARE, talos_kubernetes_version="v1.31.4")
        project.run("site")
        project.set(talos_version="v1.14.0", talos_kubernetes_version="v1.34.3")
        project.add_host("talos_controlplane", "cp2", ansible_host=lab.address("spare1"))
        cluster.new_writes()
        project.fail("site").says(
            "Talos v1.14.0 does not support Kubernetes v1.31.4, which the cluster still runs",
            "etcd v3.7, which needs v3.6.11 or later on every member, and the cluster still has v3.6.8",
            "with -e talos_version=v1.12.6 -e talos_kubernetes_version=v1.31.4",
        )
        assert cluster.new_writes() == []
        project.run("site", talos_version="v1.12.6", talos_kubernetes_version="v1.31.4")
        assert cluster.rows()["cp2"]["talos"] == "v1.12.6"


def test_cilium_does_not_overtake_kubernetes(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, no_storage=True) as lab:
        network = Network(lab)
        network.set(**network.cilium("1.19.90"), talos_gitops="none", talos_kubernetes_version="v1.32.4")
        network.run("site")
        network.set(**network.cilium("1.20.90"), talos_kubernetes_version="v1.33.4")
        cause = "is tested with Kubernetes v1.33 to v1.36, and not with v1.32.4"
        assert cause in network.warnings("talos_plan")

        network.set(**FOLLOW)
        network.fail("site").says(cause, "Or follow the route")
        assert network.running_version() == "1.19.90"
        assert steps_begun(network.run("upgrade"))[:2] == ["Kubernetes v1.32.4 to v1.33.4", "Cilium 1.19.90 to 1.20.90"]
        assert not network.run("site").changed
