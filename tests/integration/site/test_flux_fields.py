"""Once Git has adopted a HelmRelease, a commit must be able to remove what the collection applied."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._presets.flux import status
from support.lab import Lab, wait_until
from support.network import Network

pytestmark = pytest.mark.also_real

VALUES = {"operator": {"affinity": None}, "extraConfig": {"first": "1", "second": "2"}}
WITHOUT_FIRST = VALUES | {"extraConfig": {"second": "2"}}


def release(cluster):
    return cluster.lab.get("helmrelease", "cilium", "flux-system")


def commit(cluster, edit=lambda spec: None):
    path = cluster.cluster_dir / "gitops" / "cilium.yaml"
    *others, exported = yaml.safe_load_all(path.read_text())
    edit(exported["spec"])
    path.write_text(yaml.safe_dump_all([*others, exported]))
    cluster.lab.command("commit")


def test_values_go_with_their_commit_and_what_git_never_had_stays(tmp_path):
    with Lab(tmp_path, git=True, controlplanes=1, workers=0, gitops="flux") as lab:
        cluster = Network(lab)
        cluster.set(**cluster.cilium("1.19.90"), talos_cilium_values=VALUES, talos_wait_timeout=120)
        cluster.run("site")

        # Git drops a value while the collection still owns it, and never states the Helm release's name.
        cluster.set(talos_cilium_values=WITHOUT_FIRST)
        cluster.module("gitops step=export")
        commit(cluster, lambda spec: spec.pop("releaseName"))
        lab.kubectl("apply", "--filename", str(cluster.cluster_dir / "gitops" / "root.yaml"))
        wait_until(lambda: not status.is_ours(release(cluster)), "the Kustomization to adopt it")
        assert "first" in release(cluster)["spec"]["values"]["extraConfig"]

        before = lab.writes()
        assert cluster.module("cni step=sync", check_mode=True)["changed"]
        assert lab.writes() == before

        result = cluster.module("cni step=sync")
        assert (result["changed"], result["deferred"]) == (True, [])
        assert ("first" in cluster.cilium_config(), cluster.cilium_config()["second"]) == (False, "2")
        assert release(cluster)["spec"]["releaseName"] == "cilium"
        assert release(cluster)["spec"]["values"]["operator"]["affinity"] is None
        assert not cluster.module("cni step=sync")["changed"]

        # From now on a commit is enough.
        commit(cluster, lambda spec: spec["values"].pop("extraConfig"))
        wait_until(lambda: "second" not in cluster.cilium_config(), "the second value to go")
        assert lab.audit() == []
