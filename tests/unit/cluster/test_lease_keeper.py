"""The life of the process that renews the Lease. With this timeout it never gets as far as a request."""

import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.processes import is_running
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.lease_keeper import LeaseKeeper
from support.lab import wait_until
from support.offline import PaperCluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def run():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


@pytest.fixture
def session(tmp_path, run):
    session = PaperCluster(tmp_path).context(talos_lock_timeout=10**6).session
    session.controller.pid = run.pid
    return session


@pytest.fixture
def keeper(session):
    return LeaseKeeper(session.cluster, session.controller)


def pid_of(session):
    return int(session.run_file("lease-keeper.pid").read_text())


def test_it_ends_when_the_run_is_killed_even_before_that_is_reaped(session, keeper, run):
    keeper.start(session.kubernetes_identity)
    assert keeper.is_running
    run.kill()
    wait_until(lambda: not keeper.is_running, "the process to end")


def test_it_shows_no_secret_and_holds_no_stream_of_the_run(session, keeper, monkeypatch):
    monkeypatch.setenv("SOPS_AGE_KEY", "AGE-SECRET-KEY-1")
    keeper.start(session.kubernetes_identity)
    process = Path("/proc", str(pid_of(session)))

    visible = [process / "cmdline", process / "environ", *session.controller.scratch.iterdir()]
    assert not [path for path in visible if b"KEY" in path.read_bytes()]
    assert {str((process / "fd" / number).readlink()) for number in "12"} == {"/dev/null"}


def test_it_gives_way_to_new_credentials_and_ends_when_it_is_stopped(session, keeper):
    keeper.use(session.kubernetes_identity)
    assert not keeper.is_running
    keeper.start(session.kubernetes_identity)
    first = pid_of(session)

    keeper.use(session.kubernetes_identity)
    second = pid_of(session)
    wait_until(lambda: not is_running(first), "the first process to end")
    assert is_running(second)

    keeper.stop()
    wait_until(lambda: not is_running(second), "the second process to end")
