"""The table of scenarios is complete."""

from importlib import import_module
from pathlib import Path

import ansible_collections.bronze.talos.plugins.modules as modules
from ansible_collections.bronze.talos.plugins.module_utils._engine.operation import Operation
from ansible_collections.bronze.talos.plugins.module_utils._operations.registry import OPERATIONS
from support.interruptions.scenarios import BY_NAME, SCENARIOS

SWEPT_BY_MAKE_TEST = {each.operation for each in BY_NAME.values() if not each.marks}


def operations_below(base):
    for each in base.__subclasses__():
        if each.__module__.startswith("ansible_collections.") and "name" in vars(each):
            yield each.name
        yield from operations_below(each)


def test_each_operation_of_the_registry_has_a_scenario_in_make_test():
    assert OPERATIONS.keys() - SWEPT_BY_MAKE_TEST == set()


def test_each_operation_with_a_module_of_its_own_has_one_too():
    for path in Path(next(iter(modules.__path__))).glob("[!_]*.py"):
        import_module(f"{modules.__name__}.{path.stem}")
    assert set(operations_below(Operation)) - SWEPT_BY_MAKE_TEST == set()


def test_each_group_has_its_test_file_and_each_scenario_its_own_name():
    files = Path(__file__).parent.glob("test_killed_*.py")
    assert {path.stem.removeprefix("test_killed_") for path in files} == SCENARIOS.keys()
    assert len(BY_NAME) == sum(map(len, SCENARIOS.values()))
