"""Seeded sequences of runs, edits, faults and kills. `make histories SEEDS=17 STEPS=1,4-6` replays part of one."""

import os
import random

import pytest

from support.histories import events
from support.histories.remedies import assert_destroyable, assert_healthy, follow_remedies
from support.histories.runs import add_bad_luck, draw_command, judged_run
from support.histories.world import new_world

pytestmark = pytest.mark.long


def numbers(variable, default):
    ranges = (part.split("-") for part in (os.environ.get(variable) or default).split(","))
    return [number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)]


@pytest.mark.parametrize("seed", numbers("BRONZE_SEEDS", "1,101"))
def test_no_history_does_harm_and_the_remedies_lead_back(tmp_path, seed):
    with new_world(tmp_path, with_operators=100 < seed <= 200, with_moves=seed > 200, with_git=seed > 300) as world:
        for step in numbers("BRONZE_STEPS", "1-15"):
            # Each step has its own dice, so that leaving one out keeps the others as they were.
            chance = random.Random(f"{seed}.{step}")
            if chance.random() < 0.5:
                event = events.draw_event(world, chance)
                print(f"seed {seed}, step {step}: {event(world, chance)}")
            else:
                command = draw_command(world, chance)
                if world.checkouts:
                    add_bad_luck(world, chance, command)
                print(f"seed {seed}, step {step}: {command}")
                print(f"    it ended with {judged_run(world, command).code}")
        follow_remedies(world, print)
        assert_healthy(world)
        assert_destroyable(world)
