"""talosctl 1.12 cannot render the later contracts, so their forms are checked against upstream's schemas."""

import json

import pytest
from jsonschema import Draft202012Validator

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import dump_all, load_all, merged
from ansible_collections.bronze.talos.plugins.module_utils._talos import forms
from ansible_collections.bronze.talos.plugins.module_utils._talos.disks import DiskSelector
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig, document_id
from lab.upstream import upstream_file

V1_14 = Minor(1, 14)
SAMPLES = {
    "INSTALL": (DiskSelector(model="WD*", size=">= 1TB", type="ssd"), "factory.example/i:v1"),
    "HOSTNAME": ("n1",),
    "NODE_LABELS": ({"rack": "1"},),
    "NODE_TAINTS": ({"gpu": "yes:NoSchedule"},),
    "FIRST_TAINTS": ([{"key": "gpu", "effect": "NoSchedule"}],),
    "NODE_ANNOTATIONS": ({"note": "x"},),
    "WORKLOADS_ON_CONTROLPLANES": (),
    "NO_TALOS_CNI": (),
    "NO_KUBE_PROXY": (),
    "INLINE_CNI": ("kind: Namespace",),
    "KUBELET_ARGUMENTS": ({"rotate-server-certificates": "true"},),
    "KUBELET_MOUNTS": ([{"destination": "/a", "type": "bind", "source": "/a", "options": ["bind"]}],),
}


def upstream(name):
    return (upstream_file(name) or pytest.skip(f"upstream's {name} is not at hand")).read_text()


def all_patches(contract, role):
    return [
        patch for name, values in SAMPLES.items() for patch in getattr(forms, name).patches(contract, role, *values)
    ]


def without_deleted(value):
    if not isinstance(value, dict):
        return value
    kept = {key: child for key, child in value.items() if not (isinstance(child, dict) and "$patch" in child)}
    return {key: without_deleted(child) for key, child in kept.items()}


def patched_base(contract, role):
    # Contracts 1.12 and 1.13 have the same shape.
    base = load_all(upstream(f"talos-{max(contract, Minor(1, 13))}-base-{role}.yaml"))
    documents = {document_id(document): document for document in base}
    for patch in all_patches(contract, role):
        assert "$patch" not in patch or document_id(patch) in documents
        documents[document_id(patch)] = merged(documents.get(document_id(patch), {}), patch)
    return list(without_deleted(documents).values())


def test_every_setting_has_a_sample():
    assert {name for name, value in vars(forms).items() if isinstance(value, forms.Setting)} == set(SAMPLES)


@pytest.mark.parametrize("role", ["controlplane", "worker"])
@pytest.mark.parametrize("contract", [Minor(1, 12), Minor(1, 13), V1_14], ids=str)
def test_every_form_fits_its_contracts_schema(contract, role):
    # The 1.14 schema misnames this kind, and no schema knows `persist`.
    schema = upstream(f"talos-config-{contract}.schema.json").replace(
        '"UnattendedInstall"', '"UnattendedInstallConfig"'
    )
    validator = Draft202012Validator(json.loads(schema))
    for document in patched_base(contract, role):
        assert validator.is_valid({key: value for key, value in document.items() if key != "persist"}), document


@pytest.mark.parametrize("contract", [Minor(1, 13), V1_14], ids=str)
def test_a_config_reads_the_same_in_either_shape(contract):
    config = MachineConfig(dump_all(patched_base(contract, "controlplane")))
    assert (config.hostname, config.talos_cni, config.kube_proxy_enabled) == ("n1", "none", False)
    assert (config.kubeprism_port, list(config.inline_manifests), config.node_labels["rack"]) == (7445, ["cni"], "1")
    assert len(config.kubernetes_versions) == 5


def test_contract_1_14_gets_no_section_that_it_rejects_and_workers_no_control_plane_document():
    assert all("kind" in patch for patch in all_patches(V1_14, "controlplane"))
    kinds = {patch["kind"] for patch in all_patches(V1_14, "worker")}
    assert kinds == {"UnattendedInstallConfig", "HostnameConfig", "KubeNodeConfig", "KubeletConfig"}


@pytest.mark.parametrize("contract", [Minor(1, 12), V1_14], ids=str)
def test_the_disk_that_is_checked_is_the_one_in_the_config(contract):
    config = MachineConfig(dump_all(forms.INSTALL.patches(contract, "worker", "/dev/sdb", "image")))
    assert forms.install_disk_of(config, stated="/dev/sdb") == "/dev/sdb"
    assert forms.install_disk_of(config, stated="/dev/sda") == (None if contract == V1_14 else "/dev/sdb")


def test_an_older_contract_gets_only_the_main_document():
    assert not any("kind" in patch for patch in all_patches(Minor(1, 11), "controlplane"))
