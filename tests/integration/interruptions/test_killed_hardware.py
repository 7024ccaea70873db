"""Shutdowns, startups, disk replacements, evacuations and removals are killed after each write."""

import pytest

from support.interruptions.scenarios import parameters
from support.interruptions.sweep import sweep

pytestmark = pytest.mark.long


@pytest.mark.parametrize("scenario", parameters("hardware"))
def test_the_same_command_finishes_a_killed_run(scenario, tmp_path):
    sweep(scenario, tmp_path)
