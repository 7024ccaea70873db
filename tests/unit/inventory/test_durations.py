from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.fleet import FleetVariables


@pytest.mark.parametrize(
    ("value", "seconds"), [(0, 0), ("", 0), ("90s", 90), (" 1H 30m ", 5400), ("1.5h", 5400), ("2d", 172800)]
)
def test_a_duration_has_units(value, seconds):
    assert parse_variables(FleetVariables, {"talos_soak": value}).soak == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (30, "30 has no unit"),
        ("-5m", "is not a duration"),
        ("30ms", "is not a duration"),
        (True, "is not a duration"),
        ("7d", "6d at most"),
    ],
)
def test_anything_else_is_refused(value, message):
    with pytest.raises(Refusal, match=f"talos_soak: .*{message}"):
        parse_variables(FleetVariables, {"talos_soak": value})
