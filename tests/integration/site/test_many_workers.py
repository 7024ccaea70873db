"""`site` with more workers than forks, which get a change that restarts nothing in one task."""

import re

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended
CONTROLPLANES, WORKERS = ["cp1", "cp2", "cp3"], ["w1", "w2", "w3"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("many"), BARE, no_storage=True, in_memory=True) as cluster:
        yield cluster


def watch_applies(cluster, monkeypatch, failing=None):
    """Return a list that gets the name of each host as it takes a config."""
    names = {cluster.lab.address(host): host for host in CONTROLPLANES + WORKERS}
    applied, apply_config = [], TalosApi.apply_config

    def watched(talos, target, *rest):
        if names[target.address] == failing:
            raise TalosError("its disk is full")
        apply_config(talos, target, *rest)
        applied.append(names[target.address])

    monkeypatch.setattr(TalosApi, "apply_config", watched)
    return applied


def failed_hosts(run):
    return re.findall(r"^(\S+) +: .* failed=[1-9]", run.output, re.M)


def test_control_planes_go_first_and_the_workers_skip_their_waves(cluster, monkeypatch):
    applied = watch_applies(cluster, monkeypatch)
    run = cluster.project.run("site", "--forks=2", talos_node_labels={"rack": "a"})
    assert (applied[:3], sorted(applied[3:])) == (CONTROLPLANES, WORKERS)
    assert run.changed == {*CONTROLPLANES, *WORKERS}
    waves = run.output.partition("Work through the waves]")[2].partition("TASK [")[0]
    assert "cp1" in waves
    assert "w1" not in waves


def test_a_control_plane_that_fails_leaves_the_workers_untouched(cluster, monkeypatch):
    applied = watch_applies(cluster, monkeypatch, failing="cp2")
    run = cluster.project.fail("site", "--forks=2", talos_node_labels={"rack": "b"})
    assert (applied, run.changed, failed_hosts(run)) == (["cp1"], {"cp1"}, ["cp2"])


def test_a_worker_that_fails_counts_as_failed_and_the_others_as_changed(cluster, monkeypatch):
    applied = watch_applies(cluster, monkeypatch, failing="w3")
    run = cluster.project.fail("site", "--forks=2", talos_node_labels={"rack": "c"}).says("its disk is full")
    assert (run.changed, failed_hosts(run)) == (set(applied), ["w3"])
    assert {"w1", "w2"} <= run.changed


def test_a_limit_and_a_skipped_tag_hold_for_these_workers_too(cluster, monkeypatch):
    applied, labels = watch_applies(cluster, monkeypatch), {"rack": "d"}
    cluster.project.run("site", "--forks=1", "--skip-tags=config", talos_node_labels=labels)
    assert applied == []
    run = cluster.project.run("site", "--forks=1", "--limit=w2,w3", talos_node_labels=labels)
    assert (applied, run.changed) == (["w2", "w3"], {"w2", "w3"})


def test_a_check_validates_each_config_once_and_leaves_no_verdict_to_the_next_run(cluster, monkeypatch):
    validated, validate = [], Talosctl.validation_errors
    monkeypatch.setattr(Talosctl, "validation_errors", lambda *call: validated.append(call[1]) or validate(*call))
    for _ in range(2):
        validated.clear()
        cluster.project.run("site", "--forks=2", "--check", talos_node_labels={"rack": "e"})
        assert len(validated) == len(set(validated)) > 0
