"""Short histories on a cluster with two Longhorn volumes."""

import pytest

from support.histories import commands, events
from support.histories.history import short_histories, short_seeds, unless_replaying

pytestmark = pytest.mark.long

SEEDS = short_seeds("plain", "1001-1100,2001-2040")


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    with short_histories(tmp_path_factory.mktemp("plain"), "plain") as built:
        yield built


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_does_harm_and_the_remedies_lead_back(histories, seed):
    histories.run(seed)


@unless_replaying
def test_the_histories_reach_every_playbook_event_and_fault(histories):
    # With consent, `destroy` can only be a history's end.
    writers = set(commands.WEIGHTS) - {*commands.READERS, "destroy"}
    histories.assert_reached(
        SEEDS,
        changed=writers,
        killed=writers,
        checked=[*writers, "destroy"],
        failed=["destroy"],
        succeeded=commands.READERS,
        event=[event.__name__ for event in events.WEIGHTS],
        fault=events.FAULTS,
        option=["limit"],
        rule=["site follows the plan", "upgrade follows the plan"],
    )
