"""A module's page as ansible-doc assembles it, and a watch that compares each of its tasks with that page."""

import re
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._cluster import context
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis import failures
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.fields import PREFIX, Variables
from ansible_collections.bronze.talos.plugins.plugin_utils._action import TalosAction

PLUGINS = "ansible_collections.bronze.talos.plugins"
MODULES = ("talos_patch", "longhorn_disk_register", "cilium_bootstrap", "talos_upgrade")
# Ansible documents these for all modules.
COMMON_RESULTS = {"changed", "diff", "msg"}
TYPES = {"str": str, "bool": bool, "int": int, "list": list, "dict": dict}


class Page:
    def __init__(self, name):
        module = import_module(f"{PLUGINS}.modules.{name}")
        self.examples, self.returns = module.EXAMPLES, yaml.safe_load(module.RETURN)
        self.variables = set()
        for fragment in yaml.safe_load(module.DOCUMENTATION)["extends_documentation_fragment"]:
            file, _, part = fragment.removeprefix("bronze.talos.").partition(".")
            fragments = import_module(f"{PLUGINS}.doc_fragments.{file}").ModuleDocFragment
            notes = yaml.safe_load(getattr(fragments, part.upper() or "DOCUMENTATION")).get("notes", [])
            self.variables |= {found[1] for note in notes if (found := re.match(r"C\((talos_\w+)\)", note))}


page_of = cache(Page)


def mismatches(documented, values, path=""):
    """Yield where a result contradicts a RETURN block."""
    for name in values.keys() - documented.keys() - (set() if path else COMMON_RESULTS):
        yield f"{path}{name} is not documented"
    for name, spec in documented.items():
        value, place = values.get(name), f"{path}{name}"
        if name not in values and spec.get("returned", "success") == "success":
            yield f"{place} is missing"
        if value is None:
            continue
        if not isinstance(value, TYPES[spec["type"]]):
            yield f"{place} is no {spec['type']}"
            continue
        if value not in spec.get("choices", [value]):
            yield f"{place} is none of its choices"
        for item in value if spec["type"] == "list" else [value]:
            if not isinstance(item, TYPES[spec.get("elements", spec["type"])]):
                yield f"{place} holds what is no {spec['elements']}"
            elif "contains" in spec:
                yield from mismatches(spec["contains"], item, f"{place}.")


@contextmanager
def watching():
    """Collect the results of MODULES in playbooks that run in this process, by module and in order.

    At the end, fail if a task has read a variable that its page lacks, or has returned what the page does not say.
    """
    results, faults = {name: [] for name in MODULES}, set()
    running = ContextVar("module", default=None)
    run_module = TalosAction._run_module

    def watched_run(action, *arguments):
        name = action.module.__name__.rpartition(".")[2]
        running.set(name if name in MODULES else None)
        try:
            result = run_module(action, *arguments)
        finally:
            running.set(None)
        if name in MODULES:
            results[name].append(result)
            if not result.get("failed"):
                faults.update(f"{name}: {fault}" for fault in mismatches(page_of(name).returns, result))
        return result

    def unwatched(function):
        def call(*arguments, **options):
            token = running.set(None)
            try:
                return function(*arguments, **options)
            finally:
                running.reset(token)

        return call

    def watched_read(settings, attribute):
        name = running.get()
        is_variable = name and attribute in type(settings).__pydantic_fields__
        if is_variable and PREFIX + attribute not in page_of(name).variables:
            faults.add(f"{name} reads {PREFIX}{attribute}, which its page lacks")
        return object.__getattribute__(settings, attribute)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TalosAction, "_run_module", watched_run)
        # Every module validates the whole inventory, and diagnoses the whole cluster when a wait gives up.
        # Neither decides what the module does.
        patch.setattr(context, "load_clusters", unwatched(context.load_clusters))
        patch.setattr(failures, "diagnose", unwatched(failures.diagnose))
        patch.setattr(Variables, "__getattribute__", watched_read, raising=False)
        yield results
    assert not faults, "\n".join(sorted(faults))


def run_task(project, module, options=None, *arguments, hosts="cp1", **keywords):
    """Run one task in a play of its own, under the watch. Return its last result, and the run."""
    with watching() as results:
        run = project.attempt(project.play([{f"bronze.talos.{module}": options, **keywords}], hosts), *arguments)
    return results[module][-1], run
