"""The recap of site.yml and upgrade.yml names the hosts that changed, and no others."""

import pytest

from support.memory.forks import Checkpoint
from support.rolling import running_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("recap"), {"talos_gitops": "none"}, workers=2) as up:
        yield up


@pytest.fixture(scope="module")
def in_a_copy(cluster):
    return Checkpoint(cluster.lab).run


def test_a_disk_and_a_taint_count_for_their_workers(cluster, in_a_copy):
    def case():
        cluster.project.set("w1", talos_storage_tags=["nvme"])
        cluster.project.set("w2", talos_node_taints={"gpu": "NoSchedule"})
        assert cluster.project.run("site").changed == {"w1", "w2"}

    in_a_copy(case)


@pytest.mark.extended
def test_the_upgrade_of_a_worker_counts_for_no_control_plane(cluster, in_a_copy):
    def case():
        cluster.project.set("w2", talos_version="v1.12.7")
        assert cluster.project.run("upgrade").changed == {"w2"}

    in_a_copy(case)


@pytest.mark.extended
@pytest.mark.parametrize("options", [(), ("--check",)])
@pytest.mark.parametrize(
    "variables",
    [{"talos_gitops": "argocd"}, {"talos_kube_proxy": "enabled", "talos_confirm_kube_proxy": "enabled"}],
    ids=["hand-over", "kube-proxy"],
)
def test_a_change_to_every_control_plane_counts_for_each(cluster, in_a_copy, variables, options):
    def case():
        assert cluster.project.run("site", *options, **variables).changed == {"cp1", "cp2", "cp3"}

    in_a_copy(case)


@pytest.mark.extended
def test_an_approved_certificate_counts_for_its_kubelet(cluster, in_a_copy):
    def case():
        cluster.project.set(talos_kubelet_serving_certs=True)
        cluster.project.run("site", "--limit", "cp*,w1")
        cluster.module("talos_patch", "w2")
        cluster.lab.sleep(30)
        assert cluster.project.run("site").changed == {"w2"}

    in_a_copy(case)


@pytest.mark.extended
def test_a_worker_that_joins_counts_for_no_control_plane(tmp_path):
    with running_cluster(tmp_path, {"talos_gitops": "none"}, controlplanes=1, workers=1, spare=1) as up:
        up.project.add_host("talos_worker", "spare1", ansible_host=up.lab.address("spare1"))
        assert up.project.run("site", "--check").changed == {"spare1"}
        assert up.project.run("site").changed == {"spare1"}
