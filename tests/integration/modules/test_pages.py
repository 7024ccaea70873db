"""The pages of the four main modules: their examples run, and their inputs and results are the documented ones."""

import re

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.in_process import open_context
from support.lab import Lab
from support.module_pages import MODULES, mismatches, page_of, watching
from support.network import Network
from tools import doc_fragments


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Run the examples of all pages on blank machines. The first one builds the cluster. Return the results by page."""
    with Lab(tmp_path_factory.mktemp("pages"), controlplanes=1, workers=1, in_memory=True) as lab:
        project, found = Network(lab), {}
        inventory = yaml.safe_load(project.inventory.read_text())["all"]["vars"]
        for name in MODULES:
            # The lab has other releases, and a registry of its own.
            stand_ins = {"v1.14.1": "v1.12.7", "1.20.0": inventory["talos_cilium_version"]}
            if name == "talos_upgrade":
                image = project.module("talos_upgrade", host="w1")["image"]
                stand_ins["registry.example.com/talos/installer"] = image.rpartition(":")[0]
            text = page_of(name).examples
            for written, stand_in in stand_ins.items():
                text = text.replace(written, stand_in)
            (lab.directory / "examples.yml").write_text(text)
            with watching() as results:
                project.run(lab.directory / "examples.yml")
            found[name] = results[name]
        assert lab.audit() == []
        yield found


def test_the_examples_of_talos_patch_install_and_change_nodes(examples):
    first, second, tuned = examples["talos_patch"]
    for install in (first, second):
        assert (install["before"]["configured"], install["after"]["configured"]) == (False, True)
    path = "machine.sysctls.vm.max_map_count"
    assert (tuned["before"]["config"], tuned["after"]["config"]) == ({path: None}, {path: "262144"})
    assert (first["inventory_drift"], tuned["inventory_drift"]) == ([], ["talos_patches"])


def test_the_examples_of_longhorn_disk_register_offer_the_disk(examples):
    plain, tagged = examples["longhorn_disk_register"]
    assert (plain["before"]["w1"]["registered"], plain["changed_hosts"]) == (False, ["w1"])
    assert tagged["before"] == plain["after"]
    offer = {"registered": True, "path": "/var/mnt/longhorn", "tags": ["nvme"], "node_tags": ["rack-1"]}
    assert tagged["after"] == {"w1": {**offer, "reserved": 50 * 2**30}}


def test_the_examples_of_cilium_bootstrap_change_cilium_once(examples):
    assert [each["changed"] for each in examples["cilium_bootstrap"]] == [False, True, False, False]
    _, rolled, waited, preview = examples["cilium_bootstrap"]
    assert (rolled["before"]["config"].get("mtu"), rolled["after"]["config"]["mtu"]) == (None, "1400")
    assert waited["after"] == rolled["after"]
    assert preview["manifest"] != rolled["manifest"]
    assert preview["helm_values"]["hubble"]["relay"]["enabled"]


def test_the_examples_of_talos_upgrade_go_forth_and_back(examples):
    old, new = "v1.12.6", "v1.12.7"
    results = examples["talos_upgrade"]
    versions = [(each["before"]["version"], each["after"]["version"]) for each in results]
    assert versions == [(old, old), (old, old), (old, new), (new, old), (old, new), (new, new), (new, new)]
    for each in results:
        assert each["changed"] == (each["before"]["boot_id"] != each["after"]["boot_id"])
    assert [each["changed"] for each in results] == [False, False, True, True, True, True, True]
    extended = results[5]
    assert extended["before"]["schematic"] != extended["after"]["schematic"]
    assert extended["inventory_drift"] == ["talos_extensions", "talos_version"]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_return_every_documented_value(examples, name):
    assert {key for result in examples[name] for key in result} >= page_of(name).returns.keys()


@pytest.mark.parametrize("name", MODULES)
def test_the_inventory_in_the_examples_is_complete(tmp_path, name):
    (tmp_path / "inventory.yml").write_text("\n".join(re.findall(r"^#   (.*)", page_of(name).examples, re.M)))
    (tmp_path / "clusters" / "prod").mkdir(parents=True)
    assert [node.name for node in open_context(tmp_path).session.cluster.nodes] == ["cp1", "w1"]


@pytest.mark.parametrize("name", MODULES)
def test_a_page_lists_every_required_variable(name):
    fields = PRESETS.schema.cluster.model_fields | PRESETS.schema.node.model_fields
    assert {field.alias for field in fields.values() if field.is_required()} <= page_of(name).variables


def test_the_fragments_agree_with_the_models():
    assert doc_fragments.FRAGMENTS.read_text() == doc_fragments.variable_fragments(), "run `make generate`"


def test_a_result_that_contradicts_its_page_is_noticed():
    result = {"action": "reboot", "changes": [{"path": 1}], "waits_for_upgrade": "none", "surprise": True}
    assert set(mismatches(page_of("talos_patch").returns, result)) >= {
        "action is none of its choices",
        "changes.path is no str",
        "changes.impact is missing",
        "waits_for_upgrade is no list",
        "surprise is not documented",
    }
