"""The guides that change an address and grow the control plane, step by step."""

import pytest
import yaml

from support.guides import blank_machines
from support.lab import needs_talosctl

pytestmark = pytest.mark.extended
each_contract = pytest.mark.parametrize("talos", ["v1.12.6", pytest.param("v1.14.0", marks=needs_talosctl(14))])


def move(cluster, host, last_byte):
    old = cluster.lab.address(host)
    new = f"{old.rpartition('.')[0]}.{last_byte}"
    cluster.project.set(host, ansible_host=new, talos_maintenance_address=old)
    return new


def finish_move(cluster, host, **variables):
    cluster.project.run("reboot", talos_nodes=host, **variables)
    cluster.project.set(host, talos_maintenance_address=None)


def assert_converged(cluster):
    cluster.project.run("plan", talos_fail_on_drift=True)
    cluster.project.run("status").says("Cluster prod is healthy")
    assert cluster.lab.audit() == []


def node_addresses(cluster, host):
    return [each["address"] for each in cluster.lab.get("node", host)["status"]["addresses"]]


def test_a_worker_and_a_control_plane_move(tmp_path):
    with blank_machines(tmp_path, workers=1, no_storage=True) as cluster:
        cluster.use_static_addresses()
        cluster.project.run("site")
        old = cluster.lab.address("w1")
        new = f"{old.rpartition('.')[0]}.71"
        cluster.addresses |= {"192.0.2.21": old, "192.0.2.71": new}
        cluster.project.set("w1", **yaml.safe_load(cluster.block("change-address", "inventory.yml"))["w1"])
        cluster.project.run("site").says(f"the node gives up {old}", "bronze.talos.reboot -e talos_nodes=w1")
        finish_move(cluster, "w1")
        assert new in node_addresses(cluster, "w1")

        new = move(cluster, "cp1", 72)
        cluster.project.run("site")
        finish_move(cluster, "cp1")
        assert f"https://{new}:2380" in cluster.project.talosctl(new, "etcd", "members")
        assert_converged(cluster)


def test_control_planes_whose_etcd_has_subnets_move_with_a_reboot_between_them(tmp_path):
    with blank_machines(tmp_path, workers=0, no_storage=True) as cluster:
        cluster.use_static_addresses()
        subnet = f"{cluster.vip.rpartition('.')[0]}.0/25"
        cluster.project.write(
            "group_patches/talos_controlplane/etcd.yaml", f"cluster: {{etcd: {{advertisedSubnets: [{subnet}]}}}}"
        )
        cluster.project.run("site")
        cluster.new_writes()
        second = cluster.lab.address("cp2")

        move(cluster, "cp1", 200)
        cluster.project.fail("site").says("is outside its subnets")
        move(cluster, "cp1", 71)
        move(cluster, "cp2", 72)
        cluster.project.fail("site").says("Move one control plane at a time")
        assert cluster.new_writes() == []

        cluster.project.set("cp2", ansible_host=second, talos_maintenance_address=None)
        cluster.project.run("site")
        move(cluster, "cp2", 72)
        cluster.project.fail("site").says("on cp1 it still listens on", "bronze.talos.reboot -e talos_nodes=cp1")
        cluster.project.set("cp2", ansible_host=second, talos_maintenance_address=None)
        finish_move(cluster, "cp1")
        move(cluster, "cp2", 72)
        cluster.project.run("site")
        finish_move(cluster, "cp2")
        assert_converged(cluster)


@each_contract
def test_the_only_control_plane_moves_together_with_the_endpoint(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=1, no_storage=True, talos_version=talos) as cluster:
        cluster.use_static_addresses()
        cluster.project.set(talos_endpoint=f"https://{cluster.lab.address('cp1')}:6443")
        cluster.project.run("site")
        cluster.new_writes()

        new = move(cluster, "cp1", 71)
        cluster.project.fail("site").says("cp1: talos_endpoint: it leads only to", f"Point it at {new}")
        assert cluster.new_writes() == []

        cluster.project.set(talos_endpoint=f"https://{new}:6443")
        cluster.keep_token_issuer()
        cluster.project.run("site")
        cluster.lab.expect("quorum-lost")
        finish_move(cluster, "cp1", talos_allow="downtime")
        assert f"server: https://{new}:6443" in (cluster.project.cluster_dir / "out" / "kubeconfig").read_text()
        assert_converged(cluster)


@each_contract
def test_one_control_plane_becomes_three_behind_a_vip(tmp_path, talos):
    with blank_machines(tmp_path, controlplanes=1, workers=1, spare=2, no_storage=True, talos_version=talos) as cluster:
        cluster.use_static_addresses()
        cluster.project.set(talos_endpoint=f"https://{cluster.lab.address('cp1')}:6443")
        cluster.project.run("site")
        cluster.project.run("backup")

        spares = [cluster.lab.machines()[name] for name in ("spare1", "spare2")]
        cluster.addresses |= {"192.0.2.12": spares[0]["address"], "192.0.2.13": spares[1]["address"]}
        hosts = yaml.safe_load(cluster.block("grow-control-plane", "inventory.yml"))
        for (host, variables), spare in zip(hosts.items(), spares, strict=True):
            cluster.project.add_host("talos_controlplane", host, **variables | {"talos_machine_mac": spare["mac"]})
        cluster.write_patch("grow-control-plane", "vip.yaml")
        cluster.project.run("site")

        cluster.project.set(talos_endpoint=f"https://{cluster.vip}:6443")
        cluster.project.fail("site").says("running pods hold tokens")
        cluster.keep_token_issuer()
        cluster.project.run("site")
        assert cluster.restarted() == []
        assert_converged(cluster)
        # With three members and the VIP, this needs no consent to downtime.
        cluster.project.run("reboot", talos_nodes="cp1")
        assert cluster.lab.audit() == []
