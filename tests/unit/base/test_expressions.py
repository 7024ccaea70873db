import re

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.expressions import failure_of
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.guards import GuardVariables
from support.paths import ROOT

OBJECT = {"spec": {"values": 1}, "status": {"phase": "Running"}}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("object.status.phase == 'Failed'", "does not hold"),
        ("object.status.phase", "gives a str"),
        ("object.status.ready", "no attribute 'ready'"),
        ("object.status.ready != 'no'", "no attribute 'ready'"),
        ("object.status.phase > 1", "cannot be judged"),
        ("object.__class__ == 1", "unsafe"),
        ("object.clear() is none", "unsafe"),
        ("lookup('env', 'HOME') != ''", "'lookup' is undefined"),
    ],
)
def test_only_true_passes_and_nothing_but_the_object_is_in_reach(expression, words):
    assert words in failure_of(expression, OBJECT)


def test_a_field_that_is_named_like_a_method_is_the_field():
    assert failure_of("object.spec.values == 1 and object.status.get('ready', true)", OBJECT) is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"that": "{{ object.ok }}"}, "talos_gates.0.that: it is no Jinja expression"),
        ({"that": "object | no_such"}, "No filter named 'no_such'"),
        ({"path": "/version"}, "talos_gates.0: a gate with a path takes no api_version"),
        ({"kind": None}, "talos_gates.0: a gate needs both api_version and kind, or else a path"),
        ({"path": "http://linstor:3370"}, "talos_gates.0.path: it must be a path of the Kubernetes API"),
        ({"apiVersion": "v1"}, "talos_gates.0.apiVersion: there is no such key"),
        ({"api_version": "ceph.rook.io"}, "a group and version"),
        ({"namespace": "a/../b"}, "the name of a namespace"),
    ],
)
def test_a_gate_that_cannot_work_is_refused_with_the_inventory(changes, words):
    gate = {"name": "a", "api_version": "v1", "kind": "Node", "that": "true"}
    with pytest.raises(Refusal, match=words):
        parse_variables(GuardVariables, {"talos_gates": [gate | changes]})


def test_the_manuals_gates_tell_good_from_bad():
    example, _ = re.findall(
        r"```yaml\n(talos_gates:.*?)```", (ROOT / "docs/reference/guards.md").read_text(), re.DOTALL
    )
    running = {"type": "Synchronizing", "status": "True"}
    statuses = {
        "CephCluster": ({"ceph": {"health": "HEALTH_OK"}}, {"ceph": {"health": "HEALTH_WARN"}}),
        "Volume": ({"state": "detached", "robustness": "unknown"}, {"state": "attached", "robustness": "degraded"}),
        "Cluster": ({"readyInstances": 2}, {"readyInstances": 1}),
        "ReplicationSource": ({"conditions": [running | {"status": "False"}]}, {"conditions": [running]}),
        "Restore": ({"phase": "Completed"}, {"phase": "InProgress"}),
    }
    gates = parse_variables(GuardVariables, yaml.safe_load(example)).gates
    assert [gate.kind for gate in gates] == list(statuses)
    for gate in gates:
        verdicts = [failure_of(gate.that, {"spec": {"instances": 2}, "status": each}) for each in statuses[gate.kind]]
        assert verdicts == [None, "it does not hold"]
