"""A route with patches that only a later version knows, an image of one's own, a contract move, and single nodes."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.interruptions.clusters import PAIR
from support.lab import needs_talosctl
from support.memory.forks import Checkpoint
from support.routes import FOLLOW, ModuleRun, follow_route, snapshots, versions

pytestmark = [pytest.mark.extended, needs_talosctl(13, 14)]

STEPS = ["Talos v1.12.6 to v1.13.11", "Talos v1.13.11 to v1.14.0"]
SYSCTL = {"apiVersion": "v1alpha1", "kind": "SysctlConfig", "params": {"vm.max_map_count": "262144"}}
GATE = {"cluster": {"apiServer": {"extraArgs": {"feature-gates": "GenericWorkload=true"}}}}
LABEL = {"machine": {"nodeLabels": {"rack": "a"}}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with PAIR.but(talos_patches=[LABEL]).built(tmp_path_factory.mktemp("details")) as built:
        built.project.set(talos_version="v1.14.0", **FOLLOW)
        built.lab.expect("quorum-lost")
        yield built


@pytest.fixture
def in_a_fork(cluster):
    def run(case):
        def checked():
            case()
            assert cluster.lab.audit() == []

        Checkpoint(cluster.lab).run(checked)

    return run


def assert_refused(cluster, message, **variables):
    writes = cluster.lab.command("writes")
    with pytest.raises(Refusal, match=message):
        follow_route(cluster, **variables)
    assert cluster.lab.command("writes") == writes


def test_a_document_waits_for_the_talos_that_knows_it_and_each_snapshot_stays(cluster, in_a_fork):
    def case():
        cluster.project.write("group_patches/all/sysctl.yaml", yaml.safe_dump(SYSCTL))
        run = ModuleRun(cluster, talos_backup_keep=1)
        assert run.plan() == STEPS
        assert f"2. {STEPS[1]}, with group_patches/all/sysctl.yaml, which" in run.controller.said[-1]
        run.take(1)
        assert "SysctlConfig" not in cluster.config("w1")
        run.take(2)
        assert "SysctlConfig" in cluster.config("w1")
        assert not cluster.module("talos_plan")["differs"]
        assert len(snapshots(cluster)) == 2

    in_a_fork(case)


def test_a_document_is_not_held_back_if_it_may_replace_a_setting(cluster):
    message = r"talos_patches\[0\]: it has to wait for a later step .* machine.nodeLabels.rack would change"
    assert_refused(cluster, message, talos_patches=[SYSCTL])


def test_a_new_feature_gate_waits_for_the_last_kubernetes(cluster, in_a_fork):
    def case():
        run = ModuleRun(
            cluster, talos_version="v1.13.11", talos_kubernetes_version="v1.35.2", talos_patches=[LABEL, GATE]
        )
        assert run.plan() == [STEPS[0], "Kubernetes v1.34.3 to v1.35.2"]
        run.take(1)
        assert "GenericWorkload" not in cluster.config("cp1")
        run.take(2)
        assert "GenericWorkload" in cluster.config("cp1")

    in_a_fork(case)


def test_the_contract_moves_last(cluster, in_a_fork):
    def case():
        cluster.project.set(talos_config_contract="v1.14", talos_patches=None)
        cluster.project.write("group_patches/all/label.yaml", yaml.safe_dump(LABEL))
        run = follow_route(cluster, talos_confirm_contract="v1.14")
        assert "3. Move from contract v1.12 to v1.14." in run.controller.said[0]
        assert cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]["contract"] == "v1.14"
        assert not cluster.module("talos_plan")["differs"]

    in_a_fork(case)


def test_kernel_arguments_that_only_the_second_upgrade_would_drop_are_refused_at_once(cluster):
    patch = {"machine": {"install": {"extraKernelArgs": ["quiet"], "grubUseUKICmdline": False}}}
    assert_refused(cluster, r"step 2 of the route .*: machine.install.extraKernelArgs", talos_patches=[LABEL, patch])


def test_a_last_version_without_an_image_is_refused_at_once(cluster):
    assert_refused(cluster, r"step 2 of the route .* no such installer image", talos_version="v1.14.77")


def own_image(cluster):
    return yaml.safe_load(cluster.config("w1").split("\n---")[0])["machine"]["install"]["image"].rpartition(":")[0]


def test_the_tag_of_an_own_image_follows_the_route(cluster, in_a_fork):
    def case():
        follow_route(cluster, talos_installer_image=f"{own_image(cluster)}:v1.14.0")
        assert versions(cluster) == {("v1.14.0", "v1.34.3")}

    in_a_fork(case)


@pytest.mark.parametrize("ending", [":latest", f":v1.14.0@sha256:{'0' * 64}"])
def test_an_image_that_cannot_follow_is_refused(cluster, ending):
    message = "talos_installer_image: it names one image, and the route also needs that of Talos v1.13.11"
    assert_refused(cluster, message, talos_installer_image=own_image(cluster) + ending)


@pytest.mark.parametrize("choice", [{"limit": ["w1"]}, {"talos_nodes": "w1"}])
def test_one_node_goes_ahead_and_the_others_follow_later(cluster, in_a_fork, choice):
    def case():
        cluster.new_writes()
        follow_route(cluster, **choice)
        assert {host: row["talos"] for host, row in cluster.rows().items()} == {"cp1": "v1.12.6", "w1": "v1.14.0"}
        assert {call["host"] for call in cluster.new_writes()} == {"w1"}
        follow_route(cluster)
        assert versions(cluster) == {("v1.14.0", "v1.34.3")}
        assert {call["host"] for call in cluster.new_writes()} == {"cp1"}

    in_a_fork(case)


def test_each_node_stops_at_its_own_version_and_a_rollback_goes_one_step_back(cluster, in_a_fork):
    def case():
        cluster.project.set("cp1", talos_version="v1.13.11")
        follow_route(cluster)
        assert {host: row["talos"] for host, row in cluster.rows().items()} == {"cp1": "v1.13.11", "w1": "v1.14.0"}
        cluster.module("talos_operation name=rollback", talos_nodes="w1")
        assert versions(cluster) == {("v1.13.11", "v1.34.3")}

    in_a_fork(case)
