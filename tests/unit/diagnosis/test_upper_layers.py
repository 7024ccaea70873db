"""The pod network and unfinished work, in states that the lab's faults do not bring about."""

from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Problem
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.cluster.network import (
    NODE_AFFINITY,
    PodNetwork,
    Workload,
    network_findings,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.cluster.operations import (
    Activity,
    operation_findings,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Record
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.holder import Holder
from support.readings import NOW, healthy, ready

CRASHING = {
    **ready("False"),
    "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}],
}


@pytest.fixture
def readings():
    readings = healthy("cp1 w1 w2")
    readings.record = Record(contract="v1.12", cni="cilium", kube_proxy="enabled", handover="done")
    return readings


def pod(node, status=None):
    metadata = {"name": f"on-{node}", "namespace": "kube-system"}
    return {"metadata": metadata, "spec": {"nodeName": node}, "status": status or ready()}


def daemons(title, *pods, **spec):
    return Workload(title, title, {"spec": {"template": {"spec": spec}}}, pods)


def verdicts(findings):
    return [(each.code, *each.hosts, "warning" if each.is_warning else "problem") for each in findings]


def test_kube_proxy_is_judged_on_each_node(readings):
    proxy = daemons("kube-proxy", pod("cp1"), pod("w1", CRASHING), pod("w2", ready("False")))
    crashing, waiting = network_findings(PodNetwork(kube_proxy=proxy), readings)
    assert verdicts([crashing, waiting]) == [
        ("kube-proxy-crashing", "w1", "problem"),
        ("kube-proxy-not-ready", "w2", "problem"),
    ]
    assert "logs on-w1 -c main --previous" in crashing.remedy


def test_an_agent_is_absent_only_from_a_node_that_it_belongs_on_and_whose_kubelet_reports(readings):
    def found(*pods, **spec):
        return verdicts(network_findings(PodNetwork(agents=daemons("agent", pod("cp1"), *pods, **spec)), readings))

    assert found() == [("cni-absent", "w1", "w2", "problem")]
    assert found(nodeSelector={"cni": "cilium"}) == []
    readings.nodes["w2"].registered["status"] = ready("Unknown")
    assert found() == [("cni-absent", "w1", "problem")]

    spec = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["w1"]}]}]
    for key in reversed(NODE_AFFINITY):
        spec = {key: spec}
    assert found({**pod("w1", {"phase": "Pending"}), "spec": spec}) == [("cni-not-ready", "w1", "problem")]

    readings.nodes["w1"].registered["spec"] = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}
    assert found() == []


@pytest.mark.parametrize(
    ("replicas", "pods", "expected"),
    [
        (2, [pod("w1"), pod("", {"phase": "Pending"})], []),
        (2, [pod("w1"), pod("w2", CRASHING)], [("cni-operator-crashing", "w2", "warning")]),
        (1, [pod("w2", CRASHING)], [("cni-operator-down", "w2", "problem")]),
        (1, [], [("cni-operator-down", "problem")]),
        (0, [], []),
    ],
)
def test_one_ready_pod_of_the_operator_is_enough(readings, replicas, pods, expected):
    operator = Workload("operator", "operator", {"spec": {"replicas": replicas}}, pods)
    assert verdicts(network_findings(PodNetwork(operator=operator), readings)) == expected


@pytest.mark.parametrize(
    ("state", "is_wanted", "is_unfinished"),
    [("pending", False, False), ("pending", True, True), ("started", False, True), ("done", True, False)],
)
def test_a_hand_over_is_unfinished_once_it_is_wanted_or_has_begun(readings, state, is_wanted, is_unfinished):
    readings.record = readings.record.model_copy(update={"handover": state})
    found = verdicts(operation_findings(Activity(wants_handover=is_wanted), readings))
    assert found == ([("handover-unfinished", "warning")] if is_unfinished else [])


def test_a_borrowed_setting_is_a_leftover_only_once_its_run_has_died(readings):
    def found(seconds_since_renewal):
        holder = Holder("a run", NOW, timedelta(seconds=seconds_since_renewal), timedelta(seconds=300))
        activity = Activity(holder, leftovers=[Problem("Longhorn", "a run has borrowed its setting")])
        return verdicts(operation_findings(activity, readings))

    assert found(10) == []
    assert found(200) == [("leftover", "warning")]
