"""Databases that cannot do without an instance, or cannot follow a new Kubernetes CA."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

ROTATION = {"talos_rotate": "kubernetes_ca", "talos_confirm": "lab", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True, "in_memory": True}
    with running_cluster(
        tmp_path_factory.mktemp("databases"), BARE | {"talos_drain_timeout": 30}, **options
    ) as cluster:
        yield cluster


def test_a_reboot_that_would_make_commits_hang_needs_downtime_or_preferred_durability(cluster):
    lab, warnings = cluster.lab, []

    def reboot(**keywords):
        cluster.module("talos_operation name=reboot", talos_nodes="w2", **keywords)
        return [harm["kind"] for harm in lab.audit()]

    def with_consent():
        assert reboot(talos_allow="downtime", warnings=warnings) == ["database commits hang"]
        assert "its commits hang" in " ".join(warnings)

    def case():
        lab.kube("cnpg-database", "db", "w1", "w2", "local", "synchronous=1")
        with pytest.raises(Refusal, match=r"its commits hang.*dataDurability: preferred"):
            reboot()
        Checkpoint(lab).run(with_consent)
        patch = json.dumps({"spec": {"postgresql": {"synchronous": {"dataDurability": "preferred"}}}})
        lab.kubectl("patch", "clusters.postgresql.cnpg.io", "db", "--type=merge", "--patch", patch)
        assert reboot() == []

    Checkpoint(lab).run(case)


def test_a_new_kubernetes_ca_is_refused_while_a_database_would_keep_the_old_one(cluster):
    def case():
        cluster.lab.kube("cnpg-database", "db", "w1", "w2", "operator=1.29.0")
        writes = cluster.lab.command("writes")
        with pytest.raises(Refusal, match=r"default/db: its pods run CloudNativePG 1\.29\.0.*1\.29\.1 or later"):
            cluster.module("talos_operation name=rotate", **ROTATION)
        assert cluster.lab.command("writes") == writes

    Checkpoint(cluster.lab).run(case)


@pytest.mark.extended
@pytest.mark.parametrize("remedy", ["upgrade", "hibernate"])
def test_each_remedy_lets_the_rotation_finish(cluster, remedy):
    lab = cluster.lab

    def case():
        lab.kube("cnpg-database", "db", "w1", "w2", "operator=1.29.1" if remedy == "upgrade" else "operator=1.29.0")
        if remedy == "hibernate":
            lab.kubectl("annotate", "clusters.postgresql.cnpg.io", "db", "cnpg.io/hibernation=on")
            lab.sleep(10)
        lab.expect("quorum-lost")
        cluster.module("talos_operation name=rotate", **ROTATION)
        assert sorted(cluster.restarted()) == ["cp1", "w1", "w2"]
        assert lab.audit() == []

    Checkpoint(lab).run(case)
