import ast
from importlib import import_module

import pytest
import yaml

from support.paths import ROOT

MODULE_UTILS = ROOT / "plugins" / "module_utils"
MAY_IMPORT = {
    "_model": {"_model"},
    "_clients": {"_clients", "_model"},
    "_presets": {"_presets", "_model"},
    "_config": {"_config", "_presets", "_clients", "_model"},
    "_operations": {"_operations", "_config", "_presets", "_clients", "_model"},
}
MODULES = sorted(path.stem for path in (ROOT / "plugins" / "modules").glob("*.py"))


def imports(path):
    """Dotted names, with relative ones resolved from the checkout."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield ".".join([*base, *filter(None, [node.module])])


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_down_and_never_at_ansible_or_the_lab(layer):
    found = {(path.name, name) for path in (MODULE_UTILS / layer).rglob("*.py") for name in imports(path)}
    own = {(file, name) for file, name in found if name.startswith("plugins.")}
    assert own
    assert not {(file, name) for file, name in own if name.split(".")[2] not in MAY_IMPORT[layer]}
    assert not {(file, name) for file, name in found if name.split(".")[0] in ("ansible", "lab")}


def test_the_lab_imports_nothing_from_the_collection():
    names = {name.split(".")[0] for path in (ROOT / "lab").rglob("*.py") for name in imports(path)}
    assert "lab" in names
    assert not names & {"plugins", "ansible_collections"}


def test_every_module_has_an_action_plugin_and_is_in_the_action_group():
    assert sorted(path.stem for path in (ROOT / "plugins" / "action").glob("*.py")) == MODULES
    assert yaml.safe_load((ROOT / "meta" / "runtime.yml").read_text())["action_groups"]["talos"] == MODULES


@pytest.mark.parametrize("name", MODULES)
def test_documented_options_are_the_accepted_ones(name):
    def essentials(options):
        keys = ("type", "elements", "choices", "default", "required")
        return {option: {key: spec[key] for key in keys if key in spec} for option, spec in options.items()}

    module = import_module(f"ansible_collections.bronze.talos.plugins.modules.{name}")
    documentation = yaml.safe_load(module.DOCUMENTATION)
    assert documentation["module"] == name
    assert essentials(documentation.get("options") or {}) == essentials(module.ARGUMENT_SPEC)
    assert f"bronze.talos.{name}" in module.EXAMPLES
    assert yaml.safe_load(module.RETURN)
