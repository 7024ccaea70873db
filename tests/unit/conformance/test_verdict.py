import pytest

from conformance import report, scenario
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.gaps import Gap
from conformance.results import NOT_MEASURED, Result, Results


def results(*rows, on_lab=False):
    return Results(heading="Cluster spare", on_lab=on_lab, rows=list(rows))


def passed(step="patch", **values):
    return Result(**{"step": step, "outcome": "passed", "seconds": 75, "endpoint": [], "pods": [], **values})


def test_short_gaps_announced_gaps_and_skipped_steps_pass():
    run = results(
        passed(endpoint=[Gap(start=0, end=2), Gap(start=10, end=14.5)]),
        passed("restore", pods=[Gap(start=60, end=150, announced=True)]),
        Result(step="talos", outcome="skipped", note="no disks"),
    )
    assert [report.cells(row) for row in run.rows] == [
        ["patch", "passed", "1:15", "4.5 s", "none", ""],
        ["restore", "passed", "1:15", "none", "90.0 s, announced", ""],
        ["talos", "skipped", "-", "-", "-", "no disks"],
    ]
    assert report.render(run).endswith("The run passed.\n")


@pytest.mark.parametrize("probe", ["endpoint", "pods"])
def test_an_unannounced_gap_fails_the_run_even_beside_a_longer_announced_one(probe, tmp_path):
    run = results(passed(**{probe: [Gap(start=0, end=90, announced=True), Gap(start=3600, end=3606)]}))
    assert report.cells(run.rows[0])[1] == "unannounced gap"
    folder = RunFolder(tmp_path)
    folder.create()
    folder.save(run)
    with pytest.raises(Failure, match=r"6.0 s from 01:00:00 UTC, which the plan did not announce"):
        scenario.verify(folder)


def test_only_the_pods_of_the_lab_may_go_unmeasured():
    assert not list(results(passed(pods=NOT_MEASURED), on_lab=True).problems())
    assert list(results(passed(pods=NOT_MEASURED)).problems()) == ["patch: a probe could not measure."]
    assert list(results(passed(endpoint=NOT_MEASURED), on_lab=True).problems()) == ["patch: a probe could not measure."]


def test_a_failed_step_and_those_that_did_not_run_are_named():
    run = results(Result(step="reboot", outcome="failed", note="w1 is gone"), Result(step="destroy"))
    assert list(run.problems()) == ["reboot failed: w1 is gone", "These steps did not run: destroy."]


@pytest.mark.parametrize(
    ("step", "on_lab", "fails"), [("rotate", True, False), ("rotate", False, True), ("patch", True, True)]
)
def test_only_a_rotation_on_the_lab_may_have_an_unannounced_gap(step, on_lab, fails):
    text = report.render(results(passed(step, endpoint=[Gap(start=0, end=9)]), on_lab=on_lab))
    assert "| 9.0 s " in text
    assert ("The run failed" in text, "are not judged" in text) == (fails, not fails)
