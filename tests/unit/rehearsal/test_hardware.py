"""The machines of a rehearsal fit their inventory, as the lab's Talos judges it."""

from ipaddress import ip_network
from pathlib import Path

import pytest
import yaml

from lab.layout import LabError
from lab.rehearsal.blueprint import fitted_to
from lab.rehearsal.disks import disks_of
from lab.rehearsal.inventory import Host, ansible_options
from lab.rehearsal.lan import Lan
from lab.rehearsal.links import links_of
from lab.rehearsal.patches import Patches
from lab.talos import cel
from support.rehearsal import CLUSTER

MAC = "52:54:00:12:34:56"


def host(*patches, name="cp1", **values):
    texts = {str(index): each if isinstance(each, str) else yaml.safe_dump(each) for index, each in enumerate(patches)}
    return Host(name, Path("prod"), CLUSTER | {"ansible_host": "192.0.2.11"} | values, [], Patches(texts))


def interfaces(*entries):
    return {"machine": {"network": {"interfaces": list(entries)}}}


def alias(expression):
    return {"kind": "LinkAliasConfig", "name": "lan", "selector": {"match": expression}}


def volume(name, expression, **provisioning):
    provisioning["diskSelector"] = {"match": expression}
    return {"kind": "UserVolumeConfig", "name": name, "provisioning": provisioning}


@pytest.mark.parametrize(
    "selector",
    [
        {"type": "ssd", "size": "<= 512GB"},
        {"type": "hdd", "size": "> 4TB"},
        {"type": "sd"},
        {"size": "256GB", "model": "Samsung*"},
        {"serial": "0012345"},
        {"wwid": "eui.*01", "busPath": "/pci0000:00/0000:00:17.0/ata1/*"},
    ],
)
def test_only_the_system_disk_matches_the_install_selector(selector):
    data = "disk.transport == 'nvme' && !system_disk"
    _, system, other = disks_of(host(talos_install_disk=selector, talos_storage_disk_selector=data))
    assert system.fits(selector)
    assert not other.fits(selector)
    assert other.transport == "nvme"


@pytest.mark.parametrize(
    "expression",
    [
        "disk.dev_path == '/dev/sda'",
        "'/dev/disk/by-id/ata-WD_1' in disk.symlinks",
        "disk.size >= 900u * GB && disk.size < 1u * TB && disk.rotational",
        "disk.serial in ['A', 'B'] && disk.model.contains('Red')",
        "disk.transport != 'sata' && glob('*ata2*', disk.bus_path)",
    ],
)
def test_a_data_disk_matches_its_selector(expression):
    _, system, data = disks_of(host(talos_install_disk={"serial": "S1"}, talos_storage_disk_selector=expression))
    assert cel.matches(expression, {"disk": data.spec(), "system_disk": False})
    assert data.path != system.path


def test_each_volume_of_the_patches_has_room_and_one_on_the_system_disk_adds_none():
    patches = [volume("a", "!system_disk", minSize="5TB"), volume("b", "system_disk"), volume("c", "disk.rotational")]
    deleted = {"kind": "UserVolumeConfig", "name": "c", "$patch": "delete"}
    _, system, data = disks_of(host(*patches, deleted, talos_install_disk="/dev/nvme0n1"))
    assert (system.path, system.transport) == ("/dev/nvme0n1", "nvme")
    assert data.free > 5 * 10**12


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("disk.symlinks.exists(s, s == 'x')", "the lab cannot evaluate"),
        ("disk.size > 2u * TB && disk.size < 1u * TB", "finds no disk that matches"),
    ],
)
def test_a_selector_that_the_lab_cannot_serve_is_named(expression, cause):
    with pytest.raises(LabError, match=f"the disks of cp1 cannot be simulated: .*{cause}"):
        disks_of(host(talos_storage_disk_selector=expression))


@pytest.mark.parametrize(
    "patch",
    [
        # YAML 1.1 would read this address as a number.
        f"machine: {{network: {{interfaces: [{{deviceSelector: {{hardwareAddr: {MAC}}}}}]}}}}",
        [{"op": "add", "path": "/machine/network/interfaces/-", "value": {"deviceSelector": {"permanentAddr": MAC}}}],
        alias(f'mac(link.permanent_addr) == "{MAC}"'),
    ],
)
def test_a_link_has_the_mac_address_that_a_patch_names(patch):
    assert [link.mac for link in links_of(host(patch), set(), [])] == [MAC]


def test_the_members_of_a_bond_exist_and_the_bond_and_its_vlan_are_no_cards():
    bond = {"kind": "BondConfig", "name": "bond0", "links": ["eno1", "eno2"]}
    vlan = {"kind": "VLANConfig", "name": "bond0.7", "parent": "bond0"}
    links = links_of(host(bond, vlan, alias("link.driver == 'ixgbe'"), talos_machine_mac=MAC), set(), [])
    assert [link.name for link in links] == ["eno1", "eno2", "enp1s0"]
    assert links[0].mac == MAC
    assert links[2].hardware()["driver"] == "ixgbe"


def test_no_two_machines_share_a_mac_address_and_a_selector_in_upper_case_matches_none():
    taken, notes = set(), []
    shared = host(alias("glob('00:00:5e:*', mac(link.permanent_addr))"))
    first, second = (links_of(shared, taken, notes)[0].mac for _ in range(2))
    assert (first[:9], second[:9], len(first), notes) == ("00:00:5e:", "00:00:5e:", 17, [])
    assert first != second
    [link] = links_of(host(alias("mac(link.permanent_addr) == '00:00:5E:00:53:11'")), taken, notes)
    assert link.mac.startswith("52:54:")
    assert "00:00:5E:00:53:11" in notes[0]


def test_a_lease_has_the_prefix_of_the_patches_and_the_clusters_second_family():
    subnets = {"cluster": {"network": {"serviceSubnets": ["10.96.0.0/12", "fd00:20::/112"]}}}
    valid = {"machine": {"kubelet": {"nodeIP": {"validSubnets": ["2001:db8::/64"]}}}}
    static = interfaces({"interface": "eth0", "vlans": [{"addresses": ["192.0.2.11/25"]}]})
    lan = Lan([host(subnets, valid, static, talos_maintenance_address="192.0.2.100")], [])
    assert lan.offers == {"192.0.2.100": ["192.0.2.100/25", "2001:db8::6f/64"]}


def test_blank_machines_take_no_address_of_the_inventory_and_need_room():
    blueprint = fitted_to([host(ansible_host="192.0.2.111")], None, [])
    blueprint.add_blank(1, ip_network("192.0.2.0/24"), "v1.12.6")
    assert [machine.lease for machine in blueprint.machines] == ["192.0.2.111", "192.0.2.112"]
    with pytest.raises(LabError, match="too few addresses"):
        blueprint.add_blank(2, ip_network("198.51.100.0/30"), "v1.12.6")


def test_a_patch_that_cannot_be_parsed_is_named():
    notes = []
    fitted_to([host("machine: [")], None, notes)
    assert notes == ["The lab cannot read the patch 0, so it has no part in the machines' hardware."]


@pytest.mark.parametrize(
    "patch", [interfaces({"interface": "eth0", "vlans": ["7"]}), volume("a", "true", minSize="big")]
)
def test_a_malformed_patch_is_refused_with_the_command_that_names_it(patch):
    with pytest.raises(LabError, match=r"is malformed .*bronze\.talos\.validate"):
        fitted_to([host(patch)], None, [])


def test_the_options_that_bear_on_the_inventory_are_taken_from_ansibles_commands_only():
    options = ["-vi", "a.yml", "site.yml", "-l", "w1", "-ex=1", "--inventory=b", "--vault-id", "p@q", "-J", "--check"]
    assert list(ansible_options(["/venv/bin/ansible-playbook", *options])) == [
        "--inventory=a.yml",
        "--inventory=b",
        "--extra-vars=x=1",
        "--vault-id=p@q",
        "--ask-vault-password",
    ]
    assert list(ansible_options(["bash", "-i"])) == []
