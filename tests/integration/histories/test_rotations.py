"""Short histories with rotations and a contract move."""

import pytest

from support.histories.history import short_histories, short_seeds, unless_replaying

pytestmark = pytest.mark.long

SEEDS = short_seeds("rotations", "1201-1212,3293")


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    with short_histories(tmp_path_factory.mktemp("rotations"), "rotations") as built:
        yield built


@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_does_harm_and_the_remedies_lead_back(histories, seed):
    histories.run(seed)


@unless_replaying
def test_the_histories_finish_and_kill_rotations_and_contract_moves(histories):
    moves = ["rotate", "contract move"]
    histories.assert_reached(SEEDS, changed=moves, killed=moves, checked=["rotate"], event=["raise_contract"])
