"""A route on which Cilium has to move: by the collection, or by a commit."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import Lab, wait_until
from support.network import Network
from support.rolling import Rolling
from support.routes import FOLLOW, follow_route, snapshots, steps_begun, versions

pytestmark = pytest.mark.extended

CILIUM, KUBERNETES = "Cilium 1.19.90 to 1.20.90", "Kubernetes v1.34.3 to v1.35.2"


def behind(lab, **variables):
    cluster, network = Rolling(lab), Network(lab)
    network.set(**network.cilium("1.19.90"), **variables, **FOLLOW)
    network.run("site")
    return cluster, network


def raise_versions(network):
    network.set(**network.cilium("1.20.90"), talos_kubernetes_version="v1.35.2")


@pytest.mark.parametrize("gitops", ["none", "argocd"])
def test_the_collection_moves_its_own_chart(tmp_path, gitops):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True) as lab:
        cluster, network = behind(lab, talos_gitops=gitops)
        raise_versions(network)
        with pytest.raises(Refusal, match=f"its step {CILIUM} is for the whole cluster, and this run leaves out w1"):
            follow_route(cluster, limit=["cp1"])
        writes = lab.command("writes")
        network.run("upgrade", "--check").says(f"1. {CILIUM}", f"2. {KUBERNETES}", "only the first step")
        assert (lab.command("writes"), snapshots(cluster)) == (writes, [])

        assert steps_begun(network.run("upgrade")) == [CILIUM, KUBERNETES]
        assert (network.running_version(), versions(cluster)) == ("1.20.90", {("v1.12.6", "v1.35.2")})
        assert len(snapshots(cluster)) == 2
        assert not network.run("site").changed
        assert lab.audit() == []


@pytest.mark.parametrize("gitops", ["argocd", "flux"])
def test_the_run_stops_for_a_commit_and_goes_on_after_it(tmp_path, gitops):
    with Lab(tmp_path, controlplanes=1, workers=0, git=True, gitops=gitops) as lab:
        cluster, network = behind(lab)
        lab.command("commit")
        network.run("site")
        raise_versions(network)
        exported = lab.cluster_dir / "gitops" / "cilium.yaml"
        for _ in range(2):
            run = network.run("upgrade")
            assert steps_begun(run) == [CILIUM]
            run.says("the route stops here, since Git owns Cilium", f"has written 1.20.90 to {exported}. Commit")
            assert (network.running_version(), versions(cluster)) == ("1.19.90", {("v1.12.6", "v1.34.3")})
            assert not cluster.is_locked()

        lab.command("commit")
        wait_until(lambda: network.running_version() == "1.20.90", "the controller to apply the commit")
        network.run("upgrade")
        assert versions(cluster) == {("v1.12.6", "v1.35.2")}
        assert lab.audit() == []
