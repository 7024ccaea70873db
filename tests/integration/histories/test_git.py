"""Short histories of a project in Git, with its secrets bundle under SOPS and a second checkout."""

import pytest

from support.histories import events
from support.histories.history import short_histories, short_seeds, unless_replaying

pytestmark = pytest.mark.long

SEEDS = short_seeds("git", "1301-1312,1399")


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    with short_histories(tmp_path_factory.mktemp("git"), "git") as built:
        yield built


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_does_harm_and_the_remedies_lead_back(histories, seed):
    histories.run(seed)


@unless_replaying
def test_the_histories_reach_every_accident_with_git(histories):
    histories.assert_reached(
        SEEDS,
        changed=["rotate"],
        killed=["rotate"],
        event=[event.__name__ for event in events.GIT_WEIGHTS if event not in events.WEIGHTS],
        option=["teammate", "git", "rerun"],
        rule=["stale bundle"],
    )
