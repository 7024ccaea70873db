"""The guides on disk encryption, Secure Boot and sites without internet, step by step."""

import socket

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.guides import blank_machines
from support.lab import needs_talosctl

pytestmark = [
    pytest.mark.extended,
    pytest.mark.parametrize("talos", ["v1.12.6", pytest.param("v1.14.0", marks=needs_talosctl(14))]),
]


def encryption(cluster, host, document):
    return MachineConfig(cluster.config(host)).documents.get(document, {}).get("encryption")


def test_running_nodes_get_encrypted_system_volumes_and_keep_their_data(tmp_path, talos):
    with blank_machines(tmp_path, workers=2, talos_version=talos) as cluster:
        cluster.project.run("site")
        cluster.add_volume("data", "w1", "w2")
        cluster.write_patch("encrypt-disks", "group_patches/all/encryption.yaml")
        cluster.project.fail("site").says("a system volume is encrypted when it is created", "bronze.talos.reinstall")

        cluster.project.run("reinstall", talos_nodes="w1", talos_confirm="w1").says("it keeps u-longhorn")
        cluster.project.run("reinstall", talos_nodes="cp1,cp2,cp3,w2", talos_confirm="cp1,cp2,cp3,w2")
        for host in ("cp1", "w1", "w2"):
            assert encryption(cluster, host, "VolumeConfig/STATE")["keys"] == [{"slot": 0, "nodeID": {}}]
        cluster.wait_for_volumes()
        cluster.project.run("plan", talos_fail_on_drift=True)
        assert cluster.lab.audit() == []


def test_a_data_disk_is_encrypted_only_once_it_is_empty(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=3, talos_version=talos) as cluster:
        cluster.project.set(disk_passphrase='a "pass": phrase')
        cluster.write_patch("encrypt-disks", "group_patches/all/encryption.yaml")
        cluster.project.run("site")
        assert encryption(cluster, "w1", "VolumeConfig/EPHEMERAL")["provider"] == "luks2"
        cluster.add_volume("data", "w1", "w2")

        cluster.project.run("remove", talos_nodes="w1", talos_confirm="w1", talos_allow="wipe_data_disks")
        patch = cluster.write_patch("encrypt-disks", "data-encryption.yaml.j2")
        cluster.project.run("site", talos_confirm="w1")
        (key,) = encryption(cluster, "w1", "UserVolumeConfig/longhorn")["keys"]
        assert key["static"] == {"passphrase": 'a "pass": phrase'}
        cluster.wait_for_volumes()

        cluster.project.run("remove", talos_nodes="w2", talos_confirm="w2")
        cluster.project.write(f"host_patches/w2/{patch.name}", patch.read_text())
        cluster.project.fail("site", talos_confirm="w2").says("w2: the volume u-longhorn", "it is not encrypted")
        assert cluster.lab.audit() == []


def test_new_and_running_nodes_get_secure_boot(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=2, talos_version=talos) as cluster:
        for host in ("cp1", "w1"):
            cluster.lab.fault("secure-boot", host)
        documents = list(yaml.safe_load_all(cluster.block("encrypt-disks", "group_patches/all/encryption.yaml")))
        for document in documents:
            document["encryption"] |= yaml.safe_load(cluster.block("secure-boot", "The keys of a volume"))
        patch = cluster.project.write("group_patches/all/encryption.yaml", yaml.safe_dump_all(documents))
        refused = cluster.project.fail("site", talos_secure_boot=False)
        refused.says("w1: talos_secure_boot: the node uses Secure Boot", "w2: the encryption of")
        assert cluster.new_writes() == []

        for host in ("cp1", "w1"):
            cluster.project.write(f"host_patches/{host}/{patch.name}", patch.read_text())
        patch.unlink()
        cluster.project.run("site")
        assert "-secureboot/" in MachineConfig(cluster.config("w1")).installer
        assert "-secureboot/" not in MachineConfig(cluster.config("w2")).installer

        cluster.add_volume("data", "w1", "w2")
        cluster.project.set(**yaml.safe_load(cluster.block("secure-boot", "group_vars/all.yml")))
        cluster.project.run("artifacts", talos_architecture="amd64").says("metal-amd64-secureboot.iso")
        cluster.project.run("reinstall", "--check", talos_nodes="w2", talos_confirm="w2")
        cluster.project.run("evacuate", talos_nodes="w2")
        cluster.lab.fault("wipe", "w2")
        cluster.lab.fault("secure-boot", "w2")
        cluster.lab.sleep(60)
        cluster.project.run("reinstall", talos_nodes="w2", talos_confirm="w2")
        cluster.project.run("resume", talos_nodes="w2")
        assert "-secureboot/" in MachineConfig(cluster.config("w2")).installer
        cluster.wait_for_volumes()
        assert cluster.lab.audit() == []


def test_a_node_with_tpm_keys_and_a_signed_image_is_reinstalled_with_secure_boot_off(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=1, no_storage=True, talos_version=talos) as cluster:
        patch = cluster.block("encrypt-disks", "group_patches/all/encryption.yaml").replace("nodeID", "tpm")
        cluster.project.write("host_patches/w1/encryption.yaml", patch)
        cluster.project.set("w1", talos_secure_boot=True)
        cluster.project.run("site")
        cluster.project.run("reinstall", talos_nodes="w1", talos_confirm="w1")
        assert cluster.lab.audit() == []


def test_a_cluster_is_built_and_upgraded_without_a_factory(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=1, no_storage=True, talos_version=talos) as cluster:
        cluster.project.run("artifacts", talos_architecture="amd64")
        images = (cluster.project.cluster_dir / "out" / "images.txt").read_text().split()
        (installer,) = (image for image in images if "installer" in image)
        cluster.addresses["192.0.2.1"] = cluster.vip
        cluster.write_patch("offline", "offline.yaml")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            cluster.project.set(talos_image_factory=f"http://127.0.0.1:{closed.getsockname()[1]}")
            cluster.project.fail("site").says("talos_image_factory")

            cluster.project.set(talos_installer_image=installer.rpartition(":")[0])
            cluster.project.run("site")
            newer = f"{talos.rpartition('.')[0]}.8"
            cluster.project.set("w1", talos_version=newer)
            cluster.project.run("upgrade")
        assert cluster.lab.get("node", "w1")["status"]["nodeInfo"]["osImage"] == f"Talos ({newer})"
        assert cluster.lab.audit() == []
