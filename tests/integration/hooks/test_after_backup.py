"""talos_after_backup_tasks gets each snapshot that a playbook saves, once."""

import hashlib
import re
from pathlib import Path

import pyrage
import pytest
from integration.rotation import rotating

from support.hook_files import write_tasks
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster
from support.second_cluster import add_second_cluster

pytestmark = pytest.mark.extended

FAIL = {"ansible.builtin.fail": {"msg": "the upload failed"}}
UPLOAD = {"ansible.builtin.debug": {"msg": "upload {{ talos_snapshot_checksum }} {{ talos_snapshot_file }}"}}
CONSENT = {"talos_confirm": "lab", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("after"), BARE, in_memory=True, **options) as cluster:
        cluster.lab.expect("quorum-lost")
        cluster.project.set(talos_after_backup_tasks=write_tasks(cluster.project, "upload", UPLOAD))
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        yield cluster


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def uploads(run):
    """Each checksum and file that the hook saw."""
    return re.findall(r'"msg": "upload (\w+) (.+)"', run.output)


def snapshots(cluster, folder="clusters/lab/out/snapshots"):
    files = sorted(Path(cluster.lab.directory, folder).glob("etcd-*"))
    assert files
    return [(hashlib.sha256(file.read_bytes()).hexdigest(), str(file)) for file in files]


def use_hook(cluster, *tasks):
    cluster.project.set(talos_after_backup_tasks=write_tasks(cluster.project, "other", *tasks))


def test_the_hook_sees_the_encrypted_file_whatever_its_folder_is_called(cluster, in_fork):
    def case():
        folder, recipient = "my {{ snapshots }}", str(pyrage.x25519.Identity.generate().to_public())
        cluster.project.set(talos_backup_dir="my {{ '{{' }} snapshots }}", talos_backup_recipients=recipient)
        assert uploads(cluster.project.run("backup", "--check")) == []
        assert uploads(cluster.project.run("backup")) == snapshots(cluster, folder)

    in_fork(case)


def test_the_hook_can_verify_the_snapshot_and_a_verification_does_not_run_it(cluster, in_fork):
    def case():
        use_hook(cluster, {"bronze.talos.talos_verify_snapshot": {"snapshot": "{{ talos_snapshot_file }}"}}, UPLOAD)
        assert uploads(cluster.project.run("backup")) == snapshots(cluster)
        verified = cluster.project.run("backup", talos_verify="latest")
        assert (uploads(verified), verified.artifact("bronze_talos_result")["playbook"]) == ([], "verify")

    in_fork(case)


@pytest.mark.parametrize(
    ("hook", "words"),
    [(FAIL, "The snapshot is kept"), (None, "there is no file"), ({"not.installed.upload": None}, "cannot load it")],
)
def test_a_hook_that_fails_or_cannot_run_fails_the_run_and_keeps_the_snapshot(cluster, in_fork, hook, words):
    def case():
        cluster.project.set(talos_after_backup_tasks=write_tasks(cluster.project, "bad", hook) if hook else "typo.yml")
        run = cluster.project.fail("backup")
        assert run.artifact("bronze_talos_backup")["snapshots"] == [file for _, file in snapshots(cluster)]
        assert words in run.artifact("bronze_talos_backup")["errors"]["cp1"]
        assert words in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


def test_a_hook_whose_path_cannot_be_looked_up_does_not_cost_the_snapshot(cluster, in_fork):
    def case():
        # Root may read every folder, so a name that is too long stands in for a folder that is closed.
        cluster.module("talos_backup", talos_after_backup_tasks="x" * 300)
        assert len(snapshots(cluster)) == 1

    in_fork(case)


@pytest.mark.parametrize("limit", [[], ["--limit", "cp1,w1"]])
def test_a_backup_whose_hook_cannot_reach_its_nas_still_runs_the_finish_hook(cluster, in_fork, limit):
    def case():
        if not limit:
            cluster.project.set(talos_schedule_on_controlplanes=True)
            for host in ("w1", "w2"):
                cluster.project.drop_host(host)
        # Ansible calls a host unreachable if it cannot make its temporary folder there. So nothing is dialled.
        copy = {"content": "", "dest": str(cluster.project.home / "copy")}
        use_hook(cluster, {"ansible.builtin.copy": copy, "vars": {"ansible_remote_tmp": "/dev/null/nas"}}, UPLOAD)
        finish = write_tasks(cluster.project, "finish", {"ansible.builtin.debug": {"var": "talos_result.summary"}})
        run = cluster.project.fail("backup", *limit, talos_finish_tasks=finish)
        assert uploads(run.says("UNREACHABLE", '"talos_result.summary": "backup: lab failed.')) == []
        assert "could not reach" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


@pytest.mark.parametrize("variables", [{}, {"talos_version": "new"}])
def test_a_cluster_that_fails_leaves_the_other_its_upload(cluster, in_fork, variables):
    def case():
        add_second_cluster(cluster.project, cluster.lab, **variables)
        run = cluster.project.fail("backup")
        assert uploads(run) == snapshots(cluster)
        outcomes = {name: each["outcome"] for name, each in run.artifact("bronze_talos_result")["clusters"].items()}
        assert outcomes["lab"] == "succeeded" != outcomes["edge"]

    in_fork(case)


def test_an_upgrade_touches_no_node_until_its_snapshot_is_uploaded(cluster, in_fork):
    def case():
        cluster.project.set(talos_schematic=cluster.new_schematic())
        use_hook(cluster, FAIL)
        cluster.project.fail("upgrade", **CONSENT).says("The snapshot is kept")
        assert (cluster.restarted(), cluster.is_locked(), len(snapshots(cluster))) == ([], False, 1)

        cluster.lab.sleep(5)
        use_hook(cluster, {"block": [FAIL], "rescue": [UPLOAD]})
        run = cluster.project.run("upgrade", **CONSENT)
        assert uploads(run) == snapshots(cluster)[1:]
        assert sorted(cluster.restarted()) == ["cp1", "w1", "w2"]

    in_fork(case)


@pytest.mark.parametrize("playbook", ["defrag", "shutdown", "destroy"])
def test_other_playbooks_hand_their_snapshots_over_as_they_end(cluster, in_fork, playbook):
    def case():
        cluster.lab.kube("etcd-size", str(2**30), str(2**27))
        assert uploads(cluster.project.run(playbook, **CONSENT)) == snapshots(cluster)

    in_fork(case)


def test_a_restore_is_done_although_the_upload_of_what_it_replaced_fails(cluster, in_fork):
    def case():
        cluster.module("talos_backup")
        use_hook(cluster, UPLOAD, FAIL)
        run = cluster.project.fail("restore", talos_snapshot="latest", **CONSENT)
        assert uploads(run) == [each for each in snapshots(cluster) if ".before-restore." in each[1]] != []
        assert "The snapshot is kept" in run.artifact("bronze_talos_result")["failure"]["msg"]
        assert "Bootstrap" in cluster.new_rpcs()

    in_fork(case)


def test_the_snapshot_of_a_playbook_that_fails_is_handed_over_too(cluster, in_fork):
    def case():
        cluster.lab.fault("slow-stop", "w1", "600")
        use_hook(cluster, UPLOAD, FAIL)
        run = cluster.project.fail("shutdown", talos_wait_timeout=30, **CONSENT)
        assert uploads(run) == snapshots(cluster)
        assert "the machines to go off" in run.artifact("bronze_talos_result")["failure"]["msg"]

    in_fork(case)


def test_a_rotation_hands_over_the_snapshots_from_before_and_after(cluster, in_fork):
    def case():
        cluster.lab.expect(*rotating.GAPS)
        seen = uploads(cluster.project.run("rotate", talos_rotate="all", **CONSENT))
        assert seen == snapshots(cluster)
        assert [".before-rotation." in file for _, file in seen] == [True, False]

    in_fork(case)
