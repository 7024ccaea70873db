"""How secrets reach programs on a system without /proc, such as macOS."""

import errno
import os
import stat
import subprocess
import sys
import tempfile
import threading

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients import private_folders, secret_paths
from ansible_collections.bronze.talos.plugins.module_utils._clients.private_folders import private_folder
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Piped, Program
from ansible_collections.bronze.talos.plugins.module_utils._clients.secret_paths import path_holding

# More than a pipe holds.
SECRET = "marker " * 20_000


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(secret_paths, "CAN_REOPEN_DESCRIPTORS", False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def shell(script, *arguments, timeout=60):
    return Program("sh", "", os.environ).run(["-c", script, "sh", *arguments], timeout)


@pytest.mark.parametrize("content", [SECRET, "short", ""], ids=len)
def test_each_reader_gets_the_whole_secret_once(content):
    with path_holding(content) as secret:
        readings = subprocess.run(["cat", *[secret.path] * 50], capture_output=True, text=True, check=True).stdout
    assert readings == content * 50


def test_a_reader_that_leaves_early_takes_nothing_from_the_next():
    assert shell('head -c 1 "$1" >/dev/null; cat "$1"', Piped(SECRET)).stdout == SECRET


def test_no_file_holds_the_secret_and_only_this_user_can_reach_the_pipe(temporary):
    with path_holding(SECRET):
        modes = sorted(stat.filemode(path.stat().st_mode) for path in temporary.rglob("*"))
    assert modes == ["drwx------", "prw-------"]


@pytest.mark.parametrize("script", ['cat "$1"', "exit 1"])
def test_nothing_is_left_whether_or_not_the_program_reads(temporary, script):
    threads = set(threading.enumerate())
    shell(script, Piped(SECRET), Piped(SECRET))
    assert not list(temporary.iterdir())
    assert set(threading.enumerate()) <= threads


def test_nothing_is_left_after_a_timeout(temporary):
    with pytest.raises(Unreachable):
        shell('exec sleep 60 <"$1"', Piped(SECRET), timeout=0.05)
    assert not list(temporary.iterdir())


def test_a_missing_temporary_folder_is_named(temporary, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary / "gone"))
    with pytest.raises(TalosError, match=r"gone cannot hold a named pipe: .*Set TMPDIR"):
        shell("true", Piped(SECRET))


def test_a_program_that_got_nothing_from_a_full_disk_does_not_pass_for_successful(monkeypatch):
    def replace(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(secret_paths._RefillingPipe, "_replace", replace)
    with pytest.raises(TalosError, match="cannot hold a named pipe: No space left"):
        shell('cat "$1"', Piped(SECRET))


def test_the_next_run_removes_what_a_killed_run_left_and_spares_a_live_one(temporary):
    holder = (
        f"from {private_folders.__name__} import private_folder\n"
        "with private_folder() as folder:\n"
        "    (folder / 'snapshot').write_text('data'); print(folder, flush=True); input()"
    )
    options = {"env": {**os.environ, "TMPDIR": str(temporary)}, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def after_next_run():
        private_folders._remove_abandoned.cache_clear()
        with private_folder():
            pass
        return list(map(str, temporary.iterdir()))

    with subprocess.Popen([sys.executable, "-c", holder], text=True, **options) as run:
        folder = run.stdout.readline().strip()
        assert after_next_run() == [folder]
        run.kill()
    assert os.listdir(folder) == ["snapshot"]  # noqa: PTH208
    assert after_next_run() == []
