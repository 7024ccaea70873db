"""Killing a run after one of its writes: a seeded sample of them, or every one with BRONZE_CRASH_SWEEP=all."""

import os
import random
import signal
from itertools import count

from support.rolling import SHORT_LEASE

EVERY_WRITE = os.environ.get("BRONZE_CRASH_SWEEP") == "all"
SEED = int(os.environ.get("BRONZE_CRASH_SEED") or 6)


def writes_of(cluster, playbook, **variables):
    """Runs it undisturbed, and counts."""
    before = int(cluster.lab.command("writes"))
    cluster.project.run(playbook, **variables)
    return int(cluster.lab.command("writes")) - before


def points(writes, sample):
    """`sample` has a range for each point, as shares of the run.

    Renewals of the Lease are writes too, so their number varies, and the full sweep goes on until a run outlives it.
    """
    chance = random.Random(SEED)
    return count(1) if EVERY_WRITE else [1 + int(chance.uniform(*part) * writes) for part in sample]


def crash_and_rerun(cluster, point, writes, playbook, **variables):
    """False if the run ended by itself before that point, which must be near the end of its usual `writes`."""
    pidfile = cluster.lab.directory / "run.pid"
    cluster.lab.kill_after(point, pidfile)
    with cluster.started(playbook, talos_lock_timeout=SHORT_LEASE, **variables) as process:
        pidfile.write_text(str(process.pid))
        output, _ = process.communicate(timeout=1200)
    cluster.lab.kill_after(0, pidfile)
    assert process.returncode in (0, -signal.SIGKILL), output
    if process.returncode == 0:
        assert point > writes * 0.8
        return False
    print(f"{playbook} was killed after write {point} of about {writes}")
    cluster.rerun(playbook, **variables)
    return True
