"""For each of the lab's faults, the first finding of `diagnose` names the right host and cause."""

from dataclasses import replace

import pytest

from lab.fault_names import MACHINE_FAULTS
from lab.seam import KUBE_FAULTS
from support.faults.cases import BLANK, CASES, RUNNING, Cause
from support.faults.judging import CODES, examine
from support.memory.forks import Checkpoint

# A run that has failed leaves its node drained, or the other machines without a config. That is worth a finding too.
LEFT_BY_A_RUN = ("node-out-of-service", "machine-in-maintenance")


def faults_of(shape):
    return [
        pytest.param(case, id=case.fault, marks=[pytest.mark.extended] if case.is_slow else [])
        for case in CASES.values()
        if case.shape is shape
    ]


@pytest.fixture(scope="class")
def report_after(request, tmp_path_factory):
    """A function that brings cases about on a copy of the class's cluster, and diagnoses it."""

    def report(*cases):
        for case in cases:
            case.bring_about(cluster)
        return examine(cluster)

    with request.cls.shape.built(tmp_path_factory.mktemp("lab")) as cluster:
        checkpoint = Checkpoint(cluster.lab)
        yield lambda *cases: checkpoint.run(report, *cases)


def judge(report, case):
    if case.cause is Cause.NONE:
        assert (report.findings, report.text.count("\n")) == ([], 0), report.text
        assert report.text.startswith("Cluster lab is healthy")
        return
    assert report.findings, report.text
    first = report.findings[0]
    assert (first["code"], first["hosts"]) == (CODES[case.cause], sorted([case.host, *case.others])), report.text
    assert first["evidence"], report.text
    assert first["next"], report.text
    unfolded = [each for each in report.problems[1:] if not (case.is_slow and each["code"] in LEFT_BY_A_RUN)]
    assert unfolded == [], report.text
    assert report.commands_for_silent_nodes() == []


def on(host, fault):
    return replace(CASES[fault], host=host)


def test_every_fault_of_the_lab_has_a_case():
    assert sorted(CASES) == sorted([*MACHINE_FAULTS, *KUBE_FAULTS])


class TestOnARunningCluster:
    shape = RUNNING

    @pytest.mark.parametrize("case", faults_of(RUNNING))
    def test_the_first_finding_is_the_cause(self, report_after, case):
        judge(report_after(case), case)

    @pytest.mark.extended
    @pytest.mark.parametrize("fault", ["down", "wipe", "no-time-server", "kubelet-down", "hung-api"])
    def test_it_is_so_on_the_control_plane_with_the_vip_and_etcds_leader(self, report_after, fault):
        judge(report_after(on("cp1", fault)), on("cp1", fault))

    @pytest.mark.parametrize(
        "cases",
        [
            (on("cp2", "unplugged"), on("w2", "full-disk")),
            (on("w1", "hung-api"), on("cp3", "etcd-unhealthy")),
            (on("w1", "down"), on("cp2", "etcd-alarm")),
            (on("cp2", "etcd-unhealthy"), on("w1", "cni-crash")),
            (on("w1", "full-disk"), on("cp3", "kubelet-down")),
        ],
        ids=lambda cases: " and ".join(case.fault for case in cases),
    )
    def test_neither_of_two_faults_hides_the_other_and_the_more_basic_comes_first(self, report_after, cases):
        report = report_after(*cases)
        assert report.causes == [(CODES[case.cause], [case.host]) for case in cases], report.text
        assert report.commands_for_silent_nodes() == []

    def test_two_control_planes_that_drop_packets_explain_everything_within_30_seconds(self, report_after):
        report = report_after(on("cp1", "unplugged"), on("cp2", "unplugged"))
        assert report.causes == [(CODES[Cause.NO_ANSWER], ["cp1", "cp2"])], report.text
        assert report.commands_for_silent_nodes() == []
        assert report.seconds < 30


class TestInAFirstBuild:
    shape = BLANK

    @pytest.mark.parametrize("case", faults_of(BLANK))
    def test_the_first_finding_is_the_cause(self, report_after, case):
        judge(report_after(case), case)
