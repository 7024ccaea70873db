"""After wipe_data_disks, Rook can use the disk of an OSD again."""

from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines import zeroing
from lab import programs
from support.lab import needs_talosctl
from support.memory.forks import Checkpoint
from support.memory.lab import Killed
from support.rolling import BARE, running_cluster

CONSENT = {"talos_confirm": "lab,w1", "talos_allow": "wipe_data_disks,local_data"}
AN_HOUR = "3600"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The worker's disk holds an OSD that Ceph has purged."""
    options = {"controlplanes": 1, "workers": 1, "storage": "rook-ceph", "in_memory": True}
    with running_cluster(tmp_path_factory.mktemp("osd"), BARE, **options) as running:
        assert storage(running).prepare_osd("r-osd")
        running.lab.expect("quorum-lost", "reboot-without-a-drain")
        yield running


def storage(cluster):
    return next(machine for machine in cluster.lab.world.site.machines if machine.name == "w1").storage


def osd_disk(cluster):
    return next(disk for disk in storage(cluster).disks if disk.model == "LAB NVMe 1TB")


def run(cluster, operation, **variables):
    """Return the warnings."""
    warnings = []
    nodes = {"talos_nodes": "w1"} if operation == "remove" else {}
    cluster.module(f"talos_operation name={operation}", warnings=warnings, **CONSENT | nodes | variables)
    return " ".join(warnings)


def zeroed(cluster):
    return [device["device"] for call in cluster.lab.calls("BlockDeviceWipe") for device in call["detail"]["devices"]]


@pytest.mark.parametrize("operation", ["destroy", "remove"])
def test_a_disk_without_trim_is_overwritten(cluster, operation):
    def case():
        cluster.lab.fault("no-trim", "w1", AN_HOUR)
        assert "label" not in run(cluster, operation)
        assert (zeroed(cluster), osd_disk(cluster).label_copies) == (["nvme0n1"], set())

    Checkpoint(cluster.lab).run(case)


def test_remove_leaves_the_cluster_to_other_runs_while_it_overwrites(cluster):
    seen = []

    def look(*_):
        cluster.lab.sleep(600)
        seen.append((cluster.lab.get("lease", "bronze-talos", "kube-system"), cluster.lab.get("node", "w1")))

    def case():
        cluster.lab.fault("no-trim", "w1")
        with mock.patch.object(zeroing, "_zero", side_effect=look):
            run(cluster, "remove")
        assert seen == [(None, None)]

    Checkpoint(cluster.lab).run(case)


def test_a_disk_with_trim_needs_only_the_reset(cluster):
    def case():
        run(cluster, "destroy")
        assert (zeroed(cluster), osd_disk(cluster).label_copies) == ([], set())

    Checkpoint(cluster.lab).run(case)


def test_with_zeroing_off_the_run_says_how(cluster):
    def case():
        cluster.lab.fault("no-trim", "w1")
        assert "--method ZEROES" in run(cluster, "destroy", talos_storage_zero_osd_disks=False)
        assert (zeroed(cluster), osd_disk(cluster).label_copies) == ([], {"r-osd"})

    Checkpoint(cluster.lab).run(case)


def test_an_osd_on_a_whole_disk_is_overwritten_and_one_beside_talos_is_named(cluster):
    def case():
        cluster.lab.fault("no-trim", "w1")
        disk, system = osd_disk(cluster), storage(cluster).system
        disk.clear()
        disk.signature = "bluestore"
        system.partitions["r-osd"], system.signatures["r-osd"] = 2**30, "bluestore"
        cluster.lab.fault("down", "w1")
        cluster.lab.fault("up", "w1")
        cluster.lab.sleep(60)
        assert "It also holds Talos" in run(cluster, "destroy")
        assert zeroed(cluster) == ["nvme0n1"]

    Checkpoint(cluster.lab).run(case)


def rename(disk):
    disk.name = "nvme7n1"


def exchange(disk):
    disk.serial = "ANOTHER"


def reuse(disk):
    disk.signature = "xfs"


@pytest.mark.parametrize(
    ("operation", "change", "devices", "warning"),
    [
        ("destroy", rename, ["nvme7n1"], ""),
        ("remove", rename, ["nvme7n1"], ""),
        ("destroy", exchange, [], "cannot be found again"),
        ("destroy", reuse, [], "it now holds one xfs volume"),
    ],
)
def test_after_a_kill_only_the_same_blank_disk_is_overwritten(cluster, operation, change, devices, warning):
    def case():
        cluster.lab.fault("no-trim", "w1")
        with mock.patch.object(zeroing, "_zero", side_effect=Killed), pytest.raises(Killed):
            run(cluster, operation)
        cluster.lab.sleep(600)
        change(osd_disk(cluster))
        assert warning in run(cluster, operation)
        assert zeroed(cluster) == devices

    Checkpoint(cluster.lab).run(case)


def test_a_disk_that_was_in_use_again_is_not_overwritten_for_an_old_interrupted_run(cluster):
    def case():
        cluster.lab.fault("no-trim", "w1")
        with mock.patch.object(zeroing, "_zero", side_effect=Killed), pytest.raises(Killed):
            run(cluster, "remove")
        cluster.lab.sleep(600)
        warnings = []
        # Another storage system takes the whole disk, and writes no signature that Talos knows.
        cluster.module("talos_patch", "w1", warnings=warnings, talos_confirm="w1", talos_storage_preset="")
        cluster.lab.fault("wipe", "w1")
        cluster.lab.sleep(600)
        run(cluster, "destroy")
        assert zeroed(cluster) == []
        assert "did not finish overwriting it" in " ".join(warnings)

    Checkpoint(cluster.lab).run(case)


@pytest.mark.extended
def test_with_the_real_talosctl_rook_gets_its_osd_back_after_a_rebuild(tmp_path):
    options = {"controlplanes": 1, "workers": 1, "storage": "rook-ceph", "in_memory": False}
    with running_cluster(tmp_path, BARE, **options) as cluster:
        lab = cluster.lab
        cluster.module("gitops step=export", talos_gitops="argocd")
        lab.kube("rook-install", "from", lab.cluster_dir / "gitops")
        lab.fault("no-trim", "w1")
        lab.expect("quorum-lost", "reboot-without-a-drain", "Ceph unavailable")
        cluster.project.run("destroy", **CONSENT).says("holds an OSD and has no TRIM")
        assert zeroed(cluster) == ["nvme0n1"]
        cluster.project.run("site")
        cluster.module("gitops step=export", talos_gitops="argocd")
        lab.kube("rook-install", "from", lab.cluster_dir / "gitops")
        assert cluster.ceph_health() == "HEALTH_OK"


@needs_talosctl(14)
def test_the_plan_warns_if_no_client_could_overwrite_the_disk_in_maintenance_mode(cluster):
    def case():
        cluster.lab.fault("no-trim", "w1")
        warnings = run(cluster, "remove", check_mode=True, talos_talosctl=str(programs.own_talosctl(14)))
        assert "reading an older Talos in maintenance mode needs talosctl v1.13 or older" in warnings

    Checkpoint(cluster.lab).run(case)
