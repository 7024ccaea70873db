"""What the engine promises for whole operations: the window, check mode, and the state that a run's tasks share."""

from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.operation import requested_disruption
from ansible_collections.bronze.talos.plugins.module_utils._engine import runner
from ansible_collections.bronze.talos.plugins.module_utils._operations.removal.remove import Remove
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.node import TalosWork
from support.in_process import open_context
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

MOVE = {"talos_config_contract": "v1.12", "talos_confirm_contract": "v1.12", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_config_contract": "v1.11"}
    options = {"controlplanes": 1, "workers": 2, "no_storage": True, "in_memory": True}
    with running_cluster(tmp_path_factory.mktemp("engine"), variables, **options) as running:
        running.in_a_fork = Checkpoint(running.lab).run
        yield running


def test_a_rollout_that_the_window_cuts_short_reports_its_change(cluster, monkeypatch):
    reboot = TalosWork.apply
    monkeypatch.setattr(TalosWork, "apply", lambda work: clock.sleep(120) or reboot(work))

    def case():
        end = (clock.now() + timedelta(seconds=60)).isoformat()
        outcome = cluster.module("talos_operation name=reboot", talos_nodes="w1,w2", talos_window_end=end)
        assert (cluster.restarted(), outcome["changed"]) == (["w1"], True)

    cluster.in_a_fork(case)


def test_check_mode_predicts_no_change_for_an_upgrade_without_work(cluster):
    assert not cluster.module("talos_operation name=upgrade", check_mode=True)["changed"]


def test_check_mode_counts_the_nodes_that_would_move_in_the_rollout_as_moved(cluster):
    warnings = []
    assert cluster.module("talos_operation name=upgrade", check_mode=True, warnings=warnings, **MOVE)["changed"]
    assert not [each for each in warnings if "not yet on contract" in each]


def test_an_upgrade_in_one_task_saves_one_snapshot(cluster):
    def case():
        cluster.module("talos_operation name=upgrade", talos_schematic=cluster.new_schematic(), talos_allow="downtime")
        assert cluster.restarted() == ["cp1", "w1", "w2"]
        assert len(list((cluster.lab.cluster_dir / "out" / "snapshots").glob("*.snapshot"))) == 1

    cluster.in_a_fork(case)


def test_a_refused_removal_does_not_make_later_drains_of_the_run_part_of_it(cluster):
    with cluster.lab.process():
        session = open_context(cluster.lab.directory).session
        node = session.cluster.workers[0]
        with pytest.raises(Refusal, match="talos_confirm"):
            runner.run(Remove(session, [node]))
        assert requested_disruption(session, node, "mine").reason == "evacuate"


def test_a_destruction_warns_that_an_unknown_worker_is_not_wiped(cluster):
    def case():
        warnings = []
        cluster.project.drop_host("w2")
        cluster.module("talos_operation name=destroy", check_mode=True, talos_confirm="lab", warnings=warnings)
        assert [each for each in warnings if each.startswith("w2") and "so it is not wiped" in each]

    cluster.in_a_fork(case)


def test_a_hook_cannot_render_configs_in_the_middle_of_a_rotation(cluster, tmp_path):
    def case():
        (hook := tmp_path / "hook.yml").write_text("- bronze.talos.talos_patch:\n")
        request = {"talos_rotate": "etcd_ca", "talos_confirm": "lab", "talos_allow": "downtime"}
        run = cluster.project.fail("rotate", talos_before_node_tasks=str(hook), **request)
        run.says("no one bundle describes the nodes")
        assert cluster.restarted() == []

    cluster.in_a_fork(case)
