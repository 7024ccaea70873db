"""A rotation's reboots obey the same rules as an upgrade's, whether the module or the playbook runs them."""

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import REQUEST, assert_settled

from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import passes
from support.hooks import hooks_in, write_hooks
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

CONTROLPLANES, WORKERS = ["cp1", "cp2", "cp3"], ["w1", "w2", "w3"]
GATE = {
    "name": "approval",
    "api_version": "v1",
    "kind": "Namespace",
    "selector": "open=yes",
    "that": "true",
    "timeout": 60,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("rollout"), BARE, no_storage=True, in_memory=True) as running:
        yield running


@pytest.fixture(scope="module")
def checkpoint(cluster):
    return Checkpoint(cluster.lab)


def leader_of(cluster):
    return next(host for host, row in cluster.rows().items() if row["etcd"] == "leader")


@pytest.mark.parametrize("with_hooks", [False, True])
def test_the_leader_goes_last_and_workers_go_in_waves_of_talos_max_unavailable(cluster, checkpoint, with_hooks):
    def case(monkeypatch):
        reboot, in_maintenance, leader = passes._reboot, {}, leader_of(cluster)
        assert leader != CONTROLPLANES[-1]

        def look_and_reboot(rotation, step, node):
            in_maintenance[node.name] = sorted(
                host for host, entry in cluster.entries().items() if "maintenance" in entry["journal"]
            )
            reboot(rotation, step, node)

        monkeypatch.setattr(passes, "_reboot", look_and_reboot)
        hooks = write_hooks(cluster.project) if with_hooks else {}
        run = cluster.project.run(
            "rotate", talos_rotate="tokens", talos_confirm="lab", talos_max_unavailable=2, **hooks
        )

        restarted = cluster.restarted()
        assert restarted[:3] == [*(host for host in CONTROLPLANES if host != leader), leader]
        assert sorted(restarted[3:]) == WORKERS
        assert [in_maintenance[host] for host in CONTROLPLANES] == [[host] for host in CONTROLPLANES]
        assert sorted(len(in_maintenance[host]) for host in WORKERS) == [1, 2, 2]
        assert len(hooks_in(run)) == (12 if with_hooks else 0)
        assert_settled(cluster)

    checkpoint.run(case, pytest.MonkeyPatch())


def test_each_pass_of_the_etcd_ca_takes_the_leader_of_that_moment_last(cluster, checkpoint):
    def case():
        leaders = []

        def note_leader():
            leaders.append(leader_of(cluster))

        with (
            rotating.calling_after("switch", note_leader),
            rotating.calling_after("etcd accept", note_leader),
            rotating.calling_after("etcd issue", note_leader),
        ):
            assert rotating.rotate(cluster, "etcd_ca")["finished"]
        restarted = cluster.restarted()
        assert (sorted(restarted), restarted[2::3]) == (sorted(CONTROLPLANES * 3), leaders)
        assert_settled(cluster)

    checkpoint.run(case)


@pytest.mark.parametrize("with_hooks", [False, True])
def test_no_node_reboots_while_a_gate_is_closed(tmp_path, with_hooks):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True) as cluster:
        cluster.lab.expect("quorum-lost")
        hooks = write_hooks(cluster.project) if with_hooks else {}
        variables = {**REQUEST, "talos_rotate": "tokens", "talos_gates": [GATE], **hooks}

        run = cluster.project.fail("rotate", **variables).says("gate approval: no Namespace matches")

        assert (hooks_in(run), cluster.restarted(), cluster.out_of_service()) == ([], [], set())
        assert not cluster.is_locked()
        cluster.lab.kubectl("label", "namespace", "default", "open=yes")
        cluster.project.run("rotate", **variables)
        assert cluster.restarted() == ["cp1", "w1"]
        assert_settled(cluster)
