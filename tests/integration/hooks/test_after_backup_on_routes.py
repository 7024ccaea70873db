"""On a route, no step begins before talos_after_backup_tasks has had its snapshot."""

import pytest

from support.hook_files import write_tasks
from support.interruptions.clusters import CILIUM, Shape
from support.memory.forks import Checkpoint
from support.routes import FOLLOW, snapshots, steps_begun, versions

pytestmark = pytest.mark.extended

OLD = Shape(variables=CILIUM).but(talos_cilium_version="1.19.90", talos_cilium_sha256=None)
NEW = {"talos_cilium_version": "1.20.90", "talos_kubernetes_version": "v1.35.2"}
FAIL = {"ansible.builtin.fail": {"msg": "the upload failed"}}
UPLOAD = {"ansible.builtin.debug": {"msg": "upload {{ talos_snapshot_file }}"}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with OLD.built(tmp_path_factory.mktemp("route")) as built:
        built.lab.expect("quorum-lost")
        built.project.set(**NEW, **FOLLOW)
        built.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        yield built


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def upgrade(cluster, *hook):
    return cluster.project.attempt("upgrade", talos_after_backup_tasks=write_tasks(cluster.project, "hook", *hook))


def cilium(cluster):
    return cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]["cniVersion"]


def test_a_failed_upload_holds_each_step_back_and_the_next_run_goes_on(cluster, in_fork):
    def case():
        before = versions(cluster)
        assert upgrade(cluster, FAIL).says("The snapshot is kept").code == 2
        assert (cilium(cluster), cluster.is_locked()) == ("v1.19.90", False)

        cluster.lab.sleep(5)
        remember = {"ansible.builtin.set_fact": {"uploaded": True}}
        run = upgrade(cluster, FAIL | {"when": "uploaded is defined"}, remember, UPLOAD)
        assert (run.code, len(steps_begun(run)), run.output.count('"msg": "upload ')) == (2, 2, 1)
        assert (cilium(cluster), versions(cluster)) == ("v1.20.90", before)

        cluster.lab.sleep(5)
        run = upgrade(cluster, UPLOAD)
        assert run.says(f'"msg": "upload {snapshots(cluster)[-1]}"').code == 0
        assert {kubernetes for _, kubernetes in versions(cluster)} == {"v1.35.2"}

    in_fork(case)


def test_a_hook_that_cannot_reach_its_nas_stops_a_charts_step(cluster, in_fork):
    def case():
        # Ansible calls a host unreachable if it cannot make its temporary folder there. So nothing is dialled.
        copy = {"content": "", "dest": str(cluster.project.home / "copy")}
        run = upgrade(cluster, {"ansible.builtin.copy": copy, "vars": {"ansible_remote_tmp": "/dev/null/nas"}})
        assert (cilium(cluster), cluster.is_locked(), len(steps_begun(run))) == ("v1.19.90", False, 1)
        assert "could not reach" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)
