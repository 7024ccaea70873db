"""The Lease of a run that does nothing to the cluster for longer than the Lease lasts."""

import os
import signal
import sys
from datetime import datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._clients.processes import is_running
from support.lab import wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended
TIMEOUT = 6
ROTATION = {"talos_rotate": "kubernetes_ca", "talos_confirm": "lab", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True}
    # The process that renews the Lease exists only beside the real ansible-playbook.
    with running_cluster(tmp_path_factory.mktemp("lease"), BARE, in_memory=False, **options) as cluster:
        yield cluster


def renewed(cluster):
    return datetime.fromisoformat(cluster.lab.get("lease", "bronze-talos", "kube-system")["spec"]["renewTime"])


@pytest.mark.parametrize(
    "before",
    [[], [{"bronze.talos.talos_operation": {"name": "rotate", "nodes": ["cp1", "w1"]}, "vars": ROTATION}]],
    ids=["plain", "new CA"],
)
def test_it_is_renewed_during_a_task_of_the_user_until_the_run_is_killed(cluster, tmp_path, before):
    waiting, done = tmp_path / "waiting", tmp_path / "done"
    own = {"ansible.builtin.shell": f"touch {waiting}; until [ -e {done} ]; do sleep 0.2; done"}
    play = cluster.project.play([{"bronze.talos.talos_lock": {}}, *before, own], hosts="cp1", connection="local")

    with cluster.started(play, talos_lock_timeout=TIMEOUT, ansible_python_interpreter=sys.executable) as run:
        try:
            wait_until(lambda: waiting.exists() or run.poll() is not None, "the user's task", seconds=600)
            assert waiting.exists(), run.stdout.read()
            expired = renewed(cluster) + timedelta(seconds=2 * TIMEOUT)
            wait_until(lambda: renewed(cluster) > expired, "renewals of the Lease", seconds=60)
            with pytest.raises(Refusal, match="another run is at work"):
                cluster.module("talos_lock")
            (pid_file,) = cluster.project.home.glob(".ansible/tmp/*/lab.lease-keeper.pid")
            os.kill(run.pid, signal.SIGKILL)
            wait_until(lambda: not is_running(int(pid_file.read_text())), "the renewals to end")
            pid_file.unlink()
        finally:
            done.touch()
