"""From an empty folder to a cluster with static addresses, and the tie between a host and its machine."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.drafts import NewProject, with_roles
from support.lab import Lab, needs_talosctl
from support.rolling import BARE, Rolling


def discover(project, lab, *hosts):
    stated = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
    servers = {name: stated[name] for name in ("talos_image_factory", "talos_talosctl_repo", "talos_helm_repo")}
    return project.run("discover", talos_addresses=[lab.address(host) for host in hosts], **servers)


def slow(*values, marks=()):
    return pytest.param(*values, marks=[pytest.mark.extended, *marks])


@pytest.mark.parametrize(
    ("version", "network"),
    [
        slow("v1.12.6", "ipv4"),
        slow("v1.12.6", "ipv6"),
        slow("v1.13.9", "dual-stack", marks=[needs_talosctl(13)]),
        slow("v1.14.0", "dual-stack", marks=[needs_talosctl(14)]),
    ],
)
def test_init_discover_roles_and_one_switch_give_a_cluster_with_static_addresses(tmp_path, version, network):
    with Lab(tmp_path, controlplanes=1, workers=0, talos_version=version, network=network, in_memory=True) as lab:
        project = NewProject(tmp_path / "new", "home")
        project.run("init", talos_cluster_name="home")
        project.fail("site.yml").says("run `ansible-playbook bronze.talos.discover -e talos_addresses=SUBNET`")
        discover(project, lab, "cp1").says("`ansible-playbook site.yml --check`")
        project.fail("site.yml").says("uncomment its name")
        ((name, host),) = yaml.safe_load(project.inventory.read_text())["all"]["hosts"].items()
        project.inventory.write_text(with_roles(project.inventory.read_text(), [name]))
        project.edit("static_addresses: false", "static_addresses: true")

        project.run("site.yml", **BARE)

        output = project.talosctl(lab.address("cp1"), "get", "machineconfig", "v1alpha1", "--output", "json")
        documents = {each.get("kind"): each for each in yaml.safe_load_all(yaml.safe_load(output)["spec"])}
        link, machine = documents["LinkConfig"], lab.machines()["cp1"]
        assert machine["mac"] in documents["LinkAliasConfig"]["selector"]["match"]
        assert [each["address"].partition("/")[0] for each in link["addresses"]] == machine["addresses"]
        assert [":" in each["gateway"] for each in link["routes"]] == [":" in each for each in machine["addresses"]]
        assert [each["address"] for each in documents["ResolverConfig"]["nameservers"]] == host["nameservers"]
        assert [node["metadata"]["name"] for node in lab.get("nodes")] == [name]
        assert lab.audit() == []


@pytest.mark.extended
def test_discover_needs_no_init_and_a_second_scan_adds_to_an_unedited_draft(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1) as lab:
        project = NewProject(tmp_path / "new")
        discover(project, lab, "cp1")
        assert not discover(project, lab, "cp1").changed
        discover(project, lab, "cp1", "w1")
        cp, worker = yaml.safe_load(project.inventory.read_text())["all"]["hosts"]
        project.inventory.write_text(with_roles(project.inventory.read_text(), [cp], [worker]))

        assert "LinkConfig" not in project.run("site.yml", "--check", "--diff", **BARE).says("will be installed").text
        assert lab.writes() == []


@pytest.mark.extended
def test_an_import_takes_the_place_of_the_inventory_of_init(tmp_path):
    project = NewProject(tmp_path)
    project.run("init", talos_cluster_name="prod")
    talconfig = {
        "clusterName": "home",
        "talosVersion": "v1.12.6",
        "kubernetesVersion": "v1.34.3",
        "endpoint": "https://192.0.2.11:6443",
        "nodes": [{"hostname": "oak", "ipAddress": "192.0.2.11", "controlPlane": True, "installDisk": "/dev/sda"}],
    }
    (tmp_path / "talconfig.yaml").write_text(yaml.safe_dump(talconfig))

    project.run("import_talhelper", talos_import_file="talconfig.yaml").says("`ansible-playbook site.yml --check`")

    assert not project.run("import_talhelper", talos_import_file="talconfig.yaml").changed
    project.run("validate")
    assert "oak" in project.inventory.read_text()


def test_no_other_machine_at_a_hosts_address_gets_its_config(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, spare=1, no_storage=True) as lab:
        cluster, machines = Rolling(lab), lab.machines()
        cluster.project.set(**BARE)
        cluster.module("talos_secrets")

        def tie(host, uuid_of, mac_of):
            uuid, mac = machines[uuid_of]["uuid"], machines[mac_of]["mac"]
            cluster.project.set(host, talos_machine_uuid=uuid.upper(), talos_machine_mac=mac.upper())

        def refusal():
            with pytest.raises(Refusal) as refused:
                cluster.module("talos_patch", "w1")
            return str(refused.value)

        tie("cp1", "cp1", "cp1")
        tie("w1", "w1", "w1")
        lab.fault("swap-address", "w1", "cp1")
        assert f"the machine at {machines['w1']['address']} is cp1, not w1" in refusal()
        lab.fault("swap-address", "w1", "cp1")
        lab.fault("swap-address", "w1", "spare1")
        assert f"the UUID {machines['spare1']['uuid']} and the MAC address {machines['spare1']['mac']}" in refusal()
        # Boards that share a UUID, and a network card that has moved.
        tie("w1", "spare1", "w1")
        assert "talos_machine_mac: another machine" in refusal()
        tie("w1", "w1", "spare1")
        assert "talos_machine_uuid: another machine" in refusal()
        assert lab.writes() == []

        tie("w1", "spare1", "spare1")
        assert cluster.module("talos_patch", "w1", check_mode=True)["changed"]
