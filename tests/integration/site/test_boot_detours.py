"""Installs, bootstraps and restores on machines that are slow, half up, or not as blank as they look."""

from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients import snapshot_transfer
from lab import programs
from support.lab import Lab, needs_talosctl
from support.rolling import BARE, Rolling, running_cluster


@contextmanager
def blank(directory, **options):
    with Lab(directory, **{"controlplanes": 1, "workers": 0, **options}) as lab:
        cluster = Rolling(lab)
        cluster.project.set(**BARE)
        cluster.module("talos_secrets")
        yield cluster
        assert lab.audit() == []


@pytest.mark.parametrize(
    "version", [pytest.param("v1.13.9", marks=needs_talosctl(13)), pytest.param("v1.14.0", marks=needs_talosctl(14))]
)
def test_an_install_is_not_over_while_its_reboot_is_still_ahead(tmp_path, version):
    with blank(tmp_path, talos_version=version) as cluster:
        cluster.lab.fault("slow-install", "cp1", "4")
        cluster.module("talos_patch", "cp1")
        assert cluster.lab.show("cp1")["running"] == "A"


def test_an_unmounted_data_folder_is_not_taken_for_an_empty_one(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=2, workers=0) as cluster:
        lab = cluster.lab
        lab.fault("wipe", "cp1")
        lab.fault("slow-mount", "cp2", "600")
        lab.fault("down", "cp2")
        lab.fault("up", "cp2")
        cluster.project.fail("site").says("has not mounted its partition EPHEMERAL yet")
        assert cluster.new_writes() == []


def test_a_bootstrap_that_finds_the_port_closed_is_sent_again_and_a_late_control_plane_is_rebooted(tmp_path):
    with blank(tmp_path, controlplanes=3) as cluster:
        lab = cluster.lab
        for host in ("cp1", "cp2", "cp3"):
            cluster.module("talos_patch", host)
        lab.fault("closed-at-bootstrap", "cp1")
        lab.fault("slow-etcd", "cp1", "3")
        lab.fault("etcd-gave-up", "cp3")
        cluster.new_writes()
        cluster.project.run("site", talos_wait_timeout=60).says("cp3 has stopped waiting for etcd")
        assert [(call["host"], call["rpc"]) for call in cluster.new_writes()] == [
            ("cp1", "Bootstrap"),
            ("cp1", "Bootstrap"),
            ("cp3", "Reboot"),
        ]
        assert cluster.rows()["cp3"]["etcd"] == "follower"
        assert cluster.out_of_service() == cluster.cordoned() == set()


def test_a_restore_that_is_slow_to_start_gets_no_second_upload(tmp_path, monkeypatch):
    send = snapshot_transfer.bootstrap_from

    def without_reply(*arguments):
        send(*arguments)
        raise Unreachable("error executing bootstrap: EOF")

    with running_cluster(tmp_path, BARE, controlplanes=1, workers=0) as cluster:
        snapshot = cluster.module("talos_backup")["path"]
        cluster.lab.fault("wipe", "cp1")
        cluster.lab.fault("slow-etcd", "cp1", "14")
        monkeypatch.setattr(snapshot_transfer, "bootstrap_from", without_reply)
        cluster.module(
            "talos_operation name=restore", talos_snapshot=snapshot, talos_confirm="lab", talos_wait_timeout=24
        )
        assert len(cluster.lab.calls("EtcdRecover")) == 1
        assert cluster.lab.audit() == []


@pytest.mark.parametrize("boot", ["disk", "pxe"])
def test_a_machine_with_talos_on_a_disk_keeps_it_and_the_plan_says_so(tmp_path, boot):
    with blank(tmp_path) as cluster:
        if boot == "pxe":
            cluster.lab.fault("pxe", "cp1")
        cluster.lab.fault("disk-image", "cp1", "v1.12.3")
        with pytest.raises(Refusal, match="has Talos on /dev/sda, so it would install nothing on /dev/nvme0n1"):
            cluster.module("talos_plan", talos_install_disk="/dev/nvme0n1")
        warnings = []
        result = cluster.module("talos_patch", "cp1", talos_version="v1.12.7")
        cluster.module("talos_bootstrap", warnings=warnings)
        running = "v1.12.6" if boot == "pxe" else "v1.12.3"
        assert "not installed: it keeps the Talos on /dev/sda" in result["diff"]["prepared"]
        assert result["waits_for_upgrade"] == [f"Talos {running} to v1.12.7"]
        assert f"it runs Talos {running}" in " ".join(warnings)

        cluster.lab.fault("clear", "cp1")
        cluster.lab.fault("iso-first", "cp1")
        cluster.lab.fault("down", "cp1")
        cluster.lab.fault("up", "cp1")
        with pytest.raises(Refusal, match="A Talos ISO halts"):
            cluster.module("talos_plan")


def test_longhorn_gets_its_whole_disk_on_a_talos_that_knows_no_per_cent(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, talos_version="v1.11.5") as cluster:
        volume = cluster.project.talosctl(cluster.lab.address("w1"), "get", "volumestatus", "u-longhorn")
        assert "1.0 TB" in volume
        cluster.project.set("w1", talos_version="v1.12.6")
        cluster.module("talos_patch", "w1")
        cluster.module("talos_upgrade", "w1")
        assert not cluster.module("talos_plan")["differs"]


@needs_talosctl(14)
def test_talosctl_1_14_finishes_the_removal_of_an_older_node_and_refuses_only_to_install_it(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True) as cluster:
        cluster.project.set(talos_talosctl=str(programs.own_talosctl(14)))
        for _ in range(2):
            cluster.project.run("remove", talos_nodes="w1", talos_confirm="w1")
        assert (cluster.entries()["w1"]["state"], cluster.lab.get("node", "w1")) == ("removed", None)
        assert cluster.rows()["w1"]["stage"] == "maintenance"
        assert not cluster.module("talos_plan")["differs"]
        upgrade = cluster.module("talos_operation name=upgrade")
        assert (upgrade["changed"], upgrade["steps"]) == (False, {})
        with pytest.raises(Refusal, match=r"w1: .* cannot be read .*talos_talosctl: .* needs talosctl v1\.13 or older"):
            cluster.module("talos_plan purpose=apply", talos_confirm="w1")
        assert cluster.lab.audit() == []
