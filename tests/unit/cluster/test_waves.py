import random
from statistics import mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.waves import (
    clashes,
    plan_waves,
    wave_size,
)
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Limit

NODES = [f"w{number}" for number in range(1, 9)]
LIMITS = st.builds(
    Limit, st.just("budget"), st.integers(0, 4), st.dictionaries(st.sampled_from([*NODES, "cp1"]), st.integers(1, 3))
)


def test_thirty_workers_with_forty_volumes_need_about_five_waves():
    workers, counts = [f"w{number}" for number in range(30)], []
    for seed in range(200):
        chance = random.Random(seed)
        volumes = [chance.sample(workers, 3) for _ in range(40)]
        waves = plan_waves(workers, [Limit.of_volume("v", holders) for holders in volumes], 10)
        assert all(len(set(holders) & set(wave)) <= 1 for holders in volumes for wave in waves)
        counts.append(len(waves))
    assert mean(counts) <= 5.2
    assert max(counts) <= 7


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(LIMITS, max_size=6), st.integers(1, 8))
def test_each_node_goes_once_in_a_wave_that_keeps_every_limit(limits, size):
    waves = plan_waves(NODES, limits, size)
    assert sorted(node for wave in waves for node in wave) == NODES
    for wave in waves:
        assert len(wave) <= size
        assert not [reason for node in wave for reason in clashes(node, wave, limits)]
        for limit in limits:
            shares = [limit.shares[node] for node in wave if node in limit.shares]
            assert len(shares) <= 1 or sum(shares) <= limit.allowed


def test_a_budget_lets_as_many_go_together_as_it_allows():
    budget = Limit("budget default/web", 2, dict.fromkeys(NODES[:4], 1))
    assert plan_waves(NODES[:4], [budget], 4) == [["w1", "w2"], ["w3", "w4"]]


def test_one_at_a_time_keeps_the_order_of_the_inventory():
    assert plan_waves(["w2", "w1"], [Limit.of_volume("db", ["w1"])], 1) == [["w2"], ["w1"]]


def test_a_clash_names_what_is_shared_and_with_whom():
    limits = [Limit.of_volume("db", ["w1", "w2"]), Limit.of_volume("logs", ["w2", "w3"])]
    assert list(clashes("w1", ["w2", "w3"], limits)) == ["it shares volume db with w2"]
    assert list(clashes("w1", ["w3"], limits)) == []


@pytest.mark.parametrize(("setting", "size"), [("3", 3), ("25%", 2), ("1%", 1), ("100%", 10)])
def test_a_percentage_rounds_down_but_not_to_nothing(setting, size):
    assert wave_size(setting, 10) == size
