"""How many waves the planner needs, and how long it takes for a large cluster."""

import random
import sys
import time
from statistics import mean

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.waves import plan_waves
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Limit

MOST_ON_AVERAGE, MOST_EVER = 5.2, 7
MOST_SECONDS = 2.0


def plan(workers: int, volumes: int, size: int, seed: int) -> tuple[int, float]:
    """The number of waves for random three-replica volumes, and the seconds that planning took."""
    chance, names = random.Random(seed), [f"w{number}" for number in range(workers)]
    limits = [Limit.of_volume(str(number), chance.sample(names, 3)) for number in range(volumes)]
    started = time.monotonic()
    waves = plan_waves(names, limits, size)
    return len(waves), time.monotonic() - started


def main() -> None:
    counts = [plan(30, 40, 10, seed)[0] for seed in range(200)]
    print(f"30 workers, 40 volumes, 10 at once: {mean(counts):.2f} waves on average, {max(counts)} at most")
    missed = []
    if mean(counts) > MOST_ON_AVERAGE or max(counts) > MOST_EVER:
        missed.append("too many waves")
    for size in (2, 10, 100, 1000):
        waves, seconds = plan(1000, 5000, size, seed=0)
        print(f"1000 workers, 5000 volumes, {size} at once: {waves} waves, planned in {seconds:.2f} s")
        if seconds > MOST_SECONDS:
            missed.append(f"planning with {size} at once is too slow")
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
