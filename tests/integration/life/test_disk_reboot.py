"""replace_disk.yml reboots its node like any other playbook: between the user's hooks, and inside the window."""

from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Problem, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.disk_replacement import ReplaceDisk
from support.hooks import around, failing_on, hooks_in, watch_hooks, write_hooks
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster
from support.storage_site import Site

REQUEST = {"talos_nodes": "w2", "talos_confirm": "w2"}
ARTIFACT = "bronze_talos_replace_disk"
CLOSED = {"talos_window_end": "2000-01-01T00:00:00Z"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("disk"), BARE, controlplanes=1, workers=2, in_memory=True) as running:
        running.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        running.lab.kube("longhorn-install")
        running.add_volume("db", "w1", "w2")
        yield running


@pytest.fixture(scope="module")
def checkpoint(cluster):
    return Checkpoint(cluster.lab)


def replace_disk(cluster, **variables):
    return cluster.module("talos_operation name=replace_disk", **REQUEST, **variables)


def empty_and_swap(cluster):
    assert replace_disk(cluster)["state"] == "waiting"
    cluster.lab.fault("swap-disk", "w2")


def assert_replaced(cluster):
    assert (Site(cluster.lab).holders("db"), cluster.robustness()) == (["w1", "w2"], {"db": "healthy"})
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert (cluster.lab.audit(), cluster.is_locked()) == ([], False)


def test_hooks_surround_the_reboot_and_the_run_holds_the_lease_meanwhile(cluster, checkpoint):
    def case():
        variables, seen = {**REQUEST, **write_hooks(cluster.project)}, []
        run = cluster.project.run("replace_disk", **variables)
        assert (hooks_in(run), run.artifact(ARTIFACT), cluster.is_locked()) == ([], {"state": "waiting"}, False)
        cluster.lab.fault("swap-disk", "w2")

        def at_hook(*_):
            seen.append((cluster.restarted(), cluster.is_locked(), cluster.cordoned()))

        run = watch_hooks(cluster, at_hook, "replace_disk", **variables)

        assert (hooks_in(run), run.artifact(ARTIFACT)) == (around("w2"), {"state": "replaced"})
        assert seen == [([], True, {"w2"}), (["w2"], True, {"w2"})]
        assert_replaced(cluster)

    checkpoint.run(case)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_after_a_hook_has_failed_the_node_stays_out_and_the_next_run_finishes_it(cluster, checkpoint, moment):
    def case():
        empty_and_swap(cluster)
        hooks = write_hooks(cluster.project, **{moment: [failing_on("w2")]})
        cluster.project.fail("replace_disk", **REQUEST, **hooks).says("the user's check failed")
        assert (cluster.cordoned(), cluster.is_locked()) == ({"w2"}, False)

        run = cluster.project.run("replace_disk", **REQUEST, **write_hooks(cluster.project))

        assert (hooks_in(run), cluster.restarted()) == (around("w2"), ["w2"])
        assert_replaced(cluster)

    checkpoint.run(case)


def test_after_the_window_the_reboot_is_left_for_the_next_run(cluster, checkpoint):
    def case():
        empty_and_swap(cluster)
        run = cluster.project.run("replace_disk", **REQUEST, **CLOSED, **write_hooks(cluster.project))
        outcome = replace_disk(cluster, **CLOSED)

        run.says("w2 is left for the next run")
        assert "blank disk" not in run.text
        assert (run.artifact(ARTIFACT), outcome["state"]) == ({"state": "waiting"}, "waiting")
        assert (hooks_in(run), cluster.restarted(), cluster.cordoned()) == ([], [], {"w2"})
        assert replace_disk(cluster)["state"] == "replaced"
        assert_replaced(cluster)

    checkpoint.run(case)


@pytest.mark.extended
def test_a_pause_lets_a_begun_replacement_end_but_holds_back_an_upgrade_of_its_node(cluster, checkpoint):
    def case():
        empty_and_swap(cluster)
        cluster.module("talos_pause")
        cluster.module("talos_upgrade", "w2", talos_version="v1.12.7")
        assert cluster.restarted() == []
        assert replace_disk(cluster)["state"] == "replaced"
        assert_replaced(cluster)
        with pytest.raises(Refusal, match="it is paused by"):
            cluster.module("talos_operation name=replace_disk", talos_nodes="w1", talos_confirm="w1")

    checkpoint.run(case)


def test_check_mode_runs_no_hook(cluster, checkpoint):
    def case():
        empty_and_swap(cluster)
        writes = cluster.lab.command("writes")
        run = cluster.project.run("replace_disk", "--check", **REQUEST, **write_hooks(cluster.project))
        assert (hooks_in(run), run.artifact(ARTIFACT), bool(run.changed)) == ([], {"state": "replaced"}, True)
        assert cluster.lab.command("writes") == writes

    checkpoint.run(case)


def test_a_closed_gate_or_a_missing_hook_stops_it_before_the_disk_is_emptied(cluster, checkpoint):
    def case():
        gate = {"name": "never", "api_version": "v1", "kind": "Namespace", "that": "false", "timeout": 1}
        with pytest.raises(DeadlineExpired, match="gate never"):
            replace_disk(cluster, talos_gates=[gate])
        with pytest.raises(Refusal, match="talos_after_node_tasks: there is no file"):
            replace_disk(cluster, talos_after_node_tasks="missing.yml")
        assert (Site(cluster.lab).holders("db"), cluster.out_of_service()) == (["w1", "w2"], set())

    checkpoint.run(case)


def test_the_disk_that_follows_an_unusable_one_gets_a_reboot_of_its_own(cluster, checkpoint):
    def case():
        empty_and_swap(cluster)
        refusal = Refusal(Problem("u-longhorn", "Talos cannot provision it"))
        with mock.patch.object(ReplaceDisk, "_mounted_volume", side_effect=refusal), pytest.raises(Refusal):
            replace_disk(cluster)
        assert cluster.restarted() == ["w2"]

        assert replace_disk(cluster)["state"] == "replaced"

        assert cluster.restarted() == ["w2"]
        assert_replaced(cluster)

    checkpoint.run(case)
