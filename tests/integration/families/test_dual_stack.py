"""Clusters with both IP families."""

from ipaddress import ip_address

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.unknown_nodes import find_unknown_nodes
from support.in_process import open_context
from support.lab import EACH_TALOS, Lab
from support.network import SYSTEM, Network
from support.rolling import BARE, Rolling

SUBNETS = {"podSubnets": ["10.244.0.0/16", "fd00:10::/56"], "serviceSubnets": ["10.96.0.0/12", "fd00:20::/112"]}
DUAL_STACK = {"cluster": {"network": SUBNETS}}


def ipv6_of(lab, host):
    return lab.machines()[host]["addresses"][1]


def families(cluster):
    return [family for family in (4, 6) if cluster.cilium_config()[f"enable-ipv{family}"] == "true"]


@pytest.mark.extended
def test_a_machine_that_would_lose_its_ipv4_lease_is_not_installed(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, network="dual-stack") as lab:
        cluster, address = Network(lab), ipv6_of(lab, "cp1")
        cluster.set("cp1", ansible_host=address)
        assert cluster.module("talos_plan")["differs"]

        link = {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0"}
        cluster.set(talos_patches=[{**link, "addresses": [{"address": f"{address}/64"}]}])
        with pytest.raises(Refusal, match="the node would have no IPv4 address"):
            cluster.module("talos_plan")


def test_a_new_cluster_is_refused_on_a_lan_without_ipv6(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0) as lab:
        Network(lab).set(talos_patches=[DUAL_STACK])
        with pytest.raises(Refusal, match="fd00:20::/112 is IPv6, and the node would have no IPv6 address"):
            Network(lab).module("talos_plan")


@pytest.mark.extended
def test_a_cilium_that_runs_without_ipv6_gets_it_only_when_it_is_told_to(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, network="dual-stack") as lab:
        cluster = Network(lab)
        cluster.set(talos_patches=[DUAL_STACK], talos_cilium_values={"ipv6": {"enabled": False}}, talos_gitops="none")
        cluster.run("site")
        # An earlier release left IPv6 off without that value, and its record lacks these keys.
        cluster.set(talos_cilium_values=None)
        forget = '{"data": {"cniFamilies": null, "cniFirstVersion": null}}'
        lab.kubectl("patch", "configmap", "bronze-talos", "--namespace", SYSTEM, "--type=merge", "--patch", forget)
        pods = cluster.pod_uids()

        assert cluster.run("site").says("Cilium runs without IPv6").changed == set()

        assert (families(cluster), cluster.pod_uids()) == ([4], pods)
        for values, wanted in (({"ipv6": {"enabled": True}}, [4, 6]), (None, [4])):
            cluster.set(talos_cilium_values=values)
            cluster.module("cni step=sync")
            assert families(cluster) == wanted


@pytest.mark.extended
def test_a_subnet_that_is_added_later_blocks_no_new_node_and_is_not_given_to_cilium(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, spare=1) as lab:
        cluster = Network(lab)
        cluster.set(talos_gitops="none")
        cluster.run("site")
        cluster.set(talos_patches=[DUAL_STACK])
        cluster.add_host("talos_worker", "w1", ansible_host=lab.address("spare1"))

        cluster.run("site").says("the node would have no IPv6 address")

        cluster.set(talos_cilium_values={"ipv6": {"enabled": True}})
        for module in ("talos_plan", "cni step=sync"):
            with pytest.raises(Refusal, match=r"the agents on cp1.* would wait for ever for an IPv6 range"):
                cluster.module(module)
        assert families(cluster) == [4]


@pytest.mark.extended
def test_a_host_that_is_not_on_record_is_known_by_its_nodes_second_address(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True, network="dual-stack") as lab:
        cluster = Network(lab)
        cluster.set(talos_patches=[DUAL_STACK], **BARE)
        cluster.set("w1", ansible_host=ipv6_of(lab, "w1"), talos_hostname=False)
        cluster.run("site")
        forget = '{"data": {"node.w1": null}}'
        lab.kubectl("patch", "configmap", "bronze-talos", "--namespace", SYSTEM, "--type=merge", "--patch", forget)
        assert find_unknown_nodes(open_context(tmp_path).session) == []


@pytest.mark.extended
@pytest.mark.parametrize("version", EACH_TALOS)
def test_a_cluster_that_is_reached_over_ipv6_is_built_upgraded_and_restored(tmp_path, version):
    with Lab(tmp_path, controlplanes=3, workers=1, network="dual-stack", talos_version=version) as lab:
        cluster, hosts = Network(lab), list(lab.machines())
        in_document = {"apiVersion": "v1alpha1", "kind": "KubeNetworkConfig", **SUBNETS}
        cluster.set(talos_patches=[in_document if version.startswith("v1.14") else DUAL_STACK])
        cluster.set(talos_kubelet_serving_certs=True)
        for host in hosts:
            cluster.set(host, ansible_host=ipv6_of(lab, host))

        cluster.run("site")

        assert families(cluster) == [4, 6]
        addresses = lab.get("node", "w1")["status"]["addresses"]
        assert [ip_address(each["address"]).version for each in addresses if each["type"] == "InternalIP"] == [4, 6]

        newer = f"{version.rpartition('.')[0]}.10"
        cluster.set(talos_version=newer)
        cluster.run("upgrade")
        assert {row["talos"] for row in Rolling(lab).rows().values()} == {newer}

        cluster.run("backup", talos_backup_dir=str(tmp_path / "backups"))
        (snapshot,) = (tmp_path / "backups").glob("*.snapshot")
        lab.kubectl("create", "configmap", "too-late")
        lab.expect("quorum-lost", "reboot-without-a-drain")
        cluster.run("restore", talos_snapshot=str(snapshot), talos_confirm="lab", talos_allow="downtime")
        assert lab.get("configmap", "too-late", "default") is None
        assert (cluster.module("talos_plan")["differs"], lab.audit()) == (False, [])
