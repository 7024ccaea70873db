"""What only the in-memory lab has: virtual time, kills without signals, forks and the memo."""

import os
import subprocess

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.parallel import in_parallel
from lab.memory import memo
from lab.memory.talosctl.arguments import NotSimulatedError
from support.memory.forks import Checkpoint
from support.memory.lab import Killed
from support.rolling import BARE, running_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "in_memory": True}
    with running_cluster(tmp_path_factory.mktemp("memory"), BARE, **options) as running:
        yield running


def writes(cluster):
    return int(cluster.lab.command("writes"))


def reboot(cluster):
    return cluster.module("talos_upgrade", "w1", {"reboot": True})


def test_many_jobs_that_wait_at_once_do_not_add_up_to_a_recursion_error(cluster):
    def work(number):
        cluster.lab.clock.sleep(1)
        return number

    assert list(in_parallel(work, range(500), workers=500).values()) == list(range(500))


def test_parallel_work_shares_virtual_time_and_ends_in_a_fixed_order(cluster):
    clock, ended = cluster.lab.clock, []

    def work(seconds):
        clock.sleep(seconds)
        ended.append(seconds)
        return -seconds

    began = clock.monotonic()
    assert in_parallel(work, [30, 10, 15], workers=2) == {30: -30, 10: -10, 15: -15}
    assert (ended, clock.monotonic() - began) == ([10, 15, 30], pytest.approx(30))


def test_a_killed_run_writes_nothing_more_and_leaves_its_lease(cluster):
    def case():
        before = writes(cluster)
        cluster.lab.kill_after(3)
        with pytest.raises(Killed):
            reboot(cluster)
        cluster.lab.sleep(600)
        return writes(cluster) - before, cluster.is_locked()

    assert Checkpoint(cluster.lab).run(case) == (3, True)


def test_the_lease_is_renewed_during_a_long_wait(cluster):
    def case():
        cluster.lab.fault("slow-reboot", "w1", "200")
        with cluster.lab.executor() as pool:
            run = pool.submit(cluster.module, "talos_upgrade", "w1", {"reboot": True}, talos_lock_timeout=30)
            times = set()
            for _ in range(5):
                cluster.lab.sleep(15)
                times.add(cluster.lab.get("lease", "bronze-talos", "kube-system")["spec"]["renewTime"])
        return len(times), run.result()["changed"]

    assert Checkpoint(cluster.lab).run(case) == (5, True)


def test_each_case_starts_from_the_same_cluster_and_folder_and_does_the_same(cluster):
    folder = cluster.lab.cluster_dir
    before = writes(cluster), (folder / "secrets.yaml").read_bytes(), sorted(folder.rglob("*"))

    def case(_):
        reboot(cluster)
        (folder / "secrets.yaml").write_text("spoilt")
        (folder / "out").rename(folder / "moved")
        return cluster.lab.calls()

    first, second = Checkpoint(cluster.lab).run_each(case, range(2))
    assert "Reboot" in [call["rpc"] for call in first]
    assert first == second
    assert (writes(cluster), (folder / "secrets.yaml").read_bytes(), sorted(folder.rglob("*"))) == before


def test_every_case_that_fails_or_dies_is_reported(cluster):
    def case(number):
        if number == 3:
            os._exit(7)
        assert number != 1, "one is wrong"

    with pytest.raises(AssertionError, match=r"(?s)These cases failed: 1, 3\..*one is wrong"):
        Checkpoint(cluster.lab).run_each(case, range(4))


@pytest.mark.parametrize("arguments", [["dashboard"], ["reboot"], ["get", "disks", "--watch=true"]])
def test_a_command_line_that_is_not_simulated_fails_the_test(cluster, arguments):
    with pytest.raises(NotSimulatedError):
        cluster.project.talosctl(cluster.lab.address("w1"), *arguments)


def test_the_memo_runs_a_program_once_for_each_content_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv(memo.VARIABLE, str(tmp_path / "memo"))
    runs, real = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *given, **more: runs.append(given) or real(*given, **more))
    for name, content in (("a", b"same"), ("b", b"same"), ("a", b"other")):
        (tmp_path / name).write_bytes(content)
        assert memo.run(["/bin/cat", tmp_path / name]).stdout == content
    assert len(runs) == 2


def test_the_memo_does_not_hide_output_that_varies(tmp_path, monkeypatch):
    monkeypatch.setenv(memo.VARIABLE, str(tmp_path))
    outcomes = {memo.remembered(["key"], lambda: (0, os.urandom(8), b""), may_vary=True) for _ in range(3)}
    assert len(outcomes) == 3
