import ast
from importlib import import_module

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.bronze.talos.plugins.module_utils._operations.registry import NODE_WORK, OPERATIONS
from ansible_collections.bronze.talos.plugins.modules import cni, talos_maintenance, talos_operation
from ansible_collections.bronze.talos.plugins.plugin_utils._action import argument_spec
from support.paths import ROOT

MODULE_UTILS = ROOT / "plugins" / "module_utils"
# From the ground up. Folders that share a floor do not know each other.
FLOORS = [
    "_base",
    "_talos",
    "_inventory",
    "_clients",
    "_contracts",
    "_config",
    "_cluster",
    "_engine",
    "_presets _jobs _operations",
]
FLOOR = {folder: number for number, floor in enumerate(FLOORS) for folder in floor.split()}
PRESETS = {path.stem for path in (MODULE_UTILS / "_presets").iterdir()} - {"registry", "__pycache__"}
MODULES = sorted(path.stem for path in (ROOT / "plugins" / "modules").glob("*.py"))


def imports(path):
    """Dotted names, with relative ones resolved from the checkout."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join([*base, *filter(None, [node.module]), alias.name]) for alias in node.names)


def ties(folder):
    """Each import within module_utils, as the parts of the importing file's path and of the imported name."""
    for path in folder.rglob("*.py"):
        for name in imports(path):
            if name.startswith("plugins.module_utils."):
                yield path.with_suffix("").relative_to(ROOT / "plugins").parts[1:], tuple(name.split(".")[2:])


def test_imports_point_down():
    found = list(ties(MODULE_UTILS))
    assert {own[0] for own, _ in found} == set(FLOOR)
    assert not [(own, other) for own, other in found if own[0] != other[0] and FLOOR[other[0]] >= FLOOR[own[0]]]


@pytest.mark.parametrize("floor", ["_jobs", "_presets"])
def test_no_job_knows_another_and_only_the_registry_knows_several_presets(floor):
    found = [(own, other) for own, other in ties(MODULE_UTILS / floor) if other[0] == floor]
    assert found
    assert not [(own, other) for own, other in found if own[1] not in (other[1], "registry")]


def test_no_operation_and_no_part_of_the_engine_but_the_runner_knows_of_check_mode():
    network = MODULE_UTILS / "_jobs" / "site" / "network"
    paths = [
        *MODULE_UTILS.glob("_operations/**/*.py"),
        *MODULE_UTILS.glob("_engine/*.py"),
        *MODULE_UTILS.glob("**/guard.py"),
    ]
    paths += [network / "handover.py", network / "kube_proxy.py"]
    assert [path.name for path in paths if "check_mode" in path.read_text()] == ["runner.py"]


@pytest.mark.parametrize("folder", ["modules", "plugin_utils"])
def test_a_plugin_reaches_a_preset_only_if_it_is_named_for_it(folder):
    found = [(own[-1], other[1]) for own, other in ties(ROOT / "plugins" / folder) if other[0] == "_presets"]
    assert found
    assert not [(plugin, preset) for plugin, preset in found if preset in PRESETS and not plugin.startswith(preset)]


def test_no_job_or_lower_floor_tells_the_presets_apart_by_name():
    # The variables have to name them, and a migration writes variables.
    paths = (
        path
        for folder in ("_config", "_cluster", "_engine", "_jobs", "_operations")
        for path in (MODULE_UTILS / folder).rglob("*.py")
    )
    trees = {path: ast.parse(path.read_text()) for path in paths if "migration" not in path.parts}
    assert not [
        (path.name, node.lineno)
        for path, tree in trees.items()
        for node in ast.walk(tree)
        if (isinstance(node, ast.Attribute) and node.attr.startswith(tuple(PRESETS)))
        or (isinstance(node, ast.Constant) and node.value in PRESETS - {"flannel", "unmanaged", "custom"})
    ]


def test_module_utils_import_neither_ansible_nor_the_lab_and_assert_nothing():
    paths = list(MODULE_UTILS.rglob("*.py"))
    assert not [path for path in paths for name in imports(path) if name.split(".")[0] in ("ansible", "lab")]
    nodes = (
        (path, node) for path in (ROOT / "plugins").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    )
    assert not [path for path, node in nodes if isinstance(node, ast.Assert)]


def test_the_lab_imports_nothing_from_the_collection():
    names = {name.split(".")[0] for path in (ROOT / "lab").rglob("*.py") for name in imports(path)}
    assert "lab" in names
    assert not names & {"plugins", "ansible_collections"}


def test_every_module_has_an_action_plugin_and_is_in_the_action_group():
    assert sorted(path.stem for path in (ROOT / "plugins" / "action").glob("*.py")) == MODULES
    assert yaml.safe_load((ROOT / "meta" / "runtime.yml").read_text())["action_groups"]["talos"] == MODULES


@pytest.mark.parametrize("name", MODULES)
def test_documented_options_are_the_accepted_ones(name):
    module = import_module(f"ansible_collections.bronze.talos.plugins.modules.{name}")
    documentation = yaml.safe_load(module.DOCUMENTATION)
    assert documentation["module"] == name
    options = {"host", *documentation.get("options", {})}
    if "bronze.talos._common.nodes" in documentation["extends_documentation_fragment"]:
        options.add("nodes")
    assert set(argument_spec(module)) == options
    assert ArgumentSpecValidator(argument_spec(module)).validate({"misspelt": 1}).unsupported_parameters == {"misspelt"}
    assert f"bronze.talos.{name}" in module.EXAMPLES
    assert yaml.safe_load(module.RETURN)


@pytest.mark.parametrize(
    ("module", "option", "implemented"),
    [(talos_operation, "name", OPERATIONS), (talos_maintenance, "purpose", NODE_WORK), (cni, "step", cni.STEPS)],
)
def test_the_documented_choices_are_the_implemented_ones(module, option, implemented):
    assert argument_spec(module)[option]["choices"] == list(implemented)
