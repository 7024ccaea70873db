"""A run that is killed again and again, each time that it gets one write further, still ends like any other."""

import pytest

from support.interruptions.scenarios import BY_NAME
from support.interruptions.sweep import SECONDS_UNTIL_RERUN, Trial, after_each_write, as_an_ended_process
from support.memory.lab import Killed

pytestmark = [pytest.mark.long, pytest.mark.extended]
ROTATIONS = [each for name, each in BY_NAME.items() if name.startswith("rotate all")]


def run_until_a_new_write(trial, seen):
    """Return whether the run was killed. A write is new unless an earlier run made it while the record was the same."""
    lab = trial.lab
    record = lab.get("configmap", "bronze-talos", "kube-system")
    writes = [str(record["data"]), str(record["metadata"].get("annotations"))]

    def kill_if_new(write):
        # A pod that is restarted again has another name.
        writes.append(write.rpartition("-")[0] if " pods" in write else write)
        if tuple(writes) not in seen:
            seen.add(tuple(writes))
            lab.scheduler.current.kill()

    try:
        with after_each_write(lab, kill_if_new), as_an_ended_process():
            trial.run_modules()
    except Killed:
        return True
    return False


@pytest.mark.parametrize("scenario", [pytest.param(each, id=each.name, marks=each.marks) for each in ROTATIONS])
def test_one_rotation_of_everything_is_killed_each_time_that_it_gets_a_write_further(scenario, tmp_path):
    with scenario.shape.built(tmp_path) as cluster:
        trial, seen = Trial(scenario, cluster), set()
        while run_until_a_new_write(trial, seen):
            assert len(seen) < 400, "the rotation makes no progress"
            cluster.lab.sleep(SECONDS_UNTIL_RERUN)
            # Once a rotation has ended, the same command would begin another.
            if any(cluster.lab.cluster_dir.glob("bundles/until-*")):
                trial.request["talos_rotate"] = []
        print(f"The rotation was killed {len(seen)} times.")
        assert len(seen) > 50
        trial.assert_expected(trial.end_state())
