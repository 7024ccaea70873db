"""A run that gives up, or gets no answer, ends with the findings of a diagnosis."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Problem, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis import failures
from support.faults.cases import RUNNING
from support.in_process import open_context
from support.memory.forks import Checkpoint

HEADING = "\nA diagnosis found"


@pytest.fixture(scope="module")
def on_a_cluster(tmp_path_factory):
    with RUNNING.built(tmp_path_factory.mktemp("lab")) as cluster:
        checkpoint = Checkpoint(cluster.lab)
        yield lambda case: checkpoint.run(case, cluster)


def give_up(session, what, left=""):
    with pytest.raises(DeadlineExpired) as expired:
        session.wait(what, lambda: "not yet", timeout=60, left=left)
    return expired.value


def explained_wait(cluster, what, left=""):
    with cluster.lab.process():
        context = open_context(cluster.lab.directory)
        return context.explain(give_up(context.session, what, left))


def test_a_reboot_that_never_ends_has_the_finding_that_diagnose_gives(on_a_cluster):
    def case(cluster):
        cluster.lab.fault("no-kexec", "w1")
        run = cluster.project.fail("reboot", talos_nodes="w1", talos_wait_timeout=60)
        first = cluster.module("talos_diagnose")["clusters"]["lab"]["findings"][0]
        assert (first["code"], first["hosts"]) == ("machine-unreachable", ["w1"])
        assert run.says("Gave up after 60 s waiting for w1 to boot", f"1. w1: {first['cause']}", first["evidence"][0])

    on_a_cluster(case)


def test_a_sick_etcd_is_not_reported_as_a_refused_connection_alone(on_a_cluster):
    def case(cluster):
        for host in ("cp2", "cp3"):
            cluster.lab.fault("etcd-unhealthy", host)
        for playbook in ("evacuate", "remove"):
            run = cluster.project.fail(playbook, talos_nodes="w1", talos_confirm="w1")
            assert run.says("1. cp2, cp3: its etcd member")

    on_a_cluster(case)


def test_a_wait_has_its_own_nodes_findings_or_else_those_of_the_others(on_a_cluster):
    def case(cluster):
        cluster.lab.fault("down", "cp3")
        cluster.lab.fault("kubelet-down", "w1")
        own = explained_wait(cluster, "the drain of w1").partition(HEADING)[2]
        assert "1. w1: its kubelet" in own
        assert "cp3" not in own
        assert "1. cp3: the machine does not answer" in explained_wait(cluster, "the drain of w2")

    on_a_cluster(case)


def test_advice_that_needs_a_node_waits_for_it_to_answer(on_a_cluster):
    def case(cluster):
        resume, remove = (f"Run `ansible-playbook bronze.talos.{name}`." for name in ("resume", "remove"))
        healthy = explained_wait(cluster, "w1", resume)
        assert healthy.endswith(f"{resume}{HEADING} no fault.")
        cluster.lab.fault("down", "w1")
        advice = explained_wait(cluster, "w1", f"{resume} {remove}").partition(HEADING)[0]
        assert advice.endswith(f"{resume[:-1]}, once w1 answers. {remove}")

    on_a_cluster(case)


def test_a_warning_has_the_findings_too_and_other_messages_have_none(on_a_cluster):
    def case(cluster):
        cluster.lab.fault("down", "w1")
        with cluster.lab.process():
            context = open_context(cluster.lab.directory)
            expired = give_up(context.session, "w1")
            context.session.warn(Problem("Longhorn", str(expired)))
            context.session.warn(Problem("w1", "something else"))
            assert [HEADING in each for each in context.controller.warnings] == [True, False]
            assert HEADING not in context.explain(Unreachable("another cluster's node does not answer"))

    on_a_cluster(case)


def test_a_diagnosis_that_fails_does_not_hide_the_failure(on_a_cluster):
    def case(cluster):
        failures.diagnose = lambda session, nodes: 1 / 0
        with cluster.lab.process():
            context = open_context(cluster.lab.directory)
            context.controller.as_failure = repr
            message = context.explain(give_up(context.session, "w1"))
        assert message.startswith("Gave up after 60 s waiting for w1")
        assert "ZeroDivisionError" in message

    on_a_cluster(case)
