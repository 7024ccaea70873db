"""From blank machines to a cluster and back, twice."""

import json
from unittest import mock

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.lease import Lease
from lab.inventory import DATA_DISK
from support.drafts import with_roles
from support.lab import EACH_TALOS, Lab, wait_until
from support.rolling import BARE, Rolling, running_cluster


def subnets(lab):
    return ",".join(f"{lab.address(host).rpartition('.')[0]}.0/24" for host in ("cp1", "w1"))


def discover(cluster, **keywords):
    keywords = {"talos_draft_file": str(cluster.lab.directory / "discovered.yml"), **keywords}
    return cluster.module("talos_discover", talos_addresses=subnets(cluster.lab), **keywords)


def data_disks(cluster):
    found = {each["address"]: each["disks"] for each in discover(cluster, check_mode=True)["machines"]}
    return [disk["partition_labels"] for disk in found[cluster.lab.address("w1")] if disk["transport"] == "nvme"]


@pytest.mark.also_real
@pytest.mark.parametrize("version", EACH_TALOS)
def test_a_draft_builds_a_cluster_and_destroy_makes_room_for_the_next(tmp_path, version):
    with Lab(tmp_path, controlplanes=1, workers=1, talos_version=version) as lab:
        cluster, draft = Rolling(lab), tmp_path / "discovered.yml"
        project, stated = cluster.project, yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
        request = {"talos_addresses": subnets(lab), "talos_cluster_name": "lab"}
        request["talos_image_factory"] = stated["talos_image_factory"]
        assert discover(cluster, check_mode=True)["changed"]
        assert not draft.exists()

        project.run("discover", **request).says("/dev/nvme0n1 (1.0 TB, nvme", lab.machines()["w1"]["mac"], "2 of 508")

        assert lab.writes() == []
        cp, worker = yaml.safe_load(draft.read_text())["all"]["hosts"]
        edited = with_roles(draft.read_text(), [cp], [worker])
        edited = "\n      talos_storage_preset: longhorn-v1\n      talos_storage_disk_selector".join(
            edited.rsplit("\n      # talos_storage_disk_selector", 1)
        )
        draft.write_text(edited)
        warnings = []
        assert not discover(cluster, warnings=warnings)["changed"]
        assert (draft.read_text(), "it exists, and is kept" in warnings[0]) == (edited, True)

        project.inventory = draft
        project.run("site", **BARE)
        assert {node["metadata"]["name"] for node in lab.get("nodes")} == {cp, worker}
        assert set(discover(cluster)["others"].values()) == {"it is not in maintenance mode"}

        cluster.new_writes()
        project.fail("destroy").says("the whole cluster would be destroyed")
        with mock.patch.dict(project.environment, ANSIBLE_STDOUT_CALLBACK="bronze.talos.progress"):
            rehearsal = project.run("destroy", "--check", talos_confirm="lab", talos_allow="wipe_data_disks")
        rehearsal.says(f"Would change: {', '.join(sorted([cp, worker]))}.")
        rehearsal.says(f"{cp}: STATE, EPHEMERAL on /dev/sda (240 GB", f"{worker}: /dev/nvme0n1 (1.0 TB", "wiped whole")
        assert cluster.new_writes() == []

        lab.expect("quorum-lost", "reboot-without-a-drain")
        bundle = (lab.cluster_dir / "secrets.yaml").read_text()
        project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        artifact = project.run("destroy", talos_confirm="lab").artifact("bronze_talos_destroy")

        assert artifact == {
            "wiped": {host: ["STATE", "EPHEMERAL"] for host in (cp, worker)},
            "lost": {cp: [], worker: []},
        }
        assert [(call["rpc"], call["host"]) for call in cluster.new_writes()] == [("Reset", "w1"), ("Reset", "cp1")]
        assert [each["installed_on"] for each in discover(cluster)["machines"]] == ["/dev/sda"] * 2
        assert data_disks(cluster) == [["u-longhorn"]]
        assert (lab.cluster_dir / "secrets.yaml").read_text() == bundle
        assert len(list(lab.cluster_dir.glob("out/snapshots/*.before-destroy.snapshot"))) == 1

        project.run("site", **BARE)
        assert len(lab.get("nodes")) == 2
        assert json.loads((lab.cluster_dir / "out" / "journal.json").read_text()) == {}
        assert lab.audit() == []


def test_destroy_spares_other_clusters_skips_no_unreachable_node_unasked_and_wipes_data_only_on_request(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=2, spare=1) as cluster:
        lab, consent = cluster.lab, {"talos_confirm": "lab", "talos_wait_timeout": 60}
        lab.expect("quorum-lost", "reboot-without-a-drain")
        cluster.project.add_host(
            "talos_worker", "twin", ansible_host=lab.address("spare1"), talos_storage_disk_selector=DATA_DISK
        )
        # Another cluster's machine, from the same bundle.
        other = {"talos_cluster_name": "other", "talos_endpoint": f"https://{lab.address('spare1')}:6443"}
        cluster.module("talos_render", talos_cluster_dir=str(lab.cluster_dir), **other)
        cluster.project.talosctl(
            lab.address("spare1"), "apply-config", "-i", "-f", lab.cluster_dir / "out/configs/twin.yaml"
        )
        lab.fault("down", "w2")
        wait_until(lambda: cluster.rows()["twin"]["stage"] == "running", "the other cluster's machine")
        cluster.new_writes()

        with pytest.raises(Refusal, match="only destroyed whole, and this run leaves out w1"):
            cluster.module("talos_operation name=destroy", limit=["cp1", "w2", "twin"], **consent)
        with pytest.raises(Refusal, match="w2: ansible_host: it cannot be wiped"):
            cluster.module("talos_operation name=destroy", **consent)
        assert cluster.new_writes() == []

        warnings, consent["talos_confirm"] = [], "lab,w2"
        with mock.patch.object(Lease, "_release") as release:
            outcome = cluster.module(
                "talos_operation name=destroy", warnings=warnings, talos_allow="wipe_data_disks", **consent
            )

        # The Lease has gone with etcd, and on real machines each attempt to reach the API would take a timeout.
        release.assert_not_called()
        assert outcome["wiped"] == {"cp1": ["STATE", "EPHEMERAL"], "w1": ["STATE", "EPHEMERAL", "/dev/nvme0n1"]}
        assert sorted(each.split(":")[0] for each in warnings) == ["twin", "w2"]
        assert data_disks(cluster) == [[]]
        assert not cluster.module("talos_operation name=destroy", **consent)["changed"]
