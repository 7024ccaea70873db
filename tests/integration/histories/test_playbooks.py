"""Long histories through the playbooks. `make histories SEEDS=17 STEPS=1,4-6` replays part of one."""

import pytest

from support.histories.history import family_of, long_seeds, run_history
from support.histories.world import new_world

pytestmark = [pytest.mark.long, pytest.mark.extended]


@pytest.mark.parametrize("seed", long_seeds("1,101,201,301"))
def test_no_history_does_harm_and_the_remedies_lead_back(tmp_path, seed):
    with new_world(tmp_path, family_of(seed)) as world:
        run_history(world, seed)
