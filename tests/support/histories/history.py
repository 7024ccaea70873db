"""A seed's family and steps, and the short histories of one family, which all begin at one checkpoint."""

import gc
import os
import random
from contextlib import contextmanager

import pytest

from support.histories import events
from support.histories.commands import draw_step
from support.histories.modules import import_modules
from support.histories.remedies import assert_destroyable, assert_healthy, follow_remedies
from support.histories.runs import judged_run
from support.histories.world import FAMILIES, new_world
from support.memory.forks import Checkpoint

# Seeds from here on give short histories.
SHORT = 1000

# A replay of some seeds or steps says nothing about what all of them reach.
unless_replaying = pytest.mark.skipif(
    bool(os.environ.get("BRONZE_SEEDS") or os.environ.get("BRONZE_STEPS")), reason="only part of the histories run"
)


def _numbers(variable, default):
    ranges = (part.split("-") for part in (os.environ.get(variable) or default).split(","))
    return [number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)]


def family_of(seed):
    return FAMILIES[min((seed - 1) % SHORT // 100, len(FAMILIES) - 1)]


def long_seeds(default):
    return [seed for seed in _numbers("BRONZE_SEEDS", default) if seed <= SHORT]


def short_seeds(family, default):
    return [seed for seed in _numbers("BRONZE_SEEDS", default) if seed > SHORT and family_of(seed) == family]


def run_history(world, seed):
    """Return what it reached. A failure carries the steps so far."""
    story = []
    try:
        for step in _numbers("BRONZE_STEPS", "1-4" if world.is_short else "1-15"):
            _take_step(world, seed, step, story.append)
        follow_remedies(world, story.append)
        assert_healthy(world)
        # This takes a fifth of a short history's time.
        if not world.is_short or seed % 4 == 0:
            assert_destroyable(world)
    except Exception as error:
        error.add_note("\n".join([*story, f"Replay it with `make histories SEEDS={seed}`."]))
        raise
    finally:
        print("\n".join(story))
    return world.reached


def _take_step(world, seed, step, tell):
    # Each step has its own dice, so that leaving one out keeps the others as they were.
    chance = random.Random(f"{seed}.{step}")
    is_event = step % 2 == 1 if world.is_short else chance.random() < 0.5
    if is_event:
        tell(f"seed {seed}, step {step}: {events.happen(world, chance)}")
        return
    command = draw_step(world, chance)
    tell(f"seed {seed}, step {step}: {command}")
    tell(f"    it ended with {judged_run(world, command).code}")


def _run_in_fork(world, seed):
    # The fork ends too soon for garbage to matter.
    gc.disable()
    return run_history(world, seed)


class ShortHistories:
    def __init__(self, world):
        self._world, self._checkpoint = world, Checkpoint(world.lab)
        self._reached = {}

    def run(self, seed):
        # A history that fails reaches nothing, and is not run again.
        self._reached[seed] = set()
        self._reached[seed] = self._checkpoint.run(_run_in_fork, self._world, seed)

    def assert_reached(self, seeds, **wanted):
        """Each keyword is a kind of `World.reached`. This runs the seeds that no test has run yet."""
        for seed in seeds:
            if seed not in self._reached:
                self.run(seed)
        reached = set().union(*(self._reached[seed] for seed in seeds))
        missing = {(kind, name) for kind, names in wanted.items() for name in names} - reached
        assert not missing, f"no history that passed has reached {sorted(missing)}"


@contextmanager
def short_histories(directory, family):
    with new_world(directory, family, is_short=True) as world:
        # What these import and cache, no fork has to.
        import_modules()
        world.module("talos_plan")
        yield ShortHistories(world)
