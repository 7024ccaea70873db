"""A LAN without IPv4, from blank machines to a restore. The tests share one cluster, in order."""

from ipaddress import ip_address, ip_network

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from support.lab import Lab
from support.network import Network
from support.rolling import Rolling

HOSTS = ["cp1", "cp2", "cp3", "w1"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 3, "workers": 1, "no_storage": True, "network": "ipv6"}
    with Lab(tmp_path_factory.mktemp("ipv6"), **options) as lab:
        yield Rolling(lab)
        assert lab.audit() == []


def ready_nodes(lab):
    return [node["metadata"]["name"] for node in lab.get("nodes") if is_ready(node)]


def test_the_default_subnets_are_refused_before_the_install(cluster):
    cluster.project.fail("site").says("cp1, cp2, cp3, w1: serviceSubnets: 10.96.0.0/12 is IPv4", "would never start")
    assert cluster.lab.writes() == []


def test_site_builds_a_cluster_from_the_subnets_that_discover_drafts(cluster):
    lab, project = cluster.lab, cluster.project
    ranges = [str(ip_network(f"{lab.address(host)}/124", strict=False)) for host in ("cp1", "w1")]
    found = cluster.module("talos_discover", check_mode=True, talos_addresses=ranges)
    draft = yaml.safe_load(found["draft"])["all"]
    assert [host["ansible_host"] for host in draft["hosts"].values()] == list(map(lab.address, HOSTS))
    project.set(talos_patches=draft["vars"]["talos_patches"], talos_kubelet_serving_certs=True)
    project.set("cp2", ansible_host=ip_address(lab.address("cp2")).exploded.upper())

    project.run("site")

    network = Network(lab)
    assert ready_nodes(lab) == HOSTS
    assert {"enable-ipv4": "false", "enable-ipv6": "true"}.items() <= network.cilium_config().items()
    assert {"handover": "done", "cniFamilies": "IPv6"}.items() <= network.record().items()
    assert [bool(each["status"].get("certificate")) for each in lab.get("certificatesigningrequests")] == [True] * 4
    assert not cluster.module("talos_plan")["differs"]


def test_the_holder_of_the_vip_and_a_worker_are_upgraded(cluster):
    for host in ("cp1", "w1"):
        cluster.project.set(host, talos_version="v1.12.7")
    cluster.new_writes()
    cluster.project.run("upgrade")
    assert cluster.restarted() == ["cp1", "w1"]
    assert [host for host, row in cluster.rows().items() if row["talos"] == "v1.12.7"] == ["cp1", "w1"]


def test_a_restore_brings_back_what_the_backup_held(cluster):
    lab, backups = cluster.lab, cluster.lab.directory / "backups"
    cluster.project.run("backup", talos_backup_dir=str(backups))
    (snapshot,) = backups.glob("*.snapshot")
    lab.kubectl("create", "configmap", "too-late")
    lab.expect("quorum-lost", "reboot-without-a-drain")

    cluster.project.run("restore", talos_snapshot=str(snapshot), talos_confirm="lab", talos_allow="downtime")

    assert lab.get("configmap", "too-late", "default") is None
    assert ready_nodes(lab) == HOSTS
    assert not cluster.module("talos_plan")["differs"]
