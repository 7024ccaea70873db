"""Short histories on a cluster that also has Ceph and a database."""

import pytest

from support.histories.history import short_histories, short_seeds, unless_replaying

pytestmark = pytest.mark.long

SEEDS = short_seeds("operators", "1101-1140")


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    with short_histories(tmp_path_factory.mktemp("operators"), "operators") as built:
        yield built


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_does_harm_and_the_remedies_lead_back(histories, seed):
    histories.run(seed)


@unless_replaying
def test_the_histories_take_nodes_down_and_are_killed_at_it(histories):
    playbooks = ["upgrade", "reboot", "evacuate", "remove", "shutdown"]
    histories.assert_reached(SEEDS, changed=playbooks, killed=playbooks)
