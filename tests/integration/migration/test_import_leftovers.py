"""What an import moves or drops is named, and topf projects for Talos 1.14 are imported."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._clients.files import write_new
from ansible_collections.bronze.talos.plugins.module_utils._talos import forms
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import DiskSelector
from support.lab import needs_talosctl
from support.migration import host_variables, migrate, rendered
from support.offline import bundle_text

pytestmark = pytest.mark.usefixtures("offline_memo")

ROLE = "node-role.kubernetes.io/storage"
CONTROLPLANE = {"hostname": "cp1", "ipAddress": "192.0.2.11", "controlPlane": True, "installDisk": "/dev/sda"}
WORKER = {"hostname": "w1", "ipAddress": "192.0.2.21", "installDisk": "/dev/sda"}
OAK = {"host": "oak", "ip": "192.0.2.11", "role": "control-plane"}
ELM = {"host": "elm", "ip": "192.0.2.21", "role": "worker"}
DISK = {"machine": {"install": {"disk": "/dev/sda"}}}


def imported(directory, source, files):
    for name, content in files.items():
        write_new(directory / "talos" / name, content if isinstance(content, str) else yaml.safe_dump(content))
    project_file = f"talos/{next(iter(files))}"
    return migrate(directory, source, talos_import_file=project_file)["leftovers"]


def from_talhelper(directory, **fields):
    config = {"clusterName": "a", "talosVersion": "v1.12.6", "kubernetesVersion": "v1.34.3", **fields}
    config["endpoint"] = "https://192.0.2.10:6443"
    return imported(directory, "talhelper", {"talconfig.yaml": config, "talsecret.yaml": bundle_text()})


def from_topf(directory, files, **fields):
    config = {"clusterName": "a", "talosVersion": "1.12.6", "kubernetesVersion": "1.34.3", "nodes": [OAK], **fields}
    config["clusterEndpoint"] = "https://192.0.2.10:6443"
    return imported(directory, "topf", {"topf.yaml": config, "secrets.yaml": bundle_text(), **files})


def unattended(expression, installer=None, **provisioning):
    provisioning["diskSelector"] = {"match": expression}
    return forms.document("UnattendedInstallConfig", provisioning=provisioning, installer=installer or {})


def subjects(leftovers):
    return [line.split(": ")[1] if line.startswith(("oak", "elm")) else line.partition(":")[0] for line in leftovers]


def test_the_labels_that_leave_a_workers_config_are_named(tmp_path):
    labels = {"nodeLabels": {ROLE: "", "topology.kubernetes.io/zone": "a"}}
    (line,) = from_talhelper(tmp_path, nodes=[CONTROLPLANE | labels, WORKER], worker=labels)
    assert line.startswith(f"w1: nodeLabels: a worker may not give itself {ROLE}, so site takes")
    configs = rendered(tmp_path)
    assert (ROLE in configs["cp1"].node_labels, ROLE in configs["w1"].node_labels) == (True, False)
    assert ROLE in host_variables(tmp_path)["w1"]["talos_node_labels"]


def test_settings_for_workers_are_named_if_there_is_none(tmp_path):
    leftovers = from_talhelper(tmp_path, nodes=[CONTROLPLANE], worker={"nameservers": ["192.0.2.53"]})
    assert subjects(leftovers) == ["worker"]


def test_patches_that_no_node_gets_and_a_schematic_that_becomes_an_image_are_named(tmp_path):
    files = dict.fromkeys(("all/a.yaml", "worker/a.yaml", "node/oak/a.yaml", "node/ash/a.yaml", "node/fir/a.md"), DISK)
    files["image.yaml"] = {"customization": {"extraKernelArgs": ["quiet"]}}
    leftovers = from_topf(tmp_path, files, nodes=[OAK | {"factory": "factory.example"}], schematicId="@image.yaml")
    assert subjects(leftovers) == ["schematic", "node/ash/", "worker/"]


@pytest.mark.parametrize("allows", [True, False])
def test_the_inventory_says_whether_a_patch_allows_workloads_on_control_planes(tmp_path, allows):
    assert from_topf(tmp_path, {"all/a.yaml": DISK | {"cluster": {"allowSchedulingOnControlPlanes": allows}}}) == []
    assert host_variables(tmp_path)["oak"]["talos_schedule_on_controlplanes"] is allows


def test_with_an_older_talosctl_the_disk_and_kube_proxy_are_still_taken_from_the_documents(tmp_path, monkeypatch):
    monkeypatch.delenv("BRONZE_NEWER_CLIENTS", raising=False)
    files = {"all/a.yaml": unattended('disk.dev_path == "/dev/sdb"', wipe=False)}
    files["control-plane/a.yaml"] = forms.document("KubeProxyConfig", enabled=False)
    assert "Import again with talosctl v1.14" in from_topf(tmp_path, files, talosVersion="1.14.0")[0]
    variables = host_variables(tmp_path)["oak"]
    assert (variables["talos_install_disk"], variables["talos_kube_proxy"]) == ("/dev/sdb", "replaced")


@needs_talosctl(14)
class TestTalos14:
    def test_a_disk_named_by_its_path_leaves_nothing_to_do(self, tmp_path):
        files = {"all/a.yaml": unattended('disk.dev_path == "/dev/sdb"', wipe=True)}
        assert from_topf(tmp_path, files, talosVersion="1.14.0") == []
        variables, config = host_variables(tmp_path)["oak"], rendered(tmp_path)["oak"]
        assert (variables["talos_install_disk"], variables["talos_config_contract"]) == ("/dev/sdb", "v1.14")
        assert forms.install_disk_of(config, "/dev/sdb") == "/dev/sdb"
        assert config.documents["UnattendedInstallConfig"]["provisioning"]["wipe"] is True

    def test_expressions_stay_in_force_and_what_differs_is_named(self, tmp_path):
        expressions = {"oak": 'disk.serial == "S1"', "elm": 'disk.transport == "sata"'}
        files = {
            "node/oak/a.yaml": unattended(expressions["oak"], {"image": "registry.example/own:v1.14.0"}, wipe=False),
            "node/elm/a.yaml": unattended(expressions["elm"]),
            "control-plane/a.yaml": forms.WORKLOADS_ON_CONTROLPLANES.in_own_document(),
        }
        assert subjects(from_topf(tmp_path, files, talosVersion="1.14.0", nodes=[OAK, ELM])) == [
            *["UnattendedInstallConfig.provisioning.diskSelector"] * 2,
            "UnattendedInstallConfig.provisioning.wipe",
            "UnattendedInstallConfig.installer.image",
            "talos_schedule_on_controlplanes",
        ]
        for host, config in rendered(tmp_path).items():
            provisioning = config.documents["UnattendedInstallConfig"]["provisioning"]
            assert provisioning["diskSelector"]["match"] == expressions[host]
        oak = host_variables(tmp_path)["oak"]
        assert (oak["talos_install_disk"], oak["talos_installer_image"]) == ({"serial": "S1"}, "registry.example/own")

    def test_the_remedy_for_a_selector_makes_the_disk_checkable(self, tmp_path):
        from_topf(tmp_path, {"all/a.yaml": unattended('disk.serial == "S1"')}, talosVersion="1.14.0")
        (tmp_path / "clusters" / "a" / "group_patches" / "all" / "01-a.yaml").unlink()
        selector = DiskSelector.model_validate(host_variables(tmp_path)["oak"]["talos_install_disk"])
        assert forms.install_disk_of(rendered(tmp_path)["oak"], selector) == DiskSelector(serial="S1")

    def test_a_project_without_a_new_setting_keeps_the_contract_of_topf(self, tmp_path):
        (line,) = from_topf(tmp_path, {"all/a.yaml": DISK}, talosVersion="1.14.0")
        assert line.startswith("talos_config_contract: it is v1.13")
        assert rendered(tmp_path)["oak"].main["machine"]["install"]["disk"] == "/dev/sda"
