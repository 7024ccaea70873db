import pytest

from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.steps import gaps as rotation_gaps
from conformance.gaps import Gap, Notice, find_gaps, mark_announced
from conformance.probes.pods import PodHistory, Report


def times(gaps):
    return [(gap.start, gap.end) for gap in gaps]


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(100.3, 199.8)], []),
        ([(100, 120), (164, 200)], [(120, 164)]),
        ([(110, 190)], [(100, 110), (190, 200)]),
        ([], [(100, 200)]),
        ([(150, 200), (100, 140), (105, 110)], [(140, 150)]),
        ([(0, 50), (90, 180), (260, 300)], [(180, 200)]),
    ],
)
def test_a_gap_is_the_time_that_no_span_covers(spans, expected):
    assert times(find_gaps(spans, 100, 200)) == expected


def test_only_an_unannounced_gap_over_five_seconds_fails():
    assert not Gap(start=10, end=15).fails
    assert Gap(start=10, end=15.1).fails
    assert not Gap(start=10, end=100, announced=True).fails


def test_a_notice_counts_in_any_case_and_across_lines():
    notice = Notice.of("[WARNING]: The API endpoint will\n  be DOWN for a minute.", 0)
    assert (notice.endpoint, notice.pods) == (True, True)
    notice = Notice.of("Wave 1: cp1. The API endpoint stays up.", 0)
    assert (notice.endpoint, notice.pods) == (False, False)


@pytest.mark.parametrize(
    ("secret", "for_pods"), [("kubernetes_ca", True), ("service_account", True), ("aggregator_ca", False)]
)
def test_a_rotation_announces_a_gap_only_for_pods(secret, for_pods):
    notice = Notice.of(rotation_gaps([secret], overlaps=False, has_kubespan=False)[secret], 0)
    assert (notice.endpoint, notice.pods) == (False, for_pods)


def test_a_notice_covers_only_the_gaps_that_begin_during_its_playbook():
    notices = [Notice(start=100, endpoint=True, pods=True), Notice(start=200, endpoint=False, pods=True)]
    gaps = [Gap(start=50, end=120), Gap(start=150, end=230), Gap(start=250, end=260)]
    assert [gap.announced for gap in mark_announced(gaps, notices, for_pods=False)] == [False, True, False]
    assert [gap.announced for gap in mark_announced(gaps, notices, for_pods=True)] == [False, True, True]


def history(*reports, **seen):
    found = PodHistory(seen=seen)
    for pod, started, spans in reports:
        found.add(f"{pod}.{started}", Report(pod=pod, started=started, spans=spans))
    return found


STEADY = ("steady", 0, [(0, 200)])


def test_one_pod_without_the_api_is_a_gap_although_another_has_it():
    (gap,) = history(STEADY, ("a", 0, [(0, 120), (150, 200)])).gaps(100, 200)
    assert (gap.start, gap.end, gap.detail) == (120, 150, "pod a")


def test_an_eviction_is_no_gap_and_neither_is_a_restarted_container():
    reports = ("old", 0, [(0, 130)]), ("new", 140, [(140.2, 160)]), ("new", 180, [(180.2, 199)])
    assert history(STEADY, *reports, old=(100, 131), new=(141, 200)).gaps(100, 200) == []


def test_a_time_without_any_pod_is_a_gap():
    (gap,) = history(("old", 0, [(0, 130)]), ("new", 160, [(160, 200)])).gaps(100, 200)
    assert (gap.start, gap.end, gap.detail) == (130, 160, "every pod")


def test_a_pod_that_is_evicted_before_it_can_report_its_gap_still_counts():
    assert times(history(STEADY, ("a", 0, [(0, 120)]), a=(100, 170)).gaps(100, 200)) == [(120, 170)]


def test_a_ready_pod_that_never_reports_counts():
    assert times(history(STEADY, mute=(140, 190)).gaps(100, 200)) == [(140, 190)]


def test_a_report_that_is_on_its_way_is_no_gap():
    assert history(("a", 0, [(0, 197)]), a=(100, 200)).gaps(100, 200) == []


def test_a_report_that_a_restore_brings_back_does_not_replace_a_newer_one():
    assert history(STEADY, ("steady", 0, [(0, 110)])).gaps(100, 200) == []


def test_without_a_report_on_the_step_nothing_was_measured():
    assert history(("a", 0, [(0, 50)]), a=(100, 200)).gaps(100, 200) is None
