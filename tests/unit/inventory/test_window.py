from datetime import datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.playbooks import UpgradeVariables

END = datetime(2030, 1, 15, 5, 30).astimezone()


def closes(value, began):
    return parse_variables(UpgradeVariables, {"talos_window_end": value}).window_closes(began)


def test_a_run_that_starts_just_after_the_time_of_day_is_refused_with_the_dated_form():
    late = END + timedelta(minutes=1)
    with pytest.raises(Refusal, match="more than 12 hours away") as refusal:
        closes("05:30", late)

    dated = refusal.value.problems[0].remedy.rpartition("=")[2].rstrip(".")
    assert closes(dated, late) == END + timedelta(days=1)


def test_a_time_of_day_may_be_twelve_hours_ahead():
    assert closes("05:30", END - timedelta(hours=12)) == END
    with pytest.raises(Refusal):
        closes("05:30", END - timedelta(hours=12, minutes=1))
