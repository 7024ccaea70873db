"""Clusters that the release with format 1 has left in the middle of an operation are finished by this code.

That release runs from Git's history, with the real ansible-playbook, and is killed with SIGKILL.
"""

import json
import os
import signal
import subprocess

import pytest

from support.lab import Lab, wait_until
from support.paths import ROOT
from support.project import Project
from support.rolling import BARE, Rolling

FORMAT_1_COMMIT = "3a20c5f"
NODES = ("cp1", "w1", "w2")
has_history = subprocess.run(["git", "cat-file", "-e", FORMAT_1_COMMIT], cwd=ROOT, capture_output=True).returncode == 0
pytestmark = [
    pytest.mark.extended,
    pytest.mark.long,
    pytest.mark.skipif(not has_history, reason="this checkout lacks the released commit"),
]


class Released(Project):
    """The same project, with the released collection in front of this one."""

    def __init__(self, lab, collections):
        super().__init__(lab.directory)
        self.lab = lab
        folder = collections / "ansible_collections" / "bronze" / "talos"
        folder.mkdir(parents=True)
        archive = subprocess.run(["git", "archive", FORMAT_1_COMMIT], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
        self.environment["ANSIBLE_COLLECTIONS_PATH"] = str(collections)

    def record(self):
        return self.lab.get("configmap", "bronze-talos", "kube-system")

    def to_restore(self, host):
        return json.loads(self.record()["data"][f"node.{host}"])["restore"]

    def unfinished(self):
        return json.loads(self.record()["metadata"].get("annotations", {}).get("bronze.talos/errand", "{}"))

    def kill_when(self, condition, playbook, *options, **variables):
        with self.start(playbook, *options, **variables) as process:
            try:
                wait_until(lambda: process.poll() is not None or condition(), f"the middle of {playbook}", 600)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
            assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert self.record()["data"]["format"] == "1"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("released"), controlplanes=1, workers=2, in_memory=False) as lab:
        cluster, released = Rolling(lab), Released(lab, tmp_path_factory.mktemp("collections"))
        cluster.project.set(**BARE, talos_admission_guard=False)
        released.run("site")
        lab.kube("longhorn-install")
        cluster.add_volume("data", "w1", "w2")
        yield cluster, released


@pytest.fixture
def cluster(built):
    cluster, _ = built
    yield cluster
    record = cluster.lab.get("configmap", "bronze-talos", "kube-system")
    assert record["data"]["format"] == "2"
    assert "journal" not in record["data"]
    assert "bronze.talos/errand" not in record["metadata"].get("annotations", {})
    assert (cluster.out_of_service(), cluster.cordoned(), cluster.is_locked()) == (set(), set(), False)
    cluster.wait_for_volumes()
    assert cluster.lab.audit() == []


@pytest.fixture
def released(built):
    """The release refuses format 2, so it makes a new record from the live cluster."""
    cluster, released = built
    if released.record()["data"]["format"] != "1":
        released.fail("plan").says("it has format 2", "Upgrade the collection")
        cluster.lab.kubectl("delete", "configmap", "bronze-talos", "--namespace", "kube-system")
        released.run("site")
    cluster.new_writes()
    return released


def longhorn_schedules_on(cluster, host):
    return cluster.lab.get("nodes.longhorn.io", host, "longhorn-system")["spec"]["allowScheduling"]


def test_an_evacuation_is_finished_and_undone(cluster, released):
    released.kill_when(lambda: "longhorn" in released.to_restore("w1"), "evacuate", talos_nodes="w1")
    cluster.rerun("evacuate", talos_nodes="w1")
    assert (cluster.cordoned(), longhorn_schedules_on(cluster, "w1")) == ({"w1"}, False)
    cluster.project.run("resume", talos_nodes="w1")
    assert longhorn_schedules_on(cluster, "w1")


def test_an_upgrade_is_finished_without_a_second_reboot(cluster, released):
    for host in ("w1", "w2"):
        cluster.project.set(host, talos_version="v1.12.7")
    with cluster.fault("slow-reboot", "w1", value=5):
        released.kill_when(lambda: cluster.lab.show("w1")["running"] is None, "upgrade")
    assert released.to_restore("w1")["turn"]["step"] == "changing"
    cluster.rerun("upgrade")
    assert cluster.restarted() == ["w1", "w2"]
    assert [cluster.rows()[host]["talos"] for host in ("w1", "w2")] == ["v1.12.7", "v1.12.7"]


def test_an_upgrade_that_talos_dropped_during_the_pull_is_sent_again(cluster, released):
    cluster.project.set("w1", talos_version="v1.12.8")
    slot, calls = cluster.lab.show("w1")["running"], len(cluster.lab.calls("Upgrade"))
    with cluster.fault("slow-pull", "w1", value=5):
        released.kill_when(lambda: len(cluster.lab.calls("Upgrade")) > calls, "upgrade")
    assert released.to_restore("w1")["turn"]["step"] == "changing"
    cluster.new_writes()
    cluster.rerun("upgrade")
    assert cluster.restarted() == ["w1"]
    # A second install would have gone back to the first slot.
    assert cluster.lab.show("w1")["running"] != slot
    assert cluster.rows()["w1"]["talos"] == "v1.12.8"


def test_a_shutdown_is_finished_and_undone(cluster, released):
    cluster.lab.expect("quorum-lost")
    released.kill_when(released.unfinished, "shutdown", talos_confirm="lab")
    cluster.project.fail("reboot", talos_nodes="w1").says("it is shut down, or on its way")
    cluster.rerun("shutdown", talos_confirm="lab")
    assert {call["host"] for call in cluster.new_writes() if call["rpc"] == "Shutdown"} == set(NODES)
    for host in NODES:
        cluster.lab.fault("up", host)
    cluster.project.run("startup")


def test_a_rotation_is_finished_from_the_middle_of_its_reboots(cluster, released):
    cluster.lab.expect("quorum-lost")
    secrets = cluster.project.cluster_dir / "secrets.yaml"
    old = secrets.read_text()
    request = {"talos_rotate": "talos_ca,tokens", "talos_confirm": "lab", "talos_allow": "downtime"}
    released.kill_when(lambda: any(call["host"] == "w1" for call in cluster.lab.calls("Reboot")), "rotate", **request)
    assert "switch" in released.unfinished()["saved"]["finished"]
    cluster.rerun("rotate", **request).says("Going on with the rotation of talos_ca, tokens")
    assert cluster.restarted() == list(NODES)
    assert secrets.read_text() != old
    assert not cluster.module("talos_plan")["differs"]
