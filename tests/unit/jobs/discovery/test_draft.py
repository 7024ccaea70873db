from dataclasses import replace
from ipaddress import ip_network

import pytest
import yaml
from jinja2 import Template

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.discover import expand
from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.draft import draft
from ansible_collections.bronze.talos.plugins.module_utils._jobs.discovery.scan import Blank, Link
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import BOOT_PARTITION_TYPES, Disk, Partition
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Machine, Probe

SMALL = Disk("/dev/sda", 240 * 10**9, serial="S1", wwid="w.1", bus_path="/pci/1", transport="sata")
LARGE = Disk("/dev/sdb", 10**12, serial="S2", wwid="w.2", bus_path="/pci/2", transport="sata")


def blank(*disks, address="192.0.2.1", version="v1.13.9", kept=None):
    machine = Machine(
        Probe(Access.MAINTENANCE, address), "maintenance", Version.parse(version), "", BootedImage(), kept_disk=kept
    )
    return Blank(machine, "", "", disks, [Link("eth0", "52:54:00:aa:bb:cc", True, "igb", [])])


def drafted(*blanks):
    return yaml.safe_load(draft(blanks, {"talos_cluster_name": "007"}))["all"]


def test_addresses_are_those_named_each_once():
    assert expand(["192.0.2.0/30", "192.0.2.2", "2001:db8::1"]) == ["192.0.2.1", "192.0.2.2", "2001:db8::1"]
    assert len(expand(["10.0.0.0/20"])) == 4094


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ([], "it is required"),
        (["10.0.0.0/19"], "larger than a /20"),
        (["2001:db8::/64"], "larger than a /116.* consoles"),
        (["fe80::1%eth0"], "link-local"),
        (["10.0.0.0/20", "10.1.0.0/24"], "more than a /20"),
        (["192.0.2.17/24"], "could mean one machine or many"),
        (["192.0.2.1-9"], "neither an IP address nor a subnet"),
        (["0.0.0.0"], "no machine's address"),
    ],
)
def test_too_many_or_unclear_addresses_are_refused(written, cause):
    with pytest.raises(Refusal, match=cause):
        expand(written)


@pytest.mark.parametrize(
    ("machine", "selector"),
    [
        (blank(LARGE, SMALL), {"serial": "S1"}),
        (blank(LARGE, SMALL, kept="/dev/sdb"), {"serial": "S2"}),
        (
            blank(LARGE, replace(SMALL, partitions=[Partition("EFI", "vfat", BOOT_PARTITION_TYPES[0])])),
            {"serial": "S2"},
        ),
        (blank(replace(SMALL, content="bluestore"), replace(LARGE, partitions=[Partition("tank", "zfs")])), None),
        (blank(LARGE, replace(SMALL, serial="S2")), {"wwid": "w.1"}),
        (blank(replace(SMALL, serial="{{ lookup('pipe', 'id') }}", wwid="*", model="a\nb: c")), {"busPath": "/pci/1"}),
        (blank(replace(SMALL, transport="", symlinks=["/dev/disk/by-id/wwn-1"])), "/dev/disk/by-id/wwn-1"),
        (blank(replace(SMALL, transport="usb"), replace(LARGE, partitions=[Partition("u-longhorn")])), None),
    ],
)
def test_the_system_disk_is_the_smallest_empty_one_by_a_name_that_lasts(machine, selector):
    (host,) = drafted(machine)["hosts"].values()
    assert host.get("talos_install_disk") == selector
    assert set(host) <= {"ansible_host", "talos_machine_mac", "talos_install_disk"}


def test_versions_fit_the_oldest_machine_and_no_two_hosts_share_a_name():
    top = drafted(blank(SMALL, version="v1.10.9"), blank(SMALL, address="192.0.2.2"))
    wanted = {"talos_cluster_name": "007", "talos_config_contract": "v1.10", "talos_kubernetes_version": "v1.33.0"}
    assert wanted.items() <= top["vars"].items()
    assert {name: own.get("talos_version") for name, own in top["hosts"].items()} == {
        "node-aabbcc-1": None,
        "node-aabbcc-2": "v1.13.9",
    }


def test_an_ipv6_range_includes_its_first_address():
    assert expand(["2001:db8::10/127"]) == ["2001:db8::10", "2001:db8::11"]


def test_machines_without_ipv4_get_ipv6_subnets_in_the_form_of_their_contract():
    (older,), (newer,) = (
        drafted(blank(SMALL, address="2001:db8::1", version=version))["vars"]["talos_patches"]
        for version in ("v1.13.9", "v1.14.0")
    )
    subnets = older["cluster"]["network"]
    assert newer == {"apiVersion": "v1alpha1", "kind": "KubeNetworkConfig", **subnets}
    (pods,), (services,) = ([ip_network(each) for each in listed] for listed in subnets.values())
    assert (pods.is_private, pods.prefixlen, services.prefixlen, pods.overlaps(services)) == (True, 52, 112, False)


def test_dual_stack_is_only_offered():
    machine = replace(blank(SMALL), links=[Link("eth0", "52:54:00:aa:bb:cc", True, "igb", ["2001:db8::1/64"])])
    text = draft([machine], {})
    assert "talos_patches" not in drafted(machine)["vars"]
    (patch,) = yaml.safe_load(text.replace("# talos_patches", "talos_patches"))["all"]["vars"]["talos_patches"]
    assert [ip_network(each).version for each in patch["cluster"]["network"]["podSubnets"]] == [4, 6]


@pytest.mark.parametrize(("first", "host"), [("192.0.2.1", "192.0.2.1"), ("2001:db8::1", "[2001:db8::1]")])
def test_the_endpoint_fits_whichever_machine_becomes_the_first_control_plane(first, host):
    endpoint = drafted(blank(SMALL), blank(SMALL, address="2001:db8::1"))["vars"]["talos_endpoint"]
    inventory = {"groups": {"talos_controlplane": ["a"]}, "hostvars": {"a": {"ansible_host": first}}}
    assert Template(endpoint).render(inventory) == f"https://{host}:6443"
