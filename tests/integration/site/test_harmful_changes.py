"""Configs that only the machines or the running cluster show to be harmful, and changes that must stay possible."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._talos.forms import document
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.firewalls import rule
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster

OLD_KEY, NEW_KEY = {"slot": 0, "nodeID": {}}, {"slot": 1, "static": {"passphrase": "a second way in"}}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = {**BARE, "talos_patches": [encrypted(OLD_KEY)]}
    with running_cluster(
        tmp_path_factory.mktemp("changes"), variables, controlplanes=1, workers=1, spare=1, no_storage=True
    ) as cluster:
        cluster.lab.expect("quorum-lost")
        yield cluster


@pytest.fixture
def cluster(running):
    inventory = running.project.inventory.read_text()
    running.new_writes()
    yield running
    running.project.inventory.write_text(inventory)
    assert running.lab.audit() == []


def encrypted(*keys):
    return document("VolumeConfig", name="EPHEMERAL", encryption={"provider": "luks2", "keys": list(keys)})


def add_spare(cluster, **variables):
    cluster.project.add_host("talos_worker", "spare1", ansible_host=cluster.lab.address("spare1"), **variables)


def test_a_blank_machine_is_not_installed_with_a_mistyped_mac_address(cluster):
    def select(mac):
        alias = document("LinkAliasConfig", name="lan", selector={"match": f'mac(link.permanent_addr) == "{mac}"'})
        return [alias, document("DHCPv4Config", name="lan")]

    mac = cluster.lab.machines()["spare1"]["mac"]
    add_spare(cluster, talos_patches=select("52:54:00:ff:ff:ff"))
    with pytest.raises(
        Refusal, match=rf"spare1: LinkAliasConfig/lan .* eth0 \({mac}\)\. The node would have no network"
    ):
        cluster.module("talos_patch", "spare1")
    assert cluster.new_writes() == []
    assert cluster.plan(talos_allow=["untested"])["spare1"]["action"] == "install"

    cluster.project.set("spare1", talos_patches=select(mac))
    assert cluster.plan()["spare1"]["action"] == "install"


def test_a_new_node_that_the_control_plane_shuts_out_is_refused_also_under_limit(cluster):
    cluster.project.set(
        "cp1", talos_patches=[encrypted(OLD_KEY), rule("trustd", [50001], f"{cluster.lab.address('w1')}/32")]
    )
    cluster.module("talos_patch", "cp1")
    add_spare(cluster)
    with pytest.raises(Refusal, match=r"cp1: .* closes 50001/tcp \(trustd\) to spare1"):
        cluster.module("talos_patch", "spare1")

    cluster.project.set("cp1", talos_patches=[encrypted(OLD_KEY)])
    cluster.module("talos_patch", "spare1", check_mode=True)
    cluster.module("talos_patch", "cp1")


def test_a_firewall_may_admit_a_node_on_a_network_that_only_that_node_knows(cluster):
    cluster.project.set("cp1", talos_patches=[encrypted(OLD_KEY), rule("trustd", [50001], "198.51.100.0/24")])
    with pytest.raises(Refusal, match=r"cp1: .* closes 50001/tcp \(trustd\) to w1"):
        cluster.plan()

    second = {"interface": "eth0", "dhcp": True, "addresses": ["198.51.100.21/24"]}
    cluster.project.set("w1", talos_patches=[encrypted(OLD_KEY), {"machine": {"network": {"interfaces": [second]}}}])
    cluster.module("talos_patch", "w1")
    assert cluster.plan()["cp1"]["action"] == "apply"

    cluster.project.set("w1", talos_patches=[encrypted(OLD_KEY)])
    cluster.module("talos_patch", "w1")


@pytest.mark.parametrize(
    ("key", "subnets"),
    [("podSubnets", ["10.244.0.0/16", "10.245.0.0/16"]), ("serviceSubnets", ["10.96.0.0/12", "10.112.0.0/16"])],
)
def test_a_bad_subnet_is_taken_back_without_a_reboot(cluster, key, subnets):
    patch = {"cluster": {"network": {key: subnets}}}
    for host in ("cp1", "w1"):
        config = MachineConfig(cluster.config(host))
        main = {**config.main, "cluster": {**config.main["cluster"]}}
        main["cluster"]["network"] = {**main["cluster"]["network"], key: subnets}
        edited = cluster.project.write("out/edited.yaml", config.with_document("v1alpha1", main).text)
        cluster.project.talosctl(cluster.lab.address(host), "apply-config", "--mode=no-reboot", "--file", str(edited))
    cluster.lab.sleep(30)
    with pytest.raises(Refusal, match="more than one subnet of a family"):
        cluster.plan(talos_patches=[encrypted(OLD_KEY), patch])
    with pytest.raises(Refusal, match="it is fixed once the cluster runs"):
        cluster.plan(talos_patches=[encrypted(OLD_KEY), {"cluster": {"network": {key: subnets[1:]}}}])

    for host in ("cp1", "w1"):
        # The API server does not start with the second service subnet.
        repair = {"talos_allow": ["api_down"], "talos_nodes": [host]}
        assert cluster.module("talos_patch", host, **repair)["action"] == "apply"
        assert MachineConfig(cluster.config(host)).network[key] == subnets[:1]
    assert cluster.restarted() == []


def test_a_volumes_key_is_replaced_with_two_reboots(cluster):
    with pytest.raises(Refusal, match="no key stays"):
        cluster.module("talos_patch", "w1", talos_patches=[encrypted(NEW_KEY)])
    for keys in ([OLD_KEY, NEW_KEY], [NEW_KEY]):
        cluster.project.set("w1", talos_patches=[encrypted(*keys)])
        assert cluster.module("talos_patch", "w1")["action"] == "wait"
        cluster.module("talos_upgrade", "w1")
        assert cluster.restarted() == ["w1"]
        assert MachineConfig(cluster.config("w1")).documents["VolumeConfig/EPHEMERAL"]["encryption"]["keys"] == keys


@needs_talosctl(14)
@pytest.mark.extended
def test_an_upgrade_to_talos_1_14_waits_until_the_old_mask_flag_is_replaced(tmp_path):
    def with_flag(name):
        return [{"cluster": {"controllerManager": {"extraArgs": {name: "25"}}}}]

    variables = {**BARE, "talos_patches": with_flag("node-cidr-mask-size")}
    with running_cluster(
        tmp_path, variables, controlplanes=1, workers=1, no_storage=True, talos_version="v1.12.11"
    ) as cluster:
        cluster.lab.expect("quorum-lost")
        upgrade = {"talos_version": "v1.14.0", "talos_allow": ["downtime"]}
        cluster.project.fail("upgrade", **upgrade).says("Replace it with node-cidr-mask-size-ipv4")
        cluster.project.set(talos_patches=with_flag("node-cidr-mask-size-ipv4"))
        cluster.project.fail("upgrade", **upgrade).says("the config that it runs does not fit Talos v1.14")
        assert cluster.restarted() == []

        cluster.project.run("site")
        cluster.project.run("upgrade", **upgrade)
        assert cluster.restarted() == ["cp1", "w1"]


@needs_talosctl(14)
@pytest.mark.extended
def test_empty_search_domains_are_applied_once_and_can_be_taken_back(tmp_path):
    with running_cluster(
        tmp_path, BARE, controlplanes=1, workers=1, no_storage=True, talos_version="v1.14.0"
    ) as cluster:
        for patches, stored in (
            ([document("ResolverConfig", searchDomains={"domains": []})], {"domains": []}),
            ([], None),
        ):
            cluster.project.set(talos_patches=patches)
            assert cluster.module("talos_patch", "w1")["action"] == "apply"
            assert MachineConfig(cluster.config("w1")).documents["ResolverConfig"].get("searchDomains") == stored
            assert cluster.plan()["w1"]["action"] == "none"
