"""What a route refuses before its first write, and what it holds back from its earlier steps."""

from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.routes import FOLLOW, NEW, OLD, ModuleRun, follow_route

TALOS = "Talos v1.11.6 to v1.12.6"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with OLD.built(tmp_path_factory.mktemp("behind")) as built:
        built.project.set(**NEW)
        built.lab.expect("quorum-lost")
        yield built


@contextmanager
def refused(cluster, match):
    writes = cluster.lab.command("writes")
    with pytest.raises(Refusal, match=match):
        yield
    assert cluster.lab.command("writes") == writes


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"talos_patches": [{"machine": {"kubelet": {"extraArgs": {"pod-infra-container-image": "pause"}}}}]},
            r"step 3 of the route \(Kubernetes v1.34.\d+ to v1.35.2\): talos_patches\[0\]: pod-infra-container-image",
        ),
        ({"talos_config_contract": "v1.12"}, "the route would end with the move from contract v1.11 to v1.12"),
        ({"talos_before_node_tasks": "/nonexistent.yml"}, "there is no file"),
    ],
    ids=["a removed flag", "a contract without consent", "a missing hook"],
)
def test_what_a_later_step_would_refuse_is_refused_before_the_first(cluster, variables, message):
    with refused(cluster, message):
        follow_route(cluster, **FOLLOW, **variables)


def test_without_multi_step_a_skipped_version_is_refused_with_the_way_to_the_route(cluster):
    with refused(cluster, r"bronze.talos.versions` shows, with `.*upgrade -e talos_allow=multi_step`"):
        cluster.module("talos_operation name=upgrade", talos_allow="downtime")


def test_a_cluster_without_multi_step_gets_no_route(cluster):
    assert ModuleRun(cluster).plan() == []


def test_a_step_that_has_left_its_work_undone_stops_the_route(cluster):
    run = ModuleRun(cluster, **FOLLOW)
    assert run.plan()[0] == TALOS
    with refused(cluster, f"cp1, w1: {TALOS}: the step has ended, and the node has not taken it"):
        run.take(2)
