"""The metrics file itself: sharing it, replacing it, and what happens when it is not as a job left it."""

import fcntl
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.metrics import file
from ansible_collections.bronze.talos.plugins.module_utils._cluster.metrics.catalog import Metric
from ansible_collections.bronze.talos.plugins.module_utils._cluster.metrics.samples import HEADER
from support.metrics import read_metrics
from support.paths import ROOT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "talos.prom"


def update(path, cluster="lab", metric=Metric.HEALTHY, *, check_mode=False, under_awx=False, **labels):
    """Set a sample to 1, and return the warnings."""
    warnings = []
    controller = SimpleNamespace(warn=warnings.append, under_awx=under_awx, environment={"HOME": str(path.parent)})
    context = SimpleNamespace(controller=controller, check_mode=check_mode)
    file.update_metrics(context, path, cluster, lambda samples: samples.set(metric, 1, **labels))
    return " ".join(warnings)


def test_jobs_that_write_at_once_lose_nothing_and_a_reader_never_sees_half_a_file(path):
    update(path)

    def job(number):
        assert not update(path, f"c{number}")
        assert read_metrics(path) == {"healthy": 1}

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job, range(12)))
    assert all(read_metrics(path, f"c{number}") == {"healthy": 1} for number in range(12))
    assert sorted(each.name for each in path.parent.iterdir()) == [".talos.prom.lock", "talos.prom"]


def test_another_user_can_read_it_whatever_the_umask(tmp_path):
    path, umask = tmp_path / "new" / "folder" / "talos.prom", os.umask(0o077)
    try:
        update(path)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])] == [0o644, 0o755, 0o755]


def test_a_link_stays_a_link(path, tmp_path):
    (link := tmp_path / "link.prom").symlink_to(path)
    update(link)
    assert link.is_symlink()
    assert read_metrics(path) == {"healthy": 1}


def test_check_mode_writes_nothing(path):
    update(path, check_mode=True)
    assert not list(path.parent.iterdir())


def test_any_text_survives_as_a_label(path):
    name = 'out/credentials/a "b", {c}\\ #ü\u2028\n/kubeconfig'
    update(path, metric=Metric.CERTIFICATE_EXPIRY_TIMESTAMP_SECONDS, certificate=name)
    assert not update(path)
    assert read_metrics(path) == {"healthy": 1, f"certificate_expiry_timestamp_seconds {name}": 1}


def test_a_metric_of_a_later_release_is_kept(path):
    later = '# HELP bronze_talos_new Later.\n# TYPE bronze_talos_new gauge\nbronze_talos_new{cluster="lab"} 7.0\n'
    path.write_text(f"{HEADER}\n{later}")
    assert not update(path)
    assert later in path.read_text()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")])
def test_a_file_that_an_editor_has_saved_is_repaired(path, encoding, newline):
    update(path)
    clean = path.read_bytes()
    path.write_text(clean.decode(), encoding, newline=newline)
    assert not update(path)
    assert path.read_bytes() == clean


def test_an_empty_file_is_taken_over(path):
    path.touch()
    assert not update(path)
    assert read_metrics(path) == {"healthy": 1}


@pytest.mark.parametrize("content", [b"apt_upgrades_pending 3\n", b"all:\n  hosts: {}\n", b"\xff\x00\x01"])
def test_a_foreign_file_is_left_alone(path, content):
    path.write_bytes(content)
    assert "bronze.talos has not written this file" in update(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "line",
    [
        'bronze_talos_healthy{cluster="a',
        'bronze_talos_healthy{cluster="a"}',
        'bronze_talos_healthy{cluster="a"} yes',
        'bronze_talos_healthy{cluster="a","b c"="d"} 1',
        "bronze_talos_healthy 1",
        'my_own{cluster="lab"} 1',
        "\0\0\0",
        "{",
    ],
)
def test_a_damaged_line_costs_no_other_and_is_kept_in_a_copy(path, line):
    update(path, metric=Metric.DRIFT)
    path.write_text(damaged := f"{path.read_text()}{line}")
    assert "were dropped: 5." in update(path)
    assert read_metrics(path) == {"drift": 1, "healthy": 1}
    assert path.with_name("talos.prom.damaged").read_text() == damaged


def test_a_path_that_cannot_be_written_is_a_warning(path):
    assert "it is not a regular file" in update(path.parent)
    path.touch()
    assert "Not a directory" in update(path / "talos.prom")


def test_a_file_that_would_vanish_with_an_awx_job_is_a_warning(path):
    assert "would vanish with this job" in update(path, under_awx=True)


def test_a_lock_that_is_never_released_does_not_hang_the_job(path, monkeypatch):
    monkeypatch.setattr(file, "LOCK_TIMEOUT", 0)
    with path.with_name(".talos.prom.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another job holds it" in update(path)
    assert not path.exists()


def test_a_missing_library_is_a_warning(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    assert "pip install prometheus-client" in update(path)


def test_the_manual_lists_every_metric():
    manual = (ROOT / "docs/guides/monitor.md").read_text()
    assert not [metric for metric in Metric if f"`{metric.name.lower()}`" not in manual]
