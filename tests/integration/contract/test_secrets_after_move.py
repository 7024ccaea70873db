"""Secrets that AES-CBC has encrypted, which the config that talosctl generates for v1.14 could not read."""

import subprocess

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure import plan
from support.lab import BIN, needs_talosctl
from support.rolling import BARE, running_cluster

pytestmark = [needs_talosctl(14), pytest.mark.extended]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("aescbc")
    patches = directory / "clusters" / "lab" / "group_patches" / "all"
    patches.mkdir(parents=True)
    (patches / "a.yaml").write_text("machine: {kubelet: {disableManifestsDirectory: true}}")
    bundle = patches.parent.parent / "secrets.yaml"
    subprocess.run([BIN / "talosctl", "gen", "secrets", "--talos-version=v1.2", "--output-file", bundle], check=True)
    variables = {**BARE, "talos_config_contract": "v1.2"}
    options = {"controlplanes": 1, "workers": 0, "talos_version": "v1.14.0", "in_memory": False}
    with running_cluster(directory, variables, **options) as running:
        running.lab.kubectl("create", "secret", "generic", "from-before", "--from-literal=a=b")
        running.project.set(talos_config_contract="v1.14")
        yield running


def test_a_control_plane_that_cannot_read_them_gets_its_old_config_again(cluster, monkeypatch):
    before, kept = cluster.config("cp1"), cluster.project.write("kept_defaults/v1.14/controlplane.yaml", "")
    monkeypatch.setattr(plan, "move_problems", lambda *_: ())
    with pytest.raises(TalosError, match="cp1 has its old config"):
        cluster.module("talos_operation name=contract_move", talos_confirm_contract="v1.14", talos_wait_timeout=25)
    kept.unlink()
    assert cluster.config("cp1") == before


def test_they_read_after_the_move(cluster):
    cluster.project.run("upgrade", talos_confirm_contract="v1.14")
    assert "kind: KubeEtcdEncryptionConfig" in cluster.config("cp1")
    assert cluster.lab.get("secret", "from-before", "default")["data"] == {"a": "Yg=="}


def test_its_kept_defaults_are_valid_without_its_bundle(cluster):
    assert "aescbcencryptionsecret" in (cluster.lab.cluster_dir / "kept_defaults/v1.14/controlplane.yaml").read_text()
    cluster.project.run("validate").says("The configs of 1 nodes are valid")
