"""diagnose on a large cluster, and on real servers."""

import json
import shutil

import pytest

from support.interruptions.clusters import Shape
from support.project import Project

pytestmark = pytest.mark.extended


def test_a_large_cluster_is_read_in_batches_even_if_one_of_its_nodes_hangs(tmp_path, monkeypatch):
    with Shape(workers=40).built(tmp_path) as cluster:
        lab, commands = cluster.lab, []
        call = lab.transport.call_talos
        monkeypatch.setattr(lab.transport, "call_talos", lambda *given: commands.append(given[1][:2]) or call(*given))
        assert cluster.module("talos_diagnose")["clusters"]["lab"]["healthy"]
        # The boot ID is read from each machine that has booted within the hour.
        assert len([each for each in commands if each[0] != "read"]) < 40
        lab.fault("hung-api", "w7")
        result = cluster.module("talos_diagnose")["clusters"]["lab"]
        assert [(each["code"], each["hosts"]) for each in result["findings"]] == [("machine-hangs", ["w7"])]
        assert result["unread"] == {}
        assert commands.count(["get", "volumestatus"]) == 2


def test_on_real_servers_a_reader_is_told_what_was_not_checked_and_still_finds_a_fault(tmp_path):
    with Shape().built(tmp_path / "lab", in_memory=False) as cluster:
        lab = cluster.lab
        cluster.project.run("credentials", talos_credentials_talosconfig=True)
        reader = lab.cluster_dir / "out" / "credentials" / "reader"
        job = Project(tmp_path / "job")
        shutil.copy(lab.inventory, job.inventory)
        job.set(talos_talosconfig=str(reader / "talosconfig"), talos_kubeconfig=str(reader / "kubeconfig"))
        run = job.run("diagnose", talos_fail_on_unhealthy=True).says("shows no problem in what could be read")
        assert run.text.count("Not checked") == run.text.count("these credentials may not read") == 1
        assert not json.loads((job.cluster_dir / "out" / "diagnosis.json").read_text())["healthy"]
        lab.fault("kubelet-down", "w1")
        job.fail("diagnose", talos_fail_on_unhealthy=True).says("1. w1: its kubelet fails its health check")
        closed = f"socks5://{lab.address('cp1')}:1080"
        job.run("diagnose", talos_proxy=closed).says("has 1 problem", "1. cp1, w1: the proxy fails")
