from dataclasses import replace

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.folding import fold
from ansible_collections.bronze.talos.plugins.module_utils._contracts.finding import Finding, Layer, layers


def off(host):
    return Finding("off", Layer.MACHINE, (host,), "it is off", (f"{host}: no reply",), breaks=layers(Layer.SYSTEM))


def not_ready(*hosts, **fields):
    return Finding("not-ready", Layer.NODE, hosts, "its Node is not Ready", **fields)


NO_QUORUM = Finding("no-quorum", Layer.ETCD, ("cp1", "cp2"), "no quorum", breaks_everywhere=layers(Layer.CONTROL_PLANE))


def outline(*findings):
    return [(each.code, each.hosts, [symptom.code for symptom in each.symptoms]) for each in fold(findings)]


def test_a_symptom_folds_under_the_cause_on_its_own_host_only():
    assert outline(not_ready("w1"), not_ready("w2"), off("w1")) == [
        ("off", ("w1",), ["not-ready"]),
        ("not-ready", ("w2",), []),
    ]


def test_a_finding_stays_while_one_of_its_hosts_is_unexplained():
    assert [each.code for each in fold([off("w1"), not_ready("w1", "w2")])] == ["off", "not-ready"]


def test_causes_that_cost_the_quorum_together_are_one_finding_and_explain_all_that_follows():
    (finding,) = fold([not_ready("w1"), NO_QUORUM, off("cp1"), off("cp2")])
    assert (finding.hosts, finding.evidence) == (("cp1", "cp2"), ("cp1: no reply", "cp2: no reply"))
    assert [each.code for each in finding.symptoms] == ["no-quorum", "not-ready"]
    assert finding.concerns("w9")
    assert not off("cp1").concerns("w9")


def test_two_independent_causes_are_two_findings_and_three_alike_are_one():
    assert [each.hosts for each in fold([off("w1"), off("w2")])] == [("w1",), ("w2",)]
    assert [each.hosts for each in fold([off("w1"), off("w2"), off("w3")])] == [("w1", "w2", "w3")]


def test_a_warning_hides_no_problem_and_comes_last():
    assert [each.code for each in fold([replace(off("w1"), is_warning=True), not_ready("w1")])] == ["not-ready", "off"]


def test_a_finding_can_refuse_to_be_folded_or_to_be_shown_alone():
    assert len(fold([off("w1"), not_ready("w1", stands_alone=True)])) == 2
    harmless = replace(off("w1"), needs_symptoms=True)
    assert outline(harmless) == []
    assert outline(harmless, not_ready("w1")) == [("off", ("w1",), ["not-ready"])]


def test_the_text_names_a_single_host_once_and_completes_the_command():
    cause = replace(off("w1"), remedy="Run `ansible-playbook bronze.talos.reboot -e talos_nodes=HOST`.")
    assert str(fold([cause, not_ready("w1")])[0]).splitlines() == [
        "w1: it is off.",
        "   Evidence: no reply",
        "   Explains: its Node is not Ready",
        "   Next:     Run `ansible-playbook bronze.talos.reboot -e talos_nodes=w1`.",
    ]


def test_the_text_of_a_hundred_hosts_stays_short():
    (finding,) = fold(off(f"w{number}") for number in range(100))
    assert len(str(finding).splitlines()) == 7
    assert len(finding.as_result()["evidence"]) == 100
