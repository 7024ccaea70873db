"""The examples, as far as they run without machines. Their addresses are never dialled."""

import json
import re
import shutil
import subprocess

import pytest
import yaml
from jsonschema import validate

from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab import programs
from lab.kube.charts import build_repository
from support.lab import BIN
from support.paths import ROOT
from support.project import Project

pytestmark = pytest.mark.usefixtures("offline_memo")

AWX = ROOT / "examples" / "awx"


def render(directory):
    project = Project(directory, cluster="prod", in_process=True)
    charts = build_repository(directory / "charts")
    # Without the talosctl that the manual names, the one of `make setup` renders its own contract.
    contract = {} if programs.own_talosctl(14) else {"talos_config_contract": "v1.12"}
    project.run("secrets", **contract)
    project.run(
        "render", **contract, **charts, talos_cilium_chart=f"charts/cilium-{charts['talos_cilium_version']}.tgz"
    )
    return {path.stem: MachineConfig(path.read_text()) for path in (project.cluster_dir / "out" / "configs").iterdir()}


def test_the_bare_metal_example_renders_static_addresses_and_a_vip(tmp_path):
    shutil.copytree(ROOT / "examples" / "bare-metal", tmp_path, dirs_exist_ok=True)
    configs = render(tmp_path)
    assert configs["w3"].documents["LinkConfig/lan"]["addresses"] == [{"address": "192.0.2.23/24"}]
    assert "UserVolumeConfig/longhorn" in configs["w1"].documents
    assert sorted(name for name, each in configs.items() if "Layer2VIPConfig/192.0.2.10" in each.documents) == [
        "cp1",
        "cp2",
        "cp3",
    ]


def test_the_bare_metal_example_fits_the_schema():
    inventory = yaml.safe_load((ROOT / "examples" / "bare-metal" / "inventory.yml").read_text())
    validate(inventory["all"]["vars"], json.loads((ROOT / "docs" / "inventory.schema.json").read_text()))


def test_renovate_finds_each_version_in_an_inventory():
    config = json.loads((ROOT / "examples" / "review" / "renovate.json").read_text())
    charts = ("cilium", "argocd", "flux", "longhorn")
    files = {
        "inventory.yml": (ROOT / "examples" / "bare-metal" / "inventory.yml").read_text(),
        "group_vars/all.yml": "".join(
            f'talos_{chart}_version: "1.2.{number}"\n' for number, chart in enumerate(charts)
        ),
    }
    found = {
        (name, match["currentValue"].lstrip("v"))
        for manager in config["customManagers"]
        for name, text in files.items()
        if re.search(manager["managerFilePatterns"][0].strip("/"), name)
        for match in re.finditer(manager["matchStrings"][0].replace("(?<", "(?P<"), text)
    }
    assert found == {
        ("inventory.yml", "1.14.0"),
        ("inventory.yml", "1.34.3"),
        *(("group_vars/all.yml", f"1.2.{number}") for number in range(len(charts))),
    }


def run(*command, **keywords):
    result = subprocess.run(
        [BIN / command[0], *command[1:]], stdin=subprocess.DEVNULL, capture_output=True, text=True, **keywords
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["module", "filter"])
def test_ansible_doc_reads_every_plugin(kind):
    folder = ROOT / "plugins" / ("modules" if kind == "module" else kind)
    names = {f"bronze.talos.{path.stem}" for path in folder.glob("*.py")}
    assert set(json.loads(run("ansible-doc", "--type", kind, "--json", *names))) == names


def test_the_execution_environment_is_well_formed(tmp_path):
    shutil.copytree(AWX, tmp_path / "awx")
    run("python", ROOT / "tools" / "dist.py", tmp_path / "awx")
    run("ansible-builder", "create", cwd=tmp_path / "awx")
    (build_file,) = (tmp_path / "awx" / "context").glob("*file")
    final_stage = build_file.read_text().rpartition("\nFROM ")[2]
    assert "install-programs.sh" in final_stage
    assert "\nENV ORIGINAL_STDOUT_CALLBACK=bronze.talos.progress\n" in final_stage

    (tarball,) = (tmp_path / "awx" / "context" / "_build" / "collections").iterdir()
    (installed := tmp_path / "ansible_collections" / "bronze" / "talos").mkdir(parents=True)
    subprocess.run(["tar", "--extract", "--file", tarball, "--directory", installed], check=True)
    assert "pydantic" in run("ansible-builder", "introspect", tmp_path)
