"""Killing a scenario's run after one of its writes, running the same command again, and comparing the end."""

import asyncio
import os
import random
import signal
import subprocess
from contextlib import contextmanager
from pprint import pformat
from unittest import mock

import pytest

from support.in_process import PlainController
from support.interruptions.states import SETTLED
from support.memory.forks import Checkpoint, Fork
from support.memory.lab import Killed

SEED = int(os.environ.get("BRONZE_CRASH_SEED") or 6)
LEASE = " leases bronze-talos"
# About what ansible-playbook takes to reach its first task.
SECONDS_UNTIL_RERUN = 2


class Trial:
    """A cluster on which the scenario's command has work to do."""

    def __init__(self, scenario, cluster):
        self.scenario, self.cluster, self.lab = scenario, cluster, cluster.lab
        self.lab.expect(*scenario.outages)
        self.request = scenario.request | (scenario.story.prepare(cluster) or {})
        self._earlier_calls = len(self.lab.writes())

    def run_modules(self):
        self.scenario.modules(self.cluster, **self.request)

    def end_state(self):
        return self.scenario.story.end_state(self.cluster, self.lab.writes()[self._earlier_calls :])

    def end_state_after_a_kill(self):
        return self.scenario.story.without_repeated_work(self.end_state())

    def run_undisturbed(self):
        """Return the writes other than the Lease's, and the end state, which has to be what the scenario expects."""
        writes = []
        with after_each_write(self.lab, writes.append):
            self.run_modules()
        state = self.end_state()
        assert writes, "the scenario left its command nothing to do"
        self.assert_expected(state)
        return writes, state

    def assert_expected(self, state):
        expected = {key: value for key, value in SETTLED.items() if key in state} | self.scenario.expected
        assert_same({key: state[key] for key in expected}, expected)


def sweep(scenario, directory):
    """Kill the modules after each write, and the playbook after one that the seed picks."""
    with scenario.shape.built(directory) as cluster:
        trial = Trial(scenario, cluster)
        start = Checkpoint(cluster.lab)
        writes, expected = start.run(trial.run_undisturbed)
        # A playbook's timing differs, and with it the number of evictions, so its last writes are not sampled.
        sampled = 1 + int(random.Random(f"{SEED} {scenario.name}").uniform(0, 0.8) * len(writes))
        start.run(kill_the_playbook, trial, sampled, expected)
        kill_after_each_write(trial, len(writes), expected)


def kill_after_each_write(trial, last, expected):
    """The run goes on undisturbed. At each write the test forks, and the run is killed in the fork."""
    lab, writes, failures, own_fork = trial.lab, [], {}, None

    def branch(write):
        nonlocal own_fork
        writes.append(write)
        loop, fork = asyncio.get_running_loop(), Fork(Checkpoint(lab))
        if fork.is_child:
            own_fork = fork
            lab.world.journal.observers.clear()
            # asyncio forgets its running loop in a fork.
            asyncio._set_running_loop(loop)
            lab.scheduler.current.kill()
            return
        try:
            fork.result()
        except AssertionError as error:
            failures[f"{len(writes)} ({write})"] = str(error)

    def finish(ending):
        if not isinstance(ending, Killed):
            raise AssertionError("the run outlived its kill") from ending
        # A real kill would not have let the run tidy its files up.
        own_fork.checkpoint.restore()
        lab.sleep(SECONDS_UNTIL_RERUN)
        before = lab.world.journal.writes
        if not (trial.scenario.repeats and len(writes) == last):
            trial.run_modules()
        # A run with nothing to write takes no Lease, so that of the dead run stays. It keeps no other run out.
        excused = {"locked": False} if lab.world.journal.writes == before and "locked" in expected else {}
        assert_same(trial.end_state_after_a_kill() | excused, expected)

    ending = None
    try:
        with after_each_write(lab, branch), as_an_ended_process():
            trial.run_modules()
    except BaseException as error:
        ending = error
    if own_fork:
        own_fork.end_with(finish, ending)
    if ending:
        raise ending
    if failures:
        pytest.fail("\n".join(f"After a kill at write {at}:\n{why}" for at, why in failures.items()), pytrace=False)
    assert len(writes) == last
    print(f"The run was killed after each of its {last} writes.")


def kill_the_playbook(trial, number, expected):
    lab, playbook, writes = trial.lab, trial.scenario.playbook, []

    def kill(write):
        writes.append(write)
        if len(writes) == number:
            lab.scheduler.current.kill()

    with after_each_write(lab, kill):
        killed = trial.cluster.project.attempt(playbook, **trial.request)
    assert killed.code == -signal.SIGKILL, killed.output
    print(f"{playbook}.yml was killed after write {number} ({writes[-1]}).")
    lab.sleep(SECONDS_UNTIL_RERUN)
    trial.cluster.project.run(playbook, **trial.request)
    assert_same(trial.end_state_after_a_kill(), expected)


@contextmanager
def after_each_write(lab, call):
    """The Lease's writes are left out: a run holds the Lease at each other write, and renewing it changes nothing."""

    def observe(write):
        if not write.endswith(LEASE):
            call(write)

    observers = lab.world.journal.observers
    observers.append(observe)
    try:
        yield
    finally:
        observers.clear()


@contextmanager
def as_an_ended_process():
    """The Lease names a process that is gone, as after a real kill, so the next run need not wait for it to expire."""
    with subprocess.Popen(["true"]) as ended:
        pass
    with mock.patch.object(PlainController, "pid", ended.pid):
        yield


def assert_same(state, expected):
    if differences := list(_differences(state, expected, "")):
        raise AssertionError("\n".join(differences))


def _differences(found, expected, path):
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        for key in expected:
            yield from _differences(found[key], expected[key], f"{path}/{key}")
    elif found != expected:
        yield f"{path} is {pformat(found, width=200)}, and should be {pformat(expected, width=200)}"
