import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor, Version
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.edits import edits_between
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.adoption import patch_files
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.drafts import running
from ansible_collections.bronze.talos.plugins.module_utils._jobs.migration.drafts.draft import Host
from ansible_collections.bronze.talos.plugins.module_utils._talos.image import BootedImage
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Machine, Probe
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK, Schematic

DELETE = {"$patch": "delete"}
UCODE = STOCK.with_extensions(["siderolabs/intel-ucode"])


def patches(generated, **live):
    """Hosts whose names start with `cp` are control planes."""
    edits = {
        Host(name, "controlplane" if name.startswith("cp") else "worker", {}): edits_between(
            MachineConfig(generated), MachineConfig(text)
        )
        for name, text in live.items()
    }
    return {path: yaml_text.load_all(text) for path, text in patch_files(edits).items()}


def booted(schematic, image):
    config = MachineConfig(f"machine: {{install: {{image: '{image}'}}, kubelet: {{image: 'k:v1.34.3'}}}}")
    image = BootedImage(schematic.id, schematic) if isinstance(schematic, Schematic) else schematic
    return Machine(Probe(Access.MEMBER, "192.0.2.11"), "running", Version(1, 12, 6), "", image), config


@pytest.mark.parametrize(
    ("generated", "live", "expected"),
    [
        ("{a: [x]}", "{a: [y]}", [{"a": DELETE}, {"a": ["y"]}]),
        ("{a: x}", "{a: ''}", [{"a": DELETE}, {"a": ""}]),
        ("{a: true}", "{a: false}", [{"a": False}]),
        ("{a: {b: 1}}", "{}", [{"a": DELETE}]),
        ("{nodeLabels: {a: ''}}", "{}", [{"nodeLabels": {"a": DELETE}}]),
    ],
)
def test_a_value_that_talos_would_merge_or_ignore_is_deleted_first(generated, live, expected):
    found = patches(f"machine: {generated}", w1=f"machine: {live}")
    assert found == {"host_patches/w1/machine.yaml": [{"machine": each} for each in expected]}


def test_a_generated_document_that_the_node_lacks_is_deleted():
    document = {"apiVersion": "v1alpha1", "kind": "HostnameConfig"}
    found = patches(yaml_text.dump({**document, "auto": "stable"}), w1="")
    assert found == {"host_patches/w1/HostnameConfig.yaml": [{**document, **DELETE}]}


def test_a_lone_control_plane_passes_on_the_cluster_s_settings_but_not_its_own_address():
    live = "{machine: {network: {interfaces: [{addresses: [192.0.2.11/24]}]}}, cluster: {coreDNS: {disabled: true}}}"
    assert list(patches("{machine: {}, cluster: {}}", cp1=live)) == [
        "group_patches/talos_controlplane/cluster.yaml",
        "host_patches/cp1/machine.yaml",
    ]


def test_the_booted_schematic_counts_and_not_the_one_that_the_config_still_names():
    variables = running.image_variables(*booted(UCODE, f"factory.talos.dev/installer/{STOCK.id}:v1.9.0"))
    assert variables == {"talos_schematic": UCODE.as_written(), "talos_secure_boot": False}


@pytest.mark.parametrize(
    "customization", [{"extraKernelArgs": ["siderolink.api=x?jointoken=marker"]}, {"embeddedMachineConfiguration": "a"}]
)
def test_a_schematic_that_may_hold_a_secret_is_named_by_its_id(customization):
    schematic = Schematic.model_validate({"customization": customization})
    assert running.image_variables(*booted(schematic, ""))["talos_schematic"] == schematic.id


def test_an_image_of_the_user_s_own_is_kept_without_its_tag():
    variables = running.image_variables(*booted(STOCK, "registry.example:5000/me/installer:v1.9.0@sha256:ab"))
    assert variables == {"talos_installer_image": "registry.example:5000/me/installer"}


@pytest.mark.parametrize("repository", ["nocloud-installer", "metal-installer", "installer"])
def test_the_booted_platform_is_stated_and_the_schematic_stays_editable(repository):
    image = BootedImage(UCODE.id, UCODE, platform="nocloud")
    variables = running.image_variables(*booted(image, f"factory.talos.dev/{repository}/{STOCK.id}:v1.9.0"))
    assert variables == {"talos_schematic": UCODE.as_written(), "talos_secure_boot": False, "talos_platform": "nocloud"}


def test_what_an_upgrade_would_lose_or_miss_is_named():
    machine, _ = booted(BootedImage(extensions=("zfs",)), "")
    blockers = running.upgrade_blockers(machine, MachineConfig("machine: {kubelet: {image: 'k:latest'}}"))
    assert [problem.subject for problem in blockers] == ["talos_extensions", "the kubelet image"]


@pytest.mark.parametrize(
    ("name", "contract", "expected"), [("a.example", 11, "a.example"), ("Node1", 11, False), ("node1", 12, False)]
)
def test_the_hostname_is_a_variable_only_where_that_writes_the_same(name, contract, expected):
    config = MachineConfig(f"machine: {{network: {{hostname: {name}}}}}")
    assert running.hostname_variable(config, Minor(1, contract)) == expected
