"""The real ansible-playbook gets a real SIGKILL on a lab with real servers, at a few writes that the seed picks."""

import random
import signal

import pytest

from support.interruptions.clusters import STORAGE
from support.interruptions.scenarios import BY_NAME
from support.interruptions.sweep import SEED, Trial
from support.rolling import SHORT_LEASE

pytestmark = [pytest.mark.long, pytest.mark.extended]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("kills")
    with STORAGE.built(directory, in_memory=False, site=lambda cluster: cluster.project.run("site")) as running:
        yield running


@pytest.fixture
def cluster(built):
    yield built
    if built.module("talos_plan")["differs"]:
        built.project.run("site")


# Each run has more writes than `latest`, since the real lab also counts those of the Lease.
@pytest.mark.parametrize(("name", "latest"), [("roll back", 14), ("replace a disk", 18), ("shut the cluster down", 8)])
def test_the_same_command_finishes_a_killed_run(cluster, name, latest):
    trial, pidfile = Trial(BY_NAME[name], cluster), cluster.lab.directory / "run.pid"
    playbook = trial.scenario.playbook

    cluster.lab.kill_after(random.Random(f"{SEED} {name}").randint(latest // 2, latest), pidfile)
    with cluster.started(playbook, talos_lock_timeout=SHORT_LEASE, **trial.request) as process:
        pidfile.write_text(str(process.pid))
        output, _ = process.communicate(timeout=1200)
    assert process.returncode == -signal.SIGKILL, output
    cluster.rerun(playbook, **trial.request)

    trial.assert_expected(trial.end_state_after_a_kill())
