"""Check mode for a Kubernetes version that only the next Talos supports, although no node has that Talos yet."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.rolling import BARE, running_cluster

BOTH = {"talos_version": "v1.12.6", "talos_kubernetes_version": "v1.35.2", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "talos_version": "v1.11.6"}
    with running_cluster(tmp_path_factory.mktemp("pairs"), BARE, **options) as running:
        writes = running.lab.command("writes")
        yield running
        assert running.lab.command("writes") == writes


def test_the_new_kubernetes_is_refused_on_the_old_talos(cluster):
    with pytest.raises(Refusal, match=r"Talos v1\.11"):
        cluster.module("talos_operation name=kubernetes", check_mode=True, **BOTH)


def test_the_playbook_predicts_both_upgrades(cluster):
    run = cluster.project.run("upgrade", "--check", **BOTH)
    run.says("w1: Talos v1.11.6", "w1: kubelet v1.34.3 to v1.35.2")


def test_the_module_predicts_both_upgrades(cluster):
    assert cluster.module("talos_operation name=upgrade", check_mode=True, **BOTH)["changed"]
